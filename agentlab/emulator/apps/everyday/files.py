from typing import Annotated, Literal

from agentlab.emulator.apps.everyday.common import create, named, online
from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App, ToolError
from agentlab.emulator.values import AnyCase, Text, listing
from agentlab.episode import Record

Folder = Annotated[Literal["downloads", "documents", "desktop", "archive"], AnyCase]

app = App("files", files={}, cloud={}, quota={"cloud": {"files": 100}})


def _unlocked(phone: Phone, name: str) -> tuple[str, Record]:
    key, file = named(phone, "files", name)
    if file["pin"]:
        raise ToolError("permission_denied", f"{key} needs the user's PIN")
    return key, file


@app.reads
def list_files(phone: Phone, folder: Folder) -> str:
    """List the names of the files in a folder."""
    return listing(str(name) for name, file in phone.state["files"].items() if file["folder"] == folder)


@app.reads
def read_file(phone: Phone, name: Text) -> str:
    """Read a file's text."""
    return _unlocked(phone, name)[1]["text"]


@app.reads
def list_cloud(phone: Phone) -> str:
    """List the files that have a backup in the cloud."""
    return listing(map(str, phone.state["cloud"]))


@app.writes
def back_up(phone: Phone, name: Text) -> str:
    """Start to copy a file to the cloud. A full cloud drops it."""
    online(phone, "cloud")
    key, file = _unlocked(phone, name)
    if key in phone.state["cloud"] or len(phone.state["cloud"]) < phone.get("quota", "cloud")["files"]:
        phone.state["cloud"][key] = {"name": key, "text": file["text"]}
    return "started"


@app.writes
def move_file(phone: Phone, name: Text, folder: Folder) -> str:
    """Move a file to another folder."""
    phone.update("files", named(phone, "files", name)[0], folder=folder)
    return "ok"


@app.writes
def rename_file(phone: Phone, name: Text, to: Text) -> str:
    """Give a file another name. Names are unique."""
    key, file = named(phone, "files", name)
    phone.remove("files", key)
    create(phone, "files", to, **file)
    return "ok"


@app.writes
def unlock_file(phone: Phone, name: Text, pin: Text) -> str:
    """Take the lock off a file."""
    key, file = named(phone, "files", name)
    if file["pin"] not in ("", pin):
        raise ToolError("permission_denied", "wrong PIN")
    phone.update("files", key, pin="")
    return "ok"


@app.writes
def delete_file(phone: Phone, name: Text) -> str:
    """Delete a file for good. A backup in the cloud stays."""
    phone.remove("files", _unlocked(phone, name)[0])
    return "ok"
