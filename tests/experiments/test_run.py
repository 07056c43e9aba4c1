import pytest

from agentlab.errors import InputError
from agentlab.experiments import Run, resolve
from agentlab.experiments.config import chosen
from agentlab.experiments.profiles import PROFILES


@pytest.mark.parametrize("profile", PROFILES)
def test_every_profile_resolves(profile):
    assert resolve(profile, seed=3, model=None).model_dump().items() >= {**PROFILES[profile], "seed": 3}.items()


def test_the_rates_follow_the_model_and_a_command_gives_them_again():
    smol, usual = "HuggingFaceTB/SmolLM2-360M-Instruct", resolve()
    for rate in ("sft_learning_rate", "rl_learning_rate"):
        assert getattr(resolve(model=smol), rate) == pytest.approx(6 * getattr(usual, rate))
    assert chosen(resolve(model=smol)) == {"profile": "laptop", "model": smol}
    for more in ({"sft_learning_rate": usual.sft_learning_rate}, {"suite": "full"}, {"interface": "gui"}):
        assert resolve(**chosen(config := resolve(model=smol, **more))) == config


@pytest.mark.filterwarnings("ignore:RL step")
def test_arms_share_the_stages_that_they_have_in_common(tmp_path, few_tasks):
    def run(**parameters):
        sizes = {"demonstrations": 20, "sft_steps": 2, "rl_steps": 1, "groups": 1, "eval_episodes": 2}
        return Run(
            resolve("smoke", **sizes, **parameters), tmp_path / "-".join(["out", *parameters]), tmp_path / "cache"
        )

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
    assert len({episode.template for episode in shown}) == 27


def test_a_budget_that_fails_every_demonstration_is_explained(tmp_path):
    with pytest.raises(InputError, match="max_turns"):
        Run(resolve("smoke", max_turns=1, demonstrations=1, seed=1), tmp_path).train("sft")
