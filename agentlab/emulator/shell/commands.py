"""Android's own commands: those for apps, the screen and the settings, and those that describe the phone.

A write calls one of the phone's tools, and a read meets no fault. On Android, `settings put` only stores most keys, and
a service is needed to switch anything. Here both do, except on a stock phone.
"""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from agentlab.emulator.gui.touchscreen import Touchscreen
from agentlab.emulator.phone import copy_state
from agentlab.emulator.screen.device import Button
from agentlab.emulator.screen.dumps import to_xml
from agentlab.emulator.shell.files import Failure, Files, lines, options, usage, whole
from agentlab.emulator.shell.keys import KEYS, MAX_BRIGHTNESS, SWITCHES, from_percent, to_percent
from agentlab.emulator.tools import DAYS
from agentlab.episode import Action, Call, Observation

ACTIVITY = ".MainActivity"  # every app's only one
PERMISSIONS = {
    "contacts": ("READ_CONTACTS", "WRITE_CONTACTS"),
    "messages": ("READ_SMS", "SEND_SMS"),
    "calendar": ("READ_CALENDAR", "WRITE_CALENDAR"),
    "alarms": ("SCHEDULE_EXACT_ALARM",),
    "notes": ("READ_EXTERNAL_STORAGE", "WRITE_EXTERNAL_STORAGE"),
}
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
MAX_SLEEP = 3600
NAMESPACES = ("system", "secure", "global")
NAMES = {(key.namespace, key.name): name for name, key in KEYS.items()}
MAXIMA = {"brightness": MAX_BRIGHTNESS, "volume": 100}
MAX_KEYS = 500
MAX_LENGTH = 1000  # of a key, and of a value
VOLUME = "cmd media_session volume [--stream 3] --get|--set LEVEL"


@dataclass
class Context:
    device: Touchscreen
    files: Files
    stock: bool = False  # whether `settings put` only stores the keys that Android only stores
    settings: dict[tuple[str, str], str] = field(default_factory=dict)  # those that the phone does not follow

    def call(self, tool: str, /, **arguments: Any) -> str:
        """Change the phone through one of its tools, so that rules, faults and the verifier all apply."""
        seen = self.device.phone.step(Action(tool, arguments))
        if seen.error:
            raise Failure(seen.text)
        return ""


# Apps and their permissions.


def _packages(context: Context) -> list[str]:
    return sorted(set(context.device.packages.values()))


def _installed(context: Context, package: str) -> str:
    if package not in _packages(context):
        raise Failure(f"unknown package: {package}")
    return package


def _permissions(context: Context, package: str) -> tuple[str, list[str]]:
    """The app's key in the phone's table of permissions, and the names that Android has for that one switch."""
    guarded = context.device.phone.state.get("permissions", {})
    apps = (name.lower() for name, known in context.device.packages.items() if known == package)
    app = next((name for name in apps if name in guarded), "")
    return app, [f"android.permission.{name}" for name in PERMISSIONS.get(app, ())]


def _permit(context: Context, package: str, permission: str, granted: bool) -> str:
    app, names = _permissions(context, _installed(context, package))
    if permission not in names:
        raise Failure(f"{package} has not requested {permission}; it has {', '.join(names) or 'none'}")
    if granted:
        return context.call("request_permission", app=app)
    # No tool revokes, so the change and its record are made here, where the verifier still sees both.
    phone = context.device.phone
    had, phone.state = phone.get("permissions", app)["value"], copy_state(phone.state)
    phone.update("permissions", app, value=False)
    phone.calls.append(Call(Action("revoke_permission", {"app": app}), Observation("revoked"), wrote=had))
    return ""


