"""uiautomator2's selectors, matched against a hierarchy."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from agentlab.emulator.screen.nodes import Node

TEXTS = {
    "text": "text",
    "description": "description",
    "className": "kind",
    "packageName": "package",
    "resourceId": "resource_id",
}
FLAGS = {
    **{name: name for name in ("checkable", "checked", "clickable", "enabled", "focused", "scrollable", "selected")},
    "longClickable": "long_clickable",
}
_TESTS = {
    "": str.__eq__,
    "Contains": str.__contains__,
    "StartsWith": str.startswith,
    "Matches": lambda text, pattern: re.fullmatch(pattern, text, re.DOTALL) is not None,
}
_TEXT_TESTS = {name + suffix: (field, test) for name, field in TEXTS.items() for suffix, test in _TESTS.items()}


class Selector(BaseModel):
    model_config = ConfigDict(extra="allow")  # the conditions

    mask: int = 0
    instance: int | None = Field(None, ge=0)
    relations: list[Literal["child", "sibling"]] = Field([], alias="childOrSibling")
    relatives: list["Selector"] = Field([], alias="childOrSiblingSelector")


class _Place(NamedTuple):
    node: Node
    position: int
    siblings: Sequence[Node]  # with the node itself


def select(windows: Sequence[Node], selector: Selector) -> list[Node]:
    found = _matching(list(_below(windows)), selector)
    for relation, relative in zip(selector.relations, selector.relatives, strict=False):
        near = (p for place in found for p in _below(place.node.children if relation == "child" else place.siblings))
        found = _matching(list({id(place.node): place for place in near}.values()), relative)
    return [place.node for place in found]


def _below(nodes: Sequence[Node]) -> Iterator[_Place]:
    for position, node in enumerate(nodes):
        yield _Place(node, position, nodes)
        yield from _below(node.children)


def _matching(places: list[_Place], selector: Selector) -> list[_Place]:
    conditions = (selector.model_extra or {}).items()
    found = [place for place in places if all(_holds(place, name, wanted) for name, wanted in conditions)]
    return found if selector.instance is None else found[selector.instance : selector.instance + 1]


def _holds(place: _Place, name: str, wanted: Any) -> bool:
    if name in _TEXT_TESTS:
        field, test = _TEXT_TESTS[name]
        return bool(test(getattr(place.node, field), str(wanted)))
    return bool(wanted == (place.position if name == "index" else describe(place.node).get(name)))


def describe(node: Node) -> dict[str, Any]:
    """As `objInfo` gives it."""
    return {
        **{name: getattr(node, field) for name, field in FLAGS.items()},
        "bounds": node.bounds._asdict(),
        "visibleBounds": node.bounds._asdict(),
        "childCount": len(node.children),
        "className": node.kind,
        "contentDescription": node.description or None,
        "focusable": node.clickable or node.focused or node.scrollable,
        "packageName": node.package,
        "resourceName": node.resource_id or None,
        "text": node.text,
    }
