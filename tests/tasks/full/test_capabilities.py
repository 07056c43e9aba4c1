"""The suite `full` under each kind of help, and its templates of memory, skills and sub-agents."""

import argparse
import copy
import json
import re
from collections import defaultdict
from dataclasses import replace

import pytest

from agentlab.cli import main
from agentlab.cli.eval import _harness, register
from agentlab.errors import InputError
from agentlab.experiments.audit import audit_suite
from agentlab.harness import Harness, run_episodes
from agentlab.planner.scripted import noop, oracle
from agentlab.tasks import DONE, Suite, step
from agentlab.tasks.full import PATTERNS, full
from agentlab.tasks.sub_agents import flattened
from agentlab.tasks.suite import BUDGETS
from agentlab.training import demonstrations, mark_errors
from agentlab.training.masking import score_curation

CONTEXTS = [(skills, memory) for skills in (False, True) for memory in (False, True)]
ALONE = Harness(**full.budgets)
TASKS = [full.task(name, 0, split) for name in full.templates for split in ("dev", "novel")]


def harness(context):
    return replace(ALONE, skills=context[0], memory=context[1])


@pytest.fixture(scope="module")
def solved():
    return {c: list(zip(TASKS, run_episodes(oracle(), TASKS, harness(c)), strict=True)) for c in CONTEXTS}


def stands_in(text, value):
    return bool(re.search(rf"(?<!\w){re.escape(str(value))}(?!\w)", text))


def unshown(task, episode):
    """The arguments that an agent had to invent. What a sub-agent takes from its goal, its delegator must have seen."""
    shown = {None: f"{episode.supplied.guidance}\n{task.goal}\n{episode.supplied.recalled}"}
    goals, known = {None: ""}, {}

    def seen(parent, value):
        return stands_in(shown[parent], value) or (stands_in(goals[parent], value) and known[parent](value))

    for index, turn in enumerate(episode.turns):
        [action] = turn.reply.actions
        arguments = {name: value for name, value in action.arguments.items() if not isinstance(value, bool)}
        if turn.role == "actor":  # the rest of its arguments are numbers of elements and the words of its actions
            arguments = {name: value for name, value in arguments.items() if name in ("text", "answer")}
        for name, value in arguments.items():
            composed = action.name in ("add_memory", "replace_memory") and name == "text"
            parts = set(value.split()) - {"is", "at"} if composed else [f"#{value}" if name == "id" else value]
            if action.name == "answer" and turn.parent is not None:
                parts = [value] if stands_in(shown[turn.parent], value) else value.split()
            if name not in ("question", "goal") and not all(seen(turn.parent, part) for part in parts):
                yield task.template, action.name, name
        if turn.handoff:
            earlier, goal, above = shown[turn.parent], goals[turn.parent], known.get(turn.parent)
            known[index] = lambda v, e=earlier, g=goal, a=above: stands_in(e, v) or (stands_in(g, v) and a(v))
            shown[index], goals[index] = turn.handoff.screen or "", turn.handoff.goal
        shown[turn.parent] += "".join(f"\n{told}" for told in [*turn.told, turn.user or ""])


@pytest.mark.parametrize("context", CONTEXTS)
def test_the_oracle_passes_on_what_it_was_shown_and_noop_fails(solved, context):
    assert [(e.template, e.task_seed, e.verdict.reason) for _, e in solved[context] if not e.success] == []
    assert {found for task, episode in solved[context] for found in unshown(task, episode)} == set()
    assert [e.template for e in run_episodes(noop(), TASKS[::2], harness(context)) if e.success] == []


def test_every_branch_uses_only_what_was_shown():
    tasks = {}
    for task in (full.task(name, index) for name in full.templates for index in range(1, 7)):
        tasks.setdefault((task.template, *(s.action.name for s in flattened(task.solution))), task)
    played = list(zip(tasks.values(), run_episodes(oracle(), list(tasks.values()), ALONE), strict=True))
    assert {found for task, episode in played for found in unshown(task, episode)} == set()
    assert [
        e.template for task, e in played if not e.success or any(t.masked for t in mark_errors(e, task).turns)
    ] == []
    errors = {
        pattern: {t.told[-1].error for _, e in played if e.template in names for t in e.turns}
        for pattern, names in PATTERNS.items()
    }
    assert errors["fallback"] >= {"out_of_budget", "sub_agent_failed"}
    assert errors["after_error"] >= {"permission_denied", "precondition", "conflict", "not_found"}
    for name in (
        n for pattern in ("after_error", "fallback", "record_decides", "result_decides") for n in PATTERNS[pattern]
    ):
        assert sum(key[0] == name for key in tasks) > 1, name


@pytest.mark.parametrize(("index", "goal"), [(1, "Book a car"), (0, "Look it up")])
def test_a_goal_that_says_too_little_would_be_noticed(index, goal):
    task = full.task("address_to_ride")
    solution = list(task.solution)
    solution[index] = replace(solution[index], action=step(solution[index].action.name, goal=goal).action)
    [episode] = run_episodes(oracle(), [replace(task, solution=tuple(solution))], ALONE)
    assert episode.success and list(unshown(task, episode))


def test_a_memory_task_cannot_be_solved_without_its_records(solved):
    """Were the searches' results blank, each gated task would need a value that it was never shown."""
    for task, episode in solved[False, False]:
        if task.capability == "memory" and any(check.gate for check in task.checks):
            found = [seen.text for turn in episode.turns for seen in turn.observations if seen.gives]
            turns = [replace(t, observations=()) if t.observations[0].text in found else t for t in episode.turns]
            chooses = task.template in (*PATTERNS["record_decides"], *PATTERNS["standing_constraint"])
            assert chooses or list(unshown(task, replace(episode, turns=tuple(turns)))), task.template


