import json
import threading
from dataclasses import replace

import pytest

from agentlab.emulator import Faults
from agentlab.episode import Action, Cost, Reply
from agentlab.errors import InputError, RunError
from agentlab.harness import run_episodes
from agentlab.planner import oracle
from agentlab.tasks import DONE, Simulator, Suite, Task, added, schema_app, step
from agentlab.tasks.tool_backends.simulator import Exchange, contradiction

NAME, KEY = ({name: {"type": "str", "required": True}} for name in ("name", "key"))
TOOLS = [
    {"name": "get", "arguments": NAME | KEY, "returns": {"type": "str"}},
    {"name": "save", "arguments": NAME | {"phone": {"type": "str"}}},
    {"name": "snap", "arguments": {}, "returns": {"type": "List[str]"}},
]
GET, SNAP = step("get", name="Ana", key="phone"), step("snap")
RIGHT = '{"result": "555"}'


def task_for(simulator, *steps, **fields):
    people = {1: {"name": "Ana", "phone": "555"}}
    app = schema_app("droid", TOOLS, simulator=simulator, tables={"people": people}, reads=["get"])
    return Task("A secret goal", Suite("droid", apps=[app]).apps, solution=(*steps, DONE), **fields)


def play(simulator, *steps, **fields):
    return run_episodes(oracle(), [task_for(simulator, *steps, **fields)])[0]


def seen(episode):
    return [str(each) for turn in episode.turns for each in turn.observations]


@pytest.mark.parametrize(
    "reply",
    [
        RIGHT,
        '"555"',
        f"```json\n{RIGHT}\n```",
        f"Sure! {RIGHT} Anything else?",
        f'<think>{{"result": "1"}}</think>{RIGHT}',
        '{"result": "555", "error": null}',
    ],
)
def test_a_reply_is_read_as_models_write_it(canned, reply):
    assert seen(play(canned(reply), GET)) == ["555", "done"]


@pytest.mark.parametrize(
    ("reply", "kind", "reason"),
    [
        ("The number is 555", "unreadable", "not a whole JSON object"),
        ('{"result": "55', "unreadable", "not a whole JSON object"),
        ('{"result": NaN}', "unreadable", "not a whole JSON object"),
        ('{"result": "\\ud800"}', "unreadable", "not a whole JSON object"),
        ("[" * 50_000, "unreadable", "not a whole JSON object"),
        ('{"result": 555}', "schema", "555 is not of type 'string'"),
        ('{"result": "777"}', "state", 'phone of name "Ana" is "555", not "777"'),
        ('{"error": "no such contact"}', "state", "exists and has phone"),
    ],
    ids=lambda value: value[:20],
)
def test_a_rejected_reply_is_asked_for_again_and_then_ends_the_episode(canned, reply, kind, reason):
    simulator = Simulator(policy := canned(reply, RIGHT))
    assert seen(play(simulator, GET)) == ["555", "done"]
    assert reason in policy.questions[1]
    assert simulator.counts == {"calls": 1, "passed": 1, kind: 1}

    episode = play(Simulator(policy := canned(reply), retries=3), GET)
    assert (episode.success, len(policy.questions), policy.held) == (None, 4, set())
    assert "no valid reply to get in 4 tries" in episode.verdict.reason
    assert reason in episode.verdict.reason


def test_a_check_of_ones_own(canned):
    def uris(phone, action, result):
        return None if all(uri.startswith("content:") for uri in result) else "it is no URI"

    simulator = Simulator(canned('["photo"]', Reply(text='["content:1"]', cost=Cost(9, 4))), check=uris)
    assert seen(play(simulator, SNAP)) == ['["content:1"]', "done"]
    assert (simulator.counts["check"], simulator.cost) == (1, Cost(9, 4))


def test_the_policy_is_shown_the_records_and_earlier_calls_but_not_the_goal(canned):
    save = step("save", name="Ben\nCall: x", phone="777")
    episode = play(policy := canned('"555"', '"777"'), save, step("get", name="Ben\nCall: x", key="phone"))
    assert seen(episode) == ["ok", "777", "done"]  # the first reply contradicted the write
    assert all(words in policy.questions[0] for words in ('"name": "Ana"', "Earlier call: save", '"type": "string"'))
    assert "secret" not in policy.questions[0]
    assert policy.questions[0].count("\nCall:") == 1


def test_a_repeated_read_and_a_repeated_episode_cost_nothing(canned):
    email = step("get", name="Ana", key="email")
    task = task_for(policy := canned('"a@x"', '["1"]', '["2"]', '"b@x"', '"a@x"'), email, email, SNAP, SNAP, email)
    episodes = run_episodes(oracle(), [task] * 8)
    assert {tuple(seen(episode)) for episode in episodes} == {("a@x", "a@x", '["1"]', '["2"]', "a@x", "done")}
    assert len(policy.questions) == 5


