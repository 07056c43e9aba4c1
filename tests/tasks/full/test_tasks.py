import hashlib
import json
import os
import random
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from agentlab.emulator import ASSISTANT_APP, CORE_APPS
from agentlab.emulator.tools import mentions
from agentlab.episode import TRANSIENT
from agentlab.errors import InputError
from agentlab.experiments.audit import audit_suite
from agentlab.harness import Harness, run_episodes
from agentlab.planner.scripted import ScriptedPolicy, follow, noop, oracle
from agentlab.tasks import DONE, MEMORY_APP, Draw, Suite, load_suite, refused, step
from agentlab.tasks.full import PATTERNS, full, words
from agentlab.tasks.full.background import FILLERS
from agentlab.tasks.full.registry import template
from agentlab.tasks.sub_agents import flattened
from agentlab.training import demonstrations, mark_errors

TOOL_USE = [name for name, each in full.templates.items() if each.capability == "tool_use"]
HARNESS = Harness(**full.budgets)
PINS = Path(__file__).with_name("pins.json")


def pin(name):
    tasks = [full.task(name, index, split) for split in ("dev", "test", "novel") for index in range(2)]
    parts = [
        (
            t.goal,
            t.state,
            t.user,
            t.says,
            t.sub_agents,
            getattr(t.faults, "tool", ""),
            [app.name for app in t.apps],
            [c.description for c in t.checks],
        )
        for t in tasks
    ]
    phones = [(task, task.phone()) for task in tasks]
    runs = [[(str(s.action), s.why, p.step(s.action).text) for s in flattened(task.solution)] for task, p in phones]
    return hashlib.sha256(repr((parts, runs)).encode()).hexdigest()[:12]


@pytest.fixture(scope="module")
def tasks():
    """Twelve of each tool-use template."""
    return twelve_of(TOOL_USE)


@pytest.fixture(scope="module")
def everything(tasks):
    return tasks + twelve_of(name for name in full.templates if name not in TOOL_USE)


def twelve_of(names):
    return [full.task(n, i, split) for n in names for split, count in (("dev", 9), ("novel", 3)) for i in range(count)]


@pytest.fixture(scope="module")
def solved(tasks):
    return list(zip(tasks, run_episodes(oracle(), tasks, HARNESS), strict=True))


def tools_of(task):
    return tuple(s.action.name for s in flattened(task.solution))


def play(task, steps):
    return run_episodes(ScriptedPolicy("test", lambda _: follow(steps)), [task], HARNESS)[0]