def pm(context: Context, arguments: list[str]) -> str:
    match arguments:
        case ["list", "packages", *rest]:
            given, parts = options([word for word in rest if word], "3sedu", ["--user"])
            found = [] if given.keys() & {"-3", "-d"} else _packages(context)
            return lines([f"package:{package}" for package in found if all(part in package for part in parts)])
        case ["path", package]:
            return f"package:/system/app/{_installed(context, package)}/base.apk\n"
        case ["grant" | "revoke" as verb, package, permission]:
            return _permit(context, package, permission, verb == "grant")
        case ["query-activities", *_]:
            rows = [f"  Activity #{i}:\n    {package}/{ACTIVITY}" for i, package in enumerate(_packages(context))]
            return lines([f"{len(rows)} activities found:", *rows])
    raise usage("pm list packages [TEXT]; pm path PACKAGE; pm grant|revoke PACKAGE PERMISSION")


def _start(context: Context, arguments: list[str]) -> str:
    given, rest = options(arguments, "WS", ["-a", "-c", "-n", "-p", "-d", "-f", "--user"])
    target = given.get("-n") or given.get("-p") or "".join(rest[:1])
    if given.get("-c") == "android.intent.category.HOME":
        context.device.press("home")
    elif target or given.get("-a", "").startswith("android.settings."):
        package = _installed(context, target.partition("/")[0] or "com.android.settings")
        if "-S" in given:
            context.device.stop(package)
        context.device.open(package)
    else:
        raise Failure("Activity not started, unable to resolve Intent")
    return f"Starting: Intent {{ {f'cmp={target}' if target else 'act=' + given.get('-a', '')} }}\n"


def am(context: Context, arguments: list[str]) -> str:
    match arguments:
        case ["start" | "start-activity", *rest] if rest:
            return _start(context, rest)
        case ["force-stop", package]:
            if package in _packages(context):
                context.device.stop(package)
            return ""
    raise usage("am start [-S] -n PACKAGE/ACTIVITY; am start -a android.settings.SETTINGS; am force-stop PACKAGE")


def monkey(context: Context, arguments: list[str]) -> str:
    given, count = options(arguments, "v", ["-p", "-c"])
    if "-p" not in given or count != ["1"]:
        raise usage("monkey -p PACKAGE 1")
    context.device.open(_installed(context, given["-p"]))
    return "Events injected: 1\n"


def ps(context: Context, arguments: list[str]) -> str:
    """Only the app in front counts as running."""
    running = [(i, package) for i, package in enumerate(_packages(context)) if package == context.device.foreground]
    rows = [f"u0_a{i} {1000 + i} 1 0 0 0 0 S {package}" for i, package in running]
    return lines(["USER PID PPID VSZ RSS WCHAN ADDR S NAME", *rows])


# The screen, and facts about the phone.


def press_key(device: Touchscreen, key: str) -> bool:
    """By its code or its name. False for a key that the simulated phone lacks."""
    name = KEY_CODES.get(key, key.lower().removeprefix("keycode_"))
    if name in BUTTONS:
        device.press(BUTTONS[name])
    elif name in ("del", "delete"):
        device.backspace()
    return name in (*BUTTONS, "del", "delete", "wakeup")


def png(device: Touchscreen) -> bytes:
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
            device.stroke(a, b, c, d, sum(milliseconds) / 1000)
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
            width, height = device.size
            return f"  DisplayViewport{{valid=true, orientation=0, deviceWidth={width}, deviceHeight={height}}}\n"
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
        case ["package", package] if package in _packages(context):
            app, names = _permissions(context, package)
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


# `settings`, and the services that switch what it shows.


def _shown(context: Context) -> dict[tuple[str, str], str]:
    return _states(context) | context.settings


def _states(context: Context) -> dict[tuple[str, str], str]:
    shown = {}
    for place, name in NAMES.items():
        if (value := context.device.phone.setting(name)) is not None:
            words = KEYS[name].on if value else KEYS[name].off
            shown[place] = str(from_percent(value, MAXIMA[name])) if name in MAXIMA else words[0]
    return shown


