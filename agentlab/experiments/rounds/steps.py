"""What the steps of a round share: each is a cached stage, so a killed loop loses none that it has finished."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from agentlab.episode import Episode
from agentlab.experiments import fits
from agentlab.experiments.fingerprint import fingerprint
from agentlab.experiments.run import Run
from agentlab.files import write_text
from agentlab.harness import Harness, run_episodes
from agentlab.progress import Progress
from agentlab.storage import read_episodes, write_episodes
from agentlab.tasks import Skills, Task

T = TypeVar("T")
# A change to any other parameter makes another loop, for which no earlier step or review holds.
SAME_LOOP = ("rounds", "review", "split", "eval_episodes", "held_out_episodes")


def step(run: Run, name: str, key: Mapping[str, Any], make: Callable[[Path], None]) -> Path:
    """`key` holds what has come of earlier steps. The parameters are in the key already."""
    return run.stage(name, {"cold_start": Path(run.checkpoint("sft")).name, **key}, make, SAME_LOOP)


def kept(run: Run, name: str, key: Mapping[str, Any], kind: type[T], make: Callable[[], T]) -> T:
    """What `make` returns, by way of JSON. The first try and a resumed one both read it back, so they agree."""
    adapter = TypeAdapter(kind)

    def write(folder: Path) -> None:
        write_text(folder / "value.json", adapter.dump_json(make()).decode())

    return adapter.validate_json((step(run, name, key, write) / "value.json").read_bytes())


def kept_episodes(run: Run, name: str, key: Mapping[str, Any], make: Callable[[], list[Episode]]) -> list[Episode]:
    folder = step(run, name, key, lambda folder: write_episodes(folder / "episodes.jsonl", make()))
    return read_episodes(folder / "episodes.jsonl")


def played(run: Run, model: Path, harness: Harness, tasks: list[Task], seed: int | None = None) -> list[Episode]:
    """Models and harnesses that play the same tasks also get the same sampling seeds."""
    c = run.config
    seed = c.seed if seed is None else seed
    temperature = 1.0 if tasks and tasks[0].split == "train" else c.temperature

    def play() -> list[Episode]:
        policy = fits.load(c, model, name=model.name.rpartition("-")[0], temperature=temperature)
        progress = Progress(f"Playing {tasks[0].split} tasks", len(tasks))
        return run_episodes(
            policy, tasks, harness, seed=seed, batch=c.batch_episodes, on_episode=lambda _: progress.advance()
        )

    key = {"model": model.name, "harness": harness_key(harness), "tasks": tasks_key(tasks)}
    return kept_episodes(run, "play", key | {"seed": seed}, play) if tasks else []


def harness_key(harness: Harness) -> str:
    """Of what a release or an arm can change."""
    skills = [str(skill) for skill in harness.skills] if isinstance(harness.skills, Skills) else harness.skills
    return fingerprint([harness.instructions, skills, harness.memory])


def tasks_key(tasks: list[Task]) -> str:
    return fingerprint([(task.template, task.seed, task.goal) for task in tasks])
