# forwarder
from agentlab.viz.markup import Conclusion  # noqa
from agentlab.viz.report import conclusion, summary_table  # noqa
