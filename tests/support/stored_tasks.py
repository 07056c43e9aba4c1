"""The three tasks of core@1 that the stored fixtures played, so that those episodes can still be replayed."""

import json
from pathlib import Path

from agentlab.emulator import CORE_APPS, Faults
from agentlab.tasks import Task, added, updated

PHONES = json.loads((Path(__file__).parents[1] / "fixtures" / "phones-v1.json").read_text())
CHECKS = {
    "set_alarm": added("alarms", time="10:15", on=True),
    "text_contact": added("messages", number="2079", text="door is open", outgoing=True),
    "switch_setting": updated("settings", "wifi", value=False),
}


def task_of(episode):
    state = {table: dict(enumerate(records, 1)) for table, records in PHONES[episode.template].items()}
    names = {"suite": episode.suite, "template": episode.template, "seed": episode.task_seed, "split": episode.split}
    return Task(episode.goal, CORE_APPS, state, (), (CHECKS[episode.template],), faults=Faults(transient=0.03), **names)
