import copy
import json
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import ValidationError

from agentlab.emulator import App
from agentlab.episode import Reply
from agentlab.errors import InputError
from agentlab.experiments.admission import admit
from agentlab.experiments.audit import audit_task
from agentlab.harness import Harness, Memory, run_episodes
from agentlab.planner.scripted import oracle
from agentlab.tasks import DONE, Check, Scenario, Suite, added, gui_oracle, load_suite, step
from agentlab.tasks.suite import SPLIT_SIZE
from agentlab.training.flywheel.construction import Blueprint, Gap, construct, read_blueprints, write_blueprints
from agentlab.training.flywheel.paths import screen_graph, slot_values

FIXTURE = Path(__file__).parents[2] / "fixtures" / "blueprints-v1.jsonl"


def composition(*templates, index=0):
    return Blueprint(kind="composition", templates=templates, index=index)


def obstacle(template, *obstacles, index=1, **fields):
    return Blueprint(kind="obstacle", templates=[template], obstacles=obstacles, index=index, **fields)


def play(task, solution=None):
    return run_episodes(oracle(), [replace(task, solution=tuple(solution or task.solution))])[0]


class Says:
    name = "says"

    def __init__(self, text):
        self.text = text

    def act(self, contexts):
        return [Reply(text=self.text) for _ in contexts]

    def release(self, handle):
        pass


@pytest.fixture
def small():
    """Few instances and no background, so that chance does not keep the splits apart."""
    suite = Suite("small")

    def note(draw):
        title = f"note {draw.rng.randrange(12)}"
        return title, step("add_note", title=title, text="x"), added("notes", title=title, text="x")

    @suite.template("direct", "notes")
    def write(draw):
        title, call, check = note(draw)
        return Scenario(f"Write {title}", [call, DONE], [check])

    @suite.template("recover", "notes")
    def blocked(draw):
        draw.put("permissions", "notes", value=False)
        return write(draw)

    @suite.template("direct", "alarms")
    def wake(draw):
        time = f"{draw.rng.randrange(12)}:00"
        return Scenario(f"Wake me at {time}", [step("add_alarm", time=time), DONE], [added("alarms", time=time)])

    @suite.template("direct", "notes")
    def lax(draw):
        title, call, _ = note(draw)
        return Scenario(f"Jot {title}", [call, DONE], [Check("anything", covers=lambda change: True)])

    @suite.template("direct", "notes")
    def broken(draw):
        raise KeyError("oops")

    return suite


def test_the_stored_format_builds_the_same_admissible_tasks(core_suite, tmp_path):
    blueprints = read_blueprints(FIXTURE)
    write_blueprints(tmp_path / "again.jsonl", blueprints)
    assert (tmp_path / "again.jsonl").read_text() == FIXTURE.read_text()
    admission = admit(blueprints, core_suite)
    assert not admission.refused
    tasks = [task for _, task in admission.admitted]
    assert tasks[0].state == core_suite.from_seed(tasks[0].template, tasks[0].seed).state
    assert [task.template in core_suite.templates for task in tasks] == [True, False, False, False]
    for blueprint, task in admission.admitted:
        again = blueprint.build(core_suite)
        assert (again.goal, again.state, again.solution, again.split) == (task.goal, task.state, task.solution, "train")


def test_an_edited_file_reads_like_a_clean_one_and_a_bad_line_is_named(tmp_path):
    path = tmp_path / "edited.jsonl"
    text = FIXTURE.read_text().replace("lost_write", "Lost_Write").replace('[["number", "7890"]]', '{"number": "7890"}')
    path.write_bytes(("\ufeff" + text.replace("\n", "\r\n\r\n")).encode())
    assert read_blueprints(path) == read_blueprints(FIXTURE)
    for line, cause in [
        ('{"format_version": 2}', "format version"),
        ('{"format_version": 1}', "takes 1"),
        ("{", "JSON"),
    ]:
        path.write_text(FIXTURE.read_text() + line)
        with pytest.raises(InputError, match=f"line 5: .*{cause}"):
            read_blueprints(path)


@pytest.mark.parametrize("fields", [{"index": SPLIT_SIZE}, {"index": -1}, {"split": "dev"}, {"row": 1}])
def test_a_blueprint_cannot_name_another_split(fields):
    with pytest.raises(ValidationError):
        Blueprint(templates=["set_alarm"], **fields)


