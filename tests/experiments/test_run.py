import json
import sys

import pytest

from agentlab.errors import InputError
from agentlab.experiments import Config, Run, resolve, stages
from agentlab.experiments.config import from_variables
from agentlab.experiments.profiles import PROFILES
from agentlab.experiments.run import DEPENDS_ON, EVALUATION, READS


@pytest.mark.parametrize("profile", PROFILES)
def test_every_profile_resolves(profile):
    assert resolve(profile, seed=3, model=None).model_dump().items() >= {**PROFILES[profile], "seed": 3}.items()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"profile": "lapto"}, "did you mean 'laptop'"),
        ({"rl_step": 3}, "did you mean 'rl_steps'"),
        ({"sft_steps": 0}, "sft_steps = 0"),
        ({"p_low": 0.9}, "below p_high"),
    ],
)
def test_bad_notebook_parameters_are_named(variables, message):
    with pytest.raises(InputError, match=message):
        from_variables({"index": 3, "results": [], **variables})


def test_every_parameter_that_can_change_a_result_is_in_a_key():
    keyed = {*EVALUATION, *" ".join(DEPENDS_ON.values()).split(), *READS["rl"]}
    assert Config.model_fields.keys() - keyed == {
        "profile",
        "gradient_checkpointing",
        "pack_tokens",
        "batch_episodes",
        "report_to",
        "earlier_stages",
        # Only a loop reads these, and its steps have keys of their own.
        *("rounds", "review", "dev_episodes", "new_tasks", "new_rollouts", "round_sft_steps", "edits"),
        *("instruction_steps", "diagnoser", "constructor", "curator", "editor"),
    }


def test_the_manual_lists_every_parameter(pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "parameters.md").read_text()
    assert [name for name in Config.model_fields if f"`{name}`" not in manual] == []


def test_a_stage_counts_only_once_it_has_finished(tmp_path):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stages.stage(tmp_path, "x", 1, interrupted)
    found = []
    for _ in range(2):
        folder = stages.stage(tmp_path, "x", 1, lambda folder: found.append((folder / "half").exists()))
    assert found == [True] and json.loads((folder / "stage.json").read_text())["format_version"] == 1


@pytest.mark.filterwarnings("ignore:RL step")
def test_arms_share_the_stages_that_they_have_in_common(tmp_path, few_tasks):
    def run(**parameters):
        sizes = {"demonstrations": 20, "sft_steps": 2, "rl_steps": 1, "groups": 1, "eval_episodes": 2}
        return Run(resolve("smoke", **sizes, **parameters), tmp_path / "out", tmp_path / "cache")

    care, vanilla, unmasked = run(), run(estimator="vanilla"), run(masking="unmasked")
    assert care.checkpoint("sft") == vanilla.checkpoint("sft") != unmasked.checkpoint("sft")
    assert care.checkpoint("rl") != vanilla.checkpoint("rl")
    assert vanilla.record("rl").episodes["arm"].unique().tolist() == ["base", "sft", "vanilla"]
    assert care.record("sft", arm="masked").episodes["arm"].unique().tolist() == ["base", "masked"]

    reseeded = run(seed=1, sft_seed=0, earlier_stages="none")
    assert reseeded.checkpoint("sft") == care.checkpoint("sft") and reseeded.checkpoint("rl") != care.checkpoint("rl")
    results = reseeded.record("rl")
    assert results.episodes[["arm", "seed"]].drop_duplicates().values.tolist() == [["care", 1]]
    assert "-p earlier_stages none" in results.manifest["command"]


def test_training_sees_neither_evaluation_tasks_nor_held_out_templates(tmp_path):
    shown = Run(resolve("smoke", seed=2**32 - 1), tmp_path).demonstrations
    assert {(episode.split, episode.held_out) for episode in shown} == {("train", False)}
    assert len({episode.template for episode in shown}) == 20


def test_an_edit_to_a_users_tool_or_word_list_changes_the_key(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "keyed_tasks.py").write_text(
        "from keyed_app import app\nfrom keyed_words import WORD\n"
        "from agentlab.tasks import Scenario, Suite\n"
        "suite = Suite('mine', apps=[app])\n"
        "@suite.template('direct')\n"
        "def say(draw): return Scenario(f'{WORD} {draw.rng.random()}')\n"
    )

    def key(word, result):
        (tmp_path / "keyed_words.py").write_text(f"WORD = {word!r}")
        (tmp_path / "keyed_app.py").write_text(
            f"from agentlab.emulator import App\napp = App('a')\n"
            f"@app.reads\ndef look(phone) -> str: return {result!r}\n"
        )
        for name in ("keyed_tasks", "keyed_app", "keyed_words"):
            sys.modules.pop(name, None)
        return Run(resolve("smoke", suite="keyed_tasks:suite"), tmp_path)._key("sft")["suite_source"]

    assert key("a", "x") == key("a", "x") and len({key("a", "x"), key("bb", "x"), key("a", "yy")}) == 3


def test_a_budget_that_fails_every_demonstration_is_explained(tmp_path):
    with pytest.raises(InputError, match="max_turns"):
        Run(resolve("smoke", max_turns=1, demonstrations=1, seed=1), tmp_path).train("sft")
