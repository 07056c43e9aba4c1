"""The commands that touch the screen, and those that describe the phone."""

import io
import re
from typing import TYPE_CHECKING

from agentlab.emulator.device import Button
from agentlab.emulator.screen.dumps import to_xml
from agentlab.emulator.shell.app_commands import ACTIVITY, packages, permissions
from agentlab.emulator.shell.context import Command, Context, Failure, lines, usage
from agentlab.emulator.values import DAYS

if TYPE_CHECKING:
    from agentlab.emulator.gui import SimulatedDevice

PROPERTIES = {
    "ro.build.version.release": "14",
    "ro.build.version.sdk": "34",
    "ro.product.brand": "agentlab",
    "ro.product.cpu.abi": "arm64-v8a",
    "ro.product.device": "simulated",
    "ro.product.model": "Simulated",
    "ro.product.name": "simulated",
    "ro.serialno": "simulated",
    "sys.boot_completed": "1",
}
BUTTONS: dict[str, Button] = {
    "back": "back",
    "home": "home",
    "enter": "enter",
    "menu": "menu",
    "recent": "menu",
    "app_switch": "menu",
}
KEY_CODES = {"3": "home", "4": "back", "66": "enter", "67": "del", "82": "menu", "187": "app_switch", "224": "wakeup"}
LONG_PRESS = 0.4  # seconds
MAX_SLEEP = 3600


def press_key(device: "SimulatedDevice", key: str) -> bool:
    """By its code or its name. False for a key that the simulated phone lacks."""
    name = KEY_CODES.get(key, key.lower().removeprefix("keycode_"))
    if name in BUTTONS:
        device.press(BUTTONS[name])
    elif name in ("del", "delete"):
        device.backspace()
    return name in (*BUTTONS, "del", "delete", "wakeup")


def stroke(device: "SimulatedDevice", x: int, y: int, x2: int, y2: int, seconds: float) -> None:
    """A finger that goes down at one point and comes up at another, or at the same."""
    if (x, y) != (x2, y2):
        device.drag(x, y, x2, y2)
    elif seconds >= LONG_PRESS:
        device.long_press(x, y, seconds)
    else:
        device.tap(x, y)


def png(device: "SimulatedDevice") -> bytes:
    device.screenshot().save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def _number(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]*)?", text):
        raise Failure(f"{text!r} is not a number from 0 to 999999")
    return float(text)


def input_(context: Context, arguments: list[str]) -> str:
    device = context.device
    match arguments:
        case ["tap", x, y]:
            device.tap(int(_number(x)), int(_number(y)))
        case ["swipe" | "draganddrop", *numbers] if len(numbers) in (4, 5):
            a, b, c, d, *milliseconds = (int(_number(text)) for text in numbers)
            stroke(device, a, b, c, d, sum(milliseconds) / 1000)
        case ["text", text]:
            device.type(text.replace("%s", " "), False)
        case ["keyevent", *keys] if keys:
            for key in keys:
                if key != "--longpress" and not press_key(device, key):
                    raise Failure(f"no key {key}; the keys are BACK, HOME, MENU, ENTER and DEL")
        case _:
            raise usage("input tap X Y; input swipe X Y X2 Y2 [MS]; input text TEXT; input keyevent KEY")
    return ""


def dumpsys(context: Context, arguments: list[str]) -> str:
    device = context.device
    match arguments:
        case ["window", *_]:
            return f"  mCurrentFocus=Window{{1 u0 {device.foreground}/{ACTIVITY}}}\n"
        case ["activity", *_]:
            return f"  mResumedActivity: ActivityRecord{{1 u0 {device.foreground}/{ACTIVITY} t1}}\n"
        case ["display"]:
            return "  DisplayViewport{{valid=true, orientation=0, deviceWidth={}, deviceHeight={}}}\n".format(
                *device.size
            )
        case ["battery"]:
            return f"Current Battery Service state:\n  level: {device.phone.setting('battery') or 0}\n  scale: 100\n"
        case ["power"]:
            saver = "ON" if device.phone.setting("saver") else "OFF"
            return (
                f"  mWakefulness=Awake\n  mHoldingDisplaySuspendBlocker=true\n  Battery Saver is currently: {saver}\n"
            )
        case ["bluetooth_manager"]:
            enabled, state = ("true", "ON") if device.phone.setting("bluetooth") else ("false", "OFF")
            return f"Bluetooth Status\n  enabled: {enabled}\n  state: {state}\n"
        case ["audio"]:
            mode = "SILENT" if device.phone.setting("silent") else "NORMAL"
            return f"Ringer mode: \n- mode (internal) = {mode}\n- mode (external) = {mode}\n"
        case ["package", package] if package in packages(context):
            app, names = permissions(context, package)
            granted = str(bool(app) and device.phone.get("permissions", app)["value"]).lower()
            facts = ["versionCode=1 targetSdk=34", "versionName=1.0", *(f"{n}: granted={granted}" for n in names)]
            return lines([f"Package [{package}]:", *(f"  {fact}" for fact in facts)])
    raise usage("dumpsys window|activity|display|battery|power|audio|bluetooth_manager; dumpsys package PACKAGE")


def getprop(context: Context, arguments: list[str]) -> str:
    if arguments:
        return lines([PROPERTIES.get(arguments[0], "".join(arguments[1:2]))])
    return lines([f"[{name}]: [{value}]" for name, value in PROPERTIES.items()])


def wm(context: Context, arguments: list[str]) -> str:
    if arguments != ["size"]:
        raise usage("wm size")
    return "Physical size: {}x{}\n".format(*context.device.size)


def ime(context: Context, arguments: list[str]) -> str:
    if arguments[:1] != ["list"]:
        raise usage("ime list")
    return "com.android.inputmethod.latin/.LatinIME\n"


def screencap(context: Context, arguments: list[str]) -> str:
    if len(paths := [argument for argument in arguments if argument != "-p"]) != 1:
        raise usage("screencap -p FILE")
    context.files.write(paths[0], png(context.device))
    return ""


def uiautomator(context: Context, arguments: list[str]) -> str:
    if arguments[:1] != ["dump"] or len(arguments) > 2:
        raise usage("uiautomator dump [FILE]")
    path = "".join(arguments[1:]) or "/sdcard/window_dump.xml"
    context.files.write(path, to_xml(context.device.windows()).encode())
    return f"UI hierchary dumped to: {path}\n"  # Android's spelling, which scripts look for


def sleep(context: Context, arguments: list[str]) -> str:
    if len(arguments) != 1 or (seconds := _number(arguments[0])) > MAX_SLEEP:
        raise usage(f"sleep SECONDS, {MAX_SLEEP} at most")
    context.device.wait(seconds)
    return ""


def date(context: Context, arguments: list[str]) -> str:
    minutes, seconds = divmod(int(context.device.phone.now), 60)
    return f"{DAYS[minutes // 1440 % 7][:3]} {minutes // 60 % 24:02}:{minutes % 60:02}:{seconds:02}\n"


COMMANDS: dict[str, Command] = {
    **{command.__name__: command for command in (date, dumpsys, getprop, ime, screencap, sleep, uiautomator, wm)},
    "id": lambda *_: "uid=2000(shell) gid=2000(shell)\n",
    "input": input_,
    "whoami": lambda *_: "shell\n",
}
