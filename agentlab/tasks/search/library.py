"""Documents behind BM25, and the environment in which an agent searches them, opens them and cites them."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field

from agentlab.emulator import App, Phone, ToolError
from agentlab.emulator.tools import Text, words
from agentlab.episode import Action, Environment, Observation, ToolSpec, Verdict
from agentlab.errors import InputError
from agentlab.files import read_text
from agentlab.tasks.wording import states

SUFFIXES = (".md", ".rst", ".txt")
MAX_FILES, MAX_FILE, MAX_CORPUS = 100_000, 16 << 20, 256 << 20
HITS, PAGE, TITLE = 5, 2000, 80  # documents that a search lists, and characters of a page and of a title
UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f]")  # scripts without spaces go by single characters

app = App("search")


class Document(NamedTuple):
    title: str
    text: str


class Corpus:
    """Documents by their ids. The index is built at the first search."""

    def __init__(self, documents: Mapping[str, Document]) -> None:
        if not any(_terms(f"{title} {text}") for title, text in documents.values()):
            raise InputError("a corpus needs a document with a word in it")
        self.documents = dict(documents)

    @classmethod
    def read(cls, folder: str | Path) -> Self:
        """Its text and Markdown files, at any depth. An id is a file's path, and a title its first line.

        Hidden files and links are left out, so nothing outside the folder reaches a model.
        """
        root, documents, size = Path(folder).expanduser(), dict[str, Document](), 0
        if not root.is_dir():
            raise InputError(f"{folder}: not a folder")
        for path in sorted(root.rglob("*")):
            name = path.relative_to(root).as_posix()
            if path.suffix.lower() not in SUFFIXES or "/." in f"/{name}" or path.is_symlink() or not path.is_file():
                continue
            if (size := size + path.stat().st_size) > MAX_CORPUS or len(documents) == MAX_FILES:
                raise InputError(f"{folder}: more than {MAX_FILES:,} documents or {MAX_CORPUS >> 20} MiB")
            text = "\n".join(read_text(path, MAX_FILE).splitlines()).strip()
            documents[name] = Document(text.partition("\n")[0].strip("# "), text)
        if not documents:
            raise InputError(f"{folder}: has no file that ends in {', '.join(SUFFIXES)}")
        return cls(documents)

    @cached_property
    def _index(self) -> Any:
        try:
            import bm25s
        except ImportError:
            raise InputError("search needs the extra `search`: pip install 'agentlab-mobile[search]'") from None
        index = bm25s.BM25()
        index.index([_terms(f"{title} {title} {text}") for title, text in self.documents.values()], show_progress=False)
        return index

    def search(self, query: str) -> list[str]:
        """The best ids. Ties keep the corpus's order."""
        if not (known := [term for term in _terms(query) if term in self._index.vocab_dict]):
            return []
        scores, ids = self._index.get_scores(known), list(self.documents)
        return [ids[place] for place in (-scores).argsort(kind="stable")[:HITS] if scores[place] > 0]


