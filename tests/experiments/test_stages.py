"""A cache never answers for other inputs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from agentlab.cli import main
from agentlab.digest import digest
from agentlab.errors import EnvironmentFailure
from agentlab.experiments import Config, Run, resolve, stages
from agentlab.experiments.config import Incidental, names
from agentlab.experiments.evaluation import evaluate
from agentlab.experiments.fingerprint import own_code
from agentlab.planner import oracle
from agentlab.tasks import Task, load_suite

pytestmark = pytest.mark.filterwarnings("ignore:RL step")
SMALL = {"model": "tiny-24x1", "demonstrations": 6, "sft_steps": 1, "eval_episodes": 2, "only_templates": "set_alarm"}
SUITE = """
import grading
from agentlab.tasks import DONE, Check, Scenario, Suite

suite = Suite("graded")

@suite.template("direct")
def say(draw):
    return Scenario(f"Finish {draw.pick(range(999))}", [DONE], [Check("grade", holds=lambda seen: grading.passes())])
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("graded.py").write_text(SUITE)
    yield
    for name in ("graded", "grading", "limits"):
        sys.modules.pop(name, None)


def score(calls=None):
    """Of the oracle, through the cache."""
    run = Run(resolve("smoke", suite="graded:suite"), "out")

    def play(_):
        (calls if calls is not None else []).append(1)
        return evaluate(oracle(), run.suite, episodes=1)

    return run.played("play", {}, play)[0].success


@pytest.mark.parametrize(
    ("grading", "file", "passing", "failing"),
    [
        (None, "grading.py", "def passes(): return 1", "def passes(): return 0"),
        ("from limits import OK\ndef passes(): return OK", "limits.py", "OK = 1", "OK = 0"),
        ("def passes():\n    import limits\n    return limits.OK", "limits.py", "OK = 1", "OK = 0"),
        ("def passes():\n    with open('ok.txt') as file:\n        return file.read() == 'y'", "ok.txt", "y", "n"),
    ],
    ids=["imported", "imported in turn", "imported when called", "read when called"],
)
def test_an_edit_to_what_a_verifier_reads_is_scored_anew(project, grading, file, passing, failing):
    Path("grading.py").write_text(grading or "")
    calls, scores = [], []
    for text in (passing, passing, failing, passing):
        Path(file).write_text(text)
        scores.append(score(calls))
    assert (scores, len(calls)) == ([True, True, False, True], 2)


def test_a_comment_is_no_edit_and_neither_is_a_count_of_calls(project):
    counting, calls = "count = 0\ndef passes():\n    global count\n    count += 1\n    return True\n", []
    for text in (counting, counting, f"# A remark.\n{counting}"):
        Path("grading.py").write_text(text)
        assert score(calls)
    assert len(calls) == 1


def test_the_hash_of_a_users_code_is_the_same_in_another_process(project):
    Path("grading.py").write_text(
        "import re, threading, numpy\nWORDS, LOCK = {'a', 'b', 'c', 'd'}, threading.Lock()\n"
        "class Rule:\n    pattern, weights = re.compile('x'), numpy.ones(3)\n"
        "def passes(rule=Rule()): return 'a' in WORDS"
    )
    program = "from agentlab.experiments.fingerprint import *; from agentlab.tasks import load_suite as load"
    done = subprocess.run(
        [sys.executable, "-c", f"{program}; print(own_code(load('graded:suite')))"], capture_output=True
    )
    assert done.stdout.decode().strip() == own_code(load_suite("graded:suite")), done.stderr


def test_data_counts_by_its_content():
    import numpy as np
    import pandas as pd

    def table(last):
        return digest(pd.DataFrame({"a": np.array([1.0, last]), "b": ["x", "y"]}))

    assert table(2) == table(2) != table(3) and digest({1: "a"}) != digest({"1": "a"})


def cell(source):
    """The variables of a notebook that has run this."""
    variables = {"__name__": "__main__", "In": ["", source]}
    exec(source, variables)
    return variables


def folder(run):
    return run.stage("work", {}, lambda _: None)


def test_a_notebooks_own_parameter_is_in_the_key_unless_it_is_only_passed_on(tmp_path):
    def key(value, **options):
        return folder(
            Run.from_notebook(cell(f"profile = 'smoke'\nalpha = {value}\nout = '{tmp_path}'"), "n", **options)
        )

    assert key(1) == key(1) == key(1, own=["alpha"]) != key(2)
    assert key(1, passed=["alpha"]) == key(2, passed=["alpha"])


