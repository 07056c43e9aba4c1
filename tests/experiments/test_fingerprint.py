"""A stage's key holds all of agentlab's code that the stage runs, and none of the parts that it cannot reach."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from agentlab import experiments, harness
from agentlab.experiments import Run, fingerprint, resolve, stages
from agentlab.experiments.fingerprint import code_hash, modules_behind, own_code, source_files
from agentlab.experiments.parameters import cells_of
from agentlab.harness import proactive
from agentlab.tasks import load_suite

SMALL = {"model": "tiny-24x2", "demonstrations": 6, "sft_steps": 1, "rl_steps": 1, "groups": 1, "group_size": 2}


def file_of(value):
    path = Path(sys.modules[value.__module__].__file__)
    return path.relative_to(fingerprint.PACKAGE.parent).as_posix()


@pytest.fixture
def edit(monkeypatch):
    """From now on the keys see a further line in the files whose names hold these words, and in no others."""
    sources, hashed = fingerprint._sources(), fingerprint._source_hash.__wrapped__

    def edit(*words):
        assert all(any(word in file for file in sources) for word in words)
        edited = {file: text + "\nx = 1" * any(word in file for word in words) for file, text in sources.items()}
        monkeypatch.setattr(fingerprint, "_sources", lambda: edited)
        monkeypatch.setattr(fingerprint, "_source_hash", cache(hashed))

    return edit


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """Those of a run's stages, with the work left out."""
    stage = stages.stage

    def skipped(cache, name, key, make, **options):
        found[name] = stage(cache, name, key, lambda folder: (folder / "episodes.jsonl").touch(), **options)
        return found[name]

    def folders(trainer=None, **parameters):
        run = Run(resolve("smoke", **parameters), tmp_path)
        if trainer:
            run.use("sft", trainer)
        run.evaluate("rl")
        return dict(found)

    found = {}
    monkeypatch.setattr(stages, "stage", skipped)
    monkeypatch.setattr("agentlab.experiments.stages.read_episodes", lambda _: [])
    return folders


def changed(before, after):
    return [name for name in before if before[name] != after[name]]


@pytest.mark.parametrize("in_notebook", [False, True])
def test_an_edit_to_another_part_trains_nothing_again(folders, edit, in_notebook):
    trainer = cells_of("02_sft_cold_start", "method")["sft_trainer"] if in_notebook else None
    before = folders(trainer)
    edit("proactive", "bfcl", "sweep", "statistics", "android", "tasks/full", "flywheel", "/viz/", "/cli/")
    assert changed(before, folders(trainer)) == []
    edit(file_of(experiments.evaluate))
    assert changed(before, folders(trainer)) == ["evaluate_rl"]


@pytest.mark.parametrize(
    ("suite", "word"),
    [("core", "harness/loop"), ("core", "tasks/core"), ("rough", "tasks/core"), ("full", "tasks/full")],
)
def test_an_edit_to_the_loop_or_the_suite_trains_again(folders, edit, suite, word):
    before = folders(suite=suite)
    edit(word)
    assert changed(before, folders(suite=suite)) == ["base", "sft", "rl", "evaluate_rl"]


@pytest.mark.filterwarnings("ignore:RL step")
@pytest.mark.parametrize("parameters", [{}, {"team": "planning", "max_episode_tokens": 256}], ids=str)
def test_every_module_that_runs_in_a_stage_is_in_its_key(tmp_path, monkeypatch, few_tasks, parameters):
    """This finds code that is reached in a way which the keys do not follow, such as an import by a computed name."""
    stage, stack, missed = stages.stage, [], {}

    def trace(frame, *_):
        if stack and frame.f_code.co_name not in ("_check_out", "_follows_releases"):  # these only refuse
            stack[-1].add(frame.f_code.co_filename)

    def traced(cache, name, key, make, modules, **options):
        def work(folder):
            stack.append(set())
            make(folder)
            ran = {Path(file) for file in stack.pop() if Path(file).is_relative_to(fingerprint.PACKAGE)}
            keyed = source_files({*modules, *modules_behind(run.suite)})
            missed[name] = {file.relative_to(fingerprint.PACKAGE.parent).as_posix() for file in ran} - keyed

        return stage(cache, name, key, work, modules=modules, **options)

    monkeypatch.setattr(stages, "stage", traced)
    small = SMALL | {"eval_episodes": 1, "only_templates": "set_alarm"} | parameters
    run, before = Run(resolve("smoke", **small), tmp_path), sys.gettrace()
    sys.settrace(trace)
    try:
        run.evaluate("rl")
    finally:
        sys.settrace(before)
    assert missed == {name: set() for name in ("base", "sft", "rl", "evaluate_rl")}


def cell(source):
    variables = {"__name__": "__main__"}
    exec(source, variables)
    return variables["f"]


@pytest.mark.parametrize(
    "source",
    [
        "from agentlab.harness.proactive import Assistant\ndef f(): return Assistant()",
        "from agentlab.harness import proactive\ndef f(): return proactive.Assistant()",
        "from agentlab import harness\ndef f(): return harness.proactive.Assistant()",
        "import agentlab\ndef f(): return agentlab.harness.proactive.Assistant()",
        "def f():\n    from agentlab.harness.proactive import Assistant",
        "from agentlab.harness import proactive\nheld = [{1: proactive.Assistant}]\ng = lambda: held\nf = lambda: g()",
    ],
)
def test_a_part_counts_once_the_users_code_uses_it(edit, source):
    function, other = cell(source), cell("from agentlab import harness\ndef f(): return harness.Harness()")
    before = code_hash(function), code_hash(other)
    edit(file_of(proactive.Assistant))
    assert code_hash(function) != before[0] and code_hash(other) == before[1]


def test_so_does_a_suite_that_it_loads_by_name(edit):
    function = cell("from agentlab.tasks import load_suite\ndef f(): return load_suite('full')")
    before = code_hash(function)
    edit("tasks/full")
    assert code_hash(function) != before


def test_a_trainer_that_evaluates_depends_on_evaluation(folders, edit):
    trainer = cell("def f(run, policy, folder): return run.evaluate('base')")
    before = folders(trainer)
    edit(file_of(experiments.evaluate))
    assert changed(before, folders(trainer)) == ["sft", "rl", "evaluate_rl"]


def test_further_work_depends_on_what_it_closes_over(tmp_path, edit):
    def folder(function):
        return Run(resolve("smoke"), tmp_path).stage("work", {}, lambda _: function)

    before = folder(experiments.estimate), folder(harness.run_episodes)
    edit(file_of(experiments.estimate))
    assert folder(experiments.estimate) != before[0] and folder(harness.run_episodes) == before[1]


def test_a_key_does_not_depend_on_what_else_is_loaded():
    load_suite("full")
    program = (
        "from agentlab.experiments.fingerprint import *; from agentlab.tasks import load_suite\n"
        "print(own_code(load_suite('core')), package_fingerprint(['agentlab.experiments.pipeline']))"
    )
    fresh = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert fresh == [own_code(load_suite("core")), fingerprint.package_fingerprint(["agentlab.experiments.pipeline"])]
