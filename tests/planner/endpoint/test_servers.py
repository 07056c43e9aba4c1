import json
import os
import subprocess
import sys
from pathlib import Path

from programs import isolated, servers

from agentlab.harness import Harness, run_episodes
from agentlab.planner import LocalPolicy, export_model


@servers
def test_ollama_and_llama_cpp_prompt_an_export_and_answer_as_it_does_in_process(core_suite, tmp_path):
    options = {"list_tools": False, "temperature": 0, "precision": "float32", "fast": False}
    policy = LocalPolicy.load("HuggingFaceTB/SmolLM2-135M-Instruct", **options)
    [here] = run_episodes(policy, core_suite.tasks("dev", 1), Harness(max_reply_tokens=8, max_turns=2))
    folder = export_model(policy, tmp_path / "model", precision="bfloat16")
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    ended = subprocess.run(
        isolated(sys.executable, Path(__file__).with_name("served.py")),
        env=environment | {"HOME": str(tmp_path), "OLLAMA_NO_CLOUD": "1"},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert ended.returncode == 0, ended.stderr[-2000:]
    turns = [[turn.reply.text, turn.reply.cost.input_tokens] for turn in here.turns]
    assert len(turns) == 2
    expected = {"turns": turns, "judge_tokens": 2, "decided": "zebra"}
    assert json.loads(ended.stdout) == dict.fromkeys(("ollama", "llama.cpp"), expected)