def test_a_function_that_is_patched_in_is_in_the_key_with_what_it_reads(tmp_path, monkeypatch):
    run, found = Run(resolve("smoke"), tmp_path), []
    for source in ("k = 1\ndef f(x): return k * x", "k = 2\ndef f(x): return k * x", "k = 1\ndef f(x): return k + x"):
        with monkeypatch.context() as patch:
            patch.setattr("agentlab.reward.care.care_advantages", cell(source)["f"])
            found.append(folder(run))
    assert len({*found, folder(run)}) == 4


def test_a_task_that_is_reworded_in_a_cell_reaches_a_run_that_exists(tmp_path, monkeypatch):
    def define(word):
        source = SUITE.replace("import grading", "").replace("Finish", word).replace("grading.passes()", "True")
        monkeypatch.setattr(sys.modules["__main__"], "reworded", cell(source)["suite"], raising=False)

    define("Finish")
    run = Run(resolve("smoke", suite="__main__:reworded", demonstrations=1), tmp_path)
    assert run.demonstrations[0].goal.startswith("Finish")
    define("Stop")
    assert run.demonstrations[0].goal.startswith("Stop")


@pytest.mark.parametrize("role", ["controller", "diagnoser", "judge", "teacher"])
def test_a_model_in_any_role_counts_by_its_files(project, role):
    Path("decider").mkdir()
    found = set()
    for weights in "aab":
        Path("decider/model.safetensors").write_text(weights)
        found.add(folder(Run(resolve("smoke", control_every=1, **{role: "decider"}), "out")))
    assert len(found) == 2


def test_the_skills_that_init_copies_are_read_and_say_when_they_are_edited(project):
    main(["init", "."])
    before = Run(resolve("smoke", suite="full"), "out")
    skill = Path("data/skills/bedtime/SKILL.md")
    skill.write_text(skill.read_text() + "\nAlways say good night.\n")
    after = Run(resolve("smoke", suite="full"), "out")
    assert (before.suite.id, after.suite.id, load_suite("full@3").id) == ("full@3", "full@3+edited", "full@3")
    assert "good night" in load_suite(after.suite.id).tasks("dev", 1)[0].skills["bedtime"].body
    assert folder(before) != folder(after)


def test_no_stage_reads_a_parameter_that_is_not_in_its_key(tmp_path, monkeypatch, few_tasks):
    """Whatever is added to a stage later, this finds it."""
    stack, outside, stage = [], {}, stages.stage

    def watched(cache, name, key, make, **options):
        def work(folder):
            stack.append((name, {*key["parameters"], *names(Incidental)}))
            make(folder)
            stack.pop()

        return stage(cache, name, key, work, **options)

    def read(config, name):
        caller = sys._getframe(1).f_code.co_name
        if (
            stack
            and name in Config.model_fields
            and name not in stack[-1][1]
            and caller not in ("<dictcomp>", "idle", "label")
        ):
            outside.setdefault(stack[-1][0], set()).add(name)
        return object.__getattribute__(config, name)

    monkeypatch.setattr(stages, "stage", watched)
    monkeypatch.setattr(Config, "__getattribute__", read, raising=False)
    Run(resolve("smoke", **SMALL, rl_steps=1, groups=1, group_size=2, sft_seed=0), tmp_path).evaluate("rl")
    assert outside == {}


def test_a_stage_counts_once_it_has_finished_and_resumes_only_with_the_files_that_it_read(project):
    def interrupted(folder):
        (folder / "half").write_text(Path("input").read_text())
        raise KeyboardInterrupt

    def finish(text):
        Path("input").write_text(text)
        return stages.stage(
            Path("cache"), "x", 1, lambda folder: found.append((Path("input").read_text(), *folder.glob("half")))
        )

    Path("input").write_text("a")
    with pytest.raises(KeyboardInterrupt):
        stages.stage(Path("cache"), "x", 1, interrupted)
    found = []
    assert finish("b") != finish("a") == finish("a")
    assert [len(each) for each in found] == [1, 2]
    assert json.loads((finish("b") / "stage.json").read_text())["format_version"] == 1


def test_episodes_that_an_environment_broke_are_played_again_by_the_next_run(tmp_path, core_suite):
    down, opened = [True], []

    def environment(task):
        opened.append(task.template)
        if down and len(opened) == 1:
            raise EnvironmentFailure("unplugged")
        return Task.phone(task)

    def outcomes(run):
        def play(folder):
            return evaluate(oracle(), core_suite, episodes=3, environment=environment, journal=folder / "journal")

        return [episode.success for episode in run.played("play", {}, play)]

    first = Run(resolve("smoke"), tmp_path)
    assert outcomes(first) == outcomes(first) == [None, True, True]
    down.clear()
    assert outcomes(Run(resolve("smoke"), tmp_path)) == outcomes(Run(resolve("smoke"), tmp_path)) == [True] * 3
    assert len(opened) == 4
