"""From an app's name to what starts it. adb does not give the names on a launcher, so packages stand in for them."""

import re

from agentlab.emulator.android.link import Link
from agentlab.emulator.tools import ToolError

LAUNCH = ("-a", "android.intent.action.MAIN", "-c", "android.intent.category.LAUNCHER")
# The names that are no part of their app's package.
PARTS = {
    "alarms": ("deskclock", "clockpackage"),
    "clock": ("deskclock", "clockpackage"),
    "files": ("documentsui", "files", "myfiles"),
    "gmail": ("gm",),
    "messages": ("messaging", "mms"),
    "notes": ("notes", "keep"),
    "phone": ("dialer",),
    "playstore": ("vending",),
}
MAX_LISTED = 40


def component(link: Link, app: str) -> str:
    listing = link.ask("cmd", "package", "query-activities", "--brief", *LAUNCH)
    found: dict[str, str] = {}
    for whole, package in re.findall(r"^\s*(([\w.]+)/\S+)\s*$", listing, re.MULTILINE):
        found.setdefault(package, whole)
    if app.strip() in found:
        return found[app.strip()]
    name = re.sub(r"\s", "", app.casefold())
    parts = PARTS.get(name, (name,))
    ending = [package for package in found if package.lower().rpartition(".")[2] in parts]
    matches = ending or [package for package in found if set(parts) & set(package.lower().split(".")[1:])]
    if len(matches) == 1:
        return found[matches[0]]
    if matches:
        raise ToolError("invalid_argument", f"{app} could be {' or '.join(matches[:MAX_LISTED])}; give the package")
    known = ", ".join(sorted(found)[:MAX_LISTED]) + ", …" * (len(found) > MAX_LISTED)
    raise ToolError("not_found", f"no app named {app}; tap its icon, or give one of {known}")