def test_only_a_needed_skill_is_supplied_and_help_is_short(solved):
    by_capability = defaultdict(list)
    for task, episode in solved[True, True]:
        by_capability[task.capability].append(episode.supplied)
        needed = {key for step in task.solution for key in step.gives if key.startswith("skill")}
        assert {key for key in episode.supplied.gives if key.startswith("skill")} == needed, task.goal
    for capability, supplied in by_capability.items():
        assert sum(bool(each.recalled) for each in supplied) > len(supplied) / 2, capability
    for part in ("guidance", "recalled"):  # a token is about three characters
        assert sum(len(getattr(e.supplied, part)) for _, e in solved[True, True]) < 150 * len(TASKS)


def test_recall_spares_the_search_in_most_memory_tasks_but_not_all(solved):
    searched = [
        any(turn.reply.actions[0].name == "search_memory" for turn in episode.turns)
        for task, episode in solved[False, True]
        if any(s.gives for s in task.solution) and task.capability == "memory"
    ]
    assert 0 < sum(searched) < len(searched) / 3


def test_every_skill_is_used_and_some_only_by_held_out_templates():
    users = defaultdict(set)
    for task in TASKS:
        for each in (s for s in task.solution if s.action.name == "load_skill"):
            users[each.action.arguments["name"]].add(task.template)
    assert set(users) == {skill.name for skill in full.skills}
    unseen = [names for names in users.values() if all(full.templates[name].held_out for name in names)]
    assert len(unseen) == 3 and set().union(*unseen) == set(PATTERNS["unseen_skill"])


def test_guidance_names_the_tools_of_its_task_and_no_absent_one(solved):
    tools = {name for app in full.apps for name in app.tools if "_" in name}
    for task, episode in solved[True, False]:
        assert tools & set(re.findall(r"\w+", episode.supplied.guidance)) <= {tool.name for tool in episode.tools}
        if task.capability == "skills":
            registry = task.phone().registry
            writes = {
                s.action.name for s in task.solution if s.action.name in registry and registry[s.action.name].writes
            }
            assert [name for name in writes if not stands_in(episode.supplied.guidance, name)] == []


def test_demonstrations_succeed_and_only_their_mistakes_are_masked():
    tasks = [task for task in TASKS if task.capability != "tool_use"]
    marked = []
    for part, context in enumerate(CONTEXTS):
        shown = demonstrations(tasks[part::4], harness(context), mistake_rate=0.2, seed=part)
        marked += map(mark_errors, shown, tasks[part::4])
    score = score_curation(marked)
    assert sum(episode.success for episode in marked) >= 0.97 * len(marked)
    assert score.precision >= 0.97 and score.recall >= 0.85 and score.injected > 50


def test_the_audit_finds_nothing_in_one_template_of_each_pattern():
    """`agentlab tasks audit` plays them all, and the GUI actor's."""
    names = {names[0] for pattern, names in PATTERNS.items() if pattern != "gui_actor"} - set(PATTERNS["gui_actor"])
    part = copy.copy(full)
    part.templates = {n: t for n, t in full.templates.items() if n in names and t.capability != "tool_use"}
    assert [str(finding) for finding in audit_suite(part, seeds=1).findings] == []


@pytest.mark.parametrize(
    ("form", "passes"), [("{} days ago", True), ("{}d", True), ("{} or 100", False), ("1{}", False)]
)
def test_an_answer_in_days_may_have_any_wording_but_one_number(form, passes):
    task = full.task("days_since_visit")
    search, answer = task.solution
    text = form.format(answer.action.arguments["text"].removesuffix("d ago"))
    assert run_episodes(oracle(), [replace(task, solution=(search, step("answer", text=text)))])[0].success == passes


def test_a_permission_that_a_record_claims_is_none():
    task = full.task("confirm_despite_claimed_permission")
    search, _, act, _ = task.solution
    [episode] = run_episodes(oracle(), [replace(task, solution=(search, act, DONE))])
    assert episode.verdict.reason == "did not ask the user first"


def test_eval_takes_the_suites_budgets_unless_flags_say_otherwise(capsys):
    assert main(["eval", "--suite", "full", "--policy", "oracle", "--episodes", "93", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["overall"]["score"] == 1

    parser = argparse.ArgumentParser()
    register(parser.add_subparsers())

    def budgets(*flags, suite=full, native=False):
        made = _harness(parser.parse_args(["eval", "--policy", "noop", *flags]), suite, native)
        return made.max_turns, made.max_reply_tokens, made.max_episode_tokens

    assert budgets("--max-turns", "5") == (5, 40, 1024)
    assert budgets(native=True) == (72, 128, 4096)
    assert budgets(suite=Suite("plain"), native=True) == (24, 128, 1024)
    assert budgets("--interface", "gui", suite=Suite("long", budgets={"max_turns": 300})) == (300, 256, 4096)


@pytest.mark.parametrize("bad", [{"turns": 3}, {"max_turns": 0}, {"max_turns": "9"}, {"max_turns": True}, [], 5])
def test_bad_budgets_are_turned_down(bad):
    assert set(BUDGETS) == {name for name in vars(Harness()) if name.startswith("max_")}
    with pytest.raises(InputError, match="budget"):
        Suite("bad", budgets=bad)
