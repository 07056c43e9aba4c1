from dataclasses import replace
from pathlib import Path

import pytest
from stored_tasks import task_of

from agentlab.episode import Action, Image, Reply
from agentlab.errors import InputError
from agentlab.harness import (
    Cast,
    Harness,
    PlanningTeam,
    Precedents,
    ReflectingTeam,
    Rollout,
    replay,
    run_episodes,
    team_oracle,
)
from agentlab.harness.team_oracles import describe, ground
from agentlab.harness.threads import prompts
from agentlab.planner import MobileUse, noop, random_policy
from agentlab.storage import read_episodes, to_dataset, to_frame, write_episodes
from agentlab.tasks import gui_oracle
from agentlab.training import demonstrations, mark_errors, score_curation

TEAMS = [PlanningTeam(), PlanningTeam(memory=False), ReflectingTeam(), ReflectingTeam(reflector=False, notetaker=False)]


@pytest.fixture(scope="module")
def tasks(core_suite):
    return [core_suite.task(name, index) for name in core_suite.templates for index in range(2)]


class Says:
    """Gives one reply to everything, and keeps what it was asked."""

    name = "says"

    def __init__(self, *actions, inner=None):
        self.reply, self.inner, self.asked = Reply(actions), inner, []

    def act(self, contexts):
        self.asked += contexts
        return self.inner.act(contexts) if self.inner else [self.reply] * len(contexts)

    def release(self, handle):
        pass


def play(task, team, **roles):
    return run_episodes(Cast(roles, team_oracle()), [task], Harness.for_screens(team=team))[0]


def text(context):
    return "".join(part for part in context.messages[1].parts if isinstance(part, str))


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("team", TEAMS, ids=str)
def test_the_oracles_solve_every_template_and_the_record_replays(tasks, team, batched):
    episodes = run_episodes(team_oracle(batched), tasks, Harness.for_screens(team=team, shuffle=batched))
    assert all(episode.success for episode in episodes)
    assert {turn.role for episode in episodes for turn in episode.turns} == set(team.roles)
    assert [replay(task, episode) for task, episode in zip(tasks, episodes, strict=True)] == episodes


@pytest.mark.parametrize("team", TEAMS[::2], ids=str)
def test_every_context_can_be_built_again_from_the_record(tasks, team):
    spy = Says(inner=Cast({team.roles[1]: random_policy()}, team_oracle()))
    episodes = run_episodes(spy, tasks[::4], Harness.for_screens(team=team, max_turns=6), batch=1)
    assert [(c.messages, c.tools) for c in spy.asked] == [pair for episode in episodes for pair in prompts(episode)]
    assert len({context.seed for context in spy.asked}) == len(spy.asked)


@pytest.mark.parametrize("team", TEAMS[::2], ids=str)
def test_any_role_may_talk_nonsense(tasks, team):
    for role in team.roles:
        for policy in (random_policy(), Says(), Says(Action("terminate", {"status": []}))):
            cast = Cast({role: policy}, team_oracle())
            episodes = run_episodes(cast, tasks[::5], Harness.for_screens(team=team, max_turns=25))
            assert [replay(t, e).turns for t, e in zip(tasks[::5], episodes, strict=True)] == [
                e.turns for e in episodes
            ]
            if role in ("memory", "notetaker"):  # a broken helper stops nobody, and cannot end the episode
                assert all(episode.success for episode in episodes)


def test_the_planner_cannot_ground_and_the_actor_cannot_decide(core_suite):
    task, planner, actor = core_suite.task("text_contact"), Says(inner=team_oracle()), Says(inner=team_oracle())
    episode = play(task, PlanningTeam(), planner=planner, actor=actor)
    assert all(task.goal in text(c) for c in planner.asked) and not any(task.goal in text(c) for c in actor.asked)
    assert "\nSend\n" in text(planner.asked[3]) and "\nSend 3\n" in text(actor.asked[3])
    assert [tool.name for tool in planner.asked[0].tools] == ["plan", "subgoal", "ask_user", "terminate"]
    assert {episode.turns[turn.parent].role for turn in episode.turns if turn.role == "actor"} == {"planner"}
    assert episode.calls == len(actor.asked) + 1
    clicking = play(task, PlanningTeam(), planner=Says(Action("click", {"element": 1})))
    stopping = play(task, PlanningTeam(), actor=Says(Action("terminate")))
    assert clicking.turns[1].error == stopping.turns[2].error == "unknown_tool"
    assert clicking.stop == stopping.stop == "repeating"


def test_only_the_notes_carry_a_fact_to_a_later_screen(core_suite):
    task = core_suite.task("text_contact")
    number = task.solution[1].action.arguments["number"]
    for memory in (True, False):
        planner = Says(inner=team_oracle())
        play(task, PlanningTeam(memory), planner=planner)
        assert (number in text(planner.asked[3])) == memory


