"""The suite `desktop`: files, text and settings, in a real editor, file manager and terminal.

Every task starts with the same kind of home. It passes when the agent has stopped, the home is as the goal asks, and
nothing else in it or in the editor's preferences has changed. Each has a solver for the GUI, and most have a command.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from shlex import quote

from agentlab.emulator.desktop import Desktop, Home
from agentlab.episode import Action, Verdict
from agentlab.tasks.core.world import EVENTS, ITEMS, NOTE_TITLES, first_name, word_list
from agentlab.tasks.solvers import STOP, Move, Seen, Solver, key
from agentlab.tasks.suite import Draw, Suite
from agentlab.tasks.task import Scenario, Task
from agentlab.tasks.wording import states

Moves = Iterator[Move]
Files = Mapping[str, str | None]
GONE = "\0gone"
FOLDERS = ("Archive", "Documents", "Downloads")
NEW_FOLDERS = word_list("Receipts, Photos, Projects, Drafts, Letters, Taxes, Music, Plans")
VIEW = "org/xfce/mousepad/preferences/view"
# The editor's preferences that count, with their defaults and their places in its menus.
PREFERENCES = {
    "word-wrap": ("false", "Document", "Word Wrap"),
    "auto-indent": ("false", "Document", "Auto Indent"),
    "show-line-numbers": ("false", "View", "Line Numbers"),
}


def background(draw: Draw) -> None:
    for folder in FOLDERS:
        draw.put("home", folder, text=None)
    for folder, count in (("Documents", draw.rng.randint(3, 5)), ("Downloads", 2)):
        for _ in range(count):
            draw.put("home", f"{folder}/{draw.fresh(EVENTS)}.txt", text=lines(draw.rng.sample(ITEMS, 3)))


def lines(each: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in each)


def files_of(state: Mapping[str, Mapping[int | str, Mapping[str, str | None]]]) -> dict[str, str | None]:
    return {str(path): record["text"] for path, record in state["home"].items()}


class Watched(Desktop):
    """A task's desktop. Its evidence leaves out what no task minds: a window's size, or an answer to no question."""

    def __init__(self, task: Task, asks: bool = False) -> None:
        super().__init__(files_of(task.state), [each["command"] for each in task.state.get("running", {}).values()])
        self._asks = asks

    def evidence(self) -> Home:
        home = super().evidence()
        settings = {name: home.settings.get(f"{VIEW}/{name}", usual) for name, (usual, *_) in PREFERENCES.items()}
        return home._replace(settings=settings, answer=home.answer if self._asks else "")


def problems(
    home: Home, before: Files, changes: Files, executable: Sequence[str] = (), switched: str = ""
) -> list[str]:
    """How the home departs from `before` with these changes, of which `GONE` removes a path."""
    wanted = {path: text and text.rstrip() for path, text in {**before, **changes}.items() if text != GONE}
    found = [f"{path} is missing" for path in wanted if path not in home.files]
    found += [f"{path} should not be there" for path in home.files if path not in wanted]
    found += [f"{path} has the wrong content" for path, text in wanted.items() if home.files.get(path, text) != text]
    found += [f"{path} has the wrong permissions" for path in sorted(home.executable ^ set(executable))]
    usual = {name: "true" if name == switched else default for name, (default, *_) in PREFERENCES.items()}
    return found + [f"{name} is {home.settings[name]}" for name in usual if home.settings[name] != usual[name]]


@dataclass(frozen=True)
class Ways:
    """A solver that takes the shortest way which the interface allows."""

    gui: Solver
    cli: Solver | None  # None where the task is about what the screen shows
    mix: Solver

    def __call__(self, seen: Seen) -> Iterable[Move]:
        return (self.mix if seen.offers("cli_command") else self.gui)(seen)


def job(
    draw: Draw,
    goal: str,
    gui: Solver,
    command: str | None,
    changes: Files | None = None,
    *,
    mix: Solver | None = None,
    answer: Sequence[str] = (),
    executable: Sequence[str] = (),
    switched: str = "",
) -> Scenario:
    """`answer` is the right one and then its rivals. The `command` of a question prints the answer."""
    before = files_of(draw.state)

    def verify(home: Home) -> Verdict:
        found = problems(home, before, changes or {}, executable, switched)
        if answer and not states(home.answer, answer[0], answer[1:]):
            found.append(f"did not answer {answer[0]}")
        if home.ending != "finished":
            found.append("never said that it had finished")
        return judged(found, len(changes or ()) + len(executable) + bool(switched) + bool(answer))

    def by_shell(seen: Seen) -> Moves:
        yield shell(str(command)) if answer else (shell(str(command)), STOP)
        if answer:
            yield answering(seen.result.partition("stdout: ")[2])

    ways = Ways(gui, by_shell if command else None, mix or by_shell)
    return Scenario(goal, environment=lambda task: Watched(task, bool(answer)), verifier=verify, solver=ways)


def judged(found: Sequence[str], wanted: int) -> Verdict:
    """Progress is the share of the wanted changes, and of stopping, that is left when each problem takes one away."""
    if not found:
        return Verdict("success", 1.0, "all is as the goal asks, and nothing else changed")
    stopping = "never said that it had finished" not in found
    return Verdict("failure", max(wanted + 1 - len(found) - stopping, 0) / (wanted + 1), "; ".join(found))


def shell(command: str) -> Action:
    return Action("cli_command", {"command": command})


def answering(text: object) -> Action:
    return Action("terminate", {"answer": str(text)})


def typing(text: str, clear: bool = False) -> Action:
    return Action("type", {"text": text} | ({"clear": True} if clear else {}))


def program(name: str) -> Action:
    return Action("open", {"app": name})


def browse(seen: Seen, path: str) -> Moves:
    """Open the file manager at a path's folder. The path's name is then on the screen."""
    yield program("files")
    for folder in path.split("/")[:-1]:
        yield from seen.until(folder)
        yield Action("double_click", {"element": seen.one(folder).number})
    if name := path.rpartition("/")[2]:
        yield from seen.until(name)


def edit(seen: Seen, path: str) -> Moves:
    yield from browse(seen, path)
    yield Action("double_click", {"element": seen.one(path.rpartition("/")[2]).number})
    yield from seen.until("Document")


def selected(seen: Seen, path: str, *then: Action) -> Moves:
    yield from browse(seen, path)
    yield (seen.click(path.rpartition("/")[2]), *then)


def pasted(folder: str) -> tuple[Action, ...]:
    return key("ctrl+l"), typing(f"/home/user/{folder}/\n", clear=True), key("ctrl+v")


def in_terminal(command: str) -> Solver:
    return lambda _: [(program("terminal"), typing(f"{command}\n"), STOP)]


def editing(path: str, *actions: Action) -> Solver:
    def solve(seen: Seen) -> Moves:
        yield from edit(seen, path)
        yield (*actions, key("ctrl+s"), STOP)

    return solve


def selecting(path: str, *actions: Action) -> Solver:
    return lambda seen: selected(seen, path, *actions, STOP)


def a_file(draw: Draw, folder: str = "Documents") -> tuple[str, str, str]:
    """Its path, its name and its text."""
    path, text = draw.pick([pair for pair in files_of(draw.state).items() if pair[0].startswith(f"{folder}/")])
    return path, path.partition("/")[2], str(text)


def new_name(draw: Draw) -> str:
    return f"{draw.fresh(NOTE_TITLES)}.txt"


def a_new_item(draw: Draw, text: str) -> str:
    return draw.pick([item for item in ITEMS if item not in text])


desktop = Suite(
    "desktop", 1, (), background, budgets={"max_reply_tokens": 96, "max_episode_tokens": 768, "max_repeats": 12}
)

# Files and folders.


@desktop.template("files")
def rename_file(draw: Draw) -> Scenario:
    (path, name, text), new = a_file(draw), new_name(draw)
    goal = draw.phrase(f"Rename {name} in Documents to {new}", f"In Documents, {name} should be called {new}")
    gui = selecting(path, key("F2"), typing(f"{new}\n", clear=True))
    return job(draw, goal, gui, f"mv {path} Documents/{new}", {path: GONE, f"Documents/{new}": text})


@desktop.template("files")
def delete_file(draw: Draw) -> Scenario:
    path, name, _ = a_file(draw, "Downloads")
    goal = draw.phrase(f"Delete {name} from Downloads", f"Get rid of {name}, which is in Downloads")
    return job(draw, goal, selecting(path, key("shift+delete"), key("alt+d")), f"rm {path}", {path: GONE})


@desktop.template("files")
def make_folder(draw: Draw) -> Scenario:
    name = draw.pick(NEW_FOLDERS)
    goal = draw.phrase(f"Make a folder {name} in my home folder", f"I need a new folder called {name} in my home")
    moves = [(program("files"), key("ctrl+shift+n"), typing(f"{name}\n", clear=True), STOP)]
    return job(draw, goal, lambda _: moves, f"mkdir {name}", {name: None})


@desktop.template("files")
def move_file(draw: Draw) -> Scenario:
    path, name, text = a_file(draw, "Downloads")
    goal = draw.phrase(f"Move {name} from Downloads to Documents", f"{name} belongs in Documents, not in Downloads")
    gui = selecting(path, key("ctrl+x"), *pasted("Documents"))
    return job(draw, goal, gui, f"mv {path} Documents/", {path: GONE, f"Documents/{name}": text})


@desktop.template("files")
def copy_file(draw: Draw) -> Scenario:
    path, name, text = a_file(draw)
    goal = draw.phrase(f"Copy {name} from Documents to Archive", f"Keep a copy of Documents/{name} in Archive")
    gui = selecting(path, key("ctrl+c"), *pasted("Archive"))
    return job(draw, goal, gui, f"cp {path} Archive/", {f"Archive/{name}": text})


@desktop.template("files", held_out=True)
def rename_folder(draw: Draw) -> Scenario:
    new = draw.pick(NEW_FOLDERS)
    goal = draw.phrase(f"Rename the folder Archive to {new}", f"The folder Archive should be called {new}")
    gui = selecting("Archive", key("F2"), typing(f"{new}\n", clear=True))
    return job(draw, goal, gui, f"mv Archive {new}", {"Archive": GONE, new: None})


@desktop.template("files")
def empty_downloads(draw: Draw) -> Scenario:
    gone = {path: GONE for path in files_of(draw.state) if path.startswith("Downloads/")}
    goal = draw.phrase("Delete every file in Downloads, but keep the folder", "Leave Downloads empty")
    gui = selecting(next(iter(gone)), key("ctrl+a"), key("shift+delete"), key("alt+d"))
    return job(draw, goal, gui, "rm Downloads/*", gone)


@desktop.template("files", held_out=True)
def archive_downloads(draw: Draw) -> Scenario:
    moved = {path: text for path, text in files_of(draw.state).items() if path.startswith("Downloads/")}
    changes = dict.fromkeys(moved, GONE) | {path.replace("Downloads", "Archive"): text for path, text in moved.items()}
    goal = draw.phrase("Move all files from Downloads to Archive", "Everything in Downloads goes into Archive")
    gui = selecting(next(iter(moved)), key("ctrl+a"), key("ctrl+x"), *pasted("Archive"))
    return job(draw, goal, gui, "mv Downloads/* Archive/", changes)


# Text.


@desktop.template("text")
def write_file(draw: Draw) -> Scenario:
    name, item = new_name(draw), draw.pick(ITEMS)
    goal = draw.phrase(f'Create {name} in Documents with the text "{item}"', f'Save "{item}" as Documents/{name}')
    saved = (key("ctrl+s"), typing(f"/home/user/Documents/{name}\n", clear=True))
    moves = [(program("editor"), typing(item), *saved, STOP)]
    return job(draw, goal, lambda _: moves, f"echo {quote(item)} > Documents/{name}", {f"Documents/{name}": item})


@desktop.template("text")
def append_line(draw: Draw) -> Scenario:
    path, _, text = a_file(draw)
    item = a_new_item(draw, text)
    goal = draw.phrase(f'Add the line "{item}" at the end of {path}', f'{path} needs "{item}" as a new last line')
    gui = editing(path, key("ctrl+end"), typing(item))
    return job(draw, goal, gui, f"echo {quote(item)} >> {path}", {path: text + item})


@desktop.template("text", held_out=True)
def add_heading(draw: Draw) -> Scenario:
    (path, _, text), title = a_file(draw), draw.pick(NOTE_TITLES)
    goal = draw.phrase(f'Put the line "{title}" at the top of {path}', f'{path} should start with a line "{title}"')
    return job(
        draw, goal, editing(path, typing(f"{title}\n")), f"sed -i '1i {title}' {path}", {path: f"{title}\n{text}"}
    )


@desktop.template("text")
def delete_line(draw: Draw) -> Scenario:
    path, _, text = a_file(draw)
    kept, number = text.splitlines(), draw.pick(range(3))
    item = kept.pop(number)
    goal = draw.phrase(f'Remove the line "{item}" from {path}', f'Take "{item}" off the list in {path}')
    gui = editing(path, *[key("down")] * number, key("shift+down"), key("delete"))
    return job(draw, goal, gui, f"sed -i '/^{item}$/d' {path}", {path: lines(kept)})


@desktop.template("text")
def replace_line(draw: Draw) -> Scenario:
    path, _, text = a_file(draw)
    kept, number, new = text.splitlines(), draw.pick(range(3)), a_new_item(draw, text)
    old, kept[number] = kept[number], new
    goal = draw.phrase(f'In {path}, replace "{old}" with "{new}"', f'{path} says "{old}". Make that "{new}"')
    gui = editing(path, *[key("down")] * number, key("shift+end"), typing(new))
    return job(draw, goal, gui, f"sed -i 's/^{old}$/{new}/' {path}", {path: lines(kept)})


# Questions.


@desktop.template("question")
def read_line(draw: Draw) -> Scenario:
    (path, _, text), number = a_file(draw), draw.pick(range(3))
    which, rivals = ("first", "second", "third")[number], text.splitlines()

    def gui(seen: Seen) -> Moves:
        yield from edit(seen, path)
        yield answering(seen.one(editable=True).text.split(" ↵ ")[number])

    goal = draw.phrase(f"What is the {which} line of {path}?", f"Tell me what {path} has in its {which} line")
    return job(draw, goal, gui, f"sed -n {number + 1}p {path}", answer=[rivals.pop(number), *rivals])


@desktop.template("question")
def count_files(draw: Draw) -> Scenario:
    count = sum(path.startswith("Documents/") for path in files_of(draw.state))

    def gui(seen: Seen) -> Moves:
        yield from browse(seen, "Documents/")
        yield answering(len(seen.all(kind="table cell")))

    goal = draw.phrase("How many files are in Documents?", "Count the files in Documents for me")
    return job(draw, goal, gui, "ls Documents | wc -l", answer=[str(count), *(str(n) for n in range(9) if n != count)])


@desktop.template("question", held_out=True)
def find_mention(draw: Draw) -> Scenario:
    (path, name, text), person = a_file(draw), first_name(draw)
    draw.put("home", path, text=f"{text}ask {person}\n")
    rivals = [each.partition("/")[2] for each in files_of(draw.state) if each.startswith("Documents/") and each != path]

    def gui(seen: Seen) -> Moves:
        yield from browse(seen, "Documents/")
        for each in [row.labels[0] for row in seen.all(kind="table cell")]:
            yield Action("double_click", {"element": seen.one(each).number})
            yield from seen.until("Document")
            if person in seen.one(editable=True).text:
                yield answering(each)
            yield key("ctrl+q")
            yield from seen.until(each)

    goal = draw.phrase(
        f"Which file in Documents mentions {person}?", f"Name the file in Documents that has {person} in it"
    )
    return job(draw, goal, gui, f"cd Documents; grep -l {person} *", answer=[name, *rivals])


# Settings.


def _switching(draw: Draw, name: str, words: str) -> Scenario:
    def gui(seen: Seen) -> Moves:
        yield program("editor")
        for label in PREFERENCES[name][1:]:
            yield from seen.until(label)
            yield seen.click(label)
        yield STOP

    goal = draw.phrase(f"Turn on {words} in the editor, Mousepad", f"Mousepad, the editor, should have {words} on")
    return job(draw, goal, gui, f"gsettings set {VIEW.replace('/', '.')} {name} true", switched=name)


@desktop.template("settings")
def word_wrap(draw: Draw) -> Scenario:
    return _switching(draw, "word-wrap", "word wrap")


@desktop.template("settings")
def line_numbers(draw: Draw) -> Scenario:
    return _switching(draw, "show-line-numbers", "line numbers")


@desktop.template("settings", held_out=True)
def auto_indent(draw: Draw) -> Scenario:
    return _switching(draw, "auto-indent", "auto indent")


# What takes a terminal, if there is no shell.


@desktop.template("terminal")
def make_executable(draw: Draw) -> Scenario:
    path = f"Documents/{draw.pick(NOTE_TITLES)}.sh"
    draw.put("home", path, text="echo done\n")
    goal = draw.phrase(f"Make {path} executable", f"I cannot run {path}. Give it the permission")
    return job(draw, goal, in_terminal(command := f"chmod +x {path}"), command, executable=[path])


@desktop.template("terminal")
def sort_lines(draw: Draw) -> Scenario:
    (path, _, text), name = a_file(draw), new_name(draw)
    goal = draw.phrase(
        f"Write the lines of {path} in alphabetical order to Archive/{name}",
        f"Archive/{name} should be a sorted copy of {path}",
    )
    command = f"sort {path} > Archive/{name}"
    return job(draw, goal, in_terminal(command), command, {f"Archive/{name}": lines(sorted(text.splitlines()))})


# Tasks about what is on the screen.


def _open_file(seen: Seen) -> str:
    return seen.context.screen.package.removeprefix("~/").partition(" - ")[0]


@desktop.template("on screen")
def back_up_open_file(draw: Draw) -> Scenario:
    path, name, text = a_file(draw)
    draw.add("running", command=["mousepad", path])

    def gui(seen: Seen) -> Moves:
        target = f"/home/user/Archive/{_open_file(seen).partition('/')[2]}\n"
        yield key("ctrl+shift+s"), typing(target, clear=True), STOP

    goal = draw.phrase("Put a copy of the file that I have open into Archive", "Back up the open file to Archive")
    changes = {f"Archive/{name}": text}
    return job(draw, goal, gui, None, changes, mix=lambda seen: [(shell(f"cp {_open_file(seen)} Archive/"), STOP)])


@desktop.template("on screen")
def finish_and_archive(draw: Draw) -> Scenario:
    path, name, text = a_file(draw)
    draw.add("running", command=["mousepad", path])
    item = a_new_item(draw, text)
    finish = (key("ctrl+end"), typing(item), key("ctrl+s"), key("ctrl+q"))

    def gui(seen: Seen) -> Moves:
        shown = _open_file(seen)
        yield finish
        yield from selected(seen, shown, key("ctrl+x"), *pasted("Archive"), STOP)

    goal = draw.phrase(
        f'Add the line "{item}" at the end of the open file, save it, and move the file to Archive',
        f'The open file needs "{item}" as a new last line. After that it belongs in Archive',
    )
    changes = {path: GONE, f"Archive/{name}": text + item}
    return job(
        draw, goal, gui, None, changes, mix=lambda seen: [(*finish, shell(f"mv {_open_file(seen)} Archive/"), STOP)]
    )


@desktop.template("on screen", held_out=True)
def note_in_open_folder(draw: Draw) -> Scenario:
    folder, name, item = draw.pick(FOLDERS), new_name(draw), draw.pick(ITEMS)
    draw.add("running", command=["thunar", folder])

    def gui(seen: Seen) -> Moves:
        target = f"{seen.one(editable=True).text}{name}\n"
        yield program("editor"), typing(item), key("ctrl+s"), typing(target, clear=True), STOP

    def mix(seen: Seen) -> Moves:
        yield shell(f"echo {quote(item)} > {seen.one(editable=True).text}{name}"), STOP

    goal = draw.phrase(
        f'Create {name} with the text "{item}" in the folder that I am looking at',
        f'Save "{item}" as {name} in this folder',
    )
    return job(draw, goal, gui, None, {f"{folder}/{name}": item}, mix=mix)
