"""The JSON-RPC methods of uiautomator2's server that a served phone answers, and their selectors.

Pinching, rotation, toasts and uiautomator2's input method are not among them.
"""

import base64
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, validate_call

from agentlab.emulator.apps import CORE_APPS
from agentlab.emulator.phone import Faults, Phone
from agentlab.emulator.screen.dumps import to_xml
from agentlab.emulator.screen.nodes import Node
from agentlab.emulator.served.phone import DUMP, Packed, ServedPhone, pack_evidence, unpack_state
from agentlab.emulator.shell.commands import PROPERTIES, press_key
from agentlab.emulator.tools import ToolError
from agentlab.episode import Action, Observation
from agentlab.errors import unknown

Function = TypeVar("Function", bound=Callable[..., Any])
Pixel = Annotated[float, Field(ge=0, le=100_000)]
Text = Annotated[str, Field(max_length=100_000)]

PARSE_ERROR, INVALID_REQUEST, NO_METHOD, INVALID_PARAMS, REFUSED = -32700, -32600, -32601, -32602, -32001
DOWN, UP = 0, 1
STEP = 0.005  # seconds
MAX_SWIPES = 100

METHODS: dict[str, Callable[..., Any]] = {}
APPS = {app.name: app for app in CORE_APPS}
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


def _select(phone: ServedPhone, selector: Selector) -> list[Node]:
    found = _matching(list(_below(phone.windows())), selector)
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
    return bool(wanted == (place.position if name == "index" else _describe(place.node).get(name)))


def _describe(node: Node) -> dict[str, Any]:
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


class NoSuchObject(Exception):
    pass


def method(*names: str) -> Callable[[Function], Function]:
    """Offer a function under these names. Its first parameter is the phone, and the others are validated."""

    def register(function: Function) -> Function:
        METHODS.update(dict.fromkeys(names, validate_call(config=ConfigDict(arbitrary_types_allowed=True))(function)))
        return function

    return register


def answer(phone: ServedPhone, name: str, params: Any) -> dict[str, Any]:
    """The `result` or the `error` of a JSON-RPC reply."""
    if (function := METHODS.get(name)) is None or (phone.stock and name.startswith("agentlab.")):
        return rpc_error(NO_METHOD, f"method not found: a served phone has no {name[:100]}")
    if not isinstance(params := params or [], list | dict):
        return rpc_error(INVALID_PARAMS, "params must be a list or an object")
    try:
        return {"result": function(phone, *params) if isinstance(params, list) else function(phone, **params)}
    except ValidationError as error:
        first = error.errors()[0]
        return rpc_error(INVALID_PARAMS, f"{name}: parameter {'.'.join(map(str, first['loc']))}: {first['msg']}")
    except re.error as error:
        return rpc_error(INVALID_PARAMS, f"{name}: not a regular expression: {error}")
    except NoSuchObject as error:
        return rpc_error(REFUSED, f"androidx.test.uiautomator.UiObjectNotFoundException: {error}")
    except ToolError as error:
        return rpc_error(REFUSED, f"{name}: {error}")


def rpc_error(code: int, message: str) -> dict[str, Any]:
    return {"error": {"code": code, "message": message}}


def _first(phone: ServedPhone, selector: Selector) -> Node:
    if not (nodes := _select(phone, selector)):
        raise NoSuchObject(selector.model_extra)
    return nodes[0]


@method("deviceInfo")
def device_info(phone: ServedPhone) -> dict[str, Any]:
    width, height = phone.device.size
    return {
        "currentPackageName": phone.device.foreground,
        "displayWidth": width,
        "displayHeight": height,
        "displaySizeDpX": width,
        "displaySizeDpY": height,
        "displayRotation": 0,
        "naturalOrientation": True,
        "productName": PROPERTIES["ro.product.name"],
        "screenOn": phone.screen_on,
        "sdkInt": int(PROPERTIES["ro.build.version.sdk"]),
    }


@method(DUMP)
def dump(phone: ServedPhone, compressed: bool = False, max_depth: int = 50, root_in_active: bool = False) -> str:
    return to_xml(phone.windows(), phone.second_display, ordered=not phone.stock) if phone.screen_on else to_xml()


@method("takeScreenshot")
def screenshot(phone: ServedPhone, scale: float = 1, quality: Annotated[int, Field(ge=0, le=100)] = 80) -> str:
    phone.device.screenshot().convert("RGB").save(file := io.BytesIO(), "JPEG", quality=quality)
    return base64.b64encode(file.getvalue()).decode()


@method("click")
def click(phone: ServedPhone, x: Pixel, y: Pixel, milliseconds: int | None = None) -> bool:
    if milliseconds is None:
        phone.finger.tap((int(x), int(y)))
    else:
        phone.device.long_press(int(x), int(y), milliseconds / 1000)
    return True


@method("injectInputEvent")
def inject_event(phone: ServedPhone, action: int, x: Pixel, y: Pixel, meta: int = 0) -> bool:
    if action in (DOWN, UP):
        (phone.finger.down if action == DOWN else phone.finger.up)((int(x), int(y)))
    return True


@method("swipe", "drag")
def swipe(phone: ServedPhone, x: Pixel, y: Pixel, x2: Pixel, y2: Pixel, steps: int) -> bool:
    phone.device.stroke(int(x), int(y), int(x2), int(y2), steps * STEP)
    return True


@method("swipePoints")
def swipe_points(phone: ServedPhone, points: Annotated[list[Pixel], Field(min_length=4)], steps: int) -> bool:
    return swipe(phone, points[0], points[1], points[-2], points[-1], steps)


