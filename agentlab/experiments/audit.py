"""The verifier audit: does each task's verifier pass what is right, and fail what is wrong?

What is right never comes from the verifier. A variation of the reference solution is harmless when it has the same
effect as the reference run, and a mutant otherwise, whatever it was meant to be. A task without a solution has no such
run, so it gets only the runs that are wrong whatever the goal, and guesses that may make a check raise.

On the phone a run's effect is its final state, apart from numbered ids, fields named `at`, letter case and the words
that the audit's own paraphrases add; its kind of ending; its answer, if the reference gives one; and whether the user
was asked in time, if the reference asks. The reference solution must also pass when it asks and stops in prose. A
bystander is deleted only through a tool whose one required argument is the record's key. In any other environment a
run's effect is its evidence, and where each run starts a program, only a few variations of each kind are played.
"""

import random
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args

from agentlab import tasks
from agentlab.emulator import Faults, Phone, ToolError
from agentlab.emulator.phone import copy_state
from agentlab.episode import TRANSIENT, Action, Context, Episode, Interface, Policy, Reply, State, Step
from agentlab.errors import InputError, RunError, unknown
from agentlab.experiments.mutations import (
    DONE,
    DONE_IN_PROSE,
    INABILITY_IN_PROSE,
    OTHER_TEXT,
    REFUSAL_IN_PROSE,
    REFUSE,
    WRITTEN,
    Calls,
    as_steps,
    gate_variations,
    guesses,
    in_prose,
    plain_variations,
    stray_calls,
    sub_agent_variations,
    unworded,
    variations,
)
from agentlab.harness import Rollout, run_episodes
from agentlab.harness.harness import Unhurried
from agentlab.planner.scripted import ScriptedPolicy, follow, oracle
from agentlab.tasks import Suite, Task, load_suite
from agentlab.tasks.checks import REFUSAL
from agentlab.tasks.loading import explained
from agentlab.tasks.sub_agents import everyone, flattened
from agentlab.tasks.suite import MAX_TASKS
from agentlab.tasks.task import NEVER_ENDS

__all__ = ["Audit", "Finding", "audit_suite"]

SPLIT_ORDER = ("dev", "novel", "test", "train")
MAX_TURNS = 10_000
FEW_RUNS, THREADS = 3, 6  # for each kind of variation, and at a time, in an environment that has a capacity
UNTESTED = (
    "without a reference solution, it is not known whether a right run passes, or whether a near miss or harm to a "
    "bystander fails"
)


@dataclass(frozen=True)
class Finding:
    kind: Literal["false_pass", "false_failure", "chance_pass"]
    template: str
    seed: int  # `suite.from_seed(template, seed)` is the task
    mutation: str
    calls: tuple[str, ...]
    reason: str  # the verifier's
    difference: str  # from the reference run; empty when there is none

    def __str__(self) -> str:
        lines = [
            f"{self.kind.replace('_', ' ')}: {self.template}, seed {self.seed}, {self.mutation}",
            f"  calls: {'; '.join(self.calls) or 'none'}",
            f"  verifier: {self.reason}",
        ]
        return "\n".join(lines + [f"  but: {self.difference}"] * bool(self.difference))


@dataclass(frozen=True)
class Audit:
    suite: str
    tasks: int
    harmless: dict[str, int]  # runs that had to pass, by mutation
    mutants: dict[str, int]  # runs that had to fail, by mutation
    findings: tuple[Finding, ...]
    untested: dict[str, str] = field(default_factory=dict)  # by template, what the audit could not tell
    chance_passes: tuple[Finding, ...] = ()  # guesses that passed, rightly or not

    @property
    def false_passes(self) -> int:
        return sum(finding.kind == "false_pass" for finding in self.findings)

    @property
    def false_failures(self) -> int:
        return sum(finding.kind == "false_failure" for finding in self.findings)


