import io
import json
from dataclasses import replace

import datasets
import PIL.Image
import programs
import pytest

from agentlab.cli import main
from agentlab.emulator.screen.nodes import Bounds, Node
from agentlab.emulator.screen.view import read_screen
from agentlab.episode import Action, Reply
from agentlab.errors import InputError
from agentlab.harness import Harness, run_episodes
from agentlab.planner import ScriptedPolicy, noop, oracle
from agentlab.tasks import gui_oracle, load_suite
from agentlab.tasks.grounding import (
    Look,
    as_task,
    from_dataset,
    mixed,
    on_few_screens,
    planning_steps,
    questions,
    read_screenspot,
    semantics_steps,
    step_of,
    to_dataset,
)
from agentlab.training.preflight import check_trainable


def verdict(step, *actions):
    def script(context):
        yield Reply(actions, text=None if actions else "no call")
        yield Reply((Action("terminate"),))

    return run_episodes(ScriptedPolicy("given", script, script), [as_task(step)])[0].verdict


def click(x, y):
    return Action("click", {"x": x, "y": y})


@pytest.fixture(scope="module")
def alarm_steps():
    """Open, tap, type into a field, tap, and stop."""
    task = load_suite("core").task("set_alarm", 0, "train")
    return planning_steps(run_episodes(gui_oracle(), [task], Harness.for_screens(screenshots="plain")))


def test_an_instruction_is_kept_only_if_it_fits_one_control():
    def control(kind, top, left=0, right=100, **fields):
        return Node(f"android.widget.{kind}", Bounds(left, top, right, top + 40), clickable=True, **fields)

    children = (
        control("Switch", 0, text="Wi-Fi", checkable=True, checked=True),
        control("Button", 40, right=50, text="Delete"),
        control("Button", 40, left=50, text="Delete"),
        control("EditText", 200, hint="Name"),
        control("ImageButton", 240, description="Navigate up"),
        control("Button", 400, text="Later", enabled=False),
    )
    screen = read_screen((Node("android.widget.FrameLayout", Bounds(0, 0, 100, 500), children=children),), (100, 500))
    assert {each.instruction: (each.kind, each.element.bounds.top) for each in questions(screen)} == {
        'Tap "Wi-Fi".': ("label", 0),
        'Tap "Name".': ("label", 200),
        "Turn Wi-Fi off.": ("function", 0),
        "Fill in Name.": ("function", 200),
        "Go back.": ("function", 240),
        'Tap the control below "Name".': ("position", 240),
    }


def test_a_look_moves_a_box_with_its_pixels():
    picture = PIL.Image.new("RGB", (100, 200), "black")
    picture.paste("white", box := (20, 40, 60, 80))
    look = Look(hue=77, scale=1.5, margins=(7, 11, 3, 5))
    painted = PIL.Image.open(io.BytesIO(look.paint(picture).png))
    assert painted.size == (160, 316)
    assert (
        painted.convert("L").point(lambda shade: 255 * (shade > 127)).getbbox() == look.place(box) == (37, 71, 97, 131)
    )


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("grounding", 12),
        pytest.param("grounding_web", 4, marks=programs.browser),
        pytest.param("grounding_desktop", 1, marks=programs.desktop),
    ],
)
def test_the_oracle_hits_every_target_and_doing_nothing_fails(name, count):
    suite = load_suite(name)
    tasks = suite.tasks("dev", count) + suite.tasks("dev", 1, held_out=True)
    played = run_episodes(oracle(), tasks)
    assert all(episode.success and episode.images for episode in played)
    assert [episode.goal for episode in played] == [step_of(task).goal for task in tasks]
    assert not any(episode.success for episode in run_episodes(noop(), tasks))


def test_the_audit_finds_no_fault():
    assert main(["tasks", "audit", "--suite", "grounding"]) == 0


def test_splits_share_no_screen_and_evaluation_cannot_reach_training():
    suite = load_suite("grounding")
    shown = [{step_of(task).images for task in on_few_screens(suite, split, 24, 3)} for split in ("train", "test")]
    assert not shown[0] & shown[1] and all(len(each) < 20 for each in shown)
    with pytest.raises(InputError, match="is from the test split"):
        check_trainable([as_task(step_of(suite.task("contacts", 0, "test")))], "tasks")


def test_action_semantics_shows_both_screenshots_and_wants_the_tap_on_the_first():
    steps = semantics_steps(load_suite("grounding").tasks("train", 12))
    assert steps and all(len(set(step.images)) == 2 for step in steps)
    [episode] = run_episodes(oracle(), [as_task(steps[0])], Harness(screenshots="plain"))
    assert episode.success and episode.images == steps[0].images


