"""The JSON-RPC methods of uiautomator2's server that a served phone answers."""

import base64
import io
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, Field, validate_call

from agentlab.emulator.screen.dumps import to_xml
from agentlab.emulator.screen.nodes import Node
from agentlab.emulator.served.phone import DUMP, ServedPhone
from agentlab.emulator.served.selectors import Selector, describe, select
from agentlab.emulator.shell.device_commands import PROPERTIES, press_key, stroke

Function = TypeVar("Function", bound=Callable[..., Any])
Pixel = Annotated[float, Field(ge=0, le=100_000)]
Text = Annotated[str, Field(max_length=100_000)]

DOWN, UP = 0, 1
STEP = 0.005  # seconds
MAX_SWIPES = 100

METHODS: dict[str, Callable[..., Any]] = {}


class NoSuchObject(Exception):
    pass


def method(*names: str, table: dict[str, Callable[..., Any]] = METHODS) -> Callable[[Function], Function]:
    """Offer a function under these names. Its first parameter is the phone, and the others are validated."""

    def register(function: Function) -> Function:
        table.update(dict.fromkeys(names, validate_call(config=ConfigDict(arbitrary_types_allowed=True))(function)))
        return function

    return register


def _all(phone: ServedPhone, selector: Selector) -> list[Node]:
    return select(phone.windows(), selector)


def _first(phone: ServedPhone, selector: Selector) -> Node:
    if not (nodes := _all(phone, selector)):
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
    stroke(phone.device, int(x), int(y), int(x2), int(y2), steps * STEP)
    return True


@method("swipePoints")
def swipe_points(phone: ServedPhone, points: Annotated[list[Pixel], Field(min_length=4)], steps: int) -> bool:
    return swipe(phone, points[0], points[1], points[-2], points[-1], steps)


@method("pressKey", "pressKeyCode")
def press(phone: ServedPhone, key: str | int, meta: int = 0) -> bool:
    return press_key(phone.device, str(key))


@method("openNotification", "openQuickSettings")
def open_shade(phone: ServedPhone) -> bool:
    width, height = phone.device.size
    phone.device.drag(width // 2, 0, width // 2, height // 2)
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
    return bool(_all(phone, selector))


@method("waitUntilGone")
def gone(phone: ServedPhone, selector: Selector, milliseconds: int = 0) -> bool:
    return not _all(phone, selector)


@method("count")
def count(phone: ServedPhone, selector: Selector) -> int:
    return len(_all(phone, selector))


@method("objInfo")
def info(phone: ServedPhone, selector: Selector) -> dict[str, Any]:
    return describe(_first(phone, selector))


@method("objInfoOfAllInstances")
def infos(phone: ServedPhone, selector: Selector) -> list[dict[str, Any]]:
    return [describe(node) for node in _all(phone, selector)]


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
    return _all(phone, selector)[:1] not in ([node], [])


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
    if not _all(phone, target):
        to_top(phone, selector, vertical)
    for _ in range(MAX_SWIPES):
        if _all(phone, target) or not _scroll(phone, selector, vertical, 1):
            break
    return bool(_all(phone, target))
