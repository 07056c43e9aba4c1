"""An episode as HTML, for the widgets and for the report."""

import base64
from collections.abc import Iterable, Sequence

import ipywidgets as widgets

from agentlab.emulator.phone import Change
from agentlab.episode import IMPORTED, Cost, Episode, Image, Record, Turn
from agentlab.errors import InputError
from agentlab.tasks import Suite, Task, load_suite
from agentlab.viz.markup import Html, block, count, details, join, lines, row, table, tag
from agentlab.viz.screens import filmstrip, screens_at, text_view, text_views
from agentlab.viz.trace import Trace, trace
from agentlab.viz.widgets import Panel, bar, button

MAX_CHARACTERS = 600
MAX_SUPPLIED = 10_000
MAX_PICTURES = 18  # of about 6 kB each


def outcome(episode: Episode) -> str:
    if episode.stop == "running":
        return "running"
    return episode.verdict.outcome.replace("_", " ") if episode.verdict.judged else "not judged"


def label(episode: Episode) -> str:
    """One line for a picker."""
    who = episode.metadata.get("arm") or episode.policy
    parts = (who, episode.template, outcome(episode), clip(episode.goal, 60))
    return " · ".join(str(part) for part in parts if part)


def clip(text: str, limit: int = MAX_CHARACTERS) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… ({len(text) - limit:,} more)"


def heading(episode: Episode) -> Html:
    word, verdict = outcome(episode), episode.verdict
    badge = tag("b", word, css={"success": "good", "failure": "bad", "environment error": "bad"}.get(word, ""))
    reason = verdict.reason.removeprefix("not judged: ")
    facts = (
        episode.template and f"{episode.template}{' (held out)' if episode.held_out else ''}",
        episode.split and f"{episode.split} split, task seed {episode.task_seed}",
        episode.policy and f"policy: {episode.policy}",
        count(len(episode.turns), "turn"),
        count(episode.cost.output_tokens, "output token") if episode.cost.output_tokens else "",
        f"progress {verdict.progress:.0%}" if verdict.judged else "",
        "" if episode.stop in ("running", IMPORTED) else f"stop reason: {episode.stop}",
        f"imported from {episode.metadata.get('source', 'elsewhere')}" if episode.stop == IMPORTED else "",
    )
    return join(
        [
            tag("p", tag("b", "Goal: "), clip(episode.goal)),
            tag("p", badge, ", so far: " if word == "running" else ": ", clip(reason)),
            tag("p", tag("small", join(facts, " · "))),
            tag("p", tag("small", "Only a gate failed: all else was done.")) if _only_gate(episode) else None,
            _supplied("Skills that the harness supplied", episode.supplied.guidance),
            _supplied("What the harness recalled", episode.supplied.recalled),
            _team(episode),
        ]
    )


def _only_gate(episode: Episode) -> bool:
    return bool(episode.verdict.ungated) and not episode.success


def _supplied(title: str, text: str) -> Html | None:
    return details(title, lines(clip(line) for line in clip(text, MAX_SUPPLIED).split("\n"))) if text else None


def _team(episode: Episode) -> Html | None:
    """Each role's cost and, after `blame`, what an oracle in its place did."""
    if episode.costs.keys() <= {"agent"}:
        return None
    blamed = episode.metadata.get("blame")
    forks = blamed if isinstance(blamed, dict) else {}
    rows = []
    for role in dict.fromkeys([*episode.costs, *forks]):
        spent, turns = episode.costs.get(role, Cost()), sum(turn.role == role for turn in episode.turns)
        cells: list[object] = [role, turns, f"{spent.input_tokens:,}", f"{spent.output_tokens:,}"]
        rows.append(row([*cells, _fork(forks.get(role))] if forks else cells))
    return table(["Role", "Turns", "Tokens read", "Tokens written", *(["With an oracle here"] if forks else [])], rows)


def _fork(fork: object) -> Html:
    if not isinstance(fork, dict) or fork.get("turn") is None:
        return tag("small", "nothing changes")
    word = {True: "rescued", False: "still fails"}.get(fork.get("success"), "environment error")  # type: ignore[arg-type]
    return join([tag("b", word, css="good" if fork.get("success") else ""), f", forking at turn {fork['turn']}"])


