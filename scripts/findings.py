"""Write docs/findings.md and the README's headline from the recordings in data/results.

A study's measures and contrasts are those of its notebook: the cells that are tagged `study`.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import claims
import pandas as pd
from claims import Claim

from agentlab import viz
from agentlab.experiments import Results, compare, estimate, read_results
from agentlab.experiments.parameters import cells_of
from agentlab.experiments.statistics import Comparison
from agentlab.viz.saving import markdown

ROOT = Path(__file__).resolve().parents[1]
RECORDED = ROOT / "data" / "results"
HEADLINE = re.compile(r"(?<=<!-- headline -->).*?(?=<!-- /headline -->)", re.DOTALL)
FEWEST_SEEDS = 5
COLUMNS = ["Claim", "Measure", "Our estimate", "Verdict"]

PREAMBLE = """\
# Findings

`make findings` writes this page from the recordings in `data/results`; do not edit it. Unless a section says otherwise,
results are on the test split at temperature 1, and brackets hold 95% intervals. A study with fewer than five training
seeds is a pilot. Times leave out cached checkpoints.
"""
MAIN_LIMITS = """\
This shows that the pipeline learns, and not that RL beats more SFT. **The cold start was cut short on purpose**, so
that RL has something to teach: in a trial with 1,000 demonstrations, SFT alone reached 82% on dev, and in another with
a better start RL gained 1.5 points. The base model is given the tool list and the call syntax, but no example. All
tuning used the dev split, with one run a setting.
"""
RULES = """\
## Published claims

Equations and figures are those of Qwen-Planner-Agent (arXiv 2609.29892). The claims on teams are from Planner Matters
(2605.02168), unless they name GUI-Owl (2508.15144) or Qwen-UI-Agent (2607.28227); those on RL and on batches are
second-hand. The papers used far larger models on other benchmarks, so a verdict here is about our scale and our suite.
Our RL runs are short, so an effect that builds up over many steps would not show.

Estimates are paired differences. Their intervals take in seeds, templates and tasks, and have Bonferroni's correction
for the contrasts of their study, unless one is labelled as primary. On flaky tasks, after a fault and for teams the
templates are fixed. The margin is 5 points of success, or 5% of a count.

| A claim of | Is reproduced when the interval | Is not reproduced when it |
|---|---|---|
| A direction | Excludes zero on that side | Excludes zero on the other side, or lies within the margin |
| A size | Excludes zero and reaches that size | Falls short of it |
| No difference | Lies within the margin | Lies wholly outside it |

