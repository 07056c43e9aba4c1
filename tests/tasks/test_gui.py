import pytest

from agentlab.emulator import ASSISTANT_APP, CORE_APPS, App, Faults, SimulatedDevice
from agentlab.errors import InputError
from agentlab.harness import Harness, replay, run_episodes
from agentlab.planner import oracle
from agentlab.tasks import DONE, Task, added, gui_oracle, load_suite, step
from agentlab.tasks.recipes import RECIPES

CORE, GUI = load_suite("core"), Harness.for_screens()
WRITERS = {name for app in CORE_APPS for name, tool in app.tools.items() if tool.writes}
# Every list is longer than the screen, and the last two records of each look alike.
CROWDED = {
    "contacts": {n: {"name": f"Name {min(n, 19):02}", "number": "555"} for n in range(1, 21)},
    "messages": {n: {"number": "555", "text": f"text {n // 2}", "outgoing": False, "at": 0} for n in range(1, 22)},
    "events": {n: {"title": f"talk {min(n, 19)}", "day": "Sunday", "time": "9:00"} for n in range(1, 21)},
    "alarms": {n: {"time": f"{min(n, 19)}:00", "on": True} for n in range(1, 21)},
    "notes": {n: {"title": f"note {n}", "text": "milk"} for n in range(1, 21)},
}
WRITES = [
    step("add_contact", name="Zoë 李", number="12 34").confirmed_by(step("find_contact", name="Zoë"), "李 1234"),
    step("edit_contact", id=20, number="777").confirmed_by(step("find_contact", name="19"), "#20 Name 19 777"),
    step("delete_contact", id=19),
    step("send_message", number="123", text="Not now").confirmed_by(step("list_messages"), "to 123: Not now"),
    step("delete_message", id=2),
    step("add_event", title="a  b", day="friday", time="07:05").confirmed_by(step("find_event", title="b"), "7:05"),
    step("move_event", id=20, day="Monday", time="8:00").confirmed_by(step("list_events", day="Monday"), "19 8:00"),
    step("delete_event", id=19),
    step("add_alarm", time="23:00").confirmed_by(step("list_alarms"), " 23:00"),
    step("switch_alarm", id=20, on=False).confirmed_by(step("list_alarms"), "19:00 off"),
    step("delete_alarm", id=20),
    step("add_note", title="Later", text="tea").confirmed_by(step("list_notes"), "Later"),
    step("append_note", title="NOTE 20", text="tea").confirmed_by(step("read_note", title="note 20"), "milk, tea"),
    step("delete_note", id=20),
    step("switch", name="saver", on=True).confirmed_by(step("get_setting", name="saver"), "on"),
    step("switch", name="location", on=True).confirmed_by(step("get_setting", name="location"), "on"),
    step("set_volume", level=37).confirmed_by(step("get_setting", name="volume"), "37"),
    step("set_brightness", level=0),
]


def writes(policy, task, harness):
    phone = task.phone()
    (episode,) = run_episodes(policy, [task], harness, environment=lambda _: phone)
    assert episode.stop == "finished"
    return [
        (str(call.action).lower(), call.observation, call.wrote) for call in phone.calls if call.action.name in WRITERS
    ]


@pytest.mark.parametrize("popups", [0, 1])
def test_every_template_is_solved_and_batches_save_turns(popups):
    tasks = [CORE.task(name, index, "novel") for name in CORE.templates for index in range(3)]
    turns = []
    for batched in (False, True):
        episodes = run_episodes(
            gui_oracle(batched), tasks, GUI, environment=lambda task: SimulatedDevice(task.phone(), popups)
        )
        assert [episode.template for episode in episodes if not episode.success or episode.invalid_calls] == []
        turns.append(sum(len(episode.turns) for episode in episodes))
    assert turns[1] < 0.9 * turns[0]


def test_an_episode_on_the_screen_replays():
    task = CORE.task("cancel_plans")
    (episode,) = run_episodes(gui_oracle(), [task], GUI)
    assert replay(task, episode) == episode


def test_every_tool_has_a_recipe():
    assert set(RECIPES) == {name for app in CORE_APPS if app is not ASSISTANT_APP for name in app.tools}


@pytest.mark.parametrize("write", WRITES, ids=lambda write: write.action.name)
def test_taps_make_the_same_writes_as_calls_under_faults(write):
    for seed in range(4):
        faults = Faults(lost=0.4, fail_first=(write.action.name,))
        solution = (step("get_battery"), step("get_time"), write, DONE)
        task = Task("Do it", CORE_APPS, CROWDED, solution, faults=faults, seed=seed)
        patient = Harness.for_screens(max_repeats=20)  # a switch that is lost again and again looks like a loop
        assert writes(gui_oracle(seed % 2), task, patient) == writes(oracle(), task, Harness())


def test_a_permission_is_granted_from_the_settings_when_no_dialog_asks():
    solution = (step("request_permission", app="alarms"), DONE)
    task = Task("Allow it", CORE_APPS, {"permissions": {"alarms": {"value": False}}}, solution)
    assert writes(gui_oracle(), task, GUI) == writes(oracle(), task, Harness())


def test_a_tool_without_a_screen_needs_the_api():
    shop = App("shop", orders={})

    @shop.writes
    def order(phone, item: str):
        return str(phone.add("orders", item=item))

    solution = (step("order", item="tea"), step("add_alarm", time="7:00"), DONE)
    checks = (added("orders", item="tea"), added("alarms", time="7:00"))
    task = Task("Order tea", (*CORE_APPS, shop), {}, solution, checks, faults=Faults(fail_first=("order",)))
    with pytest.raises(InputError, match=r"calls order, which has no screen.*hybrid"):
        run_episodes(gui_oracle(), [task], GUI)
    (episode,) = run_episodes(gui_oracle(), [task], Harness.for_screens("hybrid"))
    assert episode.success and [t.reply.actions[0].name for t in episode.turns[:3]] == ["api_call", "api_call", "open"]


def test_it_says_that_it_needs_a_screen():
    with pytest.raises(InputError, match="for_screens"):
        run_episodes(gui_oracle(), [CORE.task("set_alarm")])