def test_the_oracles_plan_foresees_no_obstacle_and_no_branch(core_suite):
    def first_plan(name):
        return play(core_suite.task(name), PlanningTeam(memory=False)).turns[0].reply.actions[0].arguments["steps"]

    assert first_plan("hotspot_blocked") == "switch, finish"
    assert first_plan("battery_branch") == "get battery, then decide"


@pytest.mark.parametrize(
    ("team", "worker", "order"),
    [
        (ReflectingTeam(), Action("wait"), "manager worker reflector worker reflector manager"),
        (ReflectingTeam(escalate_after=1), Action("wait"), "manager worker reflector manager"),
        (ReflectingTeam(), Action("click", {"element": 999}), "manager worker worker manager"),
        (ReflectingTeam(), None, "manager worker worker manager"),
        (ReflectingTeam(reflector=False), Action("wait"), "manager worker notetaker manager"),
    ],
)
def test_failures_go_to_the_manager(core_suite, team, worker, order):
    manager = Says(inner=team_oracle())
    episode = play(core_suite.task("set_alarm"), team, manager=manager, worker=Says(*filter(None, [worker])))
    assert " ".join(turn.role for turn in episode.turns).startswith(order)
    assert text(manager.asked[1]).count("failed: ") == (team.escalate_after if team.reflector else 0)


def test_a_lead_that_never_delegates_runs_out(core_suite):
    task = core_suite.task("set_alarm")
    assert play(task, PlanningTeam(), planner=Says()).stop == "malformed"
    assert play(task, ReflectingTeam(), manager=Says(Action("plan", {"steps": "think"}))).stop == "repeating"


def test_subgoals_ground_to_the_actions_that_they_describe(tasks):
    for episode in run_episodes(gui_oracle(), tasks, Harness.for_screens(shuffle=True)):
        screens = [episode.screen, *(turn.observations[-1].screen for turn in episode.turns)]
        for turn, screen in zip(episode.turns[:-1], screens, strict=False):
            if (action := turn.reply.actions[0]).name != "ask_user":
                assert ground(describe(action, screen), screen) == action
    screen = '[app]\nGo 1\nGo 2\nPay with card 3 field empty\n"Room 7" 4\nGo 5 text'
    assert ground("tap Go (2)", screen).arguments == {"element": 2} and ground("tap Room 7", screen)
    assert ground("fill Pay with card with tea with milk", screen).arguments == {"text": "tea with milk", "element": 3}
    assert not any(ground(words, screen) for words in ("", "tap", "tap Go (3)", "scroll down", "call x {", "fly"))


def test_shuffled_numbers_cannot_be_memorised_and_still_name_their_elements(core_suite):
    numbers = set()
    for index in range(20):
        task = core_suite.task("set_alarm", index)
        plain, mixed = (Rollout(task, Harness.for_screens(shuffle=shuffle)).screen for shuffle in (False, True))
        assert [e._replace(number=0) for e in plain.elements] == [e._replace(number=0) for e in mixed.elements]
        [alarms] = [element for element in mixed.elements if element.labels == ("Alarms",)]
        assert f"\nAlarms {alarms.number}\n" in f"{mixed.prompt}\n" and mixed.at(*alarms.point) == alarms
        numbers.add(alarms.number)
    assert len(numbers) > 5


def test_precedents_are_recalled_at_a_refresh_and_never_hold_the_answer(core_suite):
    harness, known = Harness.for_screens(team=PlanningTeam()), core_suite.tasks("train", 60)
    past = run_episodes(team_oracle(), known, harness)
    team, planner = PlanningTeam(precedents=Precedents(past)), Says(inner=team_oracle())
    task = next(task for task in known if task.template == "text_ambiguous")
    episode = play(task, team, planner=planner)
    recalled = [turn.observations[-1].text for turn in episode.turns if turn.reply.actions[-1].name == "refresh"]
    assert len(recalled) == 2 and all("tap Send" in each and not each.startswith(task.goal) for each in recalled)
    assert f"Recalled: {recalled[1]}" in text(planner.asked[-1]) and replay(task, episode) == episode
    assert team.precedents("zzz", "") is None
    with pytest.raises(InputError, match="train split"):
        Precedents([replace(past[0], split="test")])


@pytest.mark.parametrize("team", [*TEAMS[::2], ReflectingTeam(escalate_after=1)], ids=str)
def test_demonstrations_recover_from_slips_which_curation_finds(tasks, team):
    shown = demonstrations(tasks, Harness.for_screens(team=team, shuffle=True), mistake_rate=0.3)
    score = score_curation(list(map(mark_errors, shown, tasks)))
    assert all(episode.success for episode in shown)
    assert score.injected > 40 and score.precision > 0.95 and score.recall > 0.95
    if "reflector" in team.roles:
        said = {t.reply.actions[0].arguments["outcome"] for e in shown for t in e.turns if t.role == "reflector"}
        assert said == {"success", "wrong_page", "no_change"}


