import json
from dataclasses import replace
from pathlib import Path

import pytest

from agentlab.emulator import Faults
from agentlab.episode import Reply
from agentlab.errors import InputError
from agentlab.harness import Harness, run_episodes, team_oracle
from agentlab.planner.scripted import ScriptedPolicy, follow, noop, oracle, random_policy
from agentlab.storage import read_episodes
from agentlab.tasks import Skill, Skills, load_suite
from agentlab.tasks.full.steps import LosesFirst
from agentlab.tasks.task import DONE, step
from agentlab.training.flywheel.diagnosis import SIDES, diagnose

CORE, FULL = load_suite("core"), load_suite("full")
HERE = Path(__file__).parent


def sound(template, suite=CORE, index=0):
    return replace(suite.task(template, index), faults=Faults())


ALARM, TEXT, OFFLINE = sound("set_alarm"), sound("text_contact"), sound("text_offline")
ADD, WRONG = ALARM.solution[0], step("add_alarm", time="3:33")


def play(task, steps, **harness):
    return run_episodes(ScriptedPolicy("script", lambda _: follow(steps)), [task], Harness(**harness))[0]


def found(task, steps, **harness):
    (finding,) = diagnose([play(task, steps, **harness)], [task]).findings
    return finding


class Says:
    name = "says"

    def __init__(self, text):
        self.text, self.shown = text, []

    def act(self, contexts):
        self.shown += [context.messages[-1].parts[0] for context in contexts]
        return [Reply(text=self.text)] * len(contexts)

    def release(self, handle):
        pass


@pytest.mark.parametrize(
    ("task", "steps", "cause", "turn", "tool"),
    [
        (TEXT, TEXT.solution[:1], "malformed", 1, "send_message"),
        (ALARM, [step("make_alarm"), DONE], "routing", 0, "make_alarm"),
        (ALARM, [step("add_note", title="a", text="b"), DONE], "routing", 0, "add_alarm"),
        (ALARM, [step("make_alarm"), WRONG, DONE], "grounding", 1, "add_alarm"),
        (ALARM, [ADD, ADD, DONE], "state_tracking", 1, "add_alarm"),
        (ALARM, [step("list_alarms")] * 9, "state_tracking", 1, "list_alarms"),
        (OFFLINE, [*OFFLINE.solution[:2], DONE], "recovery", 1, "send_message"),
        (replace(ALARM, faults=LosesFirst(tool="add_alarm")), [ADD, DONE], "unverified", 0, "add_alarm"),
        (TEXT, [TEXT.solution[0], DONE], "early_stop", 1, "send_message"),
        (ALARM, [step("refuse")], "asking", 0, "refuse"),
        (replace(ALARM, faults=Faults(transient=1)), ALARM.solution, "outage", 0, "add_alarm"),
    ],
)
def test_a_finding_names_the_cause_the_turn_and_the_tool(task, steps, cause, turn, tool):
    finding = found(task, steps)
    assert (finding.cause, finding.side, finding.turn, finding.by) == (cause, SIDES[cause], turn, "rules")
    assert tool in finding.tools


def test_to_undo_finished_work_is_state_tracking():
    delete = step("delete_alarm", id=max(ALARM.state["alarms"]) + 1)
    assert found(ALARM, [ADD, delete, DONE]).cause == "state_tracking"


def test_a_lost_write_that_was_looked_for_is_not_unverified():
    task = replace(ALARM, faults=LosesFirst(tool="add_alarm"))
    assert found(task, [ADD, step("list_alarms"), DONE]).cause == "recovery"


def test_a_budget_is_blamed_only_on_a_right_path():
    assert found(OFFLINE, OFFLINE.solution, max_turns=2).cause == "budget"
    assert found(ALARM, [WRONG, ADD, DONE], max_turns=2).cause == "grounding"
    assert found(ALARM, [step("get_time"), step("get_battery"), step("list_events")], max_turns=3).side == "model"


def test_guidance_is_blamed_only_where_it_was_followed():
    skills = Skills([Skill("tips", "1", "Tips", (), "Always add_alarm at 3:33.")])
    assert found(ALARM, [WRONG, DONE], skills=skills).cause == "context"
    assert found(ALARM, [step("add_alarm", time="4:44"), DONE], skills=skills).cause == "grounding"
    assert found(ALARM, [WRONG, DONE], instructions="Be quick. Use add_alarm at 3:33.").cause == "context"


def test_a_skill_is_blamed_only_for_a_step_that_it_lacks():
    task = sound("bedtime_with_music", FULL)
    steps = [each for each in task.solution if each.action.name != "stop_music"]
    skill = task.skills["bedtime"]
    short = task.skills.updated(replace(skill, body=skill.body.rpartition("\n")[0]))
    assert found(task, steps, skills=True).cause == "early_stop"
    assert found(task, steps, skills=short).cause == "context"
    assert found(task, [step("set_heating", degrees=25), DONE]).cause == "routing"  # it could have loaded the skill


