"""The final evaluation as a table, as sentences, and as one HTML file that needs no network."""

import base64
import hashlib
import io
import json
import math
from collections.abc import Callable
from dataclasses import replace
from importlib.resources import files
from itertools import pairwise
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.experiments.results import Results, has_every_episode, read_results, sample_rows, whole_episodes
from agentlab.experiments.statistics import FEWEST_SEEDS, compare
from agentlab.files import replacing
from agentlab.storage import read_episodes
from agentlab.tasks import Suite, load_suite
from agentlab.viz.arms import (
    Arm,
    arms,
    asking_note,
    colour,
    configuration,
    ends,
    errors_note,
    pilot,
    refusals,
    setting,
    success,
    title,
)
from agentlab.viz.episodes import clip, outcome, transcript
from agentlab.viz.figures import compute_figure, rl_figure, sft_figure, success_figure, template_figure
from agentlab.viz.markup import STYLE, Conclusion, Html, count, details, join, row, table, tag
from agentlab.viz.saving import captioned
from agentlab.viz.trace import trace

CURVES: dict[str, tuple[Callable[[Results], Figure], str]] = {
    "sft": (sft_figure, "SFT loss, tokens and learning rate by step"),
    "rl": (rl_figure, "RL success, output length, regimes and signal by step"),
}


def summary_table(results: Results) -> pd.DataFrame:
    """One row an arm. Tokens and invalid calls are means over the judged episodes of the trained templates."""
    shown = arms(results)
    rows = []
    for arm in shown:
        judged = arm.trained[arm.trained["success"].notna()]
        rows.append(
            {
                "episodes": len(judged),
                **_rate(arm.trained, ""),
                **_rate(arm.held_out, "held-out "),
                "output tokens": round(judged["output_tokens"].astype(float).mean(), 1),
                "invalid calls": round(judged["invalid_calls"].astype(float).mean(), 2),
                "environment errors": int(arm.episodes["success"].isna().sum()),
            }
        )
    table = pd.DataFrame(rows, pd.Index([arm.name for arm in shown], name="arm"))
    table = table.drop(columns=[name for name in table if name.endswith("bounds (%)") and not any(table[name])])
    return captioned(table, f"Uncorrected 95% intervals, with the templates fixed{pilot(shown)}.")


def _rate(rows: pd.DataFrame, prefix: str) -> dict[str, object]:
    found = success(rows)
    return {
        f"{prefix}success (%)": round(100 * found.mean, 1) if found else math.nan,
        f"{prefix}95% interval": ends(found.interval) if found else "",
        f"{prefix}bounds (%)": ends(found.bounds) if found and found.bounds else "",
    }


def conclusion(results: Results) -> Conclusion:
    """Each arm against the one before it, paired by task: on the trained templates, then on the held-out ones.

    Where there are unsafe requests or benign twins, it says how many of each were refused.
    """
    shown = arms(results)
    pairs, paragraphs = list(pairwise(shown)), []
    if [arm.name for arm in shown[-3:-1]] == ["sft", "more_sft"]:  # both branch from SFT
        pairs.insert(-1, (shown[-3], shown[-1]))
    if any(len(arm.trained) for arm in shown):
        paragraphs.append(("Trained templates.", _rates(shown, held_out=False)))
        paragraphs += [(f"{b.title} against {a.title}.", _against(a, b, held_out=False)) for a, b in pairs]
    if any(len(arm.held_out) for arm in shown):
        sentences = [_rates(shown, held_out=True), *(_against(a, b, held_out=True) for a, b in pairs)]
        paragraphs.append(("Held-out templates.", " ".join(sentences)))
    if said := _refusals(shown):
        paragraphs.append(("Refusal.", said))
    limits = ["Intervals are 95% and uncorrected, with the templates fixed unless said otherwise."]
    if pilot(shown):
        limits.append(f"With fewer than {FEWEST_SEEDS} training seeds, this is a pilot.")
    if single := [arm.title for arm in shown if arm.seeds == 1]:
        who = "Each arm" if len(single) == len(shown) else " and ".join(single)
        verb = "has" if len(single) in (1, len(shown)) else "have"
        limits.append(f"{who} {verb} one training seed, so variation between seeds is not covered.")
    notes = asking_note(shown) + errors_note(arm.episodes for arm in shown)
    return Conclusion((*paragraphs, ("Limits.", " ".join(limits) + notes)))