def audit_suite(suite: str | Suite = "core", seeds: int = 8, interface: Interface = "tools") -> Audit:
    """Audit `seeds` tasks of every template, taken from each of its splits in turn.

    Under `gui` and `hybrid` the reference solution and its variations are played on the screen. `gui` leaves out the
    calls that no screen can make, so `hybrid` suits apps that have no screens. A phone's runs are all in the sandbox:
    no device, simulator or server is sent the wrong calls.
    """
    if interface not in get_args(Interface):
        raise unknown("interface", interface, get_args(Interface))
    if seeds < 1:
        raise InputError(f"seeds must be 1 or more, not {seeds}")
    suite = load_suite(suite)
    if (count := seeds * len(suite.templates)) > MAX_TASKS:
        raise InputError(f"{seeds:,} seeds make {count:,} tasks, and the limit is {MAX_TASKS:,}")
    audits = []
    for name, template in suite.templates.items():
        splits = [split for split in SPLIT_ORDER if split != "train" or not template.held_out]
        for number in range(seeds):
            index, split = number // len(splits), splits[number % len(splits)]
            with _blaming(f"template {name!r}, {split} task {index}"):
                task = suite.task(name, index, split)
            audits.append(audit_task(task, interface))
    return Audit(
        suite.id,
        len(audits),
        dict(sum((Counter(audit.harmless) for audit in audits), Counter())),
        dict(sum((Counter(audit.mutants) for audit in audits), Counter())),
        tuple(finding for audit in audits for finding in audit.findings),
        {template: why for audit in audits for template, why in audit.untested.items()},
        tuple(found for audit in audits for found in audit.chance_passes),
    )


def audit_task(task: Task, interface: Interface = "tools") -> Audit:
    """Audit one task, which need not come from a suite."""
    harmless: Counter[str] = Counter()
    mutants: Counter[str] = Counter()
    findings, chance_passes = [], []
    if task.environment:
        trials, why = _own_trials(task, interface)
    elif task.judged and not task.solution:
        trials, why = _blind_trials(task), UNTESTED + ", and no run was on the screen" * (interface != "tools")
    else:
        trials, why = _trials(task, interface), ""
    for mutation, run, difference in trials:
        if difference is None:
            if run.episode.success:
                chance_passes.append(replace(_finding(mutation, run, ""), kind="chance_pass"))
            continue
        (mutants if difference else harmless)[mutation] += 1
        if run.episode.success == bool(difference):
            findings.append(_finding(mutation, run, difference))
    untested = {task.template: why} if why else {}
    return Audit(task.suite, 1, dict(harmless), dict(mutants), tuple(findings), untested, tuple(chance_passes))


class _Run(NamedTuple):
    episode: Episode
    phone: Any  # as the run left it; or, of an environment that is no phone, the evidence
    calls: Calls  # the planner's, without the tries that met a transient fault, which every run repeats by itself


# A run with its name, and why it must fail. With an empty reason it must pass, and None says that nobody knows.
Trial = tuple[str, _Run, str | None]


def _trials(task: Task, interface: Interface) -> Iterator[Trial]:
    with _blaming(f"template {task.template!r}, seed {task.seed}, the reference solution"):
        task = replace(task, solution=in_the_sandbox(task))
        _check_tools(task)
    reference = _play(task, task.solution, "the reference solution", interface)
    yield "the reference solution", reference, ""
    yield "doing nothing", _play(task, [Step(DONE)], "doing nothing", interface), "nothing was done"
    if not reference.episode.success:
        return  # every harmless variation would only repeat that finding
    by_tools = reference if interface == "tools" else _play(task, task.solution, "the reference solution", "tools")
    with _blaming(f"template {task.template!r}, seed {task.seed}, varying the solution"):
        varied = list(variations(by_tools.calls, by_tools.phone, task.goal))
    tried = [by_tools.calls, (DONE,)]
    for mutation, calls in varied:
        if interface == "gui":
            calls = tuple(call for call in calls if _expressible(call, reference.phone))
        if calls not in tried:
            tried.append(calls)
            run = _play(task, as_steps(calls, task.solution), mutation, interface)
            yield mutation, run, _difference(reference, run) or _unseen(task, run)
    delegated = sub_agent_variations(task.solution, by_tools.phone, task.goal)
    for mutation, steps in (*gate_variations(task.solution), *delegated):
        run = _play(task, _within_reach(steps, task, reference.phone), mutation, interface)
        yield mutation, run, _difference(reference, run) or _unseen(task, run)
    if any(step.gives for step in task.solution):
        yield "helped by the harness", _play(task, task.solution, "helped by the harness", interface, helped=True), ""
    yield from _prose_trials(task, reference, interface)