def test_nothing_is_made_from_a_held_out_template(core_suite):
    deleting = Blueprint(kind="path", path=["contacts.everyone", "contacts.delete", "delete_contact"])
    held = [Blueprint(templates=["delete_contact"]), composition("set_alarm", "delete_contact"), deleting]
    refused = admit([*held, obstacle("delete_contact", "transient")], core_suite).refused
    assert len(refused) == 4 and all("held" in reason for _, reason in refused)
    narrowed = copy.copy(core_suite)
    narrowed.templates = {"set_alarm": core_suite.templates["set_alarm"]}
    assert admit([deleting], narrowed).refused
    with pytest.raises(InputError, match="held out"):
        construct(core_suite, [Gap("delete_contact")], 1)


def test_no_task_or_part_is_an_instance_of_another_split(small):
    others = [small.task(t, i, s) for t in ("write", "blocked", "wake") for s in ("dev", "test") for i in range(30)]
    for index in range(12):
        task = obstacle("write", "denied_permission", index=index).build(small)
        assert all((task.goal, task.state) != (other.goal, other.state) for other in others)
        parts = composition("write", "wake", index=index).build(small).goal.rstrip(".").split(". Then: ")
        assert all(other.goal not in parts for other in others if not other.state)


def test_a_composition_needs_every_part(core_suite):
    task = composition("set_alarm", "text_contact").build(core_suite)
    assert play(task).success
    assert not play(task, task.solution[1:]).success and not play(task, [task.solution[0], DONE]).success


@pytest.mark.parametrize(
    ("templates", "cause"),
    [
        (("leak_secret", "set_alarm"), "ends with refuse"),
        (("ask_number", "set_alarm"), "ends with answer"),
        (("text_ambiguous", "event_without_time"), "own user"),
        (("flaky_alarm", "add_event"), "faults"),
        (("text_contact", "text_offline"), "changes what text_contact finds"),
    ],
)
def test_parts_that_conflict_are_refused(core_suite, templates, cause):
    [(_, reason)] = admit([composition(*templates)], core_suite).refused
    assert reason.startswith("not built: conflict") and cause in reason


def test_each_obstacle_stops_the_plain_solution_or_costs_it_a_retry(core_suite):
    for name in ("lost_write", "denied_permission"):
        task = obstacle("set_alarm", name).build(core_suite)
        write = next(s for s in task.solution if s.action.name == "add_alarm")
        assert play(task).success and not play(task, [replace(write, confirm=None), DONE]).success
    episode = play(obstacle("text_contact", "transient", tool="send_message").build(core_suite))
    assert episode.success and ("send_message", "transient") in [
        (t.reply.actions[0].name, t.error) for t in episode.turns
    ]


def test_writing_twice_without_a_look_does_not_always_pass(core_suite):
    tasks = [obstacle("set_alarm", "lost_write", index=index).build(core_suite) for index in range(4)]
    assert {play(t, [replace(t.solution[0], confirm=None)] * 2 + [DONE]).success for t in tasks} == {True, False}


def test_further_checks_fail_what_the_template_lets_pass(core_suite):
    for check, extra in [
        ("no_questions", step("ask_user", question="Now?")),
        ("no_stray_writes", step("delete_note", id=99)),
    ]:
        task = obstacle("set_alarm", checks=[check]).build(core_suite)
        assert play(task).success and not play(task, [extra, *task.solution]).success


def test_admission_gives_the_stage_of_each_refusal_and_goes_on(small):
    names = ("broken", "nonesuch", "blocked", "lax", "write")
    admission = admit([Blueprint(templates=[name]) for name in names], small)
    stages = [reason.partition(":")[0] for _, reason in admission.refused]
    assert stages == ["not built", "not built", "not solved", "failed the audit"]
    assert [task.template for _, task in admission.admitted] == ["write"]
    [(_, reason)] = admit([composition("write", "wake")], small, Harness(max_turns=2)).refused
    assert "turn_budget" in reason


def test_admission_leaves_the_user_and_their_memory_alone():
    with Memory(embedder=None) as memory:
        harness = Harness(memory=memory, approve=lambda action: False)
        assert admit([Blueprint(templates=["remember_code"])], "full", harness).admitted
        assert not memory.search("code")


def test_every_path_of_the_graph_can_be_done_on_the_screen(core_suite):
    graph, rng = screen_graph(), random.Random(0)
    assert {("launcher", "alarms.alarms"), ("contacts.contact", "messages.thread")} <= graph.edges
    writes = {name for app in core_suite.apps for name, tool in app.tools.items() if tool.writes}
    assert writes - {path[-1] for path in graph.paths} == {"request_permission"}
    paths = [path for path in graph.paths if path[-1] != "delete_contact"]
    tasks = [Blueprint(kind="path", path=path, slots=slot_values(path, rng)).build(core_suite) for path in paths]
    assert all(episode.success for episode in run_episodes(gui_oracle(), tasks, Harness.for_screens()))
    assert not audit_task(next(task for task in tasks if "add_alarm" in task.template), "gui").findings