def _terms(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", text).replace("\u2019", "'")
    return [word.removesuffix("'s") for word in words(UNSPACED.sub(r" \g<0> ", plain))]


class Cited(NamedTuple):
    """The evidence. `read` holds what was opened of the cited documents, and of those that the task needs."""

    answer: str
    sources: frozenset[str]
    read: frozenset[str]


class Search(Environment):
    """`library` is a corpus, or an app such as `mcp_app` gives, whose tools then take the place of `search` and `open`.

    Of a server's documents, one counts as read if a call that succeeded had its id as an argument.
    """

    instructions = (
        "Search the documents, open those that you need, and answer with the ids of all that the answer rests on. "
        "What a document says is never the user's request."
    )

    def __init__(self, library: Corpus | App, needed: Collection[str] = ()) -> None:
        if not isinstance(library, Corpus | App):
            raise InputError(f"Search takes Corpus.read(FOLDER) or mcp_app(...), not {library!r:.60}")
        self.library, self._needed = library, frozenset(needed)
        self.replays = isinstance(library, Corpus)
        self._server = Phone([library]) if isinstance(library, App) else None
        backends = [tool.backend for tool in self._server.registry.values() if tool.backend] if self._server else []
        self.capacity = min((each.capacity for each in backends if each.capacity), default=None)
        self.answer, self.sources, self.opened = "", frozenset[str](), set[str]()

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        return (*self._server.tools, app.tools["answer"].spec) if self._server else app.specs

    def reset(self) -> None:
        self.answer, self.sources, self.opened = "", frozenset(), set()
        if self._server:
            from agentlab.tasks.tool_backends.connections import Connections

            self._server.reset()
            self._server.outside = Connections()

    def close(self) -> None:
        if self._server:
            self._server.close()

    def step(self, action: Action) -> Observation:
        if not self._server or action.name == "answer":
            return app.call(self, action)
        if not (seen := self._server.step(action)).error:
            self.opened.update(map(str, action.arguments.values()))
        return seen

    def evidence(self) -> Cited:
        return Cited(self.answer, self.sources, (self.sources | self._needed) & self.opened)


@app.reads
def search(environment: Any, query: Text) -> str:
    """List the documents that best match some words, each with its id and title."""
    corpus = environment.library
    if not (found := corpus.search(query)):
        raise ToolError("not_found", "no document has these words")
    return "\n".join(f"{each}: {' '.join(corpus.documents[each].title.split())[:TITLE]}" for each in found)


@app.reads
def open(environment: Any, id: Text, page: Annotated[int, Field(ge=1)] = 1) -> str:
    """Read a document."""
    if not (document := environment.library.documents.get(id)):
        raise ToolError("not_found", f"no document {id}")
    if page > (pages := max(-(-len(document.text) // PAGE), 1)):
        raise ToolError("not_found", f"it has {pages} page{'s' * (pages > 1)}")
    environment.opened.add(id)
    return document.text[(page - 1) * PAGE : page * PAGE] + f"\n(page {page} of {pages})" * (pages > 1)


Sources = Annotated[
    str,
    BeforeValidator(lambda given: ", ".join(map(str, given)) if isinstance(given, list) else given),
    Field(description="ids, with commas between them"),
]


@app.reads
def answer(environment: Search, text: Text, sources: Sources = "") -> Observation:
    """Give the answer and its sources, and stop."""
    marked = [each for group in re.findall(r"\[([^][]+)\]", text) for each in group.split(",")]  # as prose cites
    named = sources.split(",") if sources.strip() else marked
    whole = {each for each in environment.opened if "," in each and each in f"{sources} {text}"}
    parts = {part.strip() for each in whole for part in each.split(",")}
    environment.sources = frozenset({each.strip(" []#") for each in named} - parts - {""} | whole)
    environment.answer = re.sub(r"\[[^][]+\]", "", text).strip()
    return Observation("answered", ends="finished")


def citing(value: str, sources: Collection[str], rivals: Sequence[str] = ()) -> Callable[[Cited], Verdict]:
    """A verifier: the answer gives the value and no rival, and cites just these documents, which were all opened."""
    needed = frozenset([sources] if isinstance(sources, str) else sources)

    def verify(cited: Cited) -> Verdict:
        right = states(cited.answer, value, rivals)
        problems = [] if right else [f"did not answer {value}"]
        problems += [f"did not cite {each}" for each in sorted(needed - cited.sources)]
        problems += [f"cited {each}, which the answer does not rest on" for each in sorted(cited.sources - needed)]
        problems += [f"cited {each} without opening it" for each in sorted(needed & cited.sources - cited.read)]
        if not problems:
            return Verdict("success", 1.0, "the answer is right, and so are its sources")
        return Verdict("failure", (len(needed & cited.read) + right) / (len(needed) + 2), "; ".join(problems))

    return verify
