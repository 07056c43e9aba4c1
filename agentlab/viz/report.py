"""A results folder as one HTML file that needs no network."""

import base64
import hashlib
import io
import json
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.experiments.results import Results, read_results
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
    """Write `report.html` into a results folder. Curves and `sample.jsonl` are shown where the folder has them."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: not a results folder")
    results, sample = read_results(folder), folder / "sample.jsonl"
    episodes = read_episodes(sample) if sample.exists() else []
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
        _episodes(episodes) if episodes else tag("p", "This folder has no sample of episodes."),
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
    return join([tag("div", table(["arm", *frame.columns], rows), css="wide"), tag("p", tag("small", note))])


def _pairs(values: dict) -> Html:
    def shown(value: object) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return table((), (row([tag("b", name), shown(value)]) for name, value in values.items()), "pairs")


def _episodes(episodes: list[Episode]) -> Html:
    """Every episode is in the page, and the script only hides those that are not picked."""
    tasks: dict[tuple[str, int, str], list[Episode]] = {}
    for episode in episodes:
        tasks.setdefault((episode.template, episode.task_seed, episode.goal), []).append(episode)
    options, sections = [], []
    for (template, _, goal), played in tasks.items():
        outcomes = ", ".join(f"{_title(episode)}: {outcome(episode)}" for episode in played)
        options.append(tag("option", f"{template} · {clip(goal, 50)} ({outcomes})"))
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
        tag("p", tag("label", "Task ", for_="task"), tag("select", *options, id="task")),
        tag("p", id="arms"),
        tag("p", tag("button", "Previous", id="previous"), tag("button", "Next", id="next"), tag("span", id="turn")),
        id="controls",
        hidden="",
    )
    return join([controls, *sections])


def _arm(episode: Episode) -> str:
    return str(episode.metadata.get("arm") or episode.policy)


def _title(episode: Episode) -> str:
    return TITLES.get(_arm(episode), _arm(episode))
