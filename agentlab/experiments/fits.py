# forwarder
from agentlab.experiments.pipeline import DECISIONS, TRL, decider, fit, rl_tasks, rl_trainer, sft_trainer  # noqa
from agentlab.experiments.pipeline import load_model as load  # noqa