def _put(context: Context, place: tuple[str, str], value: str) -> str:
    if (name := NAMES.get(place)) is None or (context.stock and not KEYS[name].acts):
        if max(len(place[1]), len(value)) > MAX_LENGTH or len({*context.settings, place}) > MAX_KEYS:
            raise Failure(f"at most {MAX_KEYS} keys, and {MAX_LENGTH} characters in a key or a value")
        context.settings[place] = value
        if _states(context).get(place) == value:
            del context.settings[place]  # it agrees with its service again
        return ""
    return _set(context, name, value)


def _set(context: Context, name: str, value: str) -> str:
    if name in MAXIMA:
        return context.call(f"set_{name}", level=to_percent(whole(value, 0, MAXIMA[name]), MAXIMA[name]))
    if value not in (key := KEYS[name]).on + key.off:
        raise Failure(f"{key.name} is {key.on[0]} for on and {key.off[0]} for off, not {value!r}")
    return context.call("switch", name=name, on=value in key.on)


def settings(context: Context, arguments: list[str]) -> str:
    match arguments[2:] if arguments[:1] == ["--user"] else arguments:
        case ["get", namespace, key] if namespace in NAMESPACES:
            return lines([_shown(context).get((namespace, key), "null")])
        case ["list", namespace] if namespace in NAMESPACES:
            return lines(sorted(f"{key}={v}" for (space, key), v in _shown(context).items() if space == namespace))
        case ["put", namespace, key, value] if namespace in NAMESPACES:
            return _put(context, (namespace, key), value)
        case ["delete", namespace, key] if namespace in NAMESPACES:
            if (namespace, key) in NAMES:
                raise Failure(f"{key} cannot be deleted")
            return f"Deleted {int(context.settings.pop((namespace, key), None) is not None)} rows\n"
    raise usage("settings get|put|delete|list system|secure|global [KEY [VALUE]]")


def _switch(context: Context, words: list[str]) -> str:
    for command, (name, on, off) in SWITCHES.items():
        start = command.split()
        if words[: len(start) + 1] in ([*start, on], [*start, off]):
            return context.call("switch", name=name, on=words[len(start)] == on)
    forms = [f"{command} {on}|{off}" for command, (_, on, off) in SWITCHES.items()]
    raise usage("; ".join(form for form in (*forms, VOLUME) if form.startswith(words[0])))


def svc(context: Context, arguments: list[str]) -> str:
    return _switch(context, ["svc", *arguments])


def cmd(context: Context, arguments: list[str]) -> str:
    setting = context.device.phone.setting
    match arguments:
        case ["package" | "activity" | "settings" as service, *rest]:
            return {"package": pm, "activity": am, "settings": settings}[service](context, rest)
        case ["connectivity", "airplane-mode"]:
            return "enabled\n" if _shown(context).get(KEYS["airplane"][:2]) == "1" else "disabled\n"  # as Android does
        case ["location", "is-location-enabled"]:
            return "true\n" if setting("location") else "false\n"
        case ["wifi", "status"]:
            return f"Wifi is {'enabled' if setting('wifi') else 'disabled'}\n"
        case ["media_session", "volume", *rest] if setting("volume") is not None:
            given, _ = options([word for word in rest if word not in ("--get", "--show")], valued=["--stream", "--set"])
            if given.get("--stream", "3") != "3":
                raise usage(VOLUME)
            if "--set" in given:
                _set(context, "volume", given["--set"])
            return f"[V] volume is {setting('volume')} in range [0..{MAXIMA['volume']}]\n" * ("--get" in rest)
    return _switch(context, ["cmd", *arguments])


ANDROID_COMMANDS: dict[str, Callable[[Context, list[str]], str]] = {
    **{each.__name__: each for each in (am, pm, monkey, ps, settings, svc, cmd)},
    **{each.__name__: each for each in (date, dumpsys, getprop, ime, screencap, sleep, uiautomator, wm)},
    "id": lambda *_: "uid=2000(shell) gid=2000(shell)\n",
    "input": input_,
    "whoami": lambda *_: "shell\n",
}