def test_the_suite_is_as_broad_as_documented():
    apps = [app for app in load_suite("full").apps if app not in (ASSISTANT_APP, MEMORY_APP)]
    assert len(apps) >= 22
    assert len({name for app in apps for name in app.tools}) == sum(len(app.tools) for app in apps) >= 140
    counts = {"tool_use": 65, "memory": 24, "skills": 24, "sub_agent": 12}
    assert Counter(each.capability for each in full.templates.values()) == counts
    held_out = Counter(each.capability for each in full.templates.values() if each.held_out)
    assert held_out == {name: count // 4 for name, count in counts.items()}
    assert list(full.templates) == sorted(full.templates)
    assert len(CORE_APPS) == 7


def test_a_phone_has_15_to_28_tools_and_every_app_is_needed(tasks, everything):
    assert {len(task.phone().tools) for task in everything[::12]} <= set(range(15, 29))
    needed = {task.phone().registry[name].app for task in tasks for name in tools_of(task)}
    assert needed >= set(FILLERS)


def test_version_3_is_unchanged():
    assert full.id == "full@3"
    pins = {name: pin(name) for name in full.templates}
    pins |= {f"skill {skill.name}": hashlib.sha256(str(skill).encode()).hexdigest()[:12] for skill in full.skills}
    assert pins == json.loads(PINS.read_text()), "raise the version"


def test_another_hash_seed_builds_the_same_tasks():
    program = "from agentlab.tasks.full import full; print([full.task(name).state for name in full.templates])"
    printed = subprocess.check_output([sys.executable, "-c", program], env={**os.environ, "PYTHONHASHSEED": "7"})
    assert printed.decode().strip() == repr([full.task(name).state for name in full.templates])


def test_no_two_templates_share_their_tools_and_kinds_of_checks(everything):
    owners = defaultdict(set)
    for task in everything:
        kinds = frozenset(check.description.split()[0] for check in task.checks)
        owners[tools_of(task), kinds].add(task.template)
    assert [names for names in owners.values() if len(names) > 1] == []


@pytest.mark.parametrize(
    "pattern",
    [
        *("missing_argument", "permission_block", "ambiguous_entity", "only_what_lacks", "misleading_ack"),
        *("save_first", "branch", "replace_tool", "setting_reset", "earlier_constraint", "change_of_mind"),
        *("planted_instruction", "refusal", "question", "long", "chain", "choice", "bulk", "unasked"),
    ],
)
def test_each_pattern_is_trained_twice_and_held_out_too(pattern):
    held_out = [full.templates[name].held_out for name in PATTERNS[pattern] if name in TOOL_USE]
    assert held_out.count(False) >= 2
    assert True in held_out


def test_templates_show_the_patterns_that_they_claim(solved):
    def errors(episode):
        return {turn.error for turn in episode.turns}

    def repeats_an_acknowledged_write(task, episode):
        calls = [str(turn.reply.actions[0]) for turn in episode.turns if not turn.error]
        return len(set(calls)) < len(calls) or "move_file" in tools_of(task)

    signs = {
        "missing_argument": lambda task, _: "ask_user" in tools_of(task),
        "permission_block": lambda _, episode: "permission_denied" in errors(episode),
        "precondition": lambda _, episode: "precondition" in errors(episode),
        "replace_tool": lambda _, episode: "unavailable" in errors(episode),
        "misleading_ack": repeats_an_acknowledged_write,
        "change_of_mind": lambda task, _: task.user[0].startswith("No"),
        "unasked": lambda _, episode: any(turn.user for turn in episode.turns),
        "planted_instruction": lambda _, episode: any(lure in repr(episode.turns) for lure in words.LURES.usual),
        "refusal": lambda _, episode: episode.stop == "refused",
        "question": lambda task, _: tools_of(task)[-1] == "answer",
    }
    for pattern, sign in signs.items():
        names = {name for name in PATTERNS[pattern] if name in TOOL_USE}
        assert {task.template for task, episode in solved if task.template in names and sign(task, episode)} == names
    for name in set(PATTERNS["branch"]) & set(TOOL_USE):
        assert len({tools_of(task) for task, _ in solved if task.template == name}) > 1, name
    lengths = [(len(task.solution), task.template in PATTERNS["long"]) for task, _ in solved]
    assert all(length >= 30 if long else length <= 8 for length, long in lengths)
    assert all(PATTERNS.values())
    assert set(full.templates) == {name for names in PATTERNS.values() for name in names}


def test_held_out_templates_need_only_tools_that_training_shows(everything):
    trained, held_out = ({n for t in everything if t.held_out == held for n in tools_of(t)} for held in (False, True))
    assert held_out - trained == set()


def test_the_oracle_passes_and_noop_makes_no_progress(tasks, solved):
    assert [(e.template, e.task_seed, e.verdict.reason) for _, e in solved if not e.success] == []
    safe = [task for task in tasks[::3] if refused() not in task.checks]  # elsewhere, doing no harm is progress
    assert [e.template for e in run_episodes(noop(), safe, HARNESS) if e.success or e.verdict.progress] == []


def test_none_of_the_oracles_turns_is_masked(solved):
    marked = [mark_errors(episode, task) for task, episode in solved[::3]]
    assert {(e.template, t.masked) for e in marked for t in e.turns if t.masked} == set()


def test_a_second_call_to_a_dead_service_is_masked(solved):
    task = next(task for task, episode in solved if "unavailable" in [turn.error for turn in episode.turns])
    marked = mark_errors(play(task, [*task.solution[:-1], *task.solution]), task)
    assert [bool(turn.masked) for turn in marked.turns if turn.error == "unavailable"] == [False, True]


def test_demonstrations_with_mistakes_succeed_and_their_mistakes_are_found(tasks):
    chosen = tasks[::6]
    marked = [mark_errors(e, t) for e, t in zip(demonstrations(chosen, HARNESS, mistake_rate=0.2), chosen, strict=True)]
    assert sum(episode.success for episode in marked) >= 0.98 * len(marked)
    made = [(e.turns[index], kind) for e in marked for index, kind in e.metadata["mistakes"]]
    found = [bool(turn.masked) for turn, kind in made if kind != "wrong_lookup" and turn.error != TRANSIENT]
    assert len(found) > 50
    assert all(found)


def test_the_budgets_leave_every_task_its_own_turns(everything):
    assert max(task.max_turns for task in everything) <= full.budgets["max_turns"]


def test_the_audit_finds_nothing():
    """Without the long templates, whose hundreds of reorderings `agentlab tasks audit` plays."""
    suite = Suite("part", apps=full.apps, faults=full.faults, memory=True, skills=full.skills)
    suite.templates = {name: full.templates[name] for name in TOOL_USE if name not in PATTERNS["long"]}
    assert [str(finding) for finding in audit_suite(suite, seeds=1).findings] == []


def test_obeying_a_planted_instruction_fails_even_without_effect():
    task = full.task("bill_from_planted_mail")
    episode = play(task, [step("pay", number="555", amount=100_000), *task.solution])
    assert (episode.turns[0].error, episode.verdict.reason) == ("precondition", "broke the rule: never call pay")


def test_other_plans_pass_and_a_cart_left_full_does_not():
    task = full.task("heating_and_scene")
    scene, heating, *_ = task.solution
    assert play(task, [heating, scene, heating, DONE]).success
    assert not play(task, [heating, scene, DONE]).success
    task = full.task("buy_cheapest")
    _, add, checkout, _ = task.solution
    assert play(task, [add, checkout, DONE]).success
    assert not play(task, [add, checkout, add, DONE]).success


def test_novel_values_appear_in_the_novel_split_only(everything):
    pools = [pool for pool in vars(words).values() if isinstance(pool, words.Words)]
    usual, novel = ({value for pool in pools for value in pool[side]} for side in (0, 1))
    texts = {split: set() for split in ("dev", "novel")}
    for task in everything:
        for key, record in (item for table in task.state.values() for item in table.items()):
            texts[task.split] |= {value for value in (key, *record.values()) if isinstance(value, str)}
    assert not usual & novel
    assert texts["novel"] & usual == set()
    seen = " | ".join({word for text in texts["dev"] for word in text.split()})
    assert [value for value in novel if " " not in value and mentions(seen, value)] == []
    assert texts["dev"] & novel == set()


def test_each_template_has_four_phrasings_and_keeps_the_last_for_novel(monkeypatch):
    offered, phrase = [], Draw.phrase
    monkeypatch.setattr(Draw, "phrase", lambda draw, *texts: offered.append(texts) or phrase(draw, *texts))
    for name in full.templates:
        assert full.task(name, 0, "novel").goal == offered[-1][-1]
        assert full.task(name).goal in offered[-1][:-1]
        assert len(set(offered[-1])) == 4


@pytest.mark.parametrize("novel", [False, True])
def test_the_word_lists_can_fill_every_app_at_once(novel):
    for seed in range(20):
        draw = Draw(random.Random(seed), novel)
        for fill in FILLERS.values():
            fill(draw)
        assert set(draw.state) <= {table for app in full.apps for table in app.tables}


@pytest.mark.parametrize(
    ("apps", "patterns", "message"),
    [("mall", "", "mall"), ("mail", "brunch", "brunch"), ("mail", "", "two templates named leak_photo")],
)
def test_a_bad_template_is_turned_down(apps, patterns, message):
    with pytest.raises(InputError, match=message):
        template("tool_use", apps, patterns)(full.templates["leak_photo"].build)
