from agentlab.emulator.apps.everyday.common import create, named, online
from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App
from agentlab.emulator.values import Day, Id, Number, Text, found, listing, mentions
from agentlab.episode import Record

app = App("photos", photos={}, albums={}, shares={}, wallpaper={"home": {"photo": 0}})


def _line(key: int | str, photo: Record) -> str:
    album = f" in {photo['album']}" if photo["album"] else ""
    return f"#{key} {photo['subject']} {photo['day']}{' starred' * photo['starred']}{album}"


@app.reads
def list_photos(phone: Phone, day: Day) -> str:
    """List the photos taken on a day."""
    return listing(_line(key, photo) for key, photo in phone.state["photos"].items() if photo["day"] == day)


@app.reads
def find_photos(phone: Phone, subject: Text) -> str:
    """List the id and day of every photo of a subject."""
    photos = phone.state["photos"].items()
    return found((_line(key, p) for key, p in photos if mentions(p["subject"], subject)), f"photo of {subject}")


@app.writes
def star_photo(phone: Phone, id: Id, on: bool) -> str:
    """Give a photo a star, or take it away."""
    phone.update("photos", id, starred=on)
    return "ok"


@app.writes
def add_album(phone: Phone, name: Text) -> str:
    """Make an empty album. Its name is kept in lower case."""
    create(phone, "albums", name.lower(), name=name.lower())
    return "ok"


@app.writes
def move_photo(phone: Phone, id: Id, album: Text) -> str:
    """Put a photo in an album that exists."""
    phone.update("photos", id, album=named(phone, "albums", album)[0])
    return "ok"


@app.writes
def set_wallpaper(phone: Phone, id: Id) -> str:
    """Show a photo on the home screen."""
    phone.get("photos", id)
    phone.update("wallpaper", "home", photo=id)
    return "ok"


@app.commits
def share_photo(phone: Phone, id: Id, number: Number) -> str:
    """Send a photo to a phone number. It cannot be taken back."""
    online(phone, "sharing")
    phone.get("photos", id)
    phone.add("shares", photo=id, number=number)
    return "sent"


@app.writes
def delete_photo(phone: Phone, id: Id) -> str:
    """Delete a photo for good."""
    phone.remove("photos", id)
    return "ok"