@method("pressKey", "pressKeyCode")
def press(phone: ServedPhone, key: str | int, meta: int = 0) -> bool:
    return press_key(phone.device, str(key))


@method("openNotification", "openQuickSettings")
def open_shade(phone: ServedPhone) -> bool:
    phone.device.pull_shade()
    return True


@method("wakeUp")
def wake(phone: ServedPhone) -> None:
    phone.screen_on = True


@method("sleep")
def sleep(phone: ServedPhone) -> None:
    phone.screen_on = False


@method("getLastToast", "clearLastToast")
def toast(phone: ServedPhone) -> None:
    """The simulated phone shows none."""


@method("setClipboard")
def set_clipboard(phone: ServedPhone, label: str | None, text: Text) -> None:
    phone.clipboard = text


@method("getClipboard")
def get_clipboard(phone: ServedPhone) -> str | None:
    return phone.clipboard


@method("pasteClipboard")
def paste(phone: ServedPhone) -> None:
    if phone.device.focused_text is not None:
        phone.device.type(phone.clipboard or "", False)


@method("clearInputText")
def clear_input(phone: ServedPhone) -> None:
    if phone.device.focused_text is not None:
        phone.device.type("", True)


@method("exist", "waitForExists")
def exists(phone: ServedPhone, selector: Selector, milliseconds: int = 0) -> bool:
    """A simulated screen does not change by itself, so there is nothing to wait for."""
    return bool(_select(phone, selector))


@method("waitUntilGone")
def gone(phone: ServedPhone, selector: Selector, milliseconds: int = 0) -> bool:
    return not _select(phone, selector)


@method("count")
def count(phone: ServedPhone, selector: Selector) -> int:
    return len(_select(phone, selector))


@method("objInfo")
def info(phone: ServedPhone, selector: Selector) -> dict[str, Any]:
    return _describe(_first(phone, selector))


@method("objInfoOfAllInstances")
def infos(phone: ServedPhone, selector: Selector) -> list[dict[str, Any]]:
    return [_describe(node) for node in _select(phone, selector)]


@method("getText")
def get_text(phone: ServedPhone, selector: Selector) -> str:
    return _first(phone, selector).text


@method("setText", "clearTextField")
def set_text(phone: ServedPhone, selector: Selector, text: Text = "") -> bool:
    if not (node := _first(phone, selector)).kind.endswith("EditText"):
        return False
    if not node.focused:
        phone.device.tap(*node.bounds.centre)
    phone.device.type(text, True)
    return True


def _scroll(phone: ServedPhone, selector: Selector, vertical: bool, sign: int) -> bool:
    """Whether the list moved."""
    node = _first(phone, selector)
    x, y = node.bounds.centre
    reach = sign * (node.bounds.bottom - node.bounds.top) // 4
    if vertical and node.scrollable:
        phone.device.drag(x, y + reach, x, y - reach)
    return _select(phone, selector)[:1] not in ([node], [])


@method("scrollForward", "flingForward")
def scroll_forward(phone: ServedPhone, selector: Selector, vertical: bool, steps: int = 0) -> bool:
    return _scroll(phone, selector, vertical, 1)


@method("scrollBackward", "flingBackward")
def scroll_backward(phone: ServedPhone, selector: Selector, vertical: bool, steps: int = 0) -> bool:
    return _scroll(phone, selector, vertical, -1)


@method("scrollToEnd", "flingToEnd")
def to_end(phone: ServedPhone, selector: Selector, vertical: bool, swipes: int = MAX_SWIPES, steps: int = 0) -> bool:
    return not all(_scroll(phone, selector, vertical, 1) for _ in range(min(swipes, MAX_SWIPES)))


@method("scrollToBeginning", "flingToBeginning")
def to_top(phone: ServedPhone, selector: Selector, vertical: bool, swipes: int = MAX_SWIPES, steps: int = 0) -> bool:
    return not all(_scroll(phone, selector, vertical, -1) for _ in range(min(swipes, MAX_SWIPES)))


@method("scrollTo")
def scroll_to(phone: ServedPhone, selector: Selector, target: Selector, vertical: bool) -> bool:
    if not _select(phone, target):
        to_top(phone, selector, vertical)
    for _ in range(MAX_SWIPES):
        if _select(phone, target) or not _scroll(phone, selector, vertical, 1):
            break
    return bool(_select(phone, target))


# The methods that no real phone has, through which a task is set up and judged. No shell command reaches them.


def _apps(names: list[str]) -> list[str]:
    if others := [name for name in names if name not in APPS]:
        raise unknown("app", others[0], APPS)
    return list(dict.fromkeys(names))


@method("agentlab.served")
def served(phone: ServedPhone) -> bool:
    return True


@method("agentlab.load")
def load(
    phone: ServedPhone,
    apps: Annotated[list[str], AfterValidator(_apps)],
    state: Packed,
    seed: int,
    faults: Faults,
    user: list[str],
) -> None:
    phone.load(Phone([APPS[name] for name in apps], unpack_state(state), seed=seed, faults=faults, user=user))


@method("agentlab.step")
def step(phone: ServedPhone, action: Action) -> dict[str, Any]:
    return asdict(phone.device.step(action))


@method("agentlab.note")
def note(phone: ServedPhone, action: Action, observation: Observation) -> None:
    phone.device.note(action, observation)


@method("agentlab.wait")
def wait(phone: ServedPhone, seconds: Annotated[float, Field(ge=0, le=86_400)]) -> None:
    phone.device.wait(seconds)


@method("agentlab.evidence")
def evidence(phone: ServedPhone) -> dict[str, Any]:
    return pack_evidence(phone.device.evidence())
