# forwarder
from agentlab.tasks.tool_backends.simulator import SimulatedBackend, Simulator  # noqa
