"""A user's trajectories for a run, which must hold none of the tasks that it is evaluated on."""

from pathlib import Path

from agentlab import training
from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.experiments.config import Config
from agentlab.tasks import Suite
from agentlab.tasks.suite import SPLITS


def imported(config: Config, suite: Suite) -> list[Episode]:
    """The user's trajectories, which may be stored episodes, but not those of an evaluation of this suite."""
    episodes = training.read_trajectories(Path(config.trajectories).expanduser()) if config.trajectories else []
    for number, episode in enumerate(episodes, 1):
        if episode.template in suite.templates and episode.split in SPLITS[1:]:  # `rough` has the tasks of `core`
            raise InputError(
                f"{config.trajectories}: episode {number} is from the {episode.split} split of {episode.suite}, whose "
                "tasks the model is evaluated on; train on episodes of the train split"
            )
    return episodes
