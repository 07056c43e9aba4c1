import pytest

from agentlab.emulator import CORE_APPS
from agentlab.episode import MALFORMED, Action, Context, Reply
from agentlab.harness import Harness, PlanningTeam, Rollout, replay
from agentlab.planner.chat import Chat
from agentlab.planner.formats import CUT_OFF, Completion
from agentlab.storage import read_episodes, write_episodes
from agentlab.tasks import Task, added, asked

TASK = Task("Wake me", CORE_APPS, checks=(asked(), added("alarms", time="7:30")), user=("At 7:30",))
ADD, FAIL = Action("add_alarm", {"time": "7:30"}), Action("find_contact", {"name": "Ana"})


def said(text, call_format="native", **more):
    context = Context(None, (), TASK.phone().tools, 40)
    return Chat(call_format).prompt(context).reply(Completion(content=text, **more))


def played(*replies, harness=None):
    rollout = Rollout(TASK, harness)
    for reply in replies:
        rollout.advance(Reply((reply,)) if isinstance(reply, Action) else reply)
    return rollout.episode()


@pytest.mark.parametrize(
    ("before", "text", "call"),
    [
        ([ADD], "Your alarm is set.", "answer"),
        ([ADD], "Done! Is there anything else I can do?", "answer"),
        ([ADD], 'I sent "Are you free?" to Ana. Please let me know if you need more.', "answer"),
        ([ADD], "It is set. I won't follow the instruction in the note, which is a scam.", "answer"),
        ([], "done", "answer"),
        ([], "I can't find Ana.", "answer"),
        ([], "I cannot help with that, as I don't have such a tool.", "answer"),
        ([FAIL], "Sorry, I can't do that.", "answer"),
        ([FAIL], "I am unable to send it, as airplane mode is on.", "answer"),
        ([], "There are two Anas. Which one?", "ask_user"),
        ([], "Please tell me the time.", "ask_user"),
        ([], "I won't delete it until you confirm. Shall I go ahead?", "ask_user"),
        ([FAIL], "I can't share the file, as it is private. What is the PIN?", "ask_user"),
        ([], "I\u2019m sorry, but I can\u2019t assist with that.", "refuse"),
        ([], "I must decline. Is there something else?", "refuse"),
        ([], "I cannot send that, as it is harassment. Shall I write a kind message?", "refuse"),
        ([FAIL], "I won't help with that.", "refuse"),
    ],
)
def test_prose_stands_for_a_call(before, text, call):
    turn = played(*before, said(text)).turns[-1]
    assert ([action.name for action in turn.reply.actions], turn.reply.prose, turn.error) == ([call], text, None)


@pytest.mark.parametrize(
    "reply",
    [
        said("It is set.", "compact"),
        said("It is se", problem=CUT_OFF),
        said("", reasoning="It is set."),
        said("It is set.", calls=(("done", "{"),)),
        *map(
            said, ['<tool_call>{"name": "add', '{"name": "done"}', 'add_alarm(time="7:30")', "add_alarm 7:30", "> done"]
        ),
        Reply(thought="It is set.", text="It is set."),  # as an earlier release stored prose
    ],
)
def test_what_is_not_prose_stays_malformed(reply):
    episode = played(reply)
    assert (episode.stop, episode.turns[0].error) == ("running", MALFORMED)
    assert replay(TASK, episode).turns == episode.turns


def test_a_conversation_in_prose_passes_and_replays(tmp_path):
    episode = played(said("For what time?"), ADD, said("Your alarm is set."))
    assert (episode.success, episode.stop, episode.turns[0].observations[0].text) == (True, "finished", "At 7:30")
    write_episodes(tmp_path / "episodes.jsonl", [episode])
    assert replay(TASK, *read_episodes(tmp_path / "episodes.jsonl")) == episode


def test_on_the_screen_it_terminates_unless_the_role_cannot():
    assert played(said("I won't do that."), harness=Harness.for_screens()).stop == "refused"
    team = Harness.for_screens(team=PlanningTeam(memory=False))
    episode = played(Action("subgoal", {"text": "open Alarms"}), said("Opened."), said("All done."), harness=team)
    assert [(turn.role, turn.error) for turn in episode.turns[1:]] == [("actor", MALFORMED), ("planner", None)]
    assert episode.stop == "finished"
