from dataclasses import replace

import pytest
from assisted_suite import DIARY, suite

from agentlab.emulator import CORE_APPS, Faults
from agentlab.episode import Action, Cost, Image, Reply
from agentlab.errors import InputError
from agentlab.harness import Cast, Harness, Rollout, replay, run_episodes
from agentlab.harness.threads import prompts, threads
from agentlab.planner.scripted import ScriptedPolicy, follow, noop, oracle
from agentlab.tasks import DONE, SubAgent, Task, added, answered, delegate, step

TASK = replace(suite.task("alarm_for_event"), faults=Faults())


def scripted(*steps):
    return ScriptedPolicy("script", lambda _: follow(steps))


def repeating(*replies):
    def script(context):
        while True:
            for reply in replies:  # noqa: UP028  (a tuple takes no `send`)
                yield reply

    return ScriptedPolicy("repeating", script)


def test_a_sub_agent_sees_only_its_goal_and_the_planner_only_its_result():
    [episode] = run_episodes(oracle(), [TASK], Harness(skills=True, memory=True))
    planner, specialist = threads(episode)
    assert [(t.role, t.parent) for t in episode.turns] == [
        ("agent", None),
        *[("specialist", 0)] * 2,
        *[("agent", None)] * 2,
    ]
    assert TASK.goal not in repr(specialist.messages) and "Skill" not in repr(specialist.messages)
    assert specialist.messages[1].parts == (TASK.solution[0].action.arguments["goal"],)
    assert planner.messages[3].parts == (TASK.solution[1].action.arguments["time"],)
    assert "find_event" not in repr(planner.messages)
    assert {tool.name for tool in planner.tools} & {tool.name for tool in specialist.tools} == {
        "answer",
        "refuse",
        "done",
    }


def test_neither_can_use_the_tools_of_the_other():
    planner = scripted(step("delete_event", id=1), TASK.solution[0], DONE)
    specialist = scripted(
        step("delete_alarm", id=1), step("ask_user", question="Well?"), step("load_skill", name="focus"), DONE
    )
    [episode] = run_episodes(Cast({"specialist": specialist}, planner), [TASK])
    assert [turn.error for turn in episode.turns].count("unknown_tool") == 4
    assert "side effect" not in episode.verdict.reason


def test_any_wording_passes_and_a_sub_agents_answer_is_not_the_planners():
    reworded = scripted(step(DIARY.name, goal="tell me when it is"), *TASK.solution[1:])
    assert run_episodes(Cast({"specialist": oracle()}, reworded), [TASK])[0].success
    question = replace(TASK, checks=(answered(TASK.solution[1].action.arguments["time"]),))
    assert not run_episodes(Cast({"specialist": oracle()}, scripted(TASK.solution[0], DONE)), [question])[0].success


@pytest.mark.parametrize(
    ("budget", "replies", "turns", "result"),
    [
        ({"max_turns": 3}, [Reply((Action("list_events", {"day": "Monday"}),))], 3, "unfinished, out of turns"),
        ({"max_tokens": 50}, [Reply((Action("find_event"),), cost=Cost(0, 30))], 2, "unfinished, out of tokens"),
        ({}, [Reply(text="Hm")], 2, "unfinished, stuck"),
        ({}, [Reply((Action("refuse"),))], 1, "it refused"),
    ],
)
def test_a_sub_agent_that_does_not_finish_is_an_observation(budget, replies, turns, result):
    task = replace(TASK, sub_agents=(replace(DIARY, **budget),))
    harness = Harness(max_episode_tokens=40)
    [episode] = run_episodes(Cast({"specialist": repeating(*replies)}, oracle()), [task], harness)
    assert sum(turn.role == "specialist" for turn in episode.turns) == turns and episode.stop == "finished"
    assert threads(episode)[0].messages[3].parts == (f"error: {result}",)
    assert episode.costs["specialist"].output_tokens == turns * replies[0].cost.output_tokens
    assert replay(task, episode) == episode


@pytest.mark.parametrize("screen", [False, True])
def test_approval_applies_to_a_sub_agent(screen):
    agent, asked = SubAgent("texter", "messages", screen=screen), []
    solution = (delegate(agent, "Text 5551: hi", step("send_message", number="5551", text="hi"), DONE), DONE)
    task = Task("Say hi", CORE_APPS, solution=solution, checks=(added("messages", text="hi"),), sub_agents=(agent,))
    [allowed], [denied] = (run_episodes(oracle(), [task], Harness(approve=each)) for each in (bool, asked.append))
    assert allowed.success and not denied.success and [action.name for action in asked] == ["send_message"]
    assert replay(task, denied) == denied


def test_the_gui_actor_works_the_screen_of_the_same_phone():
    task = suite.task("alarm_on_the_screen")
    rollout, policy = Rollout(task, Harness(actor_screenshots="plain")), oracle()
    while rollout.role == "agent":
        rollout.advance(policy.act([rollout.context()])[0])
    assert isinstance(rollout.context().messages[-1].parts[-1], Image)
    [episode] = run_episodes(oracle(), [task])
    moves = {action.name for turn in episode.turns if turn.role == "actor" for action in turn.reply.actions}
    assert episode.success and moves == {"open", "click", "type", "terminate"}
    assert not run_episodes(Cast({"actor": noop()}, oracle()), [task])[0].success


def test_sub_agents_nest_to_a_bounded_depth():
    chief = SubAgent("chief", "notes", sub_agents=[DIARY], max_turns=2)
    asking, *rest = TASK.solution
    solution = (delegate(chief, "Find out", asking, asking.steps[-1]), *rest)
    task = replace(TASK, apps=CORE_APPS, solution=solution, sub_agents=(chief,))
    [episode] = run_episodes(oracle(), [task])
    assert episode.success and [turn.parent for turn in episode.turns] == [None, 0, 1, 1, 0, None, None]
    assert DIARY.name not in [tool.name for tool in episode.tools] and len(list(prompts(episode))) == 7
    hurried = replace(task, sub_agents=(replace(chief, max_turns=1),))
    [cut] = run_episodes(oracle(), [hurried])
    assert cut.turns[0].told[-1].error == "out_of_budget" and replay(hurried, cut) == cut
    with pytest.raises(InputError, match="may be 2 deep"):
        SubAgent("top", sub_agents=[chief])


def test_every_handle_is_released():
    policy = oracle()
    run_episodes(policy, [suite.task("result_passed_on")])
    assert policy._running == {}


def test_wrong_set_ups_are_named():
    with pytest.raises(InputError, match="did you mean 'calendar'"):
        suite.template("sub_agent", sub_agents=SubAgent("diary", "calender"))
    with pytest.raises(InputError, match="has that name"):
        Rollout(replace(TASK, sub_agents=(SubAgent("add_alarm", "calendar"),)))
    with pytest.raises(InputError, match="needs the interface 'tools'"):
        Rollout(TASK, Harness.for_screens())
    with pytest.raises(InputError, match="must end with DONE"):
        delegate(DIARY, "Look", step("list_events", day="Monday"))
