import html
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from markupsafe import escape

from agentlab.episode import Action, Cost, Observation, Reply, Turn, Verdict
from agentlab.errors import InputError
from agentlab.harness import Rollout, run_episodes
from agentlab.planner import noop, oracle
from agentlab.tasks import DONE, Scenario, Suite, added, step
from agentlab.viz import episode_view, loss_mask


@pytest.fixture
def episode(core):
    return run_episodes(oracle(), [core.task("text_offline")])[0]


def static(view):
    return view._repr_mimebundle_()["text/html"]


def rows(page):
    """The text of each turn's row, without tags or styles."""
    turns = re.search(r'<table class="turns">.*?<tbody>(.*?)</tbody>', page, re.S)[1]
    return [html.unescape(re.sub(r"<.*?>", " ", row)) for row in turns.split("</tr>")[:-1]]


def own_suite():
    suite = Suite("mine")

    @suite.template("direct", "alarms")
    def wake(draw):
        time = f"7:{draw.rng.randint(10, 59)}"
        return Scenario(f"Wake me at {time}", [step("add_alarm", time=time), DONE], [added("alarms", time=time)])

    return suite


def test_one_display_holds_the_live_view_and_the_whole_episode(episode):
    bundle = episode_view(episode)._repr_mimebundle_()
    assert "application/vnd.jupyter.widget-view+json" in bundle
    assert episode.goal in bundle["text/html"] and episode.verdict.reason in bundle["text/html"]
    assert ["airplane: value True to False" in row for row in rows(bundle["text/html"])] == [0, 0, 1, 0, 0]
    assert ["added messages" in row for row in rows(bundle["text/html"])] == [0, 0, 0, 1, 0]


def test_stepping_shows_the_phone_at_that_turn(episode):
    stepper = episode_view(episode).stepper
    assert stepper.turn.value == 1
    stepper.turn.value = 2
    assert "airplane on" in stepper.body.value and "<mark>" not in stepper.body.value
    stepper.forward.click()
    assert "<mark><b>airplane off</b></mark>" in stepper.body.value


def test_a_removed_record_is_struck_through(core):
    stepper = episode_view(run_episodes(oracle(), [core.task("delete_alarm")])).stepper
    stepper.turn.value = stepper.turn.max - 1
    assert re.search(r"<mark><del>#\d+ \d+:\d+", stepper.body.value)


def test_masks_tokens_malformed_replies_and_batches(core):
    rollout = Rollout(core.task("set_alarm"))
    rollout.advance(Reply(text="blah " * 1000, cost=Cost(output_tokens=37, reasoning_tokens=11)))
    rollout.advance(Reply((Action("nothing"), Action("done"))))
    played = rollout.episode()
    played = replace(played, turns=(replace(played.turns[0], masked="it was malformed"), played.turns[1]))
    first, second = rows(static(episode_view(played)))
    assert all(part in first for part in ("no valid call", "(4,400 more)", "37", "11 thought", "it was malformed"))
    assert "(not run)" in second and "kept" in second


def test_a_stored_suite_name_is_never_imported(episode, tmp_path, monkeypatch):
    (tmp_path / "named_by_a_file.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    page = static(episode_view(replace(episode, suite="named_by_a_file:suite")))
    assert "named_by_a_file" not in sys.modules
    assert "No state changes are shown" in page and len(rows(page)) == 5


def test_another_suite_is_replayed_when_it_or_the_task_is_given():
    suite = own_suite()
    (played,) = run_episodes(oracle(), [suite.task("wake")])
    assert "added alarms" not in static(episode_view(played))
    assert "added alarms" in static(episode_view(played, suite.task("wake")))
    assert "added alarms" in static(episode_view([played], suite=suite))


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"suite": "other@1"}, "not built in"),
        ({"suite": "core@1"}, "recorded on core@1"),
        ({"template": "gone"}, "unknown template"),
        ({"task_seed": -1}, "no split"),
        ({"goal": "Something else"}, "another goal"),
        ({"turns": (Turn(Reply((Action("get_time"),)), (Observation("never"),)),)}, "turn 1 differently"),
    ],
)
def test_a_record_that_does_not_replay_shows_no_invented_changes(episode, change, note):
    page = static(episode_view(replace(episode, **change)))
    assert note in page and "State change" not in page


def test_an_environment_error_without_turns(episode):
    broken = replace(episode, turns=(), stop="environment_error", verdict=Verdict("environment_error", 0, "unplugged"))
    assert "environment error</b>: unplugged" in static(episode_view(broken))


def test_a_list_has_a_picker_and_a_small_static_form(core):
    episodes = run_episodes(noop(), core.tasks("dev", 200))
    view = episode_view(episodes)
    view.picker.value = 150
    assert html.escape(episodes[150].goal) in view.stepper.heading.value
    assert "196 more" in static(view) and len(static(view)) < 20_000


def test_all_text_is_escaped(core, markup):
    task = replace(core.task("set_alarm"), goal=markup, template=markup, split=markup)
    rollout = Rollout(task)
    rollout.advance(Reply((Action("add_note", {"title": markup, "text": markup}),), markup))
    rollout.advance(Reply((Action(markup, {markup: markup}),)))
    rollout.advance(Reply(text=markup + "\ud800", problem=markup))
    played = rollout.episode(markup)
    turns = tuple(replace(turn, masked=markup, role=markup) for turn in played.turns)
    played = replace(played, turns=turns, stop=markup, suite=markup, metadata={"arm": markup})
    for view in (episode_view([played, played], task), episode_view(played)):
        for page in (static(view), view.stepper.heading.value, view.stepper.body.value):
            assert b"&lt;u id=leak&gt;" in page.encode()
            assert "<u " not in page and "<script" not in page


@pytest.mark.parametrize("given", [[], "episodes.jsonl", None])
def test_what_is_not_an_episode_is_refused(given):
    with pytest.raises(InputError, match="episode_view"):
        episode_view(given)


def test_a_loss_mask_tells_its_kinds_apart_by_tags(markup):
    mask = loss_mask([(markup, "context"), ("no", "masked"), ("yes", "trained"), ("\n", "trained"), ("", "trained")])
    assert f"<span>{escape(markup)}</span><del>no</del><b>yes</b><b>↵\n</b><b>∅</b>" in mask._repr_html_()
    assert "3 tokens, bold: in the loss" in mask._repr_html_()
    assert repr(mask) == "5 tokens: 1 context, 3 trained, 1 masked"


def test_a_loss_mask_refuses_an_unknown_kind():
    with pytest.raises(InputError, match="did you mean 'trained'"):
        loss_mask([("a", "train")])


def test_nothing_here_loads_torch():
    code = "import sys, agentlab.viz as viz; viz.playground(policy='some/model'); print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"
