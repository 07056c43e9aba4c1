"""The control `more_sft`, and the seconds that it rests on."""

from pathlib import Path

import pytest

from agentlab import training, viz
from agentlab.errors import InputError
from agentlab.experiments import Run, pipeline, resolve, stages

SMALL = {"model": "tiny-24x1", "demonstrations": 20, "sft_steps": 3, "rl_steps": 1, "groups": 1, "group_size": 2}
SMALL |= {"eval_episodes": 4, "held_out_episodes": 2}


@pytest.mark.filterwarnings("ignore:RL step")
def test_the_control_is_the_runs_own_sft_for_as_long_as_rl(tmp_path, few_tasks, capsys, monkeypatch):
    calls, fit = [], pipeline.fit

    def trainer(run, policy, folder):
        print("trainer", run.config.sft_steps, run.sft_seed, policy.name, hash(repr(run.demonstrations)))
        return pipeline.sft_trainer(run, policy, folder)

    def run(**parameters):
        made = Run(resolve("smoke", **SMALL, **parameters), cache=tmp_path / "cache")
        made.out = tmp_path / "out"
        made.use("sft", trainer)
        return made

    run().checkpoint("rl")
    results = (first := run(more_sft=True)).record("rl")
    printed = capsys.readouterr().out.splitlines()
    start, control = (line.split()[1:] for line in printed if line.startswith("trainer"))
    curves, steps = results.curves, len(results.curves["more_sft"])
    assert (start[0], start[2], control[0], control[2]) == ("3", "base", str(steps), "sft")
    assert start[1] != control[1] and start[3] == control[3]
    assert 0 <= steps - curves["rl"]["seconds"].sum() / curves["sft"]["seconds"][1:].mean() < 1
    assert stages.record(Path(first.checkpoint("more_sft")))["key"]["steps"] == steps
    assert len(list(first.cache.glob("rl-*"))) == 1

    sft, rl, more = (curves[name]["seconds"].sum() for name in ("sft", "rl", "more_sft"))
    seconds = results.episodes.groupby("arm", sort=False)["training_seconds"].first()
    assert list(seconds.index) == ["base", "sft", "more_sft", "care"]
    assert list(seconds) == pytest.approx([0, sft, sft + more, sft + rl], abs=0.01)
    assert results.episodes["share_of_rl_seconds"].max() == pytest.approx(more / rl, abs=0.001)
    leads = [lead for lead, _ in viz.conclusion(results).paragraphs]
    assert {"CARE against SFT.", "CARE against More SFT."} <= set(leads)
    assert "Success against training seconds" in viz.write_report(results.folder).read_text()

    monkeypatch.setattr(pipeline, "fit", lambda *given: calls.append(given) or fit(*given))
    assert run(more_sft=True).checkpoint("more_sft") == first.checkpoint("more_sft") and not calls
    gentle = run(more_sft=True, more_sft_rate=0.1).train("more_sft")
    [(_, used)] = calls  # neither SFT nor RL is trained again
    assert len(gentle) == steps and used.args.learning_rate == pytest.approx(0.1 * first.config.sft_learning_rate)


def test_the_base_models_result_is_printed_before_any_training(tmp_path, few_tasks, capsys):
    Run(resolve("smoke", **SMALL), tmp_path).record("sft")
    printed = capsys.readouterr().out
    assert printed.index("Success of base: 0.0% of 4 test tasks, 0.0% of 2 held-out") < printed.index("SFT: ")


@pytest.mark.parametrize(("last", "parameters"), [("sft", {}), ("rl", {"sft_steps": 0})])
def test_a_control_needs_both_stages(tmp_path, last, parameters):
    with pytest.raises(InputError, match="more_sft has no effect"):
        Run(resolve("smoke", more_sft=True, **parameters), tmp_path).record(last)


def test_a_resumed_run_counts_each_step_once(make_policy, marked_demonstrations, interrupt, tmp_path, monkeypatch):
    now = [0]

    def trainer():
        settings = training.Training(tmp_path, 4, 1e-3, checkpoint_seconds=0)
        made = training.sft_trainer(make_policy(), training.curate(marked_demonstrations)[:4], settings, batch=1)
        step = made.training_step
        made.training_step = lambda *given: now.append(now[-1] + 2) or step(*given)
        return made

    monkeypatch.setattr("time.process_time", lambda: now[-1])
    interrupt(trainer(), 2)
    now.append(1000)
    assert training.train(trainer())["seconds"].tolist() == [2] * 4 and len(now) == 6
