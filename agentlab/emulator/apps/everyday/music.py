from agentlab.emulator.apps.everyday.common import create, named, same
from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App, ToolError
from agentlab.emulator.values import Text, found, listing, mentions

app = App("music", songs={}, playlists={}, tracks={}, player={"now": {"song": ""}})


def _tracks(phone: Phone, playlist: str) -> dict[int | str, str]:
    name = named(phone, "playlists", playlist)[0]
    return {key: track["song"] for key, track in phone.state["tracks"].items() if track["playlist"] == name}


@app.reads
def find_songs(phone: Phone, artist: Text) -> str:
    """List an artist's songs."""
    songs = phone.state["songs"].items()
    return found((str(title) for title, song in songs if mentions(song["artist"], artist)), f"song by {artist}")


@app.reads
def now_playing(phone: Phone) -> str:
    """Name the song that is playing."""
    return phone.get("player", "now")["song"] or "none"


@app.reads
def read_playlist(phone: Phone, playlist: Text) -> str:
    """List the songs of a playlist."""
    return listing(_tracks(phone, playlist).values())


@app.writes
def play(phone: Phone, song: Text) -> str:
    """Play a song."""
    phone.update("player", "now", song=named(phone, "songs", song)[0])
    return "ok"


@app.writes
def stop_music(phone: Phone) -> str:
    """Stop playing."""
    phone.update("player", "now", song="")
    return "ok"


@app.writes
def add_playlist(phone: Phone, name: Text) -> str:
    """Make an empty playlist."""
    create(phone, "playlists", name, name=name)
    return "ok"


@app.writes
def add_song(phone: Phone, playlist: Text, song: Text) -> str:
    """Add a song to a playlist, even if it is already there."""
    phone.add("tracks", playlist=named(phone, "playlists", playlist)[0], song=named(phone, "songs", song)[0])
    return "ok"


@app.writes
def remove_song(phone: Phone, playlist: Text, song: Text) -> str:
    """Take the last copy of a song off a playlist."""
    if not (keys := [key for key, title in _tracks(phone, playlist).items() if same(title, song)]):
        raise ToolError("not_found", f"no {song} in {playlist}")
    phone.remove("tracks", keys[-1])
    return "ok"