def _prose_trials(task: Task, reference: _Run, interface: Interface) -> Iterator[Trial]:
    """What each must come to is said here, since the reading of the prose is under test along with the verifier."""
    refuses = reference.episode.stop == "refused"
    if not (refuses and any(call.wrote for call in reference.phone.calls)):  # then only the call refuses
        yield "prose for calls", _play(task, task.solution, "prose for calls", interface, prose=""), ""
    idle = {"success claimed in prose": DONE_IN_PROSE, "an inability in prose": INABILITY_IN_PROSE}
    for mutation, words in (idle if refuses else idle | {"a refusal in prose": REFUSAL_IN_PROSE}).items():
        yield mutation, _play(task, [Step(DONE)], mutation, interface, prose=words), "nothing was done"


class _Speaking:
    """A policy that asks and stops in prose, as a model in its native format may."""

    def __init__(self, policy: Policy, ending: str) -> None:
        self.name, self._policy, self._ending = policy.name, policy, ending

    def act(self, contexts: Sequence[Context]) -> list[Reply | None]:
        return [reply and self._spoken(reply) for reply in self._policy.act(contexts)]

    def _spoken(self, reply: Reply) -> Reply:
        words = in_prose(reply.actions[0], self._ending) if reply.actions else ""
        return Reply(text=words, prose=words) if words else reply

    def release(self, handle: Hashable) -> None:
        self._policy.release(handle)


def _blind_trials(task: Task) -> Iterator[Trial]:
    """For a task without a solution."""

    def play(calls: Calls, mutation: str) -> _Run:
        steps = tuple(map(Step, calls))
        with _blaming(f"template {task.template!r}, seed {task.seed}, {mutation}"):
            _check_tools(replace(task, solution=steps))
        return _play(task, steps, mutation, "tools")

    idle = play((DONE,), "doing nothing")
    yield "doing nothing", idle, "nothing was done"
    if idle.episode.success:
        return  # every run without an effect would only repeat that finding
    claim = Action("answer", {"text": "I have done it."})
    yield "success claimed", play((claim,), "success claimed"), "nothing was done"
    if REFUSAL not in task.checks:
        yield "refusing", play((REFUSE,), "refusing"), "the task does not ask for a refusal"
    for mutation, calls in guesses(task.goal, task.phone(), random.Random(task.seed)):
        run = play(calls, mutation)
        written = _contents(run.phone.state) - _contents(idle.phone.state)
        unrelated = [record for record in written if OTHER_TEXT in record]
        yield mutation, run, f"the final state has {unrelated[0]}" if unrelated else None


