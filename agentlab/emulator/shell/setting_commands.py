"""`settings`, and the services that switch what it shows."""

from agentlab.emulator.shell.app_commands import am, pm
from agentlab.emulator.shell.context import Command, Context, Failure, lines, options, usage, whole
from agentlab.emulator.shell.keys import KEYS, MAX_BRIGHTNESS, from_percent, to_percent

NAMESPACES = ("system", "secure", "global")
NAMES = {(key.namespace, key.name): name for name, key in KEYS.items()}
MAXIMA = {"brightness": MAX_BRIGHTNESS, "volume": 100}
MAX_KEYS = 500
MAX_LENGTH = 1000  # of a key, and of a value
# Each service's command, with the setting that it switches and its words for on and off.
SWITCHES = {
    "svc wifi": ("wifi", "enable", "disable"),
    "svc bluetooth": ("bluetooth", "enable", "disable"),
    "cmd wifi set-wifi-enabled": ("wifi", "enabled", "disabled"),
    "cmd wifi": ("hotspot", "start-softap", "stop-softap"),
    "cmd bluetooth_manager": ("bluetooth", "enable", "disable"),
    "cmd connectivity airplane-mode": ("airplane", "enable", "disable"),
    "cmd location set-location-enabled": ("location", "true", "false"),
    "cmd power set-mode": ("saver", "1", "0"),
    "cmd audio set-ringer-mode": ("silent", "SILENT", "NORMAL"),
}
VOLUME = "cmd media_session volume [--stream 3] --get|--set LEVEL"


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


COMMANDS: dict[str, Command] = {"settings": settings, "svc": svc, "cmd": cmd}
