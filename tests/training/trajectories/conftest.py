import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.fixture
def sample():
    return ROOT / "data" / "samples" / "trajectories.jsonl"


@pytest.fixture
def records(sample):
    return [json.loads(line) for line in sample.read_text(encoding="utf-8").splitlines()]


@pytest.fixture
def real():
    if not (folder := ROOT.parent / "shared" / "data" / "trajectories").is_dir():
        pytest.skip("the outside trajectories are not beside this checkout")
    return {"tau": folder / "tau-bench-gpt-4o-airline-40.json", "sharegpt": folder / "sharegpt-glaive-en-30.json"}


@pytest.fixture
def content():
    """What episodes say, apart from where they came from."""
    return lambda episodes: [
        (e.instructions, e.goal, e.tools, e.turns, e.verdict.outcome, e.verdict.progress, e.verdict.judged)
        for e in episodes
    ]