def test_a_steps_reward_has_a_part_for_its_format_its_kind_and_its_details(alarm_steps):
    opening, tap, typing, _, stop = alarm_steps
    left, top, right, bottom = tap.turns[-1].observations[0].target
    assert verdict(tap).progress == 0
    assert verdict(tap, Action("open", {"app": "Alarms"})).progress == pytest.approx(0.1)
    for wrong in (click(right, top), click(left, bottom), click(left - 1, top), click("here", top), Action("click")):
        assert (verdict(tap, wrong).progress, verdict(tap, wrong).reason) == (pytest.approx(0.3), "the wrong point")
    for inside in (click(left, top), click(right - 1, bottom - 1), *tap.turns[-1].reply.actions):
        assert verdict(tap, inside).outcome == "success"
    moved = replace(tap, turns=(*tap.turns[:-1], replace(tap.turns[-1], reply=Reply((click(left, top),)))))
    assert verdict(moved, click(right - 1, top)).outcome == "success"
    assert verdict(opening, Action("open", {"app": " alarms"})).outcome == "success"
    assert verdict(opening, Action("open", {"app": "Notes"})).reason == "the wrong app"
    assert verdict(stop, Action("terminate")).outcome == "success"
    assert verdict(stop, Action("terminate", {"status": "failure"})).reason == "the wrong status"
    focus, write = typing.turns[-1].pointed.reply.actions
    assert (
        verdict(typing, focus, write).outcome == verdict(typing, *typing.turns[-1].reply.actions).outcome == "success"
    )
    assert verdict(typing, focus, Action("type", {"text": "noon"})).progress == pytest.approx(0.65)
    assert verdict(typing, focus).reason == "no type"


def test_steps_come_only_from_successes_and_skip_masked_turns(core_suite):
    [episode] = run_episodes(gui_oracle(), [core_suite.task("switch_setting", 0, "train")], Harness.for_screens())
    first, *rest = episode.turns
    steps = planning_steps([replace(episode, turns=(replace(first, masked="wrong"), *rest))])
    assert [len(step.turns) for step in steps] == list(range(2, len(episode.turns) + 1))
    assert not planning_steps([replace(episode, verdict=replace(episode.verdict, outcome="failure"))])


def test_a_dataset_keeps_its_steps_whole_on_disk_and_mixes_by_weight(alarm_steps, tmp_path):
    asked = [step_of(task) for task in load_suite("grounding").tasks("train", 3)]
    to_dataset(alarm_steps).save_to_disk(tmp_path)
    planning = datasets.load_from_disk(tmp_path)
    assert (loaded := from_dataset(planning)) == alarm_steps and planning[1]["images"][-1].size == (360, 720)
    assert loaded[1].turns[-1].observations[0].target == tuple(planning[1]["box"]) != ()
    mix = mixed([(planning, 1), (to_dataset(asked), 3)], size=20)
    assert sum(kind == "planning" for kind in mix["kind"]) == 5 and len(from_dataset(mix)) == 20
    with pytest.raises(InputError, match="weights must be"):
        mixed([(planning, 0)], size=1)


@pytest.fixture
def screenspot(tmp_path):
    PIL.Image.new("RGB", (200, 100)).save(tmp_path / "a.jpg")

    def write(**changes):
        item = {"img_filename": "a.jpg", "bbox": [20, 10, 40, 30], "instruction": "close it", "data_type": "icon"}
        (tmp_path / "items.json").write_text(json.dumps([item, item | changes], indent=1))
        return tmp_path / "items.json"

    return write


@pytest.mark.parametrize("form", [{}, {"bbox": [0.1, 0.1, 0.3, 0.4]}, {"bbox": [20, 10, 60, 40], "ui_type": "icon"}])
def test_screenspot_passes_a_point_inside_the_box_or_on_its_edge(screenspot, form):
    step = read_screenspot(screenspot(**form))[1]
    assert (step.goal, step.template, step.split) == ("close it", "icon", "test")
    points = [(20, 10), (60, 40), (19, 10), (61, 40), (60, 41)]
    assert [verdict(step, click(*point)).outcome == "success" for point in points] == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bbox": [1, 2, 3]}, "bbox"),
        ({"bbox": [300, 10, 5, 5]}, "outside the image of 200 by 100"),
        ({"instruction": " "}, "instruction"),
        ({"img_filename": "b.png"}, "no image"),
        ({"img_filename": "../a.jpg"}, "outside the folder"),
        ({"img_filename": "items.json"}, "cannot be read as an image"),
    ],
)
def test_screenspot_names_the_place_and_the_cause_of_a_bad_item(screenspot, change, cause):
    with pytest.raises(InputError, match=rf"items.json, line \d+, item 2: .*{cause}"):
        read_screenspot(screenspot(**change))
