"""The gate of the task pool: a blueprint's task has to be solvable, and its verifier has to pass the audit."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from agentlab.errors import InputError
from agentlab.experiments.audit import audit_task, in_the_sandbox
from agentlab.harness import Harness, run_episodes
from agentlab.planner.scripted import oracle
from agentlab.tasks import Suite, Task, gui_oracle, load_suite
from agentlab.tasks.loading import explained
from agentlab.training.flywheel.construction import Blueprint


@dataclass(frozen=True)
class Admission:
    admitted: list[tuple[Blueprint, Task]] = field(default_factory=list)
    refused: list[tuple[Blueprint, str]] = field(default_factory=list)  # each reason starts with its stage and a colon


def admit(blueprints: Iterable[Blueprint], suite: str | Suite, harness: Harness | None = None) -> Admission:
    """It never raises for a bad blueprint, but refuses it as `not built`, `not solved` or `failed the audit`.

    The oracle plays in the sandbox, in the harness's interface and turn budget, which are by default the suite's. It
    writes no tokens, so token budgets are not tested. A path must also be solved on the screen.
    """
    suite = load_suite(suite)
    harness = harness or Harness(**suite.budgets)
    # Nobody is asked for an approval, and the oracle's writes reach no user's memory.
    harness = replace(harness, approve=None, memory=harness.memory is not False, team=None)
    harness = replace(harness, screenshots="none", actor_screenshots="none")
    admission = Admission()
    for blueprint in blueprints:
        stage = "not built"
        try:
            task = blueprint.build(suite)
            stage = "not solved"
            _solve(task, harness)
            if blueprint.kind == "path" and harness.interface == "tools":
                _solve(task, Harness.for_screens())
            stage = "failed the audit"
            for finding in audit_task(task, harness.interface).findings:
                why = finding.difference or finding.reason
                raise InputError(f"{finding.kind.replace('_', ' ')} with {finding.mutation} ({why})")
        except Exception as error:  # a user's template, tool or check may raise anything
            admission.refused.append((blueprint, f"{stage}: {explained(error)}"))
        else:
            admission.admitted.append((blueprint, task))
    return admission


def _solve(task: Task, harness: Harness) -> None:
    policy = oracle() if harness.interface == "tools" else gui_oracle()
    played = replace(task, solution=in_the_sandbox(task) or task.reference())
    [episode] = run_episodes(policy, [played], harness, environment=lambda _: task.phone())
    if not episode.success:
        raise InputError(f"the oracle stops as {episode.stop} with {harness.interface} ({episode.verdict.reason})")
