# forwarder
from agentlab.experiments.setting import CONTEXTS, early_tasks, train_tasks, without  # noqa
from agentlab.experiments.setting import build_harness as harness, build_suite as suite  # noqa
from agentlab.experiments.config import sft_seed  # noqa
from agentlab.experiments.training_data import demonstrations, tokenizer  # noqa
