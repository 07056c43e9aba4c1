from agentlab.emulator.apps.everyday.common import create, named, online
from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App
from agentlab.emulator.values import Text, found, listing, words

app = App("browser", pages={}, bookmarks={}, history={})


@app.reads
def search_web(phone: Phone, query: Text) -> str:
    """List the url and title of the pages whose titles share the most words with the query."""
    online(phone, "web")
    pages, wanted = phone.state["pages"], set(words(query))
    shared = {url: len(wanted.intersection(words(page["title"]))) for url, page in pages.items()}
    best = max([1, *shared.values()])
    return found((f"{url} {pages[url]['title']}" for url in pages if shared[url] == best), f"page about {query}")


@app.reads
def read_page(phone: Phone, url: Text) -> str:
    """Read a page's text. It leaves no history."""
    online(phone, "web")
    return named(phone, "pages", url)[1]["text"]


@app.reads
def list_bookmarks(phone: Phone) -> str:
    """List the url of every bookmark."""
    return listing(map(str, phone.state["bookmarks"]))


@app.reads
def list_history(phone: Phone) -> str:
    """List the url and day of the user's visits."""
    return listing(f"{visit['url']} {visit['day']}" for visit in phone.state["history"].values())


@app.writes
def add_bookmark(phone: Phone, url: Text) -> str:
    """Bookmark a page."""
    key = named(phone, "pages", url)[0]
    create(phone, "bookmarks", key, url=key)
    return "ok"


@app.writes
def delete_bookmark(phone: Phone, url: Text) -> str:
    """Delete a bookmark."""
    phone.remove("bookmarks", named(phone, "bookmarks", url)[0])
    return "ok"


@app.writes
def clear_history(phone: Phone) -> str:
    """Erase every visit for good."""
    phone.state["history"] = {}
    return "ok"