Anything else is undecided. Where the design left only one outcome possible, the verdict is **not testable here**,
whatever the interval, and its number leads to [the reason](#why-some-claims-are-not-testable-here).
"""
MASKING_NOTE = """\
This recording has one mistake rate, 0.1, and no primary contrast. `notebooks/sweeps/masking-doses.yaml` fixes one at
0.3, and has not been run. The masks come from replay against the verifier and are nearly perfect, which those of
imported data are not. Every seed has the same test tasks, and about half of their goals occur word for word in
training.
"""
LADDER_NOTE = """\
The planner's gain is a step and not a slope. Nearly all of it lies between the two smallest models, and the smallest
has only half the room for the wiring that lets it copy. The actor fails at every size, and learning rates were tuned on
the planner alone. So the verdicts in the planner's favour may be about how these models are made, and not about size.
"""
PRETRAINED_LADDER_NOTE = "Both models have one learning rate, and the teams have no memory manager.\n"


@cache
def notebook(number: str) -> SimpleNamespace:
    (file,) = (ROOT / "notebooks").glob(f"{number}_*.ipynb")
    return SimpleNamespace(**cells_of(str(file), "study"))


def headline(results: Results) -> str:
    arms = viz.Ablation(results).arms
    base, sft, care = (arms[name].trained["success"].mean() for name in ("base", "sft", "care"))
    gain = compare(arms["sft"].trained, arms["care"].trained, fixed_templates=True)
    seeds = "one training seed" if gain.b.seeds == 1 else f"{gain.b.seeds} training seeds"
    return (
        f"On {gain.tasks} test tasks, success goes from {base:.1%} for the base model to {sft:.1%} after SFT and "
        f"{care:.1%} after CARE-GRPO.\nRL's gain in points is {viz.SUCCESS.describe(gain)}, with its 95% interval, and "
        f"on templates that training never showed\nsuccess reaches {arms['care'].held_out['success'].mean():.1%}. "
        f"This is {'a pilot' if gain.b.seeds < FEWEST_SEEDS else 'a study'} with {seeds}.\n"
        "It shows that the pipeline learns, and not that RL beats more SFT: the cold start was cut short on purpose, "
        "and the\nbase model is shown no example of the call syntax.\n"
    )


def _main(results: Results) -> str:
    ablation, manifest = viz.Ablation(results), results.manifest
    measures = [
        viz.Measure("Success", fixed_templates=True),
        viz.Measure("On held-out templates", rows=lambda arm: arm.held_out, fixed_templates=True),
    ]
    rates = {
        arm.title: {f"{m.title} (%)": m.describe(m.estimate(m.rows(arm))) for m in measures}
        | {"Output tokens": f"{arm.trained['output_tokens'].mean():.0f}"}
        for arm in ablation.arms.values()
    }
    gains = []
    for a, b in pairwise(ablation.arms.values()):
        these, new = (compare(a.trained, b.trained, fixed_templates=fixed) for fixed in (True, False))
        wide = " to ".join(viz.SUCCESS.number(end, "+") for end in new.interval)
        gain = viz.SUCCESS.describe(these)
        gains.append(f"{b.title} less {a.title} is {gain} points, and {wide} for new templates like these.")
    *_, before, last = ablation.arms.values()
    solved = pd.DataFrame({arm.name: arm.trained.groupby("template")["success"].mean() for arm in (before, last)})
    worst = (solved[last.name] - solved[before.name]).idxmin()
    return (
        "![Success of the base model, SFT and CARE on trained and on held-out templates](main.png)\n\n"
        f"{_scale(results, ablation)} That is one `make run`, which trains LoRA adapters and needed "
        f"{manifest['peak_memory_gb']} GB. Notebooks 02 and 03 are saved with its outputs.\n\n"
        f"{markdown(pd.DataFrame(rates).T.rename_axis('Arm'))}\n{' '.join(gains)}\n"
        "The intervals leave out the variation between training seeds, which is not small. RL does not help "
        f"everywhere: `{worst}` goes from {solved.loc[worst, before.name]:.0%} to {solved.loc[worst, last.name]:.0%}."
        f"\n\n{MAIN_LIMITS}"
    )


def _bfcl(results: Results) -> str:
    arms = dict(list(results.episodes.groupby("arm", sort=False)))
    rows = {
        name: {
            "Correct (%)": viz.SUCCESS.describe(estimate(own, fixed_templates=True)),
            "The right functions, whatever their arguments": f"{own['right_function'].sum()} of {len(own)}",
        }
        for name, own in arms.items()
    }
    change = viz.SUCCESS.describe(compare(arms["base"], arms["care"], fixed_templates=True))
    return (
        "`data/results/bfcl`: a sample of [BFCL](parts/bfcl.md) v4's `simple_python` and `multiple`, at temperature "
        f"0, scored as `{results.manifest['suite']}`.\nThe checkpoint is from a further run of the main job, with one "
        f"seed.\n\n{markdown(pd.DataFrame(rows).T.rename_axis('Arm'))}\nThe change is {change} points. The main job "
        "trains without a tool list, and the model stops reading one: it calls the phone's tools, or makes up names "
        "like theirs. Whether `list_tools` would keep more has not been measured.\n"
    )


def estimate_text(measure: viz.Measure, found: Comparison) -> str:
    text = f"{measure.number(found.a.mean)} to {measure.number(found.b.mean)}: {measure.describe(found)}"
    if measure.column.endswith("tokens") and found.a.mean:
        change, low, high = (f"{value / found.a.mean:+.1%}" for value in (found.difference, *found.interval))
        text += f", or {change} ({low} to {high})"
    return text


def _verdicts(ablation: viz.Ablation, tested: Sequence[Claim]) -> str:
    measures, rows = {measure.title: measure for measure in ablation.measures}, []
    for claim in tested:
        key = (measures[claim.measure], claim.a, claim.b)
        if found := ablation.compare(*key):
            text = claim.text + (" (primary)" if key == notebook("04").PRIMARY else "")
            what = f"{claim.measure}, from {ablation.arms[claim.a].title} to {ablation.arms[claim.b].title}"
            reason = f" ({claims.REASONS.index(claim.foregone) + 1})" if claim.foregone else ""
            rows.append((text, what, estimate_text(key[0], found), claim.verdict(found) + reason))
    return markdown(pd.DataFrame(rows, columns=COLUMNS))


def _scale(results: Results, ablation: viz.Ablation, models: str = "") -> str:
    config, manifest = results.manifest["config"], results.manifest
    training = f"{config['sft_steps']} SFT steps of {config['sft_batch']} rows"
    if "rl" in results.curves:
        training += f", then {config['rl_steps']} RL steps of {config['groups']} groups of {config['group_size']}"
    shared = ", all from one SFT checkpoint" if config.get("sft_seed") is not None else ""
    part = f"{len(names)} templates of " if (names := config.get("only_templates")) else ""
    pilot = " **A pilot.**" if results.episodes["seed"].nunique() < FEWEST_SEEDS else ""
    models = models or f"`{config['model']}`"
    return (
        f"`data/results/{Path(results.folder or '').name}`: {models} on {part}`{manifest['suite']}`; {training};\n"
        f"{ablation.scale()}{shared}; {_time(results)}.{pilot}"
    )


def _time(results: Results) -> str:
    manifest = results.manifest
    cores = "one core a run" if "sweep" in manifest else f"{manifest['hardware']['cores']} cores"
    return f"{manifest['seconds'] / 60:.0f} minutes on {cores}"


def _study(number: str, function: str, tested: Sequence[Claim], results: Results) -> str:
    ablation = getattr(notebook(number), function)(results)
    return f"{_scale(results, ablation)}\n\n{_verdicts(ablation, tested)}"


def _masking(results: Results) -> str:
    return f"{_study('04', 'masking_ablation', claims.MASKING, results)}\n{MASKING_NOTE}"


def _ladder(note: str, results: Results) -> str:
    study, rows = notebook("07"), []
    teams = study.teams_of(results)
    for claim in claims.SCALING:
        if {claim.a, claim.b} <= {"", *study.series_of(teams)}:
            found, fit = study.slope(teams, claim.b, claim.a), not claim.a and study.r_squared(teams, claim.b)
            measure = f"Slope: {claim.b}" + (f" less {claim.a}" if claim.a else "")
            text = viz.SUCCESS.describe(found) + (f", R² {fit}" if fit else "")
            rows.append((claim.text, measure, text, claim.verdict(found)))
    ablation, sizes = viz.Ablation(results), f"{min(teams)[0]:,} to {max(teams)[0]:,} parameters"
    scale = _scale(results, ablation, f"{ablation.setting().partition(' · ')[0]} ({sizes})")
    table = markdown(pd.DataFrame(rows, columns=COLUMNS))
    return f"{scale} A slope is in points per tenfold size.\n\n{table}\n{note}"


def _teams(results: Results) -> str:
    return (
        f"{_study('09', 'team_ablation', claims.TEAMS, results)}\n"
        "The judges against the verifier. Seeds repeat tasks, so these intervals are too narrow:\n\n"
        f"{markdown(viz.judge_table(results))}"
    )


def _harness(results: Results) -> str:
    study = notebook("11")
    ablation = study.harness_ablation(results)
    rows = {
        arm.title: {m.title: m.describe(ablation.estimates[m, name]) for m in (study.OVERALL, study.HELD_OUT)}
        | {
            m.title: m.number(ablation.estimates[m, name].mean)
            for m in (study.TOOL_USE, study.MEMORY, study.SKILLS, study.SUB_AGENT)
        }
        for name, arm in ablation.arms.items()
    }
    return (
        f"{_scale(results, ablation)}\n\n{_verdicts(ablation, claims.HARNESS)}\n"
        "These arms are also the baselines of [the suite `full`](parts/benchmark.md), in percent. The model has seen "
        "only about five demonstrations of a template in each context.\n\n"
        f"{markdown(pd.DataFrame(rows).T.rename_axis('Arm'))}"
    )


def _histories(results: Results) -> str:
    study = notebook("12")
    ablation = study.histories_ablation(results)
    shown = [f"{measure.title} (%)" for measure in (study.ACCURACY, study.EVIDENCE)]
    return (
        f"`data/results/histories`: {study.described(results)};\n{_time(results)}. Intervals are over questions. "
        "The paper has ten million tokens, and [our histories](parts/long-histories.md) are generated.\n\n"
        f"{_verdicts(ablation, claims.HISTORIES)}\n{markdown(ablation.table().T[shown].rename_axis('Arm'))}"
    )


def _flywheel(results: Results) -> str:
    config = results.manifest["config"]
    return (
        f"{_study('13', 'flywheel_ablation', claims.FLYWHEEL, results)}\nA turn has {config['new_tasks']} new tasks, "
        f"{config['new_rollouts']} rollouts of each and {config['round_sft_steps']} more SFT steps. "
        f"{_deciders(results)}\n"
    )


def _coevolution(results: Results) -> str:
    edits = results.curves["edits"].query("arm == 'coevolution'")
    return (
        f"{_study('14', 'coevolution_ablation', claims.COEVOLUTION, results)}\n"
        f"Those RL steps are in each of {results.manifest['config']['rounds']} rounds. {_deciders(results)} "
        f"Co-evolution kept {edits['kept'].sum()} of its {len(edits)} edits.\n"
        f"Success by round, with the templates fixed:\n\n{markdown(notebook('14').rounds_table(results))}\n"
        "How much of each practice the model shows under each instruction, in percent:\n\n"
        f"{markdown(notebook('14').response_table(results))}"
    )


def _deciders(results: Results) -> str:
    deciders, reviews = (" and ".join(results.curves[name]["by"].unique()) for name in ("decisions", "releases"))
    return f"Decided by {deciders}, and reviewed by `{reviews}`."


_calibration = partial(_study, "05", "calibration_ablation")
# For each recording: its heading, and what writes its section.
Sections = dict[str, tuple[str, Callable[[Results], str]]]
MAIN: Sections = {"main": ("The main result", _main), "bfcl": ("What the main job does to general tool use", _bfcl)}
STUDIES: Sections = {
    "masking": ("Error masking (eq. 4, notebook 04)", _masking),
    "calibration": ("Calibration (Fig. 6, notebook 05)", partial(_calibration, claims.CALIBRATION)),
    "calibration-laptop": ("Calibration on a pretrained model", partial(_calibration, claims.PRETRAINED_CALIBRATION)),
    "terse": ("Calibration from demonstrations without reasoning", partial(_calibration, claims.TERSE)),
    "efficiency": ("The efficiency weight (eq. 8)", partial(_study, "05", "efficiency_ablation", claims.EFFICIENCY)),
    "scaling": ("Where size pays (notebook 07)", partial(_ladder, LADDER_NOTE)),
    "scaling-laptop": ("Where size pays in pretrained models", partial(_ladder, PRETRAINED_LADDER_NOTE)),
    "planner_rl": ("RL on chosen roles (notebook 08)", partial(_study, "08", "role_ablation", claims.ROLES)),
    "teams": ("Teams and judges (notebook 09)", _teams),
    "harness": ("The harness at a fixed checkpoint (notebook 11)", _harness),
    "histories": ("Memory against truncation (notebook 12)", _histories),
    "flywheel": ("One turn of the data flywheel (notebook 13)", _flywheel),
    "coevolution": ("Co-evolution of model and harness (eq. 12, notebook 14)", _coevolution),
}


def findings(folder: Path) -> str:
    """The page, from the recordings that `folder` holds."""

    def sections(table: Sections, level: str) -> list[str]:
        held = {name: section for name, section in table.items() if (folder / name).is_dir()}
        return [f"{level} {heading}\n\n{write(read_results(folder / name))}" for name, (heading, write) in held.items()]

    reasons = "".join(f"{number}. {reason}\n" for number, reason in enumerate(claims.REASONS, 1))
    last = f"### Why some claims are not testable here\n\n{reasons}"
    return "\n".join([PREAMBLE, *sections(MAIN, "##"), RULES, *sections(STUDIES, "###"), last])


def with_headline(readme: str) -> str:
    text = f"\n{headline(read_results(RECORDED / 'main'))}"
    return HEADLINE.sub(lambda _: text, readme)


def write_pages() -> None:
    (ROOT / "docs" / "findings.md").write_text(findings(RECORDED), encoding="utf-8")
    readme = ROOT / "README.md"
    readme.write_text(with_headline(readme.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    write_pages()
