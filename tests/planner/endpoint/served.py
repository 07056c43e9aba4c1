"""Starts Ollama and llama.cpp on an export, plays and judges with each, and prints what happened as JSON.

test_servers.py runs it in the export's folder and in a network of its own, with which the servers end.
"""

import json
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

from agentlab.harness import Harness, run_episodes
from agentlab.harness.deciding import Answer, Case, decide, one_of
from agentlab.planner import load_policy
from agentlab.reward import ModelJudge
from agentlab.tasks import load_suite

SERVERS = {"ollama": "http://127.0.0.1:11434/v1", "llama.cpp": "http://127.0.0.1:8080/v1"}


class Review(Answer):
    keep: bool = True
    reason: str = ""


def start(name, *command):
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while server.poll() is None:
        with suppress(OSError), urlopen(f"{SERVERS[name]}/models"):
            return
        time.sleep(0.1)
    sys.exit(f"{name} exited with {server.returncode}")


def run(*command):
    return subprocess.check_output(command, text=True)


start("ollama", "ollama", "serve")
# conda-forge lacks llama.cpp's converter. Ollama's own does not know this tokenizer, so it is told afterwards.
Path("Plain").write_text("FROM .")
run("ollama", "create", "plain", "-f", "Plain")
plain = re.search(r"^FROM (.*)", run("ollama", "show", "plain", "--modelfile"), re.MULTILINE)[1]
run("llama-quantize", "--override-kv", "tokenizer.ggml.pre=str:smollm", plain, "model.gguf", "F32", "1")
Path("Modelfile").write_text(Path("Modelfile").read_text() + "PARAMETER num_thread 1\n")
run("ollama", "create", "student")
start("llama.cpp", "llama-server", "-m", "model.gguf", "--chat-template-file", "chat_template.jinja", "-t", "1")

tasks, report = load_suite("core").tasks("dev", 1), {}
for name, url in SERVERS.items():
    policy = load_policy(f"{url}#student,call_format=compact", temperature=0)
    [episode] = played = run_episodes(policy, tasks, Harness(max_reply_tokens=8, max_turns=2))
    [judged] = ModelJudge(policy, max_tokens=2)(tasks, played)
    turns = [(turn.reply.text, turn.reply.cost.input_tokens) for turn in episode.turns]
    only = Case("Go.", Review, narrowed={"keep": one_of([False]), "reason": one_of(["zebra"])})
    [decided] = decide("curation", policy, "Review.", Review, [only])
    report[name] = {"turns": turns, "judge_tokens": judged.cost.output_tokens, "decided": decided.answer.reason}
print(json.dumps(report))