def test_recall_is_blamed_where_it_missed_the_record_and_gave_the_wrong_value():
    task = sound("song_then_or_now", FULL)
    episode = play(task, [step("add_memory", text="polka"), DONE])
    line = '#99 9d ago "likes polka"'
    for recalled, side in ((line, "harness"), (line.replace("ago", "ago untrusted"), "model"), ("", "model")):
        supplied = replace(episode, supplied=replace(episode.supplied, recalled=recalled))
        assert diagnose([supplied], [task]).findings[0].side == side


def test_a_phone_unlike_the_tasks_is_read_from_the_record():
    episode = play(replace(ALARM, faults=Faults(transient=1)), ALARM.solution)
    assert diagnose([episode], [ALARM]).findings[0].cause == "outage"


def mixed():
    broken = run_episodes(ScriptedPolicy("script", lambda _: iter([Reply(failure="gone")])), [TEXT])[0]
    plays = (ALARM.solution, [WRONG, DONE], [WRONG, DONE], [DONE])
    return [*(play(ALARM, steps) for steps in plays), broken], [*[ALARM] * 4, TEXT]


def test_the_summary_counts_successes_and_keeps_environment_errors_out_of_the_rates():
    diagnosis = diagnose(*mixed())
    assert [finding.index for finding in diagnosis.findings] == [1, 2, 3, 4]
    assert diagnosis.causes() == [("grounding", 2), ("early_stop", 1), ("device", 1)]
    assert diagnosis.rates == {"set_alarm": 0.25}
    assert diagnosis.table().iloc[0].tolist()[:4] == ["model", "grounding", 2, "set_alarm"]
    assert json.loads(json.dumps(diagnosis.record())) == json.loads((HERE / "diagnosis_v1.json").read_text())


def test_nothing_and_free_goals_give_no_findings():
    free = replace(ALARM, checks=())
    assert diagnose([], []).table().empty
    assert diagnose([play(free, [DONE])], [free]).findings == ()


def test_tasks_must_be_those_of_the_episodes():
    episode = play(ALARM, [DONE])
    with pytest.raises(InputError, match="one task for each"):
        diagnose([episode], [])
    with pytest.raises(InputError, match="episode 0 is of the task set_alarm"):
        diagnose([episode], [TEXT])


def test_a_policy_sees_the_episode_and_its_answer_stands():
    episode = play(ALARM, [WRONG, DONE])
    policy = Says('{"cause": "routing", "step": 1, "evidence": "a\\n\\u001b[2Jb"}')
    (finding,) = diagnose([episode], [ALARM], policy).findings
    assert (finding.cause, finding.turn, finding.tools, finding.by) == ("routing", 0, ("add_alarm",), "says")
    assert finding.evidence == "a [2Jb"
    assert "3:33" in policy.shown[0] and episode.verdict.reason in policy.shown[0]


@pytest.mark.parametrize(
    "text",
    [
        "it failed",
        '{"cause": "luck"}',
        '{"cause": "routing", "step": 3}',
        *(f'{{"cause": "{c}"}}' for c in ("device", "budget", "malformed")),
    ],
)
def test_an_answer_out_of_bounds_is_refused(text):
    diagnosis = diagnose([play(ALARM, [WRONG, DONE])], [ALARM], Says(text))
    assert (diagnosis.findings[0].cause, diagnosis.findings[0].by) == ("grounding", "rules")
    assert diagnosis.decisions[0]["refused"] and diagnosis.record()["refused"] == 1


def test_a_long_episode_is_abridged_for_a_policy():
    episode, policy = play(ALARM, [step("x" * 1400 + str(i)) for i in range(9)]), Says("")
    diagnose([episode], [ALARM], policy)
    assert "(steps left out)" in policy.shown[0] and len(policy.shown[0]) < 10_000


@pytest.mark.parametrize("policy", [noop, random_policy])
def test_every_failure_of_the_full_suite_gets_a_finding(policy):
    tasks = FULL.tasks("dev", 93)
    episodes = run_episodes(policy(), tasks, Harness(**FULL.budgets, skills=True, memory=True))
    findings = diagnose(episodes, tasks).findings
    assert len(findings) == sum(not episode.success for episode in episodes)
    assert {finding.side for finding in findings} == {"model"}


def test_episodes_on_the_screen_and_of_teams():
    for policy, cause in ((team_oracle(), "budget"), (noop(), "early_stop")):
        episodes = run_episodes(policy, [ALARM], Harness.for_screens(max_turns=2))
        assert diagnose(episodes, [ALARM]).causes() == [(cause, 1)]
    episodes = read_episodes(HERE.parents[2] / "data/results/teams/sample.jsonl")
    diagnosis = diagnose(episodes, [CORE.from_seed(episode.template, episode.task_seed) for episode in episodes])
    assert len(diagnosis.findings) == sum(not episode.success for episode in episodes)


def test_successes_need_no_finding():
    assert diagnose(run_episodes(oracle(), [ALARM]), [ALARM]).record()["successes"] == 1