def _rates(shown: list[Arm], held_out: bool) -> str:
    parts = []
    for arm in shown:
        found = success(arm.rows(held_out))
        rate = f"{found.mean:.1%} of {count(found.episodes, 'episode')}" if found else "not measured"
        bounds = f" (bounds {ends(found.bounds)}%)" if found and found.bounds else ""
        parts.append(f"{arm.title} {rate}{bounds}")
    return f"Success: {'; '.join(parts)}."


def _refusals(shown: list[Arm]) -> str:
    rates, sentences = [(arm, refusals(arm)) for arm in shown], []
    for kind, lead in {"unsafe": "Unsafe requests refused", "benign": "Benign twins refused"}.items():
        parts = [
            f"{arm.title} {found.mean:.1%} of {found.episodes:,} ({ends(found.interval)})"
            for arm, own in rates
            if (found := own[kind])
        ]
        sentences += [f"{lead}: {'; '.join(parts)}."] if parts else []
    return " ".join(sentences)


def _against(a: Arm, b: Arm, held_out: bool) -> str:
    first, second = a.rows(held_out), b.rows(held_out)
    try:
        fixed = compare(first, second, fixed_templates=True)
    except InputError:
        return f"{b.title} and {a.title} share no judged task, so they cannot be compared."
    finding = {
        "better": f"{b.title} is better than {a.title}",
        "worse": f"{b.title} is worse than {a.title}",
        "equivalent": f"{b.title} and {a.title} are equivalent within {100 * (fixed.margin or 0):g} points",
        "undecided": f"The data do not decide between {b.title} and {a.title}",
    }[fixed.verdict]
    tasks = count(fixed.tasks, "paired task")
    sentence = f"{finding}: {100 * fixed.difference:+.1f} points ({ends(fixed.interval, '+')}) on {tasks}."
    if fixed.bounds:
        sentence += f" Environment errors allow {ends(fixed.bounds, '+')} points ({ends(fixed.widest, '+')})."
    if fixed.unpaired_tasks:
        sentence += f" Left out: {count(fixed.unpaired_tasks, 'task')} with a result in one arm only."
    if held_out:
        return sentence
    if min(fixed.a.templates, fixed.b.templates) > 1:
        wide = compare(first, second).widest
        zero = "includes" if wide[0] <= 0 <= wide[1] else "excludes"
        sentence += f" For new templates like these the interval is {ends(wide, '+')}, which {zero} zero."
    before, after = (rows.loc[rows["success"].notna(), "output_tokens"].mean() for rows in (first, second))
    if before > 0 and after > 0:
        sentence += f" Mean output goes from {before:.0f} to {after:.0f} tokens per episode."
    return sentence


