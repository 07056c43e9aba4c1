"""The commands that list, start and stop apps, and grant their permissions."""

from agentlab.emulator.shell.context import Command, Context, Failure, lines, options, usage
from agentlab.emulator.state import copy_state
from agentlab.episode import Action, Call, Observation

ACTIVITY = ".MainActivity"  # every app's only one
PERMISSIONS = {
    "contacts": ("READ_CONTACTS", "WRITE_CONTACTS"),
    "messages": ("READ_SMS", "SEND_SMS"),
    "calendar": ("READ_CALENDAR", "WRITE_CALENDAR"),
    "alarms": ("SCHEDULE_EXACT_ALARM",),
    "notes": ("READ_EXTERNAL_STORAGE", "WRITE_EXTERNAL_STORAGE"),
}


def packages(context: Context) -> list[str]:
    return sorted(set(context.device.packages.values()))


def _installed(context: Context, package: str) -> str:
    if package not in packages(context):
        raise Failure(f"unknown package: {package}")
    return package


def permissions(context: Context, package: str) -> tuple[str, list[str]]:
    """The app's key in the phone's table of permissions, and the names that Android has for that one switch."""
    guarded = context.device.phone.state.get("permissions", {})
    apps = (name.lower() for name, known in context.device.packages.items() if known == package)
    app = next((name for name in apps if name in guarded), "")
    return app, [f"android.permission.{name}" for name in PERMISSIONS.get(app, ())]


def _permit(context: Context, package: str, permission: str, granted: bool) -> str:
    app, names = permissions(context, _installed(context, package))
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
            found = [] if given.keys() & {"-3", "-d"} else packages(context)
            return lines([f"package:{package}" for package in found if all(part in package for part in parts)])
        case ["path", package]:
            return f"package:/system/app/{_installed(context, package)}/base.apk\n"
        case ["grant" | "revoke" as verb, package, permission]:
            return _permit(context, package, permission, verb == "grant")
        case ["query-activities", *_]:
            rows = [f"  Activity #{i}:\n    {package}/{ACTIVITY}" for i, package in enumerate(packages(context))]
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
            if package in packages(context):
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
    rows = [
        f"u0_a{i} {1000 + i} 1 0 0 0 0 S {p}" for i, p in enumerate(packages(context)) if p == context.device.foreground
    ]
    return lines(["USER PID PPID VSZ RSS WCHAN ADDR S NAME", *rows])


COMMANDS: dict[str, Command] = {"am": am, "pm": pm, "monkey": monkey, "ps": ps}
