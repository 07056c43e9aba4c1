"""The main job itself runs in tests/test_wheel.py."""

import pytest

from agentlab.cli import main


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --profile tinny", "did you mean 'tiny'"),
        ("run -p sft_step 3", "did you mean 'sft_steps'"),
        ("run -p rounds 2", "no effect in the main job"),
        ("run -p estimator vanilla -p calibrate False", "no effect without the estimator 'care'"),
        ("run -p teacher http://localhost/v1?key=sk-FAKE#m", "credential"),
        ("run -p rl_steps many", "rl_steps"),
        ("run -p suite nowhere:suite", "nowhere"),
        ("run --suite nowhere:suite", "nowhere"),
        ("run --suite core -p suite android", "different suites"),
        ("eval --policy oracle --split tset", "did you mean 'test'"),
        ("eval --policy oracle --episodes 0", "--episodes"),
        ("eval --policy ./nothing", "not a model folder"),
        ("eval --policy oracle --allow-shell", "need --device"),
        ("eval --policy oracle --screenshots plain", "need the interface"),
    ],
)
def test_bad_input_exits_with_2_before_any_work(capsys, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_init_keeps_a_users_edits(tmp_path):
    assert main(["init", str(tmp_path)]) == 0
    notebook = tmp_path / "notebooks" / "02_sft_cold_start.ipynb"
    notebook.write_text("mine")
    assert main(["init", str(tmp_path)]) == 0 and notebook.read_text() == "mine"
    assert (tmp_path / "data/results/main/episodes.csv").is_file()
