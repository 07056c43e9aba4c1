# forwarder
from agentlab.viz.figures import REGIMES, curve_of, rl_figure, sft_figure  # noqa