def turn_table(trace: Trace, at: int | None = None) -> Html:
    """Every turn. With `at`, that turn is marked and those after it fade."""
    turns, imported = trace.episode.turns, trace.episode.stop == IMPORTED
    if not turns:
        return tag("p", "No turns.")
    views = text_views(trace.episode)[:-1] if at is None else [None] * len(turns)
    drawn = range(1, MAX_PICTURES + 1) if at is None else (at,)
    columns = {
        "Turn": [_number(number, turn) for number, turn in enumerate(turns, 1)],
        "Thought and call": [
            join([_said(turn, imported), _acted_on(turn, view)]) for turn, view in zip(turns, views, strict=True)
        ],
        "Observation": [
            join([_seen(turn), _pictures(trace, [i for seen in turn.observations for i in seen.images], n in drawn)])
            for n, turn in enumerate(turns, 1)
        ],
    }
    if trace.evidence:
        columns["Evidence"] = [tag("code", clip(each)) for each in trace.evidence[1:]]
    if trace.states:
        columns["State change"] = [_changed(trace.changes(number)) for number in range(1, len(turns) + 1)]
    if any(turn.reply.cost.output_tokens or turn.reply.tokens for turn in turns):
        columns["Tokens"] = [_tokens(turn) for turn in turns]
    if any(turn.masked for turn in turns):
        columns["Loss"] = [_masked(turn) for turn in turns]
    rows = (
        row(cells, "" if at is None or number < at else "now" if number == at else "later")
        for number, cells in enumerate(zip(*columns.values(), strict=True), 1)
    )
    missing = (
        "state changes" if trace.episode.interface == "tools" or trace.episode.images else "pictures or state changes"
    )
    note = tag("p", tag("small", f"No {missing} are shown: {trace.note}.")) if trace.note and not imported else None
    opening = _pictures(trace, trace.episode.images, at in (None, 0, 1))
    return join([opening, table(list(columns), rows, "turns"), note])


def _pictures(trace: Trace, images: Sequence[Image], drawn: bool) -> Html | None:
    """Those that the episode recorded. The simulated phone's are drawn from its replay, with the touches."""
    if not images or trace.frames:
        return None
    if not drawn:
        return tag("div", tag("small", count(len(images), "image")))
    sources = (f"data:image/png;base64,{base64.b64encode(image.png).decode()}" for image in images)
    style = "max-width:480px;max-height:360px;border:1px solid #8886"
    return tag("div", *(tag("img", src=source, alt="what the agent was shown", style=style) for source in sources))


def phone_table(trace: Trace, at: int) -> Html:
    """The phone after `at` turns, with what that turn changed marked."""
    state = trace.states[at]
    touched = {(change.table, change.key): change for change in trace.changes(at)}
    rows = []
    for name, records in state.items():
        gone = {key: c.before for (owner, key), c in touched.items() if owner == name and c.after is None and c.before}
        entries = []
        for key, record in {**records, **gone}.items():
            text = _record(key, record)
            marked = tag("mark", tag("del" if key in gone else "b", text))
            entries.append(marked if (name, key) in touched else text)
        rows.append(row([tag("b", name, style="white-space:nowrap"), join(entries, " · ") or "empty"]))
    return table((), rows, "phone")


def transcript(trace: Trace, pictures: int = MAX_PICTURES) -> Html:
    """A whole episode, for a reader without a kernel."""
    phone = details("The phone at the start", phone_table(trace, 0)) if trace.states else None
    closing = details("The text view at the end", text_view(view)) if (view := text_views(trace.episode)[-1]) else None
    return join([heading(trace.episode), filmstrip(trace, pictures), turn_table(trace), closing, phone])


def _number(number: int, turn: Turn) -> Html:
    return lines([number, None if turn.role == "agent" else tag("small", turn.role)])


def _said(turn: Turn, imported: bool) -> Html:
    reply = turn.reply
    if imported and not reply.actions and not reply.problem:
        return lines([tag("small", "to the user:"), clip(reply.thought) or "(nothing)"])
    if not reply.actions:
        return lines([tag("small", "no valid call in:"), tag("code", clip(reply.text or reply.thought) or "(nothing)")])
    thought = tag("i", clip(reply.thought)) if reply.thought else None
    calls = [tag("code", clip(str(action))) for action in reply.actions]
    ran, without = len(turn.observations), " (no result)" if imported else " (not run)"
    if reply.prose:
        return lines([thought, clip(reply.prose), tag("small", f"in prose, read as {reply.actions[0].name}")])
    return lines([thought, *calls[:ran], *(join([call, without]) for call in calls[ran:])])


def _acted_on(turn: Turn, view: str | None) -> Html | None:
    if view is None or turn.internal:
        return None
    return tag("details", tag("summary", tag("small", "the text view it acted on")), text_view(view), css="acted-on")


def _seen(turn: Turn) -> Html:
    texts = lines(
        join([tag("b", seen.error, css="bad"), " ", clip(seen.text)]) if seen.error else clip(seen.text)
        for seen in turn.told
    )
    due = (join([tag("b", "Due: "), clip(seen.reminder)]) for seen in turn.observations if seen.reminder)
    user = None if turn.user is None else join([tag("b", "User: "), clip(turn.user)])
    return lines([texts, *due, _handoff(turn), user])


def _handoff(turn: Turn) -> Html | None:
    if (handoff := turn.handoff) is None:
        return None
    told = [clip(handoff.instructions), f"Goal: {clip(handoff.goal)}", ", ".join(tool.name for tool in handoff.tools)]
    screen = text_view(handoff.screen) if handoff.screen else None
    return details(tag("small", "what the sub-agent was told"), lines([*told, screen]))