def test_only_an_accepted_write_passes_a_check(canned):
    checks = (added("snap"),)
    assert play(canned("[]"), SNAP, checks=checks, faults=Faults(lost=1)).success
    refused = play(canned('{"error": "no camera"}'), SNAP, checks=checks)
    assert (refused.success, refused.turns[0].error, seen(refused)[0]) == (False, "tool_error", "error: no camera")


def test_episodes_ask_in_batches_and_never_at_once(canned):
    simulator, sizes, busy = Simulator(policy := canned(RIGHT)), [], threading.Lock()
    act = policy.act

    def slowly(contexts):
        assert busy.acquire(blocking=False)
        while len(simulator._replies) < 6:
            threading.Event().wait(0.001)
        sizes.append(len(contexts))
        busy.release()
        return act(contexts)

    policy.act, task = slowly, task_for(simulator, GET)
    assert all(e.stop == "finished" for e in run_episodes(oracle(), [replace(task, seed=n) for n in range(6)]))
    assert (sum(sizes), len(sizes) <= 2) == (6, True)


def test_a_failed_service_is_an_environment_error_and_is_not_remembered(canned):
    down = Reply(failure="status 500")
    simulator = Simulator(canned(down, RIGHT))
    assert play(simulator, GET).verdict.reason == "the simulator canned failed: status 500"
    assert seen(play(simulator, GET)) == ["555", "done"]


def test_a_policy_that_raises_ends_the_run(canned):
    def spent(question):
        raise RunError("the cap is reached")

    with pytest.raises(RunError, match="the cap is reached"):
        run_episodes(oracle(), [task_for(canned(spent), GET)] * 4)


def test_a_name_is_loaded_at_the_first_call():
    task = task_for("noop", GET)
    assert isinstance(task.apps[0].tools["get"].backend.simulator.policy, str)
    assert "the simulator noop gave no valid reply" in run_episodes(oracle(), [task])[0].verdict.reason


def test_the_agent_cannot_be_its_own_simulator(canned):
    with pytest.raises(InputError, match="both the agent and the simulator"):
        run_episodes(policy := canned(RIGHT), [task_for(policy, GET)])


def test_a_local_model_is_asked_like_any_policy(make_policy):
    simulator = Simulator(make_policy(), retries=1, max_tokens=4)
    assert play(simulator, SNAP).success is None
    assert simulator.counts["unreadable"] + simulator.counts["schema"] == 2
    assert simulator.cost.input_tokens > simulator.cost.output_tokens > 0


def read(result, **arguments):
    return Exchange(Action("read", arguments), False, result)


def write(result, **arguments):
    return Exchange(Action("write", arguments), True, result)


ORDER = {"order_id": 7, "user_id": 1, "status": "paid"}
ANAS = [{"id": 1, "name": "Ana", "city": "Oslo"}, {"id": 2, "name": "Ana", "city": "Lima"}]


@pytest.mark.parametrize(
    ("exchanges", "problem"),
    [
        ([read([ORDER]), read({"status": "PAID"}, order_id="7")], None),
        ([read([ORDER]), read({"status": "sent"}, order_id=7)], 'status of order_id 7 is "paid", not "sent"'),
        ([read([ORDER]), read({"orders": [ORDER | {"status": "sent"}]})], "status of order_id 7"),
        ([read([ORDER]), read(ORDER | {"order_id": 8, "status": "sent"})], None),
        ([read([ORDER]), read({"user_id": 1, "status": "active"})], None),
        ([read([ORDER]), write("ok", order_id=7), read({"status": "cancelled"}, order_id=7)], None),
        ([read([ORDER]), write("ok", order_id=8), read({"status": "cancelled"}, order_id=7)], "status of order_id 7"),
        ([write({"id": 5}, title="Gym"), read({"title": "Yoga"}, id=5)], 'title of id 5 is "Gym"'),
        ([write({"id": 1}, city="Rome")], 'city of id 1 is "Oslo"'),
        ([write(None, info={"name": "Bo", "age": 3}), read(4, name="Bo", key="age")], 'age of name "Bo" is 3'),
        ([write({"title": "Yoga"}, title="Gym")], 'title is "Gym" in the call'),
        ([read({"id": 4}, id=3)], "id is 3 in the call"),
        ([read({"name": "Anabel"}, name="An")], None),
        ([read("Lima", name="Ana", key="city")], None),
        ([read("Rome", name="Ana", key="city")], 'city of name "Ana"'),
        ([read({"age": 3}, id=1), read({"age": 3, "city": "Rome"}, id=1)], "city of id 1"),
        ([read({"uri": "c:1", "size": 3}), read(4, file_uri="c:1", key="size")], 'size of file_uri "c:1" is 3'),
        ([read({"id": 9, "tags": ["a", "b"]}), read({"tags": ["b", "a"]}, id=9)], None),
    ],
)
def test_agreement_with_earlier_state(exchanges, problem):
    written = json.dumps([ANAS, [exchange.result for exchange in exchanges]])
    found = contradiction(ANAS, exchanges[:-1], exchanges[-1])
    assert found is None if problem is None else problem in found
    assert json.dumps([ANAS, [exchange.result for exchange in exchanges]]) == written
