"""Skills: versioned guidance in SKILL.md files, and the adapter that fits it to the tools of a request.

Each skill is a folder of its name that holds a `SKILL.md` of 1 MiB at most:

    ---
    name: focus-time
    version: 1
    description: Quiet the phone until a given time
    tools: [switch, add_alarm]
    ---
    - `switch` silent on.
    - `add_alarm` for the end.

The front matter is YAML of up to 20,000 characters. All four keys are required, and others are kept. A name has up to
64 lower-case letters, digits, `-` and `_`.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from agentlab.episode import Action, Step
from agentlab.errors import InputError, unknown
from agentlab.files import bundled, read_text, write_text
from agentlab.inputs import project_folder
from agentlab.tasks.checks import Check, gate

FILE = "SKILL.md"
PACKAGED = bundled() / "data" / "skills"
KEYS = ("name", "version", "description", "tools")
NAMED = "only_if_named"
MAX_BYTES, MAX_FRONT_MATTER = 2**20, 20_000
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)
_RULE = re.compile(r"\n(?=[-*+] |\d+[.)] |#+ )|\n\n+(?=\S)")  # what is indented stays with the rule above it
_TOOL = re.compile(r"`([\w.-]+)`")


@dataclass(frozen=True)
class Skill:
    """Guidance on how to do something with certain tools.

    Each paragraph or list item of `body` is a rule, which needs those of `tools` that it names in backticks. A harness
    that supplies skills puts this one in the context whenever one of its `tools` is exposed, so list only those that
    should bring it in. A routine that is `only_if_named` also waits for a goal that holds its name. `str(skill)` is its
    SKILL.md: front matter with the other fields, and then the body.
    """

    name: str
    version: str
    description: str
    tools: tuple[str, ...]
    body: str
    extra: str = field(default="", repr=False)  # the rest of the front matter, as YAML
    only_if_named: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not _NAME.fullmatch(self.name):
            raise InputError(f"a skill's name has up to 64 lower-case letters, digits, - and _, unlike {self.name!r}")
        tools = self.tools.replace(",", " ").split() if isinstance(self.tools, str) else self.tools
        if not isinstance(tools, list | tuple) or not all(isinstance(tool, str) for tool in tools):
            raise InputError(f"skill {self.name}: tools must be a list of names, such as [add_alarm, switch]")
        object.__setattr__(self, "tools", tuple(tools))
        for name in ("version", "description", "body"):
            if not isinstance(value := getattr(self, name), str | int) or not str(value).strip():
                raise InputError(f"skill {self.name}: its {name} must be text, and not empty")
            object.__setattr__(self, name, "\n".join(line.rstrip() for line in str(value).strip().splitlines()))

    def __str__(self) -> str:
        """Its SKILL.md."""
        import yaml

        front = {"name": self.name, "version": self.version, "description": self.description, "tools": [*self.tools]}
        named = {NAMED: True} if self.only_if_named else {}
        written = yaml.safe_dump(front | named, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
        return f"---\n{written}{self.extra}---\n{self.body}\n"

    def guidance(self, exposed: Collection[str]) -> str:
        """The rules that are of use with these tools. A skill that lists no tools suits every request."""
        if self.tools and not any(tool in exposed for tool in self.tools):
            return ""
        kept: list[str] = []
        headings: list[str] = []  # over the next rule, and not yet shown
        for rule in map(str.strip, _RULE.split(re.sub(r"(?m)^(#+ .*)$", "\\1\n", self.body))):
            needed = [tool for tool in _TOOL.findall(rule) if tool in self.tools]
            if level := re.match(r"#+(?= )", rule):
                headings = [*(each for each in headings if not each.startswith(level[0])), rule]
            elif rule and (not needed or any(tool in exposed for tool in needed)):
                kept += [*headings, _TOOL.sub(r"\1", rule)]
                headings = []
        return "\n".join(kept)


@dataclass(frozen=True, init=False)
class Skills:
    """An immutable set of skills, in the order of their names. Two sets are equal when their skills are."""

    members: tuple[Skill, ...]

    def __init__(self, skills: Iterable[Skill] = ()) -> None:
        members = list(skills)
        for other in (each for each in members if not isinstance(each, Skill)):
            raise InputError(f"Skills takes a list of Skill, not {other!r:.60}; to read a folder, use Skills.read")
        names = [skill.name for skill in members]
        if len(set(names)) < len(names):
            raise InputError(f"two skills are named {max(names, key=names.count)!r}")
        object.__setattr__(self, "members", tuple(sorted(members, key=lambda skill: skill.name)))

    @classmethod
    def read(cls, folder: str | Path | None = None) -> Self:
        """Each `NAME/SKILL.md` in a folder. Without one, the project's `data/skills`, or else the package's."""
        own = project_folder() / "data" / "skills"
        folder = Path(folder).expanduser() if folder is not None else own if own.is_dir() else PACKAGED
        if not (files := _files(folder)):
            raise InputError(f"{folder}: no skills here; each is a folder that holds a {FILE}")
        return cls(map(_read, files))

    def write(self, folder: str | Path) -> None:
        """A folder that holds other skills is refused, since it would not read back as this set."""
        folder = Path(folder).expanduser()
        present = {file.parent.name.lower(): file for file in (_files(folder) if folder.exists() else ())}
        for name in sorted(present.keys() - {skill.name for skill in self}):
            raise InputError(f"{present[name]}: not one of these skills; delete it, or write to a new folder")
        for skill in self:
            write_text(present.get(skill.name, folder / skill.name / FILE), str(skill))

    def __iter__(self) -> Iterator[Skill]:
        return iter(self.members)

    def __getitem__(self, name: str) -> Skill:
        if found := [skill for skill in self if skill.name == name]:
            return found[0]
        raise unknown("skill", name, (skill.name for skill in self))

    def updated(self, *skills: Skill) -> "Skills":
        """With these added, or in place of those of their names."""
        return Skills({skill.name: skill for skill in (*self, *skills)}.values())

    def without(self, *names: str) -> "Skills":
        gone = [self[name] for name in names]
        return Skills(skill for skill in self if skill not in gone)

    @property
    def by_tool(self) -> dict[str, tuple[str, ...]]:
        """The names of each tool's skills."""
        tools = sorted({tool for skill in self for tool in skill.tools})
        return {tool: tuple(skill.name for skill in self if tool in skill.tools) for tool in tools}

    def adapt(self, exposed: Iterable[str]) -> dict[str, str]:
        """The scenario adapter: the guidance for these tools, by skill.

        It keeps a skill when one of its tools is exposed, or when it lists none, and drops each rule whose tools are
        all absent. It is given only names, so it discovers no tool and runs nothing.
        """
        return dict(_adapted(self, frozenset(exposed)))


