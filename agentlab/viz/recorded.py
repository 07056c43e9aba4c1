# forwarder
from agentlab.viz.ablation import load_results  # noqa
