import pytest

from agentlab.episode import Action
from agentlab.harness import Harness, run_episodes
from agentlab.planner import oracle
from agentlab.tasks import gui_oracle, load_suite
from agentlab.viz.game import Game

HOME = Action("system_button", {"button": "home"})
LONG = 12  # steps; the few longer solutions take seconds each


def finished(task, calls=(), touches=()):
    game = Game(task, Harness(max_turns=72))
    for action in calls:
        game.call(action)
    for action in touches:
        game.operate(action)
    policy = gui_oracle() if game.on_screen else oracle()
    while not game.rollout.stop:
        game.act(policy)
    return game.episode()


def tasks_of(name):
    suite = load_suite(name)
    return [task for task in map(suite.task, suite.templates) if len(task.solution) <= LONG]


def calls_of(episode):
    return [turn.reply.actions[0] for turn in episode.turns]


@pytest.mark.parametrize("suite", ["core", "full"])
def test_the_oracle_goes_on_from_the_start_and_from_half_way(suite):
    tasks = tasks_of(suite)
    for task, seeded in zip(tasks, run_episodes(oracle(), tasks, Harness(max_turns=72)), strict=True):
        assert finished(task).turns == seeded.turns
        calls = calls_of(seeded)
        assert finished(task, calls[: len(calls) // 2]).success, task.template


def test_the_oracle_goes_on_from_any_right_write():
    for task in tasks_of("core"):
        tools, asks = task.phone().registry, any(step.action.name == "ask_user" for step in task.solution)
        for step in task.solution:
            if tools[step.action.name].writes and not asks:  # a write before the question is a wrong one
                assert finished(task, [step.action]).success, (task.template, step.action)


def test_the_oracle_goes_on_on_the_screen_with_skills_and_memory():
    for task in [task for task in tasks_of("full") if not task.sub_agents][::4]:
        assert finished(task, touches=[HOME]).success, task.template


def test_the_state_counts_and_not_the_calls(core):
    task = core.task("text_offline")
    _, send, online, _, _ = (step.action for step in task.solution)
    offline = Action("switch", {"name": "airplane", "on": True})
    reworded = Action(send.name, {**send.arguments, "text": f"{send.arguments['text'].upper()}!"})
    for calls, rest in (
        ([online], ["send_message", "done"]),
        ([online, reworded], ["done"]),
        ([online, offline], ["find_contact", "send_message", "switch", "send_message", "done"]),
    ):
        episode = finished(task, calls)
        assert episode.success and [call.name for call in calls_of(episode)[len(calls) :]] == rest


@pytest.mark.parametrize("template", ["text_offline", "note_without_permission", "event_without_time"])
def test_the_oracle_takes_over_at_any_turn_and_repeats_no_write(core, template):
    (episode,) = run_episodes(gui_oracle(), [task := core.task(template)], Harness.for_screens())
    for taken in range(len(episode.turns)):
        game = Game(task)
        for turn in episode.turns[:taken]:
            game.operate(turn.reply.actions[0])
        game.operate(Action("wait"))
        policy = gui_oracle()
        while not game.rollout.stop:
            game.act(policy)
        assert game.episode().success
