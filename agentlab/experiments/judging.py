"""Second opinions on a run's evaluation: the grades of judges, and which role is to blame for a team's failure."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from agentlab import training
from agentlab.credentials import is_endpoint
from agentlab.digest import digest
from agentlab.episode import Episode, Reply, Turn
from agentlab.errors import InputError
from agentlab.experiments.config import Evaluation, Rl, Rounds
from agentlab.experiments.evaluation import with_columns
from agentlab.experiments.fingerprint import input_fingerprint
from agentlab.experiments.forks import blame
from agentlab.experiments.run import Run
from agentlab.experiments.setting import train_tasks, without
from agentlab.files import write_text
from agentlab.harness import run_episodes
from agentlab.planner import load_policy
from agentlab.reward import ModelJudge
from agentlab.reward.judges import SCORE, Judgement, recount, vote

TRAINED = "trained"  # as a judge's name
MAJORITY = "majority"
WIDTH, LAYERS, LEARNING_RATE, BATCH = 48, 3, 4e-3, 4
REPLY_TOKENS = 16  # the label comes first


def blamed(run: Run, roles: Mapping[str, Run]) -> list[Episode]:
    """`run.evaluate("sft", roles)`, whose failures get a column `rescued_by_ROLE` for an oracle in each role."""
    episodes, c = run.evaluate("sft", roles), run.config

    def play(_: Path) -> list[Episode]:
        tasks = [run.suite.from_seed(episode.template, episode.task_seed) for episode in episodes]
        harness = without(run.harness, c.absent_roles)
        found = iter(blame(run.players("sft", roles), tasks, episodes, harness, c.batch_episodes))
        return [replace(e, metadata=next(found).episode.metadata) if e.success is False else e for e in episodes]

    models = {role: Path(each.checkpoint("sft")).name for role, each in {"": run, **roles}.items()}
    return [with_columns(episode, _rescues(episode)) for episode in run.played("blame", models, play)]


def _rescues(episode: Episode) -> dict[str, int]:
    forks = episode.metadata.get("blame", {})
    return {f"rescued_by_{role}": int(bool(fork["success"])) for role, fork in forks.items()}


def judged(run: Run, judges: Sequence[str], count: int) -> list[Episode]:
    """The evaluation after SFT, whose first `count` episodes get a column `judge:NAME` with each judge's outcome.

    A judge is any policy, or `trained`, which costs little and scores them all. Several also vote as `majority`.
    """
    if count < 1:
        raise InputError(f"judged_episodes must be 1 or more, not {count}")
    episodes = run.evaluate("sft")
    found = {name: _judgements(run, name, episodes if name == TRAINED else episodes[:count]) for name in judges}
    if len(found) > 1:
        found[MAJORITY] = [vote(votes, len(votes) // 2 + 1) for votes in zip(*found.values(), strict=False)]
    # A judge that is a folder is named without the path, which is this machine's.
    titles = {name: f"judge:{Path(name).name if Path(name).is_dir() else name}" for name in found}
    return [
        with_columns(episode, {titles[name]: said[i].outcome for name, said in found.items() if i < len(said)})
        for i, episode in enumerate(episodes)
    ]


def _judgements(run: Run, name: str, episodes: Sequence[Episode]) -> list[Judgement]:
    model = trained_judge(run) if name == TRAINED else name

    def ask() -> list[Judgement]:
        policy = load_policy(model, temperature=0, cache=run.responses)
        tasks = [run.suite.from_seed(episode.template, episode.task_seed) for episode in episodes]
        return ModelJudge(policy, max_tokens=REPLY_TOKENS, batch=8)(tasks, episodes)

    def make(folder: Path) -> None:
        write_text(folder / "labels.json", json.dumps([(each.label, each.reason) for each in ask()]))

    if is_endpoint(name):
        return ask()  # its replies are cached one by one, so a request that failed is made again
    key = {"judge": name, "files": input_fingerprint(model), "episodes": digest(episodes)}
    return [Judgement(*pair) for pair in json.loads((run.stage("judge", key, make) / "labels.json").read_bytes())]


def trained_judge(run: Run) -> str:
    """The folder of a tiny model that has learnt the verifier's scores of the SFT policy's rollouts on the train split.

    It gets a rollout for every second demonstration, and half of `sft_steps`. The folder can be the parameter `judge`.
    """
    c, seed = run.config, run.sft_seed

    def make(folder: Path) -> None:
        from agentlab.planner import LocalPolicy
        from agentlab.training.tiny import tiny_model, tiny_tokenizer

        tasks = train_tasks(run.suite, "judge", max(c.demonstrations // 2, BATCH), seed)
        played = run_episodes(run.policy("sft", temperature=1.0), tasks, run.harness, seed=seed, batch=c.batch_episodes)
        lessons = [_lesson(episode) for episode in played if episode.success is not None]
        tokenizer = tiny_tokenizer(lessons, vocabulary=1200)
        policy = LocalPolicy(tiny_model(tokenizer, seed, WIDTH, LAYERS, copying=True), tokenizer, list_tools=False)
        settings = training.Training(folder / "trainer", max(c.sft_steps // 2, 1), LEARNING_RATE, seed=seed)
        training.train(training.sft_trainer(policy, lessons, replace(settings, optimizer="muon"), batch=BATCH))
        policy.save(folder)

    key = {"model": Path(run.checkpoint("sft")).name}
    return str(run.stage("train_judge", key, make, [Rl, Rounds, Evaluation]).absolute())


def _lesson(episode: Episode) -> Episode:
    """The judge's question about an episode, with the verifier's answer."""
    score = 5 if episode.success else 3 if episode.verdict.progress > 0 else 1
    answer = Turn(Reply(thought=f"Score: {score}"), ())
    question = f"{recount(episode)}\n{SCORE.request}"
    return Episode(question, SCORE.instructions, (), (answer,), "finished", episode.verdict, template=episode.template)