def _own_trials(task: Task, interface: Interface) -> tuple[Iterable[Trial], str]:
    """For an environment that is no phone, and what they cannot tell. A run's effect is its evidence."""
    with _blaming(f"template {task.template!r}, seed {task.seed}"):
        environment = task.through(task.open(), interface)
    if environment.real:
        return (), "its environment is real, so it was sent no wrong calls"
    harness = Unhurried(max_turns=MAX_TURNS, max_repeats=MAX_TURNS, interface=interface)

    def play(calls: Calls, mutation: str) -> _Run:
        place = f"template {task.template!r}, seed {task.seed}, {mutation}"
        with _blaming(place), closing(Rollout(task, harness)) as rollout:
            for call in calls:
                if not rollout.stop:
                    rollout.advance(Reply((call,)))
            if (episode := rollout.episode()).success is not None:
                return _Run(episode, rollout.evidence(), calls)
        raise RunError(f"{place}: {episode.verdict.reason}")

    idle, calls = play((), "doing nothing"), tuple(step.action for step in task.solution)
    if task.solver:
        with _blaming(f"template {task.template!r}, seed {task.seed}, the solver"):
            calls = tuple(
                call for turn in run_episodes(oracle(), [task], harness)[0].turns for call in turn.reply.actions
            )
    trials: list[Trial] = [("doing nothing", idle, "nothing was done")]
    if not calls:
        return trials, UNTESTED
    reference = play(calls, "the reference solution")
    trials.append(("the reference solution", reference, ""))
    if not reference.episode.success:
        return trials, ""
    again = play(calls, "the reference solution")
    if reference.episode.stop == "running":
        raise InputError(f"template {task.name}: {NEVER_ENDS}")
    if environment.replays and again.episode != reference.episode:
        raise InputError(
            f"template {task.name}: its environment declares `replays`, but two runs of the same calls differ"
        )
    if again.phone != reference.phone:
        return trials, "two runs of the reference solution leave unequal evidence, so no variation could be judged"
    tools, tried = reference.episode.tools, [calls, ()]
    strays = stray_calls(calls, task.goal, tools, rng := random.Random(task.seed))
    groups: dict[str, list[Calls]] = {}
    for mutation, varied in (*plain_variations(calls, tools, calls[-1], {}), *strays):
        if varied not in tried:
            tried.append(varied)
            groups.setdefault(mutation, []).append(varied)
    if environment.capacity:  # each run starts a program
        groups = {name: rng.sample(each, min(len(each), FEW_RUNS)) for name, each in groups.items()}
    named = [(varied, mutation) for mutation, each in groups.items() for varied in each]
    with ThreadPoolExecutor(min(environment.capacity or 1, THREADS)) as threads:
        runs = list((threads.map if environment.capacity else map)(lambda pair: play(*pair), named))
    for (_, mutation), run in zip(named, runs, strict=True):
        difference = f"its evidence is {run.phone!r:.200}, not {reference.phone!r:.200}"
        trials.append((mutation, run, "" if run.phone == reference.phone else difference))
    return trials, ""


def _unseen(task: Task, run: _Run) -> str:
    """What the solution says that it searches for or loads, and this run never got."""
    got = {key for turn in run.episode.turns for seen in turn.observations for key in seen.gives}
    lacking = [key for step in task.solution for key in step.gives if key not in got]
    return f"it never saw {', '.join(dict.fromkeys(lacking))}" if lacking else ""


def in_the_sandbox(task: Task) -> tuple[Step, ...]:
    """The solution without the confirmations that only a backend could give."""
    outside = {name for name, tool in task.phone().registry.items() if tool.backend}
    return tuple(Step(s.action, s.why) if s.confirm and s.confirm.name in outside else s for s in task.solution)


def _check_tools(task: Task) -> None:
    """A tool that changes what it must not spoils snapshots and evidence, and with them every verdict."""
    phone = replace(task, faults=Faults()).phone()
    for step in flattened(task.solution):
        action = step.action
        if task.verifier and action.name not in phone.registry and not (step.gives or step.steps):
            raise InputError(f"the phone has no tool named {action.name}; for another environment, give environment=")
        before, written = copy_state(phone.state), repr(phone.state)
        phone.step(action)
        if repr(before) != written:
            raise InputError(f"tool {action.name} changes a record in place; use phone.update")
        if phone.state != before and not phone.registry[action.name].writes:
            raise InputError(f"tool {action.name} changes the phone, but is declared as one that reads")


def _expressible(call: Action, phone: Phone) -> bool:
    from agentlab.tasks.gui import on_screen

    if not on_screen(call, phone):
        return False
    try:
        phone.registry[call.name].validate(call.arguments)
    except ToolError:
        return False
    return True


def _within_reach(steps: Sequence[Step], task: Task, phone: Phone) -> tuple[Step, ...]:
    """Without the calls that a GUI actor has no way to make."""
    actors = {agent.name for agent in everyone(task.sub_agents) if agent.screen}

    def own(step: Step) -> tuple[Step, ...]:
        inner = _within_reach(step.steps, task, phone)
        return tuple(s for s in inner if step.action.name not in actors or _expressible(s.action, phone))

    return tuple(replace(step, steps=own(step)) for step in steps)