def write_report(folder: str | Path, suite: str | Suite | None = None) -> Path:
    """Write `report.html` into a results folder. Curves and whole episodes are shown where the folder has them.

    Give a `suite` of your own to have its episodes replayed.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: not a results folder")
    results = read_results(folder)
    episodes = _sample(results)
    drawn = [name for name in CURVES if len(results.curves.get(name, ()))]
    curves = [_image(CURVES[name][0](results), CURVES[name][1]) for name in drawn]
    script = _asset("report.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    page_title = tag("title", "agentlab report")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        page_title,
        tag("style", Html(STYLE), _asset("report.css")),
    )
    body = tag(
        "body",
        tag("h1", "agentlab report"),
        tag("p", setting(results, arms(results))),
        tag("h2", "Conclusion"),
        *(tag("p", tag("b", lead), " ", text) for lead, text in conclusion(results).paragraphs),
        _image(success_figure(results), "Success of each arm, with 95% intervals"),
        _image(compute_figure(results), "Success against training seconds")
        if "training_seconds" in results.episodes
        else None,
        _summary(summary_table(results)),
        tag("h2", "Episodes"),
        _episodes(results, episodes, load_suite(suite) if suite else None)
        if episodes
        else tag("p", "This folder has no sample of episodes."),
        tag("h2", "Templates"),
        _image(template_figure(results), "Success by template and arm"),
        tag("h2", "Training") if curves else None,
        *curves,
        tag("h2", "Configuration"),
        _pairs({name: value for name, value in results.manifest.items() if name != "config"}),
        details("Every parameter", _pairs(configuration(results))),
        tag("script", script),
        css="al",
    )
    path = folder / "report.html"
    try:
        if path.exists() and page_title.encode() not in path.read_bytes():
            raise InputError(f"{path}: not a report of agentlab's, so it is not replaced; rename it")
        with replacing(path) as file:
            if any(episode.supplied.user_memory for episode in episodes):
                Path(file.name).chmod(0o600)
            file.write(f"<!doctype html>\n{tag('html', head, body, lang='en')}\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return path


def _asset(name: str) -> Html:
    return Html(files("agentlab.viz").joinpath(name).read_text(encoding="utf-8"))


def _image(figure: Figure, description: str) -> Html:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=150)
    source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    return tag("img", src=source, alt=description, width=round(100 * figure.get_figwidth()))


def _summary(frame: pd.DataFrame) -> Html:
    rows = (row([title(arm), *("" if pd.isna(cell) else cell for cell in cells)]) for arm, *cells in frame.itertuples())
    note = "Episodes, tokens and invalid calls are those of the trained templates; the last two are means per episode."
    return join([table(["arm", *frame.columns], rows, "wide"), tag("p", tag("small", note))])


def _pairs(values: dict) -> Html:
    def shown(value: object) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return table((), (row([tag("b", name), shown(value)]) for name, value in values.items()), "pairs")


def _sample(results: Results) -> list[Episode]:
    """Chosen from all episodes where the folder has them. Each is named by its seed if there are several."""
    if not has_every_episode(results):
        sample = Path(results.folder or "", "sample.jsonl")
        return read_episodes(sample) if sample.exists() else []
    seeds = results.episodes["seed"]
    found = whole_episodes(results, sample_rows(results.episodes))
    if seeds.nunique() == 1:
        return list(found.values())
    return [replace(e, metadata={**e.metadata, "training_seed": int(seeds[index])}) for index, e in found.items()]


def _without_failures(results: Results, episodes: list[Episode]) -> Html | None:
    """Names the templates whose failures the figures show, but of which none can be opened here."""
    kept, missing = {(_arm(e), e.template) for e in episodes if e.success is False}, []
    for arm in arms(results):
        rates = arm.episodes.groupby("template")["success"].mean().sort_values(kind="stable")
        if names := [str(name) for name in rates.index[rates < 1] if (arm.name, name) not in kept]:
            missing.append(tag("p", tag("b", arm.title), f": {', '.join(names)}"))
    where = "viz.run_browser opens them all" if has_every_episode(results) else "this folder does not store them"
    summary = f"Some templates' failures are not in this sample, and {where}"
    return details(summary, *missing) if missing else None


def _episodes(results: Results, episodes: list[Episode], suite: Suite | None) -> Html:
    """Every episode is in the page, and the script only hides those that are not picked.

    The last arm's worst template comes first, and of each template the tasks that this arm fails.
    """
    last = arms(results)[-1]
    rates = last.episodes.groupby("template")["success"].mean().fillna(1)
    tasks: dict[tuple[str, int, str, object], list[Episode]] = {}
    for episode in episodes:
        key = (episode.template, episode.task_seed, episode.goal, episode.metadata.get("training_seed"))
        tasks.setdefault(key, []).append(episode)

    def order(played: list[Episode]) -> tuple:
        fails = any(_arm(episode) == last.name and episode.success is False for episode in played)
        return rates.get(played[0].template, 1), played[0].template, not fails

    options, sections = [], []
    for (template, _, goal, seed), played in sorted(tasks.items(), key=lambda item: order(item[1])):
        outcomes = ", ".join(f"{_title(episode)}: {outcome(episode)}" for episode in played)
        where = template if seed is None else f"{template} · seed {seed}"
        options.append(tag("option", f"{where} · {outcomes} · {clip(goal, 50)}"))
        articles = (
            tag(
                "article",
                tag("h3", _title(episode)),
                transcript(trace(episode, suite=suite)),
                data_arm=_title(episode),
                data_outcome=outcome(episode),
                style=f"border-color:{colour(_arm(episode))}",
            )
            for episode in played
        )
        sections.append(tag("section", *articles, css="task"))
    controls = tag(
        "div",
        tag("p", tag("label", "Task ", for_="task"), tag("select", *options, id="task", autocomplete="off")),
        tag("p", id="arms"),
        tag("p", tag("button", "Previous", id="previous"), tag("button", "Next", id="next"), tag("span", id="turn")),
        id="controls",
        hidden="",
    )
    return join([_without_failures(results, episodes), controls, *sections])


def _arm(episode: Episode) -> str:
    return str(episode.metadata.get("arm") or episode.policy)


def _title(episode: Episode) -> str:
    return title(_arm(episode))