@lru_cache(maxsize=1024)
def _adapted(skills: Skills, exposed: frozenset[str]) -> tuple[tuple[str, str], ...]:
    return tuple((skill.name, text) for skill in skills if (text := skill.guidance(exposed)))


def skill_key(name: str) -> str:
    return f"skill {name}"


def load(name: str, why: str = "There is a skill for this.") -> Step:
    """The step of a reference solution that loads a skill. It is skipped when the context holds the skill.

    Name the skill in the goal too, so that a model without guidance knows what to ask for.
    """
    return Step(Action("load_skill", {"name": name}), why, gives=(skill_key(name),))


def loaded(name: str) -> Check:
    """A gate: the agent loaded this skill, or the harness supplied it."""
    return gate(f"load the skill {name}", [skill_key(name)])


def _files(folder: Path) -> list[Path]:
    try:
        inner = [each for each in folder.iterdir() if each.is_dir() and not each.name.startswith(".")]
        return sorted(file for each in inner for file in each.iterdir() if file.name.lower() == FILE.lower())
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None


def _read(path: Path) -> Skill:
    text = read_text(path, MAX_BYTES).replace("\r\n", "\n").replace("\r", "\n")
    try:
        skill = _parse(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if skill.name != path.parent.name.lower():
        raise InputError(f"{path}: the skill is named {skill.name!r}, so its folder must be too")
    return skill


def _parse(text: str) -> Skill:
    import yaml

    parts = _FENCE.split(text, maxsplit=2)
    if len(parts) < 3 or parts[0].strip():
        raise InputError(f"it must open with front matter between two lines of ---, with {', '.join(KEYS)}")
    if len(parts[1]) > MAX_FRONT_MATTER:
        raise InputError(f"the front matter is longer than the limit of {MAX_FRONT_MATTER:,} characters")
    source = (parts[0] + parts[1]).replace("\xa0", " ")  # as pasted from a page
    try:
        front: Any = yaml.load(source, yaml.BaseLoader)  # all is text, so version 1.10 is not 1.1
    except (yaml.YAMLError, RecursionError) as error:
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", str(error).partition("\n")[0])
        raise InputError(f"{f'line {mark.line + 1}: ' if mark else ''}the front matter is not YAML: {cause}") from None
    front = front if isinstance(front, dict) else {}
    known = {key.lower(): value for key, value in front.items() if key.lower() in (*KEYS, NAMED)}
    if missing := [key for key in KEYS if key not in known]:
        raise InputError(f"the front matter lacks {', '.join(missing)}")
    if not isinstance(known["name"], str):
        raise InputError("the name must be text")
    if (named := str(known.get(NAMED, "false")).lower()) not in ("true", "false"):
        raise InputError(f"{NAMED} must be true or false")
    rest = {key: value for key, value in front.items() if key.lower() not in known}
    extra = yaml.safe_dump(rest, sort_keys=False, allow_unicode=True) if rest else ""
    return Skill(
        known["name"].lower(), known["version"], known["description"], known["tools"], parts[2], extra, named == "true"
    )
