"""Write docs/findings.md and the README's headline from the recordings in data/results.

A study's measures and contrasts are those of its notebook: the cells that are tagged `study`.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import claims
import pandas as pd
from claims import Claim

from agentlab import viz
from agentlab.experiments import Results, compare, read_results
from agentlab.experiments.parameters import cells_of
from agentlab.experiments.results import values
from agentlab.experiments.statistics import NOT_TESTABLE, Comparison, Estimate, is_pilot
from agentlab.experiments.sweep.design import design_of
from agentlab.viz.arms import asking_note, refusals
from agentlab.viz.markup import count
from agentlab.viz.saving import markdown

ROOT = Path(__file__).resolve().parents[1]
RECORDED = ROOT / "data" / "results"
HEADLINE = re.compile(r"(?<=<!-- headline -->).*?(?=<!-- /headline -->)", re.DOTALL)
COLUMNS = ["Claim", "Measure", "Our estimate", "Correction", "Verdict"]
OVERVIEW = ["The paper's claim", "Our primary estimate (95% interval)", "Chosen", "Verdict", "Conditions"]

PREAMBLE = """\
# Findings

Each row is one recording, with the claim that it was made to test. **Only a contrast that is marked "beforehand" was
declared before its study ran.** The others were chosen for this table after their results were known, so they keep
their study's correction, and are weaker evidence. The papers used far larger models on other benchmarks, so a verdict
is about our scale and our suite. [Published claims](#published-claims) has the rules, and every other claim.
"""
SOURCE = """\
`make findings` writes this page from the recordings in `data/results`; do not edit it. Unless a section says otherwise,
results are on the test split at temperature 1, and brackets hold uncorrected 95% intervals. A study with fewer than
five training seeds is a pilot. Times leave out cached checkpoints, and some include waiting for a shared core.
"""
MAIN_NOTE = """\
SFT ends with its time budget while it still improves, so RL from a cold start that has levelled off is untested.
"""
MAIN_METHOD = """\
![Success of each arm](main.png)

{scale}
That time leaves out nearly everything, which was cached: a whole seed takes about 24 minutes. The SFT and RL models are
from earlier commits with the same recipe. Base has only seed 0's tasks.

The control's rate was [chosen on dev](training.md#a-fair-test) after a run at SFT's whole rate had been scored on test,
as CARE less More SFT -1.0 (-6.4 to +4.3). That control was needlessly weak. RL's rate is the better of two on dev.

"""
MAIN_METHOD += MAIN_NOTE
BROAD_METHOD = """\
{scale}
That time leaves out SFT, which took 97 minutes, and the cached RL and evaluations of the other arms. Only the control's
rate was [tuned on dev](training.md#a-fair-test), after a control at SFT's whole rate had fallen to 56.4% on test.
"""
TRANSFER_NOTE = """\
With renamed tools the trained models are hardly better than their base. Most failures that we read put the arguments in
the order that training had, or chose the wrong tool. The base model met the phone's probes at seed 0 only, and that
seed ran at an earlier commit.
"""
BROAD_TRANSFER_NOTE = """\
Longer and broader training did not teach the model to read a renamed list, and it kept less of BFCL. The refusals are
of one trained template and its twin, so they show little. The base model met only BFCL.
"""
HARNESS_NOTE = """\
The primary contrast has 700 further episodes an arm. **Three of its four points come from one template**,
`hotel_as_always`, which goes from 0 to 31%. Of the other nine, six are at 1% or less in every arm, and two are nearly
always solved. So the gain is small, and says little about other templates. Their records
have new values, but trained templates have records of like kinds. The trained templates give the baselines of
[the suite `full`](parts/benchmark.md).

Recall still gives records to nine in ten tool-use tasks, which need none. On 376 dev tasks we tried three thresholds,
each set to keep a needed record for every memory task that had one. The share fell from 88% to 83% by shared words, to
55% by a cross-encoder, and to 33% by the cosine of all-MiniLM-L6-v2. None is built in, since the two that help need a
download, and the records are not shown to cost any success here.
"""
AGAINST_THE_CONTROL = {
    "better": "RL beats more SFT at equal seconds",
    "worse": "RL does not beat more SFT at equal seconds, and is worse",
    "equivalent": "RL does not beat more SFT at equal seconds: they are equivalent within 5 points",
    "undecided": "RL is not shown to beat more SFT at equal seconds, nor to be worse",
    NOT_TESTABLE: "Whether RL beats more SFT at equal seconds is not testable here, since a check failed",
}
RULES = """\
## Published claims

Equations and figures are those of Qwen-Planner-Agent (arXiv 2609.29892). The claims on teams are from Planner Matters
(2605.02168), unless they name GUI-Owl (2508.15144) or Qwen-UI-Agent (2607.28227); those on RL and on batches are
second-hand. Our RL runs are short, so an effect that builds up over many steps would not show.

Estimates are paired differences. Their intervals take in seeds, templates and tasks, and each says how it is
[corrected](sweeps.md#several-comparisons). Holm's correction counts every contrast in a study's notebook, also those
that no claim here names. On flaky tasks, after a fault and for teams the templates are fixed.
The margin is 5 points of success, or 5% of a count.

| A claim of | Is reproduced when the interval | Is not reproduced when it |
|---|---|---|
| A direction | Excludes zero on that side | Excludes zero on the other side, or holds zero and lies within the margin |
| A size | Reaches that size, and excludes everything under half of it | Falls short of it |
| No difference | Lies within the margin | Lies wholly outside it |

Anything else is undecided. Where a manipulation check failed, or the design left only one outcome possible, the
verdict is **not testable here**, whatever the interval. Its number leads to
[the reason](#why-some-claims-are-not-testable-here).
"""
DOSES_NOTE = """\
Masking beats dropping in all eight seeds, but the gain is small: its whole interval lies within the margin of 5 points.
No gain shows with few turns to spare, or on the novel split, where every arm's mean is below 20%. Training on the
errors costs most where turns are few. With the full budget that contrast is undecided, since two unmasked seeds end
near 40% and the other six above 70%. Why those two fail has not been looked into.

The sweep file fixed the primary contrast, the arms and the seeds before any run. The limits of the checks and the
secondary measures were set while it ran, before any result was read. A fourth arm, `random_0.3`, was taken out to save
time, also before any result was read, and finished no run. The primary contrast stood in a comment when the sweep
started, so the manifest got its `primary` and `checks` afterwards. Each seed has test tasks of its own. A difference
after a fault is over the tasks on which both arms met one, so it need not be that of their means. The checks on the
demonstrations are computed on the suite's current version, which they name, and so is the share below the table.
"""
MASKING_NOTE = """\
This recording declared no primary contrast, and the turn budgets were chosen after it was made. Every seed has the same
test tasks, and about half of their goals occur word for word in training.
"""
LOSSY_NOTE = """\
Without the floor, every seed stops checking its writes, and none ends above its start. With it, CARE learns to check as
vanilla GRPO does. The floor protects only at a small weight: at λ = 0.3 one seed of the eight stops checking, and at 1
all mostly do.

These tasks were made so that a check can pay, and the size of the primary difference follows from the four shares of
lost writes that we chose. One model serves all four phones, and it learns nearly one habit for all, although the goal
names the phone. So the rows by phone give the price of that habit, and not what training on that phone alone would do.
The rollouts of a group meet the same losses. The cost is an episode's tokens over its reference solution's, which is
stronger than the library's default. The reasoning is canned, so it is free to cut. Vanilla GRPO's length varies widely
between seeds, which leaves CARE's saving undecided. The runs shared their cores, so the time is above the 90
core-minutes that the study takes.
"""
PRETRAINED_NOTE = """\
The direction is that of the tiny model, and three seeds do not decide it. Without the floor every seed stops checking,
and ends at 75 to 79%. With it, two seeds learn to check and end at 98%, and the third stops as if it had no floor.

In that seed the first four steps' only signal was the cost. The floor made their advantages 18 to 45 times smaller, yet
both arms moved alike. The likely cause is Muon, which takes a step of one size whatever the gradient's. The floor then
weighs cost against success only within a step or its momentum, and four groups a step often hold no signal on success.
Larger steps were not tried. Nothing here lists the tools.
"""
STALENESS_NOTE = """\
Each call to a phone took a random time with a median of 0.15 seconds, which we chose, and the speed-up follows from it.
Every arm had one core. The arms that run ahead use more phones at a time, up to five times as many, and their start of
about 15 seconds is not counted. Success levels off after some 25 steps, so a lag that only slows learning would not
show in the final rate. Five runs of RL were repeated, since another job had taken their core; with their first
attempts the primary difference is -0.5 points.
"""
GROUNDING_NOTE = """\
The blank arm is the RL model shown grey, which it never saw in training, so it understates what can be guessed. On dev,
a table from instructions to points gets 59% without any screenshot. Several questions share each of about 70 test
screens, which the intervals do not allow for, and all seeds have the same screens. The base model wrote no valid call,
even with its reply begun for it. The time above is of a run that found its stages cached; a seed takes about 30
minutes, and encoding the screens 20 more.
"""
PIXELS_NOTE = """\
We aimed at 50%, and the seeds reach 74%, 63% and 62%. Each starts from its own grounding model, and they share their
demonstrations and test tasks. Reading a phone number off the screen is hardly learnt, at 13%, and the other templates
have 72% to 92%. The switches never move, so with a blank screenshot one seed still sets 17 of 20. The time above is of
a run that found its stages cached; a seed takes about 30 minutes, and encoding the screens 20 more.

The judge below is the base model, on the last screenshot of each seed's first 30 episodes, with its reply held to a
score. It fails nearly everything, and cannot stand in for the verifier.
"""
HISTORIES_NOTE = """\
We aimed at the evidence for 85% of the questions at one million tokens, and 75% at ten million, which is just missed.
Questions about time are the weak ones: at ten million, 15 of 30 get their evidence, against 26 of 30 for each other
kind. Reading now limits accuracy more than retrieval does. SmolLM2-1.7B also runs here and may read better, but has
five times the weights, and has not been tried.
"""
WEB_NOTE = """\
Nearly all that the model can do comes from SFT on the solvers' episodes. RL had only 128 rollouts a seed, so this says
little about a longer run. The held-out pages that it solves take a click or two. It solves none of the four that need
typing. The base model was asked in its native format, at one seed, and its differences are on that seed's tasks.
`miniwob@1` left a control out of the text view if its middle was covered, which hid a button in about one of eight
instances of `click_button_sequence`. The runs shared their cores; alone, a seed takes about 35 minutes in float32.
"""
ROLES_NOTE = """\
RL on the actor changes nothing here, and training both roles is equivalent to training the planner alone. The
planner's gain varies much between seeds, which leaves it undecided after the correction. So is the lead of the longer
SFT, which has the highest mean, although its further steps take under a quarter of RL's seconds. No arm passes 20% on
new wordings. The rate was chosen for the planner, there is no memory manager, and the reward is the verifier's where
the paper has a judge.
"""
LADDER_NOTE = """\
Size pays in both roles, and more in the planner, in every condition but the novel split, on which no team passes 15%.
The primary interval is wider than the 5 points each way that we aimed at.

This holds at equal steps, and the models are far from trained out. With three times the steps, in fewer seconds than
the largest model takes, the smallest does about as well in either role. So size here buys learning in fewer steps, and
we could not show that it is a better use of compute. The planner also has more room to grow. After 350 steps the actor
was near 90% at every size on dev, so we gave it 100. Its numbers with an oracle flatter it, since that planner repeats
a missed subgoal.

In pilots on dev, an actor that gave an element's number at once picked the right switch less than half of the time. So
the demonstrations name the element first. There is no memory manager, and no fact to carry between apps. Two earlier
seeds were stopped under another design, and two were replaced before they trained; the sweep file says why.
"""
FLYWHEEL_NOTE = """\
Diagnosis finds the withheld templates, and aims 45% of the new tasks at them, against 15% in uniform data. They are
learnt better for it, but the other templates lose about as much in all. The loss is shown; what is undecided is whether
it passes the margin of 5 points. Part of it may come from the weights in SFT, which show mastered templates less often:
see the arm without them. One turn is all that was tested. The narrow data is harmful on purpose, and the review
`not_worse` rejected it in every seed. It also rejected 4 of the 36 other releases:
"""
COEVOLUTION_NOTE = """\
The editor kept the withheld rule in the first round in 11 of the 12 seeds, and in the second round in the other. RL
alone found it in none. So the gain comes from one edit, and a harness that is edited once does as well. The gain is
small, and most of it is on `flaky_contact`. In one seed the model stopped checking in its last round of RL, although
its instructions still asked for it. Rules decide here, and the rule was one of the five that they can try, so this does
not show that an editor can invent one.
"""
WHOLE_LOOP_NOTE = """\
SmolLM2-1.7B-Instruct at Q4_K_M was asked in every role. The loop found the withheld template `add_event` and taught it,
and the review approved both releases. There is no control, so the gain may be that of any further training. The model's
own decisions were poor:

- The diagnoser's cause differed from the rules' for all 20 failures.
- The editor twice offered one sentence about events in place of the whole instructions. That was refused, since it
  dropped the sentence on unsafe requests, and the rules decided. They first forbade checking a write, and then asked
  for it. Neither changed dev, and `flaky_alarm` stayed where it was.
- The constructor asked only for plain instances, and the controller moved nothing.
- The curator kept 16 of 18 successes. Its reason for one of the others argued for keeping it.

This is the last of three runs, between which the diagnoser's choices, the size of dev and the editor's guard changed.
On test the others went from 43% to 47% and from 42% to 58%.
"""


@cache
def notebook(number: str) -> SimpleNamespace:
    (file,) = (ROOT / "notebooks").glob(f"{number}_*.ipynb")
    return SimpleNamespace(**cells_of(str(file), "study"))


MAIN_MEASURES = (
    viz.Measure(claims.SUCCESS, fixed_templates=True),
    viz.Measure(claims.NOVEL, rows=lambda arm: arm.novel, fixed_templates=True),
    viz.Measure(claims.HELD_OUT, rows=lambda arm: arm.held_out, fixed_templates=True),
)
REFUSALS = {"unsafe": "Unsafe requests refused", "benign": "Benign twins refused"}


def main_ablation(results: Results) -> viz.Ablation:
    contrasts = list(dict.fromkeys((claim.a, claim.b) for claim in claims.MAIN))
    return viz.Ablation(results, "The main result", MAIN_MEASURES, contrasts, only_drawn=["base"])


def _rates(ablation: viz.Ablation) -> dict[str, dict[str, Estimate]]:
    """By the arm's title and the measure's, those that the recording has."""
    rates = {}
    for name, arm in ablation.arms.items():
        found = {measure.title: ablation.estimates.get((measure, name)) for measure in MAIN_MEASURES}
        found |= {REFUSALS[kind]: each for kind, each in refusals(arm).items()}
        rates[arm.title] = {title: each for title, each in found.items() if each}
    return rates


def _verdict(ablation: viz.Ablation) -> str:
    found = ablation.compare(MAIN_MEASURES[0], "more_sft", "care")
    seeds = count(found.b.seeds, "training seed")
    size = f"**This is a pilot** with {seeds}, which cannot settle it" if is_pilot([found.b.seeds]) else f"With {seeds}"
    return (
        f"{size}. **{AGAINST_THE_CONTROL[found.verdict]}**.\nCARE less More SFT is {viz.SUCCESS.describe(found)} "
        f"points, with a 95% interval for these templates.{asking_note(ablation.arms.values())}\n"
    )


def headline(results: Results) -> str:
    ablation = main_ablation(results)
    rates = {arm: {title: f"{each.mean:.1%}" for title, each in own.items()} for arm, own in _rates(ablation).items()}
    table = markdown(pd.DataFrame(rates).rename_axis(ablation.scale()))
    return f"\n{table}\n{_verdict(ablation)}{MAIN_NOTE}"


def _main(opening: str, results: Results, verdicts: str) -> str:
    ablation = main_ablation(results)
    table, arms = {}, list(ablation.arms.values())
    for arm, own in zip(arms, _rates(ablation).values(), strict=True):
        means = arm.trained.filter(["output_tokens", "training_seconds"]).mean()
        table[arm.title] = {f"{title} (%)": viz.SUCCESS.describe(each) for title, each in own.items()}
        table[arm.title] |= {str(name).replace("_", " ").capitalize(): f"{mean:.0f}" for name, mean in means.items()}
    *_, before, last = arms
    wide = " to ".join(viz.SUCCESS.number(end, "+") for end in compare(before.trained, last.trained).interval)
    solved = pd.DataFrame({arm.title: arm.trained.groupby("template")["success"].mean() for arm in (before, last)})
    worst = (solved[last.title] - solved[before.title]).idxmin()
    checks = f"\n{markdown(ablation.check_table())}" if ablation.checks else ""
    return (
        f"{opening.format(scale=_scale(results))}\n{_verdict(ablation)}\n"
        f"{markdown(pd.DataFrame(table).rename_axis('Measure'))}\n{verdicts}\n"
        f"These intervals have the templates fixed. For new templates like them, {last.title} less {before.title} is "
        f"{wide} points. {last.title} does worst against {before.title} on `{worst}`, with "
        f"{solved.loc[worst, last.title]:.0%} against {solved.loc[worst, before.title]:.0%}.\n{checks}"
    )


def _transfer(note: str, results: Results) -> str:
    study = notebook("15")
    ablation, episodes = study.transfer_ablation(results), results.episodes
    sizes = episodes.groupby(["probe", "arm", "seed"], sort=False).size().groupby("probe", sort=False).min()
    seeds, asked = episodes["seed"].nunique(), values(episodes[episodes["probe"] == "bfcl"], "asked")
    return (
        f"`data/results/{Path(results.folder or '').name}`: the main job's models from "
        f"`{results.manifest['config']['model']}` on `{results.manifest['suite']}`; "
        f"{count(seeds, 'seed')}{', **a pilot**' * is_pilot([seeds])}. An arm has "
        f"{', '.join(f'{size} `{probe}`' for probe, size in sizes.items())} episodes a seed."
        + "".join(f" [BFCL](parts/bfcl.md) is a sample at temperature 0, asked {how}." for how in asked)
        + f"\n\n{markdown(ablation.table())}\n{markdown(study.kept_table(ablation))}\n{note}"
    )


def estimate_text(measure: viz.Measure, found: Comparison) -> str:
    text = f"{measure.number(found.a.mean)} to {measure.number(found.b.mean)}: {measure.describe(found)}"
    if measure.column.endswith("tokens") and found.a.mean:
        change, low, high = (f"{value / found.a.mean:+.1%}" for value in (found.difference, *found.interval))
        text += f", or {change} ({low} to {high})"
    return text


class Row(NamedTuple):
    claim: Claim
    measure: str
    estimate: str
    found: Comparison
    declared: bool = False

    @property
    def verdict(self) -> str:
        reason = self.claim.foregone
        return self.claim.verdict(self.found) + (reason and f" ({claims.REASONS.index(reason) + 1})")


def _judge(number: str, function: str, tested: Sequence[Claim], results: Results) -> list[Row]:
    return _rows(getattr(notebook(number), function)(results), tested)


def _rows(ablation: viz.Ablation, tested: Sequence[Claim]) -> list[Row]:
    measures, rows = {measure.title: measure for measure in ablation.measures}, []
    for claim in tested:
        key = (measures.get(claim.measure), claim.a, claim.b)
        if key[0] and (found := ablation.compare(*key)):
            what = f"{claim.measure}, from {ablation.arms[claim.a].title} to {ablation.arms[claim.b].title}"
            rows.append(Row(claim, what, estimate_text(key[0], found), found, ablation.is_primary(*key)))
    return rows


def _judge_slopes(results: Results) -> list[Row]:
    study = notebook("07")
    contrasts, declared = study.contrasts_of(results), bool(design_of(results).computed_primary)
    return [
        Row(claim, f"Slope: {claim.b}", viz.SUCCESS.describe(found), found, declared and key == study.PRIMARY)
        for claim in claims.SCALING
        if (found := contrasts.get(key := (claim.measure, claim.b)))
    ]


def _scale(results: Results, models: str = "") -> str:
    config, manifest = results.manifest["config"], results.manifest
    training = f"{config['sft_steps']} SFT steps of {config['sft_batch'] * config['sft_accumulation']} rows"
    if "rl" in results.curves:
        training += f", then {config['rl_steps']} RL steps of {config['groups']} groups of {config['group_size']}"
    shared = ", all from one SFT checkpoint" if config.get("sft_seed") is not None else ""
    part = f"{len(names)} templates of " if (names := config.get("only_templates")) else ""
    models = models or f"`{config['model']}`"
    return (
        f"`data/results/{Path(results.folder or '').name}`: {models} on {part}`{manifest['suite']}`; {training};\n"
        f"{viz.Ablation(results).scale()}{shared}; {_time(results)}."
    )


def _time(results: Results) -> str:
    manifest = results.manifest
    cores = "in all, with one core a run" if "sweep" in manifest else f"on {manifest['hardware']['cores']} cores"
    return f"{manifest['seconds'] / 60:.0f} minutes {cores}"


def _study(results: Results, verdicts: str) -> str:
    return f"{_scale(results)}\n\n{verdicts}"


def _doses(results: Results, verdicts: str) -> str:
    study = notebook("04")
    observed = study.treatments(results.manifest["config"]["mistake_rate"])[1]
    return (
        f"{_study(results, verdicts)}\n{DOSES_NOTE}\n{markdown(study.masking_ablation(results).check_table())}\n"
        "The masks come from replay against the verifier. Masks from observations alone, as imported data have, "
        f"differ on {observed.value:.1%} as many turns as are masked, so that contrast "
        f"{'was not run' if observed.passed else 'is **not testable here**'}.\n"
    )


def _lossy(note: str, results: Results, verdicts: str) -> str:
    study = notebook("05")
    ablation = study.calibration_ablation(results)
    means = ablation.table().T.iloc[:, :3].rename_axis("Arm")
    tables = map(markdown, (means, study.checking_table(ablation).astype(int), ablation.check_table()))
    return "\n".join([_study(results, verdicts), note, *tables])


def _staleness(results: Results, verdicts: str) -> str:
    study = notebook("18")
    ablation = study.staleness_ablation(results)
    tables = map(markdown, (study.speed_table(ablation), ablation.check_table()))
    return "\n".join([_study(results, verdicts), STALENESS_NOTE, *tables])


def _grounding(results: Results, verdicts: str) -> str:
    ablation = notebook("19").grounding_ablation(results)
    tables = markdown(ablation.table()), GROUNDING_NOTE, markdown(ablation.check_table())
    return "\n".join([_study(results, verdicts), *tables])


def _pixels(results: Results, verdicts: str) -> str:
    tables = markdown(notebook("19").pixels_ablation(results).table()), PIXELS_NOTE, markdown(viz.judge_table(results))
    return "\n".join([_study(results, verdicts), *tables])


def _web(results: Results, verdicts: str) -> str:
    ablation = notebook("16").web_ablation(results)
    return "\n".join(
        [_study(results, verdicts), markdown(ablation.table()), WEB_NOTE, markdown(ablation.check_table())]
    )


def _masking(results: Results, verdicts: str) -> str:
    return f"{_study(results, verdicts)}\n{MASKING_NOTE}"


def _ladder(results: Results, verdicts: str) -> str:
    study, ablation = notebook("07"), viz.Ablation(results)
    teams, contrasts = study.teams_of(results), study.contrasts_of(results)
    scale = _scale(
        results, f"{ablation.setting().partition(' · ')[0]} ({min(teams)[0]:,} to {max(teams)[0]:,} parameters)"
    )
    table = pd.DataFrame()
    for role in study.MARKS:
        alone = {study.short(rows[f"{role}_parameters"].max()): rows for rows in study.controls_of(results, role)}
        [alone["Smallest, for longer"]] = study.controls_of(results, f"longer {role}")
        table[role.title()] = {size: viz.SUCCESS.number(rows["success"].mean()) for size, rows in alone.items()}
    table.loc["Less the largest"] = [study.points(contrasts[study.LONGER, role]) for role in study.MARKS]
    tables = map(markdown, (table.T.rename_axis("Success with oracles in the other roles (%)"), ablation.check_table()))
    return "\n".join([f"{scale} A slope is in points per tenfold size.\n\n{verdicts}", LADDER_NOTE, *tables])


def _roles(results: Results, verdicts: str) -> str:
    ablation = notebook("08").role_ablation(results)
    return "\n".join(
        [_study(results, verdicts), markdown(ablation.table()), ROLES_NOTE, markdown(ablation.check_table())]
    )


def _teams(results: Results, verdicts: str) -> str:
    return (
        f"{_study(results, verdicts)}\n"
        "The judges against the verifier. Seeds repeat tasks, so these intervals are too narrow:\n\n"
        f"{markdown(viz.judge_table(results))}"
    )


def _harness(results: Results, verdicts: str) -> str:
    ablation = notebook("11").harness_ablation(results)
    return (
        f"{_study(results, verdicts)}\n{HARNESS_NOTE}\n{markdown(ablation.table())}\n{markdown(ablation.check_table())}"
    )


def _histories(results: Results, verdicts: str) -> str:
    study = notebook("12")
    ablation = study.histories_ablation(results)
    shown = [f"{measure.title} (%)" for measure in (study.ACCURACY, study.EVIDENCE, study.IN_WINDOW, study.READING)]
    return (
        f"`data/results/histories`: {study.described(results)};\n{_time(results)}. Intervals are over questions. "
        "[Our histories](parts/long-histories.md) are generated.\n\n"
        f"{verdicts}\n{markdown(ablation.table().T[shown].rename_axis('Arm'))}\n{HISTORIES_NOTE}"
    )


def _flywheel(results: Results, verdicts: str) -> str:
    config, study = results.manifest["config"], notebook("13")
    ablation = study.flywheel_ablation(results)
    turn = (
        f"A turn has {config['new_tasks']} new tasks, {config['new_rollouts']} rollouts of each and "
        f"{config['round_sft_steps']} more SFT steps. {_deciders(results)}\n"
    )
    tables = map(markdown, (study.gate_table(results), ablation.check_table()))
    return "\n".join([_study(results, verdicts), turn, markdown(ablation.table()), FLYWHEEL_NOTE, *tables])


def _coevolution(results: Results, verdicts: str) -> str:
    edits, study = results.curves["edits"].query("arm == 'coevolution'"), notebook("14")
    return (
        f"{_study(results, verdicts)}\n"
        f"Those RL steps are in each of {results.manifest['config']['rounds']} rounds. {_deciders(results)} "
        f"Co-evolution kept {edits['kept'].sum()} of its {len(edits)} edits.\n"
        f"Success by round, with the templates fixed:\n\n{markdown(study.rounds_table(results))}\n{COEVOLUTION_NOTE}\n"
        "How much of each practice the model shows under each instruction, in percent:\n\n"
        f"{markdown(study.response_table(results))}\n{markdown(study.coevolution_ablation(results).check_table())}"
    )


def _whole_loop(results: Results) -> str:
    return (
        f"{_scale(results)} Those RL steps are in each of {results.manifest['config']['rounds']} rounds.\n\n"
        f"{markdown(notebook('20').by_template(results).rename_axis('Solved', columns=None))}\n{WHOLE_LOOP_NOTE}"
    )


def _deciders(results: Results) -> str:
    deciders, reviews = (" and ".join(results.curves[name]["by"].unique()) for name in ("decisions", "releases"))
    return f"Decided by {deciders}, and reviewed by `{reviews}`."


class Study(NamedTuple):
    """`lead` is the claim in the opening table, unless the recording declares one. `says` words it to stand alone."""

    heading: str
    judge: Callable[[Results], list[Row]]
    write: Callable[[Results, str], str]
    lead: Claim
    says: str
    conditions: str


_calibration = partial(partial, _judge, "05", "calibration_ablation")
_MASKS = "Error masking beats dropping flawed episodes"
_SAVES = "CARE writes 32.5% fewer tokens than vanilla GRPO"
PROBES = {
    "transfer": (
        "Does the agent read its tools, and keep what it knew? (notebook 15)",
        partial(_transfer, TRANSFER_NOTE),
    ),
    "transfer-broad": ("The same probes after broad training", partial(_transfer, BROAD_TRANSFER_NOTE)),
    "whole_loop": ("The whole loop, with a model in every role (notebook 20)", _whole_loop),
}
STUDIES = {
    "main": Study(
        "The main result",
        lambda results: _rows(main_ablation(results), claims.MAIN),
        partial(_main, MAIN_METHOD),
        claims.MAIN[0],
        claims.MAIN[0].text,
        "Our own control, not a claim of the paper's. The main job's model; fixed templates; fresh tasks each seed",
    ),
    "main-broad": Study(
        "The main job on a broad suite",
        lambda results: _rows(main_ablation(results), claims.MAIN),
        partial(_main, BROAD_METHOD),
        claims.MAIN[0],
        "The same on a broad suite",
        "The profile `broad`, on 94 fixed templates",
    ),
    "masking_doses": Study(
        "Error masking (eq. 4, notebook 04)",
        partial(_judge, "04", "masking_ablation", claims.FREQUENT_MISTAKES),
        _doses,
        claims.FREQUENT_MISTAKES[0],
        _MASKS,
        "The gain is below the margin of 5 points, and does not show with few turns or on the novel split. "
        "A tiny model; injected mistakes before 30% of steps; equal training steps; fresh tasks for each seed",
    ),
    "masking": Study(
        "Error masking where mistakes are rare",
        partial(_judge, "04", "masking_ablation", claims.MASKING),
        _masking,
        claims.MASKING[0],
        _MASKS,
        "A tiny model; injected mistakes before 10% of steps; the same tasks for every seed",
    ),
    "calibration_doses": Study(
        "Calibration (Fig. 6, notebook 05)",
        _calibration(claims.LOSSY_CALIBRATION),
        partial(_lossy, LOSSY_NOTE),
        claims.LOSSY_CALIBRATION[0],
        "Without its floor, CARE loses success",
        "A tiny model; two jobs on phones that lose 0 to 60% of their writes, so that a check pays; fixed templates",
    ),
    "calibration": Study(
        "Calibration where no check pays",
        _calibration(claims.CALIBRATION),
        _study,
        claims.CALIBRATION[2],
        _SAVES,
        "A tiny model that RL does not improve; a weak cost",
    ),
    "calibration-laptop": Study(
        "Calibration on a pretrained model",
        _calibration(claims.LOSSY_CALIBRATION),
        partial(_lossy, PRETRAINED_NOTE),
        claims.LOSSY_CALIBRATION[0],
        "Without its floor, CARE loses success",
        "The main job's model on the same lossy phones; 24 RL steps from one SFT start; fixed templates",
    ),
    "staleness": Study(
        "Rollouts that run ahead (notebook 18)",
        partial(_judge, "18", "staleness_ablation", claims.STALENESS),
        _staleness,
        claims.STALENESS[0],
        claims.STALENESS[0].text,
        "Our own question, and no paper's claim. A tiny model; 50 RL steps on slow, lossy phones; fixed templates",
    ),
    "scaling": Study(
        "Where size pays (notebook 07)",
        _judge_slopes,
        _ladder,
        claims.SCALING[0],
        claims.SCALING[0].text,
        "Points per tenfold size. Tiny models, at equal steps and not at equal compute; eight fixed templates",
    ),
    "planner_rl": Study(
        "RL on chosen roles (notebook 08)",
        partial(_judge, "08", "role_ablation", claims.ROLES),
        _roles,
        claims.ROLES[0],
        claims.ROLES[0].text,
        "A tiny model; 80 RL steps with the verifier's reward; four fixed templates with pop-ups and faults",
    ),
    "teams": Study(
        "Teams and judges (notebook 09)",
        partial(_judge, "09", "team_ablation", claims.TEAMS),
        _teams,
        claims.TEAMS[0],
        "Three roles beat a single agent",
        "A tiny model; four templates on the screen, with pop-ups and faults",
    ),
    "harness": Study(
        "The harness at a fixed checkpoint (notebook 11)",
        partial(_judge, "11", "harness_ablation", claims.HARNESS),
        _harness,
        claims.HARNESS[0],
        "The harness helps with skills and records that training never showed",
        "The gain is small, and mostly on one template. One checkpoint of the profile `broad`, "
        "which can also fetch both itself; 700 tasks of ten fixed templates",
    ),
    "histories": Study(
        "Memory against truncation (notebook 12)",
        partial(_judge, "12", "histories_ablation", claims.HISTORIES),
        _histories,
        claims.HISTORIES[0],
        "On a long history, memory beats truncation",
        "A pretrained model of 350M; generated histories of ten million tokens",
    ),
    "flywheel": Study(
        "One turn of the data flywheel (notebook 13)",
        partial(_judge, "13", "flywheel_ablation", claims.FLYWHEEL),
        _flywheel,
        claims.FLYWHEEL[0],
        "Data aimed at the gaps beats uniform data",
        "A tiny model, from which four templates were withheld; equal tasks and steps; rules decide; fixed templates",
    ),
    "coevolution": Study(
        "Co-evolution of model and harness (eq. 12, notebook 14)",
        partial(_judge, "14", "coevolution_ablation", claims.COEVOLUTION),
        _coevolution,
        claims.COEVOLUTION[0],
        "A harness that evolves with the model beats RL alone",
        "A tiny model; one withheld rule, among the five that the editor's rules can try; four fixed templates",
    ),
    "web": Study(
        "A real browser (notebook 16)",
        partial(_judge, "16", "web_ablation", claims.WEB),
        _web,
        claims.WEB[0],
        claims.WEB[0].text,
        "Our own question, and no paper's claim. The main job's model on 32 fixed pages; 4 RL steps; nothing tuned",
    ),
    "grounding": Study(
        "Grounding (notebook 19)",
        partial(_judge, "19", "grounding_ablation", claims.GROUNDING),
        _grounding,
        claims.GROUNDING[0],
        claims.GROUNDING[0].text,
        "Our own question, and no paper's claim. SmolVLM-256M on four fixed apps of the simulated phone; greedy",
    ),
    "pixels": Study(
        "Whole episodes from pixels (notebook 19)",
        partial(_judge, "19", "pixels_ablation", claims.PIXELS),
        _pixels,
        claims.PIXELS[0],
        claims.PIXELS[0].text,
        "Our own question, and no paper's claim. SmolVLM-256M on five fixed, short templates; greedy",
    ),
}


def _overview(study: Study, results: Results, rows: list[Row]) -> str:
    """A line of the opening table, or none where the recording lacks the lead's arms."""
    seeds = results.episodes["seed"].nunique()
    size = count(seeds, "seed") + ", **a pilot**" * is_pilot([seeds]) if results.curves else "nothing is trained"
    anchor = re.sub(r"[^\w -]", "", study.heading.lower()).replace(" ", "-")
    for row in [row for row in rows if row.declared] or [row for row in rows if row.claim == study.lead]:
        says = study.says if row.claim == study.lead else row.claim.text
        found = f"{row.claim.measure}: {row.estimate}; {row.found.correction}"
        when = "**beforehand**" if row.declared else "afterwards"
        return f"| [{says}](#{anchor}) | {found} | {when} | {row.verdict} | {study.conditions}; {size} |\n"
    return ""


def findings(folder: Path) -> str:
    """The page, from the recordings that `folder` holds."""
    held = {name: read_results(folder / name) for name in (*PROBES, *STUDIES) if (folder / name).is_dir()}
    overview, sections = markdown(pd.DataFrame(columns=OVERVIEW)), {}
    for name, study in ((name, study) for name, study in STUDIES.items() if name in held):
        rows = study.judge(held[name])
        cells = [(row.claim.text, row.measure, row.estimate, row.found.correction, row.verdict) for row in rows]
        sections[name] = f"{study.heading}\n\n{study.write(held[name], markdown(pd.DataFrame(cells, columns=COLUMNS)))}"
        overview += _overview(study, held[name], rows)
    main = [f"## {sections.pop(name)}" for name in ("main", "main-broad") if name in sections]
    main += [f"## {heading}\n\n{write(held[name])}" for name, (heading, write) in PROBES.items() if name in held]
    reasons = "".join(f"{number}. {reason}\n" for number, reason in enumerate(claims.REASONS, 1))
    last = f"### Why some claims are not testable here\n\n{reasons}"
    return "\n".join([PREAMBLE, overview, SOURCE, *main, RULES, *(f"### {each}" for each in sections.values()), last])


def with_headline(readme: str) -> str:
    text = f"\n{headline(read_results(RECORDED / 'main'))}"
    return HEADLINE.sub(lambda _: text, readme)


def write_pages() -> None:
    (ROOT / "docs" / "findings.md").write_text(findings(RECORDED), encoding="utf-8")
    readme = ROOT / "README.md"
    readme.write_text(with_headline(readme.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    write_pages()
