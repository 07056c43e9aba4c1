"""How often a model's replies pass the simulated backend's checks, on the DroidCall tools that return something.

python benchmarks/simulator.py droidcall-api.jsonl [--model NAME]
"""

import argparse
import time

from agentlab.harness import run_episodes
from agentlab.planner import oracle
from agentlab.tasks import DONE, Simulator, Suite, Task, schema_app, step
from agentlab.tasks.backends import OwnBackends

PEOPLE = {
    1: {"name": "Ana Ruiz", "phone": "555-0141", "email": "ana@example.com", "uri": "content://contacts/1"},
    2: {"name": "Ben Okoro", "phone": "555-0178", "email": "ben@example.com", "uri": "content://contacts/2"},
}
LOOKUPS = ("get_contact_info", "get_contact_info_from_uri")
CALLS = [
    step("get_contact_info", name="Ana Ruiz", key="phone"),
    step("get_contact_info", name="Ben Okoro", key="email"),
    step("get_contact_info", name="Ben Okoro", key="uri"),
    step("get_contact_info_from_uri", contact_uri="content://contacts/1", key="email"),
    step("get_contact_info_from_uri", contact_uri="content://contacts/2", key="phone"),
    step("ACTION_CREATE_DOCUMENT", mime_type="text/plain", initial_name="list.txt"),
    step("ACTION_CREATE_DOCUMENT", mime_type="application/pdf", initial_name="plan.pdf"),
    step("ACTION_GET_CONTENT", mime_type="image/*"),
    step("ACTION_GET_CONTENT", mime_type="audio/*", allow_multiple=True),
    step("ACTION_OPEN_DOCUMENT", mime_types=["application/pdf"]),
    step("ACTION_OPEN_DOCUMENT", mime_types=["text/plain", "image/*"], allow_multiple=True),
    step("ACTION_PICK", data_type="PHONE"),
    step("ACTION_PICK"),
    step("ACTION_GET_RINGTONE"),
    step("ACTION_IMAGE_CAPTURE"),
    step("ACTION_VIDEO_CAPTURE"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("schemas", help="DroidCall's api.jsonl")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    args = parser.parse_args()
    simulator = Simulator(args.model, max_tokens=64)
    app = schema_app("droid", args.schemas, simulator=simulator, tables={"people": PEOPLE}, reads=LOOKUPS)
    apps = Suite("droid", apps=[app]).apps
    tasks = [Task("One call", apps, solution=(call, DONE), seed=seed) for seed, call in enumerate(CALLS)]
    began = time.process_time()
    for call, episode in zip(CALLS, run_episodes(oracle(), tasks, environment=OwnBackends(tasks)), strict=True):
        seen = episode.turns[0].observations
        print(f"{call.action}\n    {str(seen[0])!r}" if seen else f"{call.action}\n    {episode.verdict.reason}")
    print(dict(simulator.counts), simulator.cost, f"{time.process_time() - began:.0f} s of CPU")


if __name__ == "__main__":
    main()
