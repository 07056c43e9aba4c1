"""Skills and memory in one episode: what the harness supplies unasked, and the actions that it serves itself.

Nothing here is given the task's solution or checks. It has the goal, the tools' names, the records and the skills.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from typing import Any

from agentlab.emulator import App, ToolError, changes
from agentlab.emulator.tools import Text, mentions
from agentlab.episode import Action, Environment, Episode, Evidence, Observation, State, Supplied, ToolSpec
from agentlab.errors import EnvironmentFailure, InputError, RunError
from agentlab.harness.harness import Harness
from agentlab.tasks.memories import MEMORY_APP, TABLE
from agentlab.tasks.skills import Skills, skill_key
from agentlab.tasks.task import Task

served = App("harness")


@served.reads
def search_memory(assistance: "Assistance", query: Text) -> Observation:
    """Search what is remembered about the user, by keywords."""
    return assistance.search(query)


@served.reads
def load_skill(assistance: "Assistance", name: Text) -> Observation:
    """Read a skill, by its name or by that of a tool."""
    guidance = assistance.guidance
    spaced = {known: known.replace("_", " ") for known in guidance}
    named = [known for known in guidance if mentions(name.replace("_", " "), spaced[known])]
    tools = assistance.skills.by_tool
    mapped = [known for tool in tools if tool.lower() == name.lower() for known in tools[tool] if known in guidance]
    if not (found := [name.lower()] if name.lower() in guidance else mapped or sorted(named, key=len)[-1:]):
        raise ToolError("not_found", f"no such skill; there are {', '.join(guidance) or 'none'}")
    text = guidance[found[0]] if len(found) == 1 else _titled({known: guidance[known] for known in found})
    return Observation(text, gives=tuple(map(skill_key, found)))


def _titled(guidance: dict[str, str]) -> str:
    return "\n".join(f"Skill {name}:\n{text}" for name, text in guidance.items())


class Assistance(Environment):
    """It is an environment, so that its actions go through the same approval. `exposed` is the agent's tools.

    A user's file is `real`: as on a real phone, only `Harness.approve` lets the agent delete from it.
    """

    def __init__(self, task: Task, harness: Harness, environment: Environment, exposed: Sequence[ToolSpec]) -> None:
        self._environment, self._monday = environment, harness.monday
        self._file = None if isinstance(harness.memory, bool) else harness.memory
        self._apps = {name: app.name for app in task.apps for name in app.tools}
        self._state: State = {}  # as of the last poll
        if self._file and MEMORY_APP in task.apps and task.state.get(TABLE):
            raise InputError(f"{task.template or task.goal} brings its own records, so use memory=True and not a file")
        self.real = self._file is not None
        self._offer(task, harness)
        names = [tool.name for tool in exposed]
        self.skills = harness.skills if isinstance(harness.skills, Skills) else task.skills or Skills()
        through_api = self._apps if "api_call" in names else ()
        self.guidance = self.skills.adapt([*names, *through_api, *self._served])
        self.offered = (*exposed, *(tool for tool in self.tools if tool.name not in names))
        self.supplied = self._supply(task.goal, harness)

    def _offer(self, task: Task, harness: Harness) -> None:
        """It depends on the task and on whether there is a file, so every arm of an ablation has the same actions."""
        wanted = {"search_memory": MEMORY_APP in task.apps or self.real, "load_skill": task.skills is not None}
        self._served: dict[str, App] = {}
        if self.real:
            from agentlab.harness.memory.recall import on_file

            self._served = dict.fromkeys(on_file.tools, on_file)
        self._served |= {name: served for name in wanted if wanted[name] and not harness.team}
        for name in (name for name in self._served if self._apps.get(name, MEMORY_APP.name) != MEMORY_APP.name):
            raise InputError(f"the app {self._apps[name]} has a tool named {name}, which is an action of the harness")

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        return tuple(map(self._spec, self._served))

    def evidence(self) -> Any:
        return self._environment.evidence()

    def _spec(self, name: str) -> ToolSpec:
        spec = self._served[name].tools[name].spec
        if name != "load_skill" or not self.guidance:
            return spec
        listed = "; ".join(f"{known} ({self.skills[known].description})" for known in self.guidance)
        return replace(spec, description=f"{spec.description} They are: {listed}.")

    def _supply(self, goal: str, harness: Harness) -> Supplied:
        routines = (skill.name for skill in self.skills if skill.only_if_named)
        unnamed = {name for name in routines if not mentions(goal.replace("_", " "), name.replace("_", " "))}
        guidance = {name: text for name, text in self.guidance.items() if harness.skills and name not in unnamed}
        with _as_failure():
            found = [self.search(goal)] if harness.memory and "search_memory" in self._served else []
        found = [seen for seen in (*found, self._poll({"request": goal})) if seen.gives]
        gives = (*map(skill_key, guidance), *(key for seen in found for key in seen.gives))
        return Supplied(_titled(guidance), "\n".join(seen.text for seen in found), gives, self.real)

    def search(self, query: str) -> Observation:
        from agentlab.harness.memory import recall

        if self._file:  # a reminder has its own way in, when it is due
            found = [r for r in self._file.search(query, 3 * recall.FOUND) if r.status in (None, "fired")]
            return recall.shown(recall.from_file(found[: recall.FOUND]))
        return recall.shown(recall.search_table(self.evidence().after.get(TABLE, {}), query))

    def own(self, action: Action) -> Action | None:
        """The call, if the harness serves it. Beside the screen it may come as an `api_call`."""
        name, arguments = (action.arguments.get(key) for key in ("name", "arguments"))
        if action.name == "api_call" and isinstance(name, str) and isinstance(arguments, dict):
            action = Action(name, arguments) if any(tool.name == "api_call" for tool in self.offered) else action
        return action if action.name in self._served else None

    def step(self, action: Action) -> Observation:
        self.note(action, seen := self._answer(action))
        return seen

    def _answer(self, action: Action) -> Observation:
        app = self._served[action.name]
        with _as_failure():
            return app.call(self if app is served else self._file, action)

    def sensitive(self, action: Action) -> Action | None:
        return action if self._served[action.name].tools[action.name].sensitive else None

    def note(self, action: Action, observation: Observation) -> None:
        self._environment.note(action, observation)

    def reminder(self, turn: int) -> str:
        """What has come due by the end of this turn."""
        return due.text if (due := self._poll()).gives else ""

    def _poll(self, *events: dict[str, Any]) -> Observation:
        """Each record that is new or has changed is an event, and the app of the latest call is the scope."""
        if not self._file:
            return Observation("none")
        from agentlab.harness.memory import recall

        evidence = self.evidence() if self._apps else Evidence({}, {}, ())  # only a phone has records and apps
        new = [{**c.after, "table": c.table, "key": c.key} for c in changes(self._state, evidence.after) if c.after]
        scope = self._apps.get(evidence.calls[-1].action.name) if evidence.calls else None
        self._state = evidence.after
        with _as_failure():
            fired = self._file.poll(self._now(), [*events, *new], scope=scope)
        return recall.shown(recall.from_file(fired), recall.DUE)

    def _now(self) -> datetime:
        if (seconds := self._environment.seconds) is None:
            return datetime.now()
        day = self._monday or date.today()
        return datetime.combine(day - timedelta(days=day.weekday()), time()) + timedelta(seconds=seconds)


class RecordedAssistance(Assistance):
    """That of a stored episode. Skills and a user's file may have changed since, so their answers are the record's."""

    def __init__(
        self, task: Task, harness: Harness, environment: Environment, exposed: Sequence[ToolSpec], episode: Episode
    ) -> None:
        self._environment, self._file, self._episode = environment, None, episode
        self._apps = {name: app.name for app in task.apps for name in app.tools}
        self.real, self.supplied = episode.supplied.user_memory, episode.supplied
        self._offer(task, harness)
        self.offered = episode.tools if self._served else tuple(exposed)
        self._answers = [
            replace(seen, screen=None, approved=None, reminder="")
            for turn in episode.turns
            for action, seen in zip(turn.reply.actions, turn.observations, strict=False)
            if turn.parent is None and seen.approved is not False and (call := self.own(action)) and self._kept(call)
        ]

    def _kept(self, action: Action) -> bool:
        return self.real or action.name == "load_skill"

    def _answer(self, action: Action) -> Observation:
        if not self._kept(action):
            return super()._answer(action)
        return self._answers.pop(0) if self._answers else Observation("not in the record", "not_found")

    def reminder(self, turn: int) -> str:
        return "".join(seen.reminder for each in self._episode.turns[turn : turn + 1] for seen in each.observations)


@contextmanager
def _as_failure() -> Iterator[None]:
    """A file that is locked or full is not the model's doing."""
    try:
        yield
    except RunError as error:
        raise EnvironmentFailure(str(error)) from None
