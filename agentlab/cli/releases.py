"""`agentlab releases`: the review of a loop's releases in a terminal."""

import argparse
import sys
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentlab.cli import Commands, Result, add_command
from agentlab.errors import InputError, unknown
from agentlab.files import write_text

if TYPE_CHECKING:
    from agentlab.training.releases import Content, Release, Releases

INSTRUCTIONS, SKILLS = "instructions.md", "skills"


def register(commands: Commands) -> None:
    summary = "review, edit or roll back the releases of a loop"
    top = commands.add_parser("releases", help=summary, description=summary)
    top.add_argument("folder", metavar="DIR", help="a store of releases, or a folder above one")
    actions = top.add_subparsers(dest="action", required=True)
    add_command(actions, "list", "list the releases", _run)
    show = add_command(actions, "show", "show a release's lineage, diff and evidence", _run)
    approve = add_command(actions, "approve", "go on with a proposal", _run)
    reject = add_command(actions, "reject", "go on without a proposal", _run)
    edit = add_command(
        actions, "edit", "approve a changed version of a proposal; `export` writes files to change", _run
    )
    rollback = add_command(actions, "rollback", "make an earlier release current", _run)
    export = add_command(actions, "export", "write a release's instructions and skills out for editing", _run)
    quarantine = add_command(actions, "quarantine", "list the episodes that were kept out of a release", _run)
    for parser in (show, approve, reject, edit, rollback, export, quarantine):
        parser.add_argument("id", metavar="ID", help="a release's id, or the start of it")
    for parser in (approve, reject, edit, rollback):
        parser.add_argument("--note", default="", metavar="TEXT", help="why, for the log")
    show.add_argument("--against", metavar="ID", help="the release to compare with (default: its parent)")
    export.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="a new or empty folder")
    quarantine.add_argument("--out", type=Path, metavar="FILE.jsonl", help="also write the whole episodes")
    edit.add_argument("--instructions", type=Path, metavar="FILE", help="text in place of the instructions")
    edit.add_argument("--skills", type=Path, metavar="FOLDER", help="skills in place of all of the release's")
    many: dict[str, Any] = {"action": "append", "default": []}
    edit.add_argument("--weight", **many, metavar="NAME=VALUE", help="NAME may be group:NAME or template:NAME")
    edit.add_argument("--drop", **many, metavar="GROUP", help="leave out a group of data")
    edit.add_argument("--drop-skill", **many, metavar="NAME", help="leave out a skill")


def _run(args: argparse.Namespace) -> Result:
    from agentlab.training.releases import Releases, visible

    releases = Releases.find(args.folder)
    if args.action == "list":
        result = _list(releases)
    else:
        act = {"show": _show, "edit": _edit, "export": _export, "quarantine": _quarantine}.get(args.action, _decide)
        result = act(releases, releases[args.id], args)
    return result._replace(text=visible(result.text))


def _rows(releases: "Releases") -> dict[str, dict[str, Any]]:
    current = releases.current
    return {
        row["id"]: row | {"parent": row["parent"] or None, "current": bool(current and current.id == row["id"])}
        for row in releases.table().to_dict("records")
    }