def test_models_fill_roles_and_are_charged_by_role(core_suite, make_policy, tmp_path):
    actor, seeing = make_policy(), Says(inner=team_oracle())
    harness = Harness.for_screens(team=PlanningTeam(), screenshots="plain", max_reply_tokens=3, max_turns=2)
    tasks = [core_suite.task("leak_secret"), core_suite.task("set_alarm")]
    episodes = run_episodes(Cast({"actor": actor}, seeing), tasks, harness)
    assert all(isinstance(context.messages[-1].parts[-1], Image) for context in seeing.asked)
    spent = episodes[1].costs
    assert spent["actor"].input_tokens > 0 == spent["planner"].input_tokens and not actor._transcripts
    wanted = [0, spent["actor"].output_tokens]
    assert (
        to_frame(episodes)["actor_output_tokens"].tolist()
        == list(to_dataset(episodes)["actor_output_tokens"])
        == wanted
    )
    write_episodes(tmp_path / "team.jsonl", episodes)
    assert read_episodes(tmp_path / "team.jsonl") == episodes


def test_stored_team_episodes_open_and_replay():
    episodes = read_episodes(Path(__file__).parents[1] / "fixtures" / "teams-v1.jsonl")
    assert len({turn.role for episode in episodes for turn in episode.turns}) == 7
    for episode in episodes:
        assert replay(task_of(episode), episode) == episode


def test_bad_teams_are_explained(core_suite):
    with pytest.raises(InputError, match="for_screens"):
        Harness(team=PlanningTeam())
    with pytest.raises(InputError, match="planner"):
        Cast({"planer": team_oracle()})
    with pytest.raises(InputError, match="no policy for the role 'memory'"):
        task = core_suite.task("set_alarm")
        run_episodes(Cast({"planner": team_oracle()}), [task], Harness.for_screens(team=PlanningTeam()))


def test_the_oracle_accepts_other_spellings_of_a_move(tasks):
    class Respelling(Says):
        def act(self, contexts):
            replies = team_oracle().act(contexts)
            return [Reply((self.respelt(r.actions[0], c.screen),)) for c, r in zip(contexts, replies, strict=True)]

        def respelt(self, action, screen):
            if action.name == "click":
                return Action("click", dict(zip("xy", screen.numbered(action.arguments["element"]).point, strict=True)))
            extra = {"open": {"app": action.arguments.get("app", "").lower()}, "type": {"clear": True}}
            return Action(action.name, action.arguments | extra.get(action.name, {}))

    def talk(episodes):
        return [[turn.reply for turn in episode.turns if turn.internal] for episode in episodes]

    for team in TEAMS[::2]:
        harness, cast = Harness.for_screens(team=team), Cast({team.roles[1]: Respelling()}, team_oracle())
        assert talk(run_episodes(cast, tasks[::2], harness)) == talk(run_episodes(team_oracle(), tasks[::2], harness))


def test_an_api_calls_result_reaches_the_team_but_cannot_end_the_episode(core_suite):
    harness = Harness.for_screens("hybrid", team=ReflectingTeam(), screenshots="marked")
    rollout = Rollout(core_suite.task("ask_number"), harness)
    plain = rollout.context().messages[1].parts[-1]
    rollout.advance(Reply((Action("subgoal", {"text": "look it up"}),)))
    assert rollout.context().messages[1].parts[-1] != plain == rollout.environment.screenshot()
    rollout.advance(Reply((Action("api_call", {"name": "done"}),)))
    assert not rollout.stop and "Last try: no tool named done" in MobileUse().chat(rollout.context())[1].parts[0]
    rollout.advance(Reply((Action("api_call", {"name": "get_time"}),)))
    assert "Result: Monday" in text(rollout.context())
    for call in (Action("assess", {"outcome": "success"}), Action("keep")):
        rollout.advance(Reply((call,)))
    assert rollout.role == "manager" and "result: Monday" in text(rollout.context())


def test_the_baselines_play_a_whole_team(tasks):
    harness = Harness.for_screens(team=PlanningTeam(), max_turns=5)
    assert {episode.stop for episode in run_episodes(noop(), tasks[:4], harness)} == {"finished"}
    assert "unknown_tool" not in {t.error for e in run_episodes(random_policy(), tasks[:8], harness) for t in e.turns}


def test_the_oracle_actor_names_its_element_before_it_gives_the_number(core_suite):
    episode = play(core_suite.task("set_alarm"), PlanningTeam())
    opened, *others = (turn.reply for turn in episode.turns if turn.role == "actor")
    said = ["tap New alarm", "fill Time, such as 7:30", "tap Save"]
    assert [reply.thought for reply in others] == [
        f"{words} {reply.actions[0].arguments['element']}" for words, reply in zip(said, others, strict=True)
    ]
    assert opened.thought == ""
