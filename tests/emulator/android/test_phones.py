"""Pools of served phones."""

import threading

import pytest

from agentlab.emulator.android import android_phones
from agentlab.emulator.served.phone import FAULTS
from agentlab.errors import InputError, RunError
from agentlab.harness import Harness, run_episodes
from agentlab.tasks import gui_oracle

APPROVING = Harness.for_screens(approve=lambda action: True)


def test_every_episode_finishes_once_though_phones_fail(serve, pool_of, core_suite):
    server, tasks, ended = serve(4), core_suite.tasks("dev", 16), []
    for phone in server.phones[:2]:
        phone.outage = 0.05
        phone.inject("disconnect_after", on="click")
        phone.fail_at_random(0.1, faults=[fault for fault in FAULTS if fault != "timeout"])
    pool = pool_of(server, cooldown=0.01)
    episodes = run_episodes(gui_oracle(batched=True), tasks, APPROVING, environment=pool, on_episode=ended.append)
    assert sorted(map(id, ended)) == sorted(map(id, episodes))
    assert [(e.template, e.task_seed, e.success) for e in episodes] == [(t.template, t.seed, True) for t in tasks]
    assert [health.faults > 0 for health in pool.health()] == [True, True, False, False]
    assert not [health for health in pool.health() if health.state == "leased"]


def test_a_rerouted_message_is_sent_once(serve, pool_of, core_suite):
    server = serve(2)
    server.phones[0].inject("disconnect_after", on="agentlab.evidence", times=2)
    (episode,) = run_episodes(gui_oracle(), [core_suite.task("text_contact")], APPROVING, environment=pool_of(server))
    assert episode.success
    assert "agentlab-1" in episode.metadata["rerouted"][0]
    assert [m["outgoing"] for m in server.phones[1].device.phone.state["messages"].values()] == [False, True]


def test_a_slow_phone_does_not_hold_up_the_others(serve, pool_of, core_suite):
    server, tasks = serve(2), [core_suite.task("switch_setting", index) for index in range(5)]
    events, stalled, others_done = [], threading.Event(), threading.Event()

    def stall(request):
        if request == "click" and not stalled.is_set():
            stalled.set()
            others_done.wait(100)
            events.append("slow tap")

    def ended(episode):
        events.append(episode.success)
        if len(events) == len(tasks) - 1:
            others_done.set()

    server.phones[0].on_request = stall
    run_episodes(gui_oracle(), tasks, APPROVING, environment=pool_of(server, timeout=200), on_episode=ended)
    assert events == [True, True, True, True, "slow tap", True]


def test_a_phone_that_stays_away_fails_episodes_without_blaming_the_model(serve, pool_of, core_suite):
    server = serve()
    pool = pool_of(server, strikes=1, cooldown=600)
    server.phones[0].state = "offline"
    episodes = run_episodes(gui_oracle(), core_suite.tasks("dev", 20), APPROVING, environment=pool)
    assert {episode.success for episode in episodes} == {None}
    assert "device offline" in episodes[-1].verdict.reason


def test_a_wrong_choice_of_phones_is_told_at_once(serve):
    server = serve(2)
    server.phones[1].state = "unauthorized"
    with pytest.raises(InputError, match="did you mean 'agentlab-"):
        android_phones("agentlab-9", server.port)
    with pytest.raises(RunError, match="agentlab-2: unauthorised"):
        android_phones(["agentlab-2"], server.port)
    with pytest.raises(InputError, match="each once"):
        android_phones(["agentlab-1", "agentlab-1"], server.port)