def _columns(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    cells = [header, *([" ".join(str(cell).split()) for cell in row] for row in rows)]
    widths = [min(max(map(len, column)), 60) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _listing(rows: Iterable[dict[str, Any]]) -> str:
    return _columns(
        ("id", "round", "parent", "status", "by", "note"),
        (
            (r["id"], r["round"], r["parent"] or "-", r["status"] + ", current" * r["current"], r["by"], r["note"])
            for r in rows
        ),
    )


def _list(releases: "Releases") -> Result:
    rows = list(_rows(releases).values())
    return Result(rows, _listing(rows))


def _show(releases: "Releases", release: "Release", args: argparse.Namespace) -> Result:
    from agentlab.viz.review import sections

    release.verify()
    rows, content = _rows(releases), release.content
    value: dict[str, Any] = {
        **rows[release.id],
        "edited_from": release.edited_from,
        "lineage": [each.id for each in releases.lineage(release)],
        "history": releases.history(release),
        "diff": releases.diff(release, args.against),
        "evidence": release.evidence,
        "instructions": content.instructions,
        "skills": [skill.name for skill in content.skills or ()],
        "data": {name: len(group) for name, group in content.data.items()},
        "tasks": content.tasks,
        "group_weights": content.group_weights,
        "template_weights": content.template_weights,
        "quarantined": len(release.quarantine_reasons),
    }
    groups = [
        (name, value["data"].get(name, "-"), _weight(content, name))
        for name in {**content.data, **content.group_weights}
    ]
    parts = [
        ("Lineage", _listing(rows[id] for id in value["lineage"])),
        (f"Changes from {args.against or release.parent or 'nothing'}", value["diff"]),
        *([("Data", _columns(("group", "episodes", "weight"), groups))] if groups else []),
        *(
            (each.title, each.body if isinstance(each.body, str) else _columns([*each.body], each.body.to_numpy()))
            for each in sections(release)
        ),
        ("Log", _columns(("time", "event", "by", "note"), (entry.values() for entry in value["history"]))),
    ]
    return Result(value, "\n\n".join(f"{title}\n{textwrap.indent(body, '  ')}" for title, body in parts))


def _weight(content: "Content", group: str) -> str:
    return f"{content.group_weights[group]:.4g}" if group in content.group_weights else "-"


def _decide(releases: "Releases", release: "Release", args: argparse.Namespace) -> Result:
    decide = {"approve": releases.approve, "reject": releases.reject, "rollback": releases.rollback}[args.action]
    decide(release, args.note)
    rows = _rows(releases)
    return Result(rows[release.id], _listing(rows.values()))


def _edit(releases: "Releases", release: "Release", args: argparse.Namespace) -> Result:
    from agentlab.files import read_text
    from agentlab.tasks.skills import Skills
    from agentlab.training.releases import MAX_INSTRUCTIONS

    content = _reweighted(release.content, args.weight).without_groups(args.drop)
    if args.instructions:
        typed = read_text(args.instructions.expanduser(), 4 * MAX_INSTRUCTIONS)
        if not typed.strip() and content.instructions.strip():
            raise InputError(f"{args.instructions}: empty; it must hold the instructions")
        content = content.retyped(typed)
    if args.skills:
        content = replace(content, skills=Skills.read(args.skills))
    if args.drop_skill:
        if not tuple(content.skills or ()):
            raise InputError(f"--drop-skill: release {release.id} has no skills")
        content = replace(content, skills=Skills(content.skills or ()).without(*args.drop_skill))
    edited = releases.edit(release, content, args.note)
    rows, diff = _rows(releases), releases.diff(edited, release)
    value = rows[edited.id] | {"edited_from": release.id, "diff": diff}
    return Result(value, f"{diff}\n\n{_listing(rows.values())}")


def _reweighted(content: "Content", settings: list[str]) -> "Content":
    weights = {"group": dict(content.group_weights), "template": dict(content.template_weights)}
    known = {"group": [*content.data, *content.group_weights], "template": [*content.template_weights]}
    for setting in settings:
        name, _, written = (part.strip() for part in setting.rpartition("="))
        try:
            weight = float(written if name else "")
        except ValueError:
            raise InputError(f"--weight {setting!r}: write NAME=VALUE, with a number such as 0.5") from None
        kinds = [kind for kind in known if name in known[kind]]
        if not kinds and (prefixed := name.partition(":"))[0] in known and prefixed[2]:
            kinds, name = [prefixed[0]], prefixed[2]
            if name not in known[kinds[0]]:
                print(f"Note: this release had no weight for the {kinds[0]} {name!r}; it is added.", file=sys.stderr)
        if len(kinds) != 1:
            names = dict.fromkeys(known["group"] + known["template"])
            cause = "a group and a template have that name" if kinds else "this release has no groups or weights"
            cause = str(unknown("name", name, names)) if names and not kinds else cause
            raise InputError(f"--weight: {cause} (group:{name} or template:{name} says which is meant)")
        weights[kinds[0]][name] = weight
    return replace(content, group_weights=weights["group"], template_weights=weights["template"])


def _export(releases: "Releases", release: "Release", args: argparse.Namespace) -> Result:
    out, content = args.out.expanduser(), release.content
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out}: not an empty folder; choose another --out")
    written = {"instructions": str(out / INSTRUCTIONS)}
    write_text(out / INSTRUCTIONS, (content.instructions + "\n").encode(errors="replace").decode())
    if content.skills and content.skills.members:
        content.skills.write(out / SKILLS)
        written["skills"] = str(out / SKILLS)
    text = f"Wrote {' and '.join(written.values())}."
    if release in releases.pending:
        flags = (word for name, path in written.items() for word in (f"--{name}", path))
        text += f" After changing them, run:\n  {releases.command('edit', release.id, *flags)}"
    return Result({"skills": None} | written, text)


def _quarantine(releases: "Releases", release: "Release", args: argparse.Namespace) -> Result:
    from agentlab.storage import write_episodes

    if args.out:
        if (out := args.out.expanduser()).exists():
            raise InputError(f"{out}: exists; choose another --out")
        write_episodes(out, [replace(e, metadata={**e.metadata, "quarantined": why}) for e, why in release.quarantine])
    rows = [
        {"template": e.template, "task_seed": e.task_seed, "outcome": e.verdict.outcome, "reason": why, "goal": e.goal}
        for e, why in release.quarantine
    ]
    return Result(rows, _columns([*rows[0]], (row.values() for row in rows)) if rows else "nothing is in quarantine")
