"""A results folder as one HTML file that needs no network."""

import base64
import hashlib
import io
import json
from collections.abc import Callable
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.experiments.results import Results, read_results
from agentlab.experiments.samples import has_every_episode, sample_rows, whole_episodes
from agentlab.files import replacing
from agentlab.storage import read_episodes
from agentlab.viz.arms import TITLES, arms, colour, configuration, setting
from agentlab.viz.curves import rl_figure, sft_figure
from agentlab.viz.markup import STYLE, Html, details, join, row, table, tag
from agentlab.viz.success import success_figure, template_figure
from agentlab.viz.summary import conclusion, summary_table
from agentlab.viz.trace import trace
from agentlab.viz.transcript import clip, outcome, transcript

CURVES: dict[str, tuple[Callable[[Results], Figure], str]] = {
    "sft": (sft_figure, "SFT loss, tokens and learning rate by step"),
    "rl": (rl_figure, "RL success, output length, regimes and signal by step"),
}


def write_report(folder: str | Path) -> Path:
    """Write `report.html` into a results folder. Curves and whole episodes are shown where the folder has them."""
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
    title = tag("title", "agentlab report")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        title,
        tag("style", Html(STYLE), _asset("report.css")),
    )
    body = tag(
        "body",
        tag("h1", "agentlab report"),
        tag("p", setting(results, arms(results))),
        tag("h2", "Conclusion"),
        *(tag("p", tag("b", lead), " ", text) for lead, text in conclusion(results).paragraphs),
        _image(success_figure(results), "Success of each arm, with 95% intervals"),
        _summary(summary_table(results)),
        tag("h2", "Episodes"),
        _episodes(results, episodes) if episodes else tag("p", "This folder has no sample of episodes."),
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
        if path.exists() and title.encode() not in path.read_bytes():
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
    rows = (
        row([TITLES.get(arm, arm), *("" if pd.isna(cell) else cell for cell in cells)])
        for arm, *cells in frame.itertuples()
    )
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


def _episodes(results: Results, episodes: list[Episode]) -> Html:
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
                transcript(trace(episode)),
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
    return TITLES.get(_arm(episode), _arm(episode))
