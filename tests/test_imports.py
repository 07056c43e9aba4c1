import subprocess
import sys

# A fresh interpreter, since other tests load torch.
PROGRAM = """
import sys
import agentlab, agentlab.emulator, agentlab.episode, agentlab.harness, agentlab.planner, agentlab.reward
import agentlab.storage, agentlab.tasks
from agentlab.cli import main

assert main(["tasks", "list"]) == main(["tasks", "audit", "--seeds", "1"]) == 0
tasks = agentlab.tasks.load_suite("core").tasks("dev", 2)
for name in ("oracle", "noop", "random"):
    episodes = agentlab.harness.run_episodes(agentlab.planner.load_policy(name), tasks)
    agentlab.storage.write_episodes(sys.argv[1], episodes)
agentlab.storage.to_frame(agentlab.storage.read_episodes(sys.argv[1]))
print([name for name in ("torch", "transformers", "trl", "peft") if name in sys.modules])
"""


def test_what_needs_no_model_loads_no_torch(tmp_path):
    output = subprocess.check_output([sys.executable, "-c", PROGRAM, tmp_path / "episodes.jsonl"], text=True)
    assert output.splitlines()[-1] == "[]"
