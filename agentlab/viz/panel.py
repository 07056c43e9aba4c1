"""The base of every widget: a live view, and a static form that shows whenever the live one cannot."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
from IPython.display import display

from agentlab.viz.markup import STYLE, Html, block, tag

LIVE_VIEW = "application/vnd.jupyter.widget-view+json"
# Where JupyterLab has no kernel behind a live view, it draws an error in its place and never tries the HTML.
HIDE_DEAD_VIEW = ".jp-OutputArea-child:not(:has(.al-live)):has(+ .jp-OutputArea-child .al-static){display:none}"


class Panel(widgets.VBox):
    sheet = STYLE

    def static(self) -> Html:
        """What a reader sees without a kernel."""
        raise NotImplementedError

    def arrange(self, *children: widgets.Widget) -> None:
        sheet = f"{self.sheet}.al-static-{self.model_id}{{display:none}}"
        self.children = (widgets.HTML(tag("style", Html(sheet)), layout={"display": "none"}), *children)
        self.add_class("al-live")

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return {**super()._repr_mimebundle_(**options), "text/html": str(block(self.static(), style=self.sheet))}

    def _ipython_display_(self) -> None:
        """Two outputs, each with a style that hides the other: the live view's only applies once it is drawn."""
        bundle = self._repr_mimebundle_()
        marks = f"al-static al-static-{self.model_id}"
        static = tag("div", tag("style", Html(HIDE_DEAD_VIEW)), Html(bundle["text/html"]), css=marks)
        display({LIVE_VIEW: bundle[LIVE_VIEW], "text/plain": ""}, raw=True)
        display({"text/html": str(static), "text/plain": bundle["text/plain"]}, raw=True)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


def button(label: str, press: Callable[[], object], style: str = "") -> widgets.Button:
    made = widgets.Button(description=label, button_style=style, layout={"width": "auto"})
    made.on_click(lambda _: press())
    return made


def bar(*children: widgets.Widget) -> widgets.HBox:
    return widgets.HBox(children, layout={"flex_flow": "row wrap"})