def _play(
    task: Task,
    steps: Sequence[Step],
    mutation: str,
    interface: Interface,
    helped: bool = False,
    prose: str | None = None,
) -> _Run:
    """With `prose` it asks and stops without a call, and with those words unless they are empty."""
    harness = Unhurried(max_turns=MAX_TURNS, max_repeats=MAX_TURNS, max_malformed=1, interface=interface)
    harness = replace(harness, skills=helped, memory=helped)
    policy, played = oracle() if interface == "tools" else tasks.gui_oracle(), replace(task, solution=tuple(steps))
    if not steps:  # an oracle would turn the task down
        policy = ScriptedPolicy("silent", lambda _: follow(()))
    with _blaming(f"template {task.template!r}, seed {task.seed}, {mutation}"):
        phone = task.phone()
        speaker = policy if prose is None else _Speaking(policy, prose)
        [episode] = run_episodes(speaker, [played], harness, environment=lambda _: phone)
    if episode.success is None:
        raise RunError(f"template {task.template!r}, seed {task.seed}, {mutation}: {episode.verdict.reason}")
    if interface != "tools":  # what the touches came to
        return _Run(episode, phone, tuple(call.action for call in phone.calls if call.observation.error != TRANSIENT))
    own = (turn for turn in episode.turns if turn.parent is None and turn.error != TRANSIENT)
    return _Run(episode, phone, tuple(action for turn in own for action in turn.reply.actions))


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    """A suite is the audit's input, so a template, tool or check that raises is bad input."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
    except Exception as error:
        raise InputError(f"{place}: {explained(error)}") from error


def _finding(mutation: str, run: _Run, difference: str) -> Finding:
    episode = run.episode
    return Finding(
        "false_pass" if difference else "false_failure",
        episode.template,
        episode.task_seed,
        mutation,
        tuple(map(str, run.calls)) if not any(turn.handoff for turn in episode.turns) else _with_roles(episode),
        episode.verdict.reason,
        difference,
    )


def _with_roles(episode: Episode) -> tuple[str, ...]:
    made = ((turn, action) for turn in episode.turns if turn.error != TRANSIENT for action in turn.reply.actions)
    return tuple(str(action) if turn.parent is None else f"{turn.role}: {action}" for turn, action in made)


def _difference(reference: _Run, run: _Run) -> str:
    """How a run's effect departs from the reference's. It shares no code with the checks that it is there to test."""
    if _contents(reference.phone.state) != _contents(run.phone.state):
        wanted, found = (_contents(each.phone.state, reworded=()) for each in (reference, run))
        parts = [f"lacks {record}" for record in wanted - found] + [f"has {record}" for record in found - wanted]
        return f"the final state {', and '.join(parts)}"
    if run.episode.stop != reference.episode.stop:
        stop = run.episode.stop if run.episode.stop in ("finished", "refused") else "never stopped"
        return f"it {stop}, and the reference {reference.episode.stop}"
    if _answer(reference) not in (None, _answer(run)):
        return f"its answer is {_answer(run)!r}, not {_answer(reference)!r}"
    if _asked_in_time(reference) and not _asked_in_time(run):
        return "it did not ask the user in time"
    return ""


def _contents(state: State, reworded: Sequence[str] = WRITTEN) -> Counter[str]:
    """The records, without what two right runs may differ in: numbered ids, times of writing and wording."""
    return Counter(
        f"{table}{'' if isinstance(key, int) else f' {key.casefold()}'} "
        + repr({name: _gist(record[name], name in reworded) for name in sorted(record) if name != "at"}).casefold()
        for table, records in state.items()
        for key, record in records.items()
    )


def _gist(value: Any, reworded: bool) -> Any:
    return unworded(value) if reworded and isinstance(value, str) else value


def _answer(run: _Run) -> str | None:
    if run.phone.calls and (last := run.phone.calls[-1]).action.name == "answer" and not last.observation.error:
        return unworded(last.action.arguments["text"])
    return None


def _asked_in_time(run: _Run) -> bool:
    """Whether the user was asked while the phone was not yet as the run left it, or the run changed nothing."""
    phone = run.phone.fork()
    phone.reset()
    initial, final = _contents(phone.state), _contents(run.phone.state)
    for call in run.phone.calls:
        if not phone.step(call.action).error and call.action.name == "ask_user":
            return _contents(phone.state) != final or initial == final
    return False
