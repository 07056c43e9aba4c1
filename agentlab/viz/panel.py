"""The base of every widget: one display that holds both the live view and a static form."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from agentlab.viz.markup import STYLE, Html, block, tag


class Panel(widgets.VBox):
    sheet = STYLE

    def static(self) -> Html:
        """What a reader sees without a kernel."""
        raise NotImplementedError

    def arrange(self, *children: widgets.Widget) -> None:
        self.children = (widgets.HTML(tag("style", Html(self.sheet)), layout={"display": "none"}), *children)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return {**super()._repr_mimebundle_(**options), "text/html": str(block(self.static(), style=self.sheet))}

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


def button(label: str, press: Callable[[], object], style: str = "") -> widgets.Button:
    made = widgets.Button(description=label, button_style=style, layout={"width": "auto"})
    made.on_click(lambda _: press())
    return made


def bar(*children: widgets.Widget) -> widgets.HBox:
    return widgets.HBox(children, layout={"flex_flow": "row wrap"})
