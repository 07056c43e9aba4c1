"""`agentlab tasks`"""

import argparse
from dataclasses import asdict

from agentlab.cli import Commands, Result, add_actions, add_command, table

SUITES = ("core", "rough", "full", "android", "miniwob", "desktop", "search", "long", "cross_device")


def register(commands: Commands) -> None:
    actions = add_actions(commands, "tasks", "list a suite's templates, or test its verifiers")
    listing = add_command(actions, "list", "list the templates of a suite", list_templates)
    auditing = add_command(actions, "audit", "check that verifiers pass right runs and fail wrong ones", audit)
    for parser in (listing, auditing):
        parser.add_argument(
            "--suite", default="core", metavar="S", help=f"{', '.join(SUITES)} or module:variable (default: core)"
        )
    auditing.add_argument("--seeds", type=int, default=8, metavar="N", help="tasks for each template (default: 8)")
    auditing.add_argument(
        "--interface", choices=("tools", "gui", "hybrid"), default="tools", help="gui plays every run on the screen"
    )


def list_templates(args: argparse.Namespace) -> Result:
    from agentlab.tasks import load_suite

    templates = load_suite(args.suite).templates.values()
    value = [
        {"template": t.name, "capability": t.capability, "apps": list(t.apps), "held_out": t.held_out}
        for t in templates
    ]
    rows = [("template", "capability", "held out", "apps")]
    rows += [(t.name, t.capability, "yes" if t.held_out else "no", ", ".join(t.apps)) for t in templates]
    return Result(value, table(rows))


def audit(args: argparse.Namespace) -> Result:
    from agentlab.experiments.audit import audit_suite

    report = audit_suite(args.suite, args.seeds, args.interface)
    harmless, mutants = sum(report.harmless.values()), sum(report.mutants.values())
    value = {
        "suite": report.suite,
        "interface": args.interface,
        "tasks": report.tasks,
        "harmless": harmless,
        "mutants": mutants,
        "false_passes": report.false_passes,
        "false_failures": report.false_failures,
        "findings": [asdict(finding) for finding in report.findings],
        "untested": report.untested,
        "chance_passes": [asdict(found) for found in report.chance_passes],
    }
    # Most findings recur on every seed, so the text shows the first of each sort.
    examples = {(f.template, f.mutation, f.kind): f for f in reversed(report.findings)}
    lines = [str(finding) for finding in reversed(examples.values())]
    if more := len(report.findings) - len(examples):
        lines.append(f"and {more} more of the same sorts, which --json lists")
    lucky = {found.template: found for found in reversed(report.chance_passes)}
    lines += [f"{found}\n  judge for yourself whether these calls do the task" for found in reversed(lucky.values())]
    for why in dict.fromkeys(report.untested.values()):
        templates = ", ".join(template for template, own in report.untested.items() if own == why)
        lines.append(f"tested in part: {templates}\n  {why}")
    lines.append(
        f"{report.suite}: {report.tasks} tasks; {report.false_passes} false passes in {mutants} mutants, "
        f"{report.false_failures} false failures in {harmless} harmless runs"
    )
    return Result(value, "\n".join(lines), failed=bool(report.findings))