def _changed(found: list[Change]) -> Html:
    return lines(clip(str(change)) for change in found) or tag("small", "none")


def _tokens(turn: Turn) -> Html:
    cost, tokens = turn.reply.cost, turn.reply.tokens
    total = cost.output_tokens or (len(tokens.output) if tokens else 0)
    thought = (
        tag("small", f"{cost.reasoning_tokens} thought", style="white-space:nowrap") if cost.reasoning_tokens else None
    )
    return lines([total, thought])


def _masked(turn: Turn) -> Html:
    return join([tag("b", "masked", css="bad"), " ", clip(turn.masked)]) if turn.masked else Html("kept")


def _record(key: int | str, record: Record) -> str:
    def shown(value: object) -> str:
        return ("on" if value else "off") if isinstance(value, bool) else clip(str(value), 120)

    if list(record) == ["value"]:
        return f"{key} {shown(record['value'])}"
    fields = (
        (name if value else f"not {name}") if isinstance(value, bool) else _field(name, value)
        for name, value in record.items()
    )
    return f"#{key} {', '.join(fields)}"


def _field(name: str, value: object) -> str:
    return clip(value, 120) if isinstance(value, str) else f"{name} {clip(str(value), 120)}"


STATIC_EPISODES = 4  # how many of a list a saved notebook keeps
FOLDED_PICTURES = 6  # for each of them but the first


class Stepper(widgets.VBox):
    """One episode with a slider over its turns. Turn 0 is the phone before the first call."""

    def __init__(self, pictures: bool = True) -> None:
        super().__init__()
        self._pictures = pictures
        self.heading, self.body = widgets.HTML(), widgets.HTML()
        self.turn = widgets.IntSlider(description="Turn", max=0, style={"description_width": "initial"})
        self.back, self.forward = button("Previous", lambda: self._move(-1)), button("Next", lambda: self._move(1))
        self.turn.observe(lambda _: self._draw(), "value")
        self.children = (self.heading, bar(self.back, self.forward, self.turn), self.body)

    def show(self, shown: Trace, turn: int) -> None:
        self.trace = shown
        self.heading.value = block(heading(shown.episode))
        self.turn.max = len(shown.episode.turns)
        self.turn.value = turn
        self._draw()

    def _move(self, turns: int) -> None:
        self.turn.value += turns

    def _draw(self) -> None:
        at, last = self.turn.value, len(self.trace.episode.turns)
        self.back.disabled, self.forward.disabled = at == 0, at == last
        screens, turns = screens_at(self.trace, at, self._pictures), turn_table(self.trace, at)
        parts = [screens, turns] if self._pictures else [turns, screens]
        if self.trace.states:
            title = f"The phone after turn {at}" if at else "The phone at the start"
            parts += [tag("p", tag("b", title)), phone_table(self.trace, at)]
        self.body.value = block(*parts)


class EpisodeView(Panel):
    def __init__(self, episodes: list[Episode], task: Task | None, suite: Suite | None) -> None:
        super().__init__()
        self._episodes, self._task, self._suite = episodes, task, suite
        self.stepper = Stepper()
        options = [(f"{index + 1}. {label(episode)}", index) for index, episode in enumerate(episodes)]
        self.picker = widgets.Dropdown(
            options=options, description="Episode", layout={"width": "95%"}, style={"description_width": "initial"}
        )
        self.picker.observe(lambda _: self._pick(), "value")
        self.arrange(*([self.picker] if len(episodes) > 1 else []), self.stepper)
        self._pick()

    def _pick(self) -> None:
        episode = self._episodes[self.picker.value]
        self.stepper.show(trace(episode, self._task, self._suite), min(1, len(episode.turns)))

    def static(self) -> Html:
        first, *rest = (trace(episode, self._task, self._suite) for episode in self._episodes[:STATIC_EPISODES])
        folded = [details(label(each.episode), transcript(each, FOLDED_PICTURES)) for each in rest]
        more = len(self._episodes) - STATIC_EPISODES
        note = tag("p", tag("small", f"Run the notebook to pick from {more:,} more.")) if more > 0 else None
        return join([transcript(first), *folded, note])


def episode_view(
    episode: Episode | Iterable[Episode], task: Task | None = None, *, suite: str | Suite | None = None
) -> EpisodeView:
    """Step through an episode, or pick one from a list.

    State changes and screens come from a replay, where the environment has one, and otherwise from the record. Without
    `task`, it is rebuilt from `suite` or from the built-in suite that the episode names.
    """
    episodes = list(episode) if isinstance(episode, Iterable) else [episode]
    if not episodes:
        raise InputError("episode_view was given no episodes")
    for each in episodes:
        if not isinstance(each, Episode):
            raise InputError(
                f"episode_view takes episodes, not {type(each).__name__}; agentlab.storage.read_episodes reads a file"
            )
    return EpisodeView(episodes, task, None if suite is None else load_suite(suite))