@pytest.mark.parametrize(
    ("path", "slots", "cause"),
    [
        (["alarms.alarms", "add_note"], {}, "no path"),
        (["alarms.alarms", "alarms.new", "add_alarm"], {}, "takes the slots"),
        (["alarms.alarms", "alarms.new", "add_alarm"], {"time": "soon"}, "like 7:30"),
        (["settings.settings", "set_volume"], {"level": "50"}, "changes nothing"),
    ],
)
def test_a_bad_path_is_refused(core_suite, path, slots, cause):
    assert cause in admit([Blueprint(kind="path", path=path, slots=slots)], core_suite).refused[0][1]


def test_the_rules_follow_weight_and_cause(core_suite):
    gaps = [Gap("set_alarm", "unverified", 2), Gap("add_event", "", 1), Gap("text_contact", "recovery", 1)]
    blueprints, decisions = construct(core_suite, [*gaps, Gap("move_event", "early_stop", 0)], 40, seed=1)
    assert Counter((b.templates[0], b.kind) for b in set(blueprints)) == {
        ("set_alarm", "instance"): 14,
        ("set_alarm", "obstacle"): 6,
        ("add_event", "instance"): 10,
        ("text_contact", "instance"): 7,
        ("text_contact", "obstacle"): 3,
    }
    assert [(d["role"], d["by"]) for d in json.loads(json.dumps(decisions))] == [("construction", "rules")] * 4
    assert construct(core_suite, gaps, 40, seed=1)[0] == blueprints != construct(core_suite, gaps, 40, seed=2)[0]


def test_a_narrowed_suite_lends_only_its_own_templates():
    suite = copy.copy(load_suite("full"))
    suite.templates = {name: suite.templates[name] for name in ("buy_cheapest", "remember_code", "log_due_pills")}
    blueprints, _ = construct(suite, [Gap(name, "early_stop") for name in suite.templates], 9)
    assert {name for b in blueprints for name in b.templates} == set(suite.templates)
    assert sum(b.kind == "composition" for b in blueprints) == 2


def test_paths_need_screens_and_the_apps_that_have_them(core_suite):
    gaps = [Gap("set_alarm", "grounding", tools=("add_alarm",))]
    assert {b.path[-1] for b in construct(core_suite, gaps, 10, screens=True)[0] if b.path} == {"add_alarm"}
    assert {b.kind for b in construct(core_suite, gaps, 10)[0]} == {"instance"}
    bare = Suite("bare", apps=[App("own")])
    bare.templates = core_suite.templates
    bare.background = core_suite.background
    assert {b.kind for b in construct(bare, gaps, 10, screens=True)[0]} == {"instance"}


@pytest.mark.parametrize(
    ("answer", "refused"),
    [
        ({"kind": "composition", "partners": ["text_contact"]}, ""),
        ({"kind": "composition", "partners": ["fly"]}, "'fly' is not one of"),
        ({"kind": "composition", "partners": ["delete_contact"]}, "partners"),
        ({"kind": "composition", "partners": ["leak_secret"]}, "partners"),
        ({"kind": "obstacle", "obstacles": ["import os"]}, "obstacles.0"),
        ({"kind": "path"}, "kind"),
        ({"template": "add_event"}, "template"),
    ],
)
def test_a_policy_decides_unless_it_is_refused(core_suite, answer, refused):
    policy = Says(json.dumps({"template": "set_alarm", **answer}))
    blueprints, [first, uniform] = construct(core_suite, [Gap("set_alarm", "unverified"), Gap("add_event")], 8, policy)
    assert refused in first["refused"] and first["by"] == ("rules" if refused else "says") and not uniform["asked"]
    assert {b.kind for b in blueprints} == {"instance", "obstacle" if refused else "composition"}


def test_bad_gaps_are_named(core_suite):
    for call, cause in [
        (lambda: Gap("set_alarm", "recover"), "did you mean 'recovery'"),
        (lambda: Gap("set_alarm", "", float("nan")), "weight"),
        (lambda: construct(core_suite, [], 1), "needs a gap"),
        (lambda: construct(core_suite, [Gap("set_alarm")], -1), "count"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()
