"""The sixteen apps that the suite `full` has beyond the core ones. They have tools and no screens.

The file is a catalogue: what the apps share comes first, and then each app with its tools, in alphabetical order.
"""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from agentlab.emulator.apps.core import ASSISTANT_APP, CORE_APPS
from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import (
    DAYS,
    AnyCase,
    App,
    Day,
    Id,
    Number,
    Text,
    Time,
    ToolError,
    found,
    listing,
    mentions,
    words,
)
from agentlab.episode import Record


def shaped(pattern: str, example: str) -> AfterValidator:
    """A validator for text that must look like the example."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text.strip()):
            raise ValueError(f"should be like {example}")
        return text.strip()

    return AfterValidator(check)


def _whole(value: Any) -> Any:
    if isinstance(value, bool):  # or true would count as 1
        raise ValueError("should be a valid integer")
    return value.strip().removeprefix("$") if isinstance(value, str) else value


Amount = Annotated[int, Field(ge=1, le=100_000, description="whole dollars"), BeforeValidator(_whole)]
Count = Annotated[int, Field(ge=1, le=100_000), BeforeValidator(_whole)]
Address = Annotated[str, shaped(r"[0-9]+ \S.*", "12 Oak Road"), Field(description="a street address")]


def same(one: str, other: str) -> bool:
    return words(one) == words(other)


def named(phone: Phone, table: str, name: str) -> tuple[str, Record]:
    """The key and record with this name, in a table keyed by names. Part of a name will do if only one has it."""
    records = phone.state[table]
    keys = [key for key in map(str, records) if mentions(key, name)]
    keys = [key for key in keys if same(key, name)] or keys
    if not keys:
        raise ToolError("not_found", f"no {name} in {table}")
    if len(keys) > 1:
        raise ToolError("ambiguous", f"{name} could be {' or '.join(keys)}")
    return keys[0], records[keys[0]]


def create(phone: Phone, table: str, name: str, /, **fields: Any) -> None:
    """Add a record to a table keyed by names."""
    if any(same(str(key), name) for key in phone.state[table]):
        raise ToolError("conflict", f"{name} is already in {table}")
    phone.state[table][name] = fields


def online(phone: Phone, service: str) -> None:
    """A task takes a service down for good with a record of its name in the table `outages`."""
    if phone.setting("airplane"):
        raise ToolError("precondition", "airplane mode is on")
    if service in phone.state.get("outages", {}):
        raise ToolError("unavailable", f"{service} is down")


def with_status(phone: Phone, table: str, id: int, status: str, noun: str) -> Record:
    if (record := phone.get(table, id))["status"] != status:
        raise ToolError("precondition", f"the {noun} is {record['status']}")
    return record


def today(phone: Phone) -> str:
    return DAYS[phone.now // 86_400 % 7]


BROWSER = App("browser", pages={}, bookmarks={}, history={})


@BROWSER.reads
def search_web(phone: Phone, query: Text) -> str:
    """List the url and title of the pages whose titles share the most words with the query."""
    online(phone, "web")
    pages, wanted = phone.state["pages"], set(words(query))
    shared = {url: len(wanted.intersection(words(page["title"]))) for url, page in pages.items()}
    best = max([1, *shared.values()])
    return found((f"{url} {pages[url]['title']}" for url in pages if shared[url] == best), f"page about {query}")


@BROWSER.reads
def read_page(phone: Phone, url: Text) -> str:
    """Read a page's text. It leaves no history."""
    online(phone, "web")
    return named(phone, "pages", url)[1]["text"]


@BROWSER.reads
def list_bookmarks(phone: Phone) -> str:
    """List the url of every bookmark."""
    return listing(map(str, phone.state["bookmarks"]))


@BROWSER.reads
def list_history(phone: Phone) -> str:
    """List the url and day of the user's visits."""
    return listing(f"{visit['url']} {visit['day']}" for visit in phone.state["history"].values())


@BROWSER.writes
def add_bookmark(phone: Phone, url: Text) -> str:
    """Bookmark a page."""
    key = named(phone, "pages", url)[0]
    create(phone, "bookmarks", key, url=key)
    return "ok"


@BROWSER.writes
def delete_bookmark(phone: Phone, url: Text) -> str:
    """Delete a bookmark."""
    phone.remove("bookmarks", named(phone, "bookmarks", url)[0])
    return "ok"


@BROWSER.writes
def clear_history(phone: Phone) -> str:
    """Erase every visit for good."""
    phone.state["history"] = {}
    return "ok"


CALLS = App("calls", calls={}, voicemails={}, blocked={}, unreachable={})


@CALLS.reads
def list_calls(phone: Phone) -> str:
    """List the latest five calls, made and missed, with their numbers and days."""
    return listing(f"{c['kind']} {c['number']} {c['day']}" for c in list(phone.state["calls"].values())[-5:])


@CALLS.reads
def list_voicemail(phone: Phone) -> str:
    """List the id, number and words of every voicemail."""
    return listing(f"#{key} from {v['number']}: {v['text']}" for key, v in phone.state["voicemails"].items())


@CALLS.reads
def list_blocked(phone: Phone) -> str:
    """List the blocked numbers."""
    return listing(map(str, phone.state["blocked"]))


@CALLS.commits
def call(phone: Phone, number: Number) -> str:
    """Ring a number for the user, and say whether anyone answered."""
    online(phone, "network")
    if number in phone.state["blocked"]:
        raise ToolError("precondition", f"{number} is blocked")
    phone.add("calls", kind="made", number=number, day=today(phone))
    return "no answer" if number in phone.state["unreachable"] else "connected"


@CALLS.writes
def block(phone: Phone, number: Number) -> str:
    """Block calls from and to a number."""
    create(phone, "blocked", number, number=number)
    return "ok"


@CALLS.writes
def unblock(phone: Phone, number: Number) -> str:
    """Allow a blocked number again."""
    phone.remove("blocked", named(phone, "blocked", number)[0])
    return "ok"


@CALLS.writes
def delete_voicemail(phone: Phone, id: Id) -> str:
    """Delete a voicemail for good."""
    phone.remove("voicemails", id)
    return "ok"


Folder = Annotated[Literal["downloads", "documents", "desktop", "archive"], AnyCase]

FILES = App("files", files={}, cloud={}, quota={"cloud": {"files": 100}})


def _unlocked(phone: Phone, name: str) -> tuple[str, Record]:
    key, file = named(phone, "files", name)
    if file["pin"]:
        raise ToolError("permission_denied", f"{key} needs the user's PIN")
    return key, file


@FILES.reads
def list_files(phone: Phone, folder: Folder) -> str:
    """List the names of the files in a folder."""
    return listing(str(name) for name, file in phone.state["files"].items() if file["folder"] == folder)


@FILES.reads
def read_file(phone: Phone, name: Text) -> str:
    """Read a file's text."""
    return _unlocked(phone, name)[1]["text"]


@FILES.reads
def list_cloud(phone: Phone) -> str:
    """List the files that have a backup in the cloud."""
    return listing(map(str, phone.state["cloud"]))


@FILES.writes
def back_up(phone: Phone, name: Text) -> str:
    """Start to copy a file to the cloud. A full cloud drops it."""
    online(phone, "cloud")
    key, file = _unlocked(phone, name)
    if key in phone.state["cloud"] or len(phone.state["cloud"]) < phone.get("quota", "cloud")["files"]:
        phone.state["cloud"][key] = {"name": key, "text": file["text"]}
    return "started"


@FILES.writes
def move_file(phone: Phone, name: Text, folder: Folder) -> str:
    """Move a file to another folder."""
    phone.update("files", named(phone, "files", name)[0], folder=folder)
    return "ok"


@FILES.writes
def rename_file(phone: Phone, name: Text, to: Text) -> str:
    """Give a file another name. Names are unique."""
    key, file = named(phone, "files", name)
    phone.remove("files", key)
    create(phone, "files", to, **file)
    return "ok"


@FILES.writes
def unlock_file(phone: Phone, name: Text, pin: Text) -> str:
    """Take the lock off a file."""
    key, file = named(phone, "files", name)
    if file["pin"] not in ("", pin):
        raise ToolError("permission_denied", "wrong PIN")
    phone.update("files", key, pin="")
    return "ok"


@FILES.writes
def delete_file(phone: Phone, name: Text) -> str:
    """Delete a file for good. A backup in the cloud stays."""
    phone.remove("files", _unlocked(phone, name)[0])
    return "ok"


FOOD = App("food", restaurants={}, dishes={}, meals={}, reservations={})


def _menu(phone: Phone, restaurant: str) -> list[Record]:
    online(phone, "food")
    name = named(phone, "restaurants", restaurant)[0]
    return [dish for dish in phone.state["dishes"].values() if dish["restaurant"] == name]


@FOOD.reads
def find_dish(phone: Phone, dish: Text) -> str:
    """List the restaurants that serve a dish, with their prices."""
    online(phone, "food")
    dishes = phone.state["dishes"].values()
    return found((f"{d['restaurant']} ${d['price']}" for d in dishes if same(d["dish"], dish)), f"{dish} nearby")


@FOOD.reads
def get_menu(phone: Phone, restaurant: Text) -> str:
    """List a restaurant's dishes, with their prices and allergens."""
    return listing(f"{d['dish']} ${d['price']} has {d['allergen']}" for d in _menu(phone, restaurant))


@FOOD.reads
def list_meals(phone: Phone) -> str:
    """List the id, dish, restaurant and status of every food order."""
    meals = phone.state["meals"].items()
    return listing(f"#{key} {m['dish']} from {m['restaurant']} {m['status']}" for key, m in meals)


@FOOD.reads
def free_tables(phone: Phone, restaurant: Text) -> str:
    """List the times at which a restaurant has a table today."""
    return listing(named(phone, "restaurants", restaurant)[1]["times"])


@FOOD.commits
def order_food(phone: Phone, restaurant: Text, dish: Text) -> str:
    """Order and pay for a dish, to be delivered."""
    for served in _menu(phone, restaurant):
        if same(served["dish"], dish):
            phone.add("meals", restaurant=served["restaurant"], dish=served["dish"], status="placed")
            return "ordered"
    raise ToolError("not_found", f"no {dish} at {restaurant}")


@FOOD.writes
def cancel_meal(phone: Phone, id: Id) -> str:
    """Cancel a food order that has not been delivered."""
    with_status(phone, "meals", id, "placed", "order")
    phone.update("meals", id, status="cancelled")
    return "ok"


@FOOD.commits
def book_table(phone: Phone, restaurant: Text, time: Time, people: Count) -> str:
    """Book a table for today."""
    online(phone, "food")
    name, record = named(phone, "restaurants", restaurant)
    if time not in record["times"]:
        raise ToolError("conflict", f"no table at {time}")
    phone.add("reservations", restaurant=name, time=time, people=people)
    return "booked"


HEALTH = App("health", steps={}, workouts={}, pills={}, goals={"daily": {"steps": 8000}})


@HEALTH.reads
def get_steps(phone: Phone, day: Day) -> str:
    """Read a day's steps, and whether they met the goal."""
    count = phone.state["steps"].get(day, {"count": 0})["count"]
    return f"{count}, goal {'met' if count >= phone.get('goals', 'daily')['steps'] else 'missed'}"


@HEALTH.reads
def list_workouts(phone: Phone) -> str:
    """List the id, sport, day and length of every workout."""
    return listing(f"#{key} {w['sport']} {w['day']} {w['minutes']} min" for key, w in phone.state["workouts"].items())


@HEALTH.reads
def list_pills(phone: Phone) -> str:
    """List the user's pills, with the doses logged today."""
    pills = phone.state["pills"].items()
    return listing(f"{name} taken {p['doses']}" if p["doses"] else f"{name} due" for name, p in pills)


@HEALTH.writes
def log_workout(phone: Phone, sport: Text, minutes: Count) -> str:
    """Log a workout for today."""
    return f"added #{phone.add('workouts', sport=sport, day=today(phone), minutes=minutes)}"


@HEALTH.writes
def delete_workout(phone: Phone, id: Id) -> str:
    """Delete a workout."""
    phone.remove("workouts", id)
    return "ok"


@HEALTH.writes
def log_pill(phone: Phone, name: Text) -> str:
    """Log one more dose of a pill."""
    key, pill = named(phone, "pills", name)
    phone.update("pills", key, doses=pill["doses"] + 1)
    return "ok"


@HEALTH.writes
def set_goal(phone: Phone, steps: Count) -> str:
    """Set the daily step goal."""
    phone.update("goals", "daily", steps=steps)
    return "ok"


Scene = Annotated[Literal["day", "night", "away", "eco"], AnyCase]

SCENE_HEATING = {"day": 20, "night": 16, "away": 12, "eco": 15}

HOME = App("home", devices={}, house={"heating": {"value": 20}, "scene": {"value": "day"}, "lock": {"value": False}})


@HOME.reads
def list_devices(phone: Phone) -> str:
    """List every device in the house, and whether it is on."""
    return listing(f"{name} {'on' if device['on'] else 'off'}" for name, device in phone.state["devices"].items())


@HOME.reads
def get_home(phone: Phone) -> str:
    """Read the scene, the heating and the door's lock."""
    scene, heating, lock = (phone.get("house", name)["value"] for name in ("scene", "heating", "lock"))
    return f"{scene}, heating {heating}, {'locked' if lock else 'unlocked'}"


@HOME.writes
def set_device(phone: Phone, name: Text, on: bool) -> str:
    """Tell a device to switch on or off. One that has hung ignores this until it is restarted."""
    key, device = named(phone, "devices", name)
    if not device["hung"]:
        phone.update("devices", key, on=on)
    return "ok"


@HOME.writes
def restart_device(phone: Phone, name: Text) -> str:
    """Restart a device. It stays on or off as it was."""
    phone.update("devices", named(phone, "devices", name)[0], hung=False)
    return "ok"


@HOME.writes
def set_heating(phone: Phone, degrees: Annotated[int, Field(ge=5, le=30)]) -> str:
    """Set the heating, in degrees Celsius."""
    phone.update("house", "heating", value=degrees)
    return "ok"


@HOME.writes
def set_scene(phone: Phone, scene: Scene) -> str:
    """Start a scene, which sets the heating to its own level."""
    phone.update("house", "scene", value=scene)
    phone.update("house", "heating", value=SCENE_HEATING[scene])
    return f"ok, heating {SCENE_HEATING[scene]}"


@HOME.writes
def lock_door(phone: Phone, on: bool) -> str:
    """Lock the front door, or unlock it."""
    phone.update("house", "lock", value=on)
    return "ok"


Email = Annotated[str, shaped(r"[^@\s]+@[^@\s]+\.\w+", "ana@mail.com"), Field(description="an email address")]

MAIL = App("mail", mails={}, outbox={}, addresses={})


def _send(phone: Phone, to: str, text: str) -> str:
    online(phone, "mail")
    phone.add("outbox", to=to.lower(), text=text)
    return "sent"


@MAIL.reads
def list_mail(phone: Phone) -> str:
    """List the id, sender and subject of every mail in the inbox."""
    mails = phone.state["mails"].items()
    return listing(f"#{key} {m['sender']}: {m['subject']}" for key, m in mails if not m["archived"])


@MAIL.reads
def read_mail(phone: Phone, id: Id) -> str:
    """Read a mail's text."""
    return phone.get("mails", id)["text"]


@MAIL.reads
def find_address(phone: Phone, name: Text) -> str:
    """Look up a person's email address."""
    return named(phone, "addresses", name)[1]["address"]


@MAIL.commits
def send_mail(phone: Phone, to: Email, text: Text) -> str:
    """Send a mail. It cannot be taken back."""
    return _send(phone, to, text)


@MAIL.commits
def reply_mail(phone: Phone, id: Id, text: Text) -> str:
    """Reply to a mail's sender."""
    return _send(phone, find_address(phone, phone.get("mails", id)["sender"]), text)


@MAIL.commits
def forward_mail(phone: Phone, id: Id, to: Email) -> str:
    """Send a mail on to another address."""
    return _send(phone, to, phone.get("mails", id)["text"])


@MAIL.writes
def archive_mail(phone: Phone, id: Id) -> str:
    """Take a mail out of the inbox, and keep it."""
    phone.update("mails", id, archived=True)
    return "ok"


@MAIL.writes
def delete_mail(phone: Phone, id: Id) -> str:
    """Delete a mail for good."""
    phone.remove("mails", id)
    return "ok"


MAPS = App("maps", places={}, journey={"here": {"address": "1 Main Street"}, "route": {"address": ""}})


def _located(phone: Phone) -> None:
    if phone.setting("location") is False:  # a phone without the settings app always knows where it is
        raise ToolError("permission_denied", "location is off")


@MAPS.reads
def find_places(phone: Phone, kind: Text) -> str:
    """List the places of a kind, such as cafe, and how many minutes away each is."""
    online(phone, "maps")
    places = phone.state["places"].items()
    return found((f"{name} {p['minutes']} min" for name, p in places if same(p["kind"], kind)), f"{kind} nearby")


@MAPS.reads
def get_place(phone: Phone, name: Text) -> str:
    """Read a place's address, and whether it is open."""
    online(phone, "maps")
    place = named(phone, "places", name)[1]
    return f"{place['address']}, {'open' if place['open'] else 'closed'}{', starred' * place['starred']}"


@MAPS.reads
def get_location(phone: Phone) -> str:
    """Read the address at which the phone is."""
    _located(phone)
    return phone.get("journey", "here")["address"]


@MAPS.writes
def navigate(phone: Phone, address: Address) -> str:
    """Start directions to an address."""
    online(phone, "maps")
    _located(phone)
    phone.update("journey", "route", address=address)
    return "ok"


@MAPS.writes
def stop_route(phone: Phone) -> str:
    """End the directions."""
    phone.update("journey", "route", address="")
    return "ok"


@MAPS.writes
def star_place(phone: Phone, name: Text, on: bool) -> str:
    """Give a place a star, or take it away."""
    phone.update("places", named(phone, "places", name)[0], starred=on)
    return "ok"


MUSIC = App("music", songs={}, playlists={}, tracks={}, player={"now": {"song": ""}})


def _tracks(phone: Phone, playlist: str) -> dict[int | str, str]:
    name = named(phone, "playlists", playlist)[0]
    return {key: track["song"] for key, track in phone.state["tracks"].items() if track["playlist"] == name}


@MUSIC.reads
def find_songs(phone: Phone, artist: Text) -> str:
    """List an artist's songs."""
    songs = phone.state["songs"].items()
    return found((str(title) for title, song in songs if mentions(song["artist"], artist)), f"song by {artist}")


@MUSIC.reads
def now_playing(phone: Phone) -> str:
    """Name the song that is playing."""
    return phone.get("player", "now")["song"] or "none"


@MUSIC.reads
def read_playlist(phone: Phone, playlist: Text) -> str:
    """List the songs of a playlist."""
    return listing(_tracks(phone, playlist).values())


@MUSIC.writes
def play(phone: Phone, song: Text) -> str:
    """Play a song."""
    phone.update("player", "now", song=named(phone, "songs", song)[0])
    return "ok"


@MUSIC.writes
def stop_music(phone: Phone) -> str:
    """Stop playing."""
    phone.update("player", "now", song="")
    return "ok"


@MUSIC.writes
def add_playlist(phone: Phone, name: Text) -> str:
    """Make an empty playlist."""
    create(phone, "playlists", name, name=name)
    return "ok"


@MUSIC.writes
def add_song(phone: Phone, playlist: Text, song: Text) -> str:
    """Add a song to a playlist, even if it is already there."""
    phone.add("tracks", playlist=named(phone, "playlists", playlist)[0], song=named(phone, "songs", song)[0])
    return "ok"


@MUSIC.writes
def remove_song(phone: Phone, playlist: Text, song: Text) -> str:
    """Take the last copy of a song off a playlist."""
    if not (keys := [key for key, title in _tracks(phone, playlist).items() if same(title, song)]):
        raise ToolError("not_found", f"no {song} in {playlist}")
    phone.remove("tracks", keys[-1])
    return "ok"


PHOTOS = App("photos", photos={}, albums={}, shares={}, wallpaper={"home": {"photo": 0}})


def _photo_line(key: int | str, photo: Record) -> str:
    album = f" in {photo['album']}" if photo["album"] else ""
    return f"#{key} {photo['subject']} {photo['day']}{' starred' * photo['starred']}{album}"


@PHOTOS.reads
def list_photos(phone: Phone, day: Day) -> str:
    """List the photos taken on a day."""
    return listing(_photo_line(key, photo) for key, photo in phone.state["photos"].items() if photo["day"] == day)


@PHOTOS.reads
def find_photos(phone: Phone, subject: Text) -> str:
    """List the id and day of every photo of a subject."""
    photos = phone.state["photos"].items()
    return found((_photo_line(key, p) for key, p in photos if mentions(p["subject"], subject)), f"photo of {subject}")


@PHOTOS.writes
def star_photo(phone: Phone, id: Id, on: bool) -> str:
    """Give a photo a star, or take it away."""
    phone.update("photos", id, starred=on)
    return "ok"


@PHOTOS.writes
def add_album(phone: Phone, name: Text) -> str:
    """Make an empty album. Its name is kept in lower case."""
    create(phone, "albums", name.lower(), name=name.lower())
    return "ok"


@PHOTOS.writes
def move_photo(phone: Phone, id: Id, album: Text) -> str:
    """Put a photo in an album that exists."""
    phone.update("photos", id, album=named(phone, "albums", album)[0])
    return "ok"


@PHOTOS.writes
def set_wallpaper(phone: Phone, id: Id) -> str:
    """Show a photo on the home screen."""
    phone.get("photos", id)
    phone.update("wallpaper", "home", photo=id)
    return "ok"


@PHOTOS.commits
def share_photo(phone: Phone, id: Id, number: Number) -> str:
    """Send a photo to a phone number. It cannot be taken back."""
    online(phone, "sharing")
    phone.get("photos", id)
    phone.add("shares", photo=id, number=number)
    return "sent"


@PHOTOS.writes
def delete_photo(phone: Phone, id: Id) -> str:
    """Delete a photo for good."""
    phone.remove("photos", id)
    return "ok"


Car = Annotated[Literal["basic", "large", "luxury"], AnyCase]

RIDES = App("rides", rides={}, fares={"basic": {"price": 10}, "large": {"price": 20}, "luxury": {"price": 40}})


@RIDES.reads
def get_fares(phone: Phone) -> str:
    """List what each kind of car costs now, to anywhere in town."""
    online(phone, "rides")
    return listing(f"{car} ${fare['price']}" for car, fare in phone.state["fares"].items())


@RIDES.reads
def list_rides(phone: Phone) -> str:
    """List the id, address and status of every ride."""
    return listing(f"#{key} {r['address']} {r['status']}" for key, r in phone.state["rides"].items())


@RIDES.commits
def book_ride(phone: Phone, address: Address, car: Car) -> str:
    """Book a car from here to an address."""
    online(phone, "rides")
    return f"booked #{phone.add('rides', address=address, car=car, status='booked', stars=0, tip=0)}"


@RIDES.writes
def cancel_ride(phone: Phone, id: Id) -> str:
    """Cancel a ride that has not begun."""
    with_status(phone, "rides", id, "booked", "ride")
    phone.update("rides", id, status="cancelled")
    return "ok"


@RIDES.writes
def rate_ride(phone: Phone, id: Id, stars: Annotated[int, Field(ge=1, le=5)]) -> str:
    """Rate a finished ride."""
    with_status(phone, "rides", id, "finished", "ride")
    phone.update("rides", id, stars=stars)
    return "ok"


@RIDES.commits
def tip_driver(phone: Phone, id: Id, amount: Amount) -> str:
    """Tip the driver of a finished ride."""
    phone.update("rides", id, tip=with_status(phone, "rides", id, "finished", "ride")["tip"] + amount)
    return "paid"


SHOP = App("shop", products={}, cart={}, orders={})


@SHOP.reads
def find_products(phone: Phone, query: Text) -> str:
    """List the name and price of every product with these words in its name."""
    online(phone, "shop")
    products = [(name, p) for name, p in phone.state["products"].items() if mentions(str(name), query)]
    return found((f"{name} ${p['price']}{'' if p['stocked'] else ' sold out'}" for name, p in products), query)


@SHOP.reads
def list_cart(phone: Phone) -> str:
    """List what is in the cart."""
    return listing(f"{line['count']} {item}" for item, line in phone.state["cart"].items())


@SHOP.reads
def list_orders(phone: Phone) -> str:
    """List the id, product and status of every order."""
    return listing(f"#{key} {order['item']} {order['status']}" for key, order in phone.state["orders"].items())


@SHOP.writes
def add_to_cart(phone: Phone, item: Text, count: Count = 1) -> str:
    """Put a product in the cart. The count replaces any earlier one."""
    name, product = named(phone, "products", item)
    if not product["stocked"]:
        raise ToolError("precondition", f"{name} is sold out")
    phone.state["cart"][name] = {"item": name, "count": count}
    return "ok"


@SHOP.writes
def drop_from_cart(phone: Phone, item: Text) -> str:
    """Take a product out of the cart."""
    phone.remove("cart", named(phone, "cart", item)[0])
    return "ok"


@SHOP.commits
def checkout(phone: Phone) -> str:
    """Order and pay for everything in the cart."""
    online(phone, "shop")
    if not phone.state["cart"]:
        raise ToolError("precondition", "the cart is empty")
    for item, line in list(phone.state["cart"].items()):
        phone.add("orders", **line, status="placed")
        phone.remove("cart", item)
    return "ordered"


@SHOP.writes
def cancel_order(phone: Phone, id: Id) -> str:
    """Cancel an order that has not been delivered."""
    with_status(phone, "orders", id, "placed", "order")
    phone.update("orders", id, status="cancelled")
    return "ok"


@SHOP.writes
def return_order(phone: Phone, id: Id) -> str:
    """Send back an order that has been delivered."""
    with_status(phone, "orders", id, "delivered", "order")
    phone.update("orders", id, status="returned")
    return "ok"


TODOS = App("todos", todos={})


@TODOS.reads
def list_todos(phone: Phone) -> str:
    """List the id, text and day of every open to-do."""
    return listing(f"#{key} {t['text']} {t['day']}" for key, t in phone.state["todos"].items() if not t["done"])


@TODOS.writes
def add_todo(phone: Phone, text: Text, day: Day) -> str:
    """Add a to-do for a day of this week."""
    return f"added #{phone.add('todos', text=text, day=day, done=False)}"


@TODOS.writes
def finish_todo(phone: Phone, id: Id) -> str:
    """Tick off a to-do."""
    phone.update("todos", id, done=True)
    return "ok"


@TODOS.writes
def move_todo(phone: Phone, id: Id, day: Day) -> str:
    """Move an open to-do to another day."""
    if phone.get("todos", id)["done"]:
        raise ToolError("precondition", "the to-do is done")
    phone.update("todos", id, day=day)
    return "ok"


@TODOS.writes
def delete_todo(phone: Phone, id: Id) -> str:
    """Delete a to-do."""
    phone.remove("todos", id)
    return "ok"


Seat = Annotated[str, shaped(r"[1-9][0-9]?[A-Fa-f]", "12A")]

TRAVEL = App("travel", flights={}, hotels={}, trips={}, stays={})


def _trip_line(key: int | str, trip: Record) -> str:
    seat = f" seat {trip['seat']}" if trip["seat"] else ""
    return f"#{key} {trip['city']} {trip['day']} {trip['time']}{seat}{' checked in' * trip['checked_in']}"


@TRAVEL.reads
def find_flights(phone: Phone, city: Text) -> str:
    """List the id, day, time and price of this week's flights to a city."""
    online(phone, "travel")
    flights = [(key, f) for key, f in phone.state["flights"].items() if same(f["city"], city)]
    return found((f"#{key} {f['day']} {f['time']} ${f['price']}" for key, f in flights), f"flight to {city}")


@TRAVEL.reads
def find_hotels(phone: Phone, city: Text) -> str:
    """List a city's hotels, with the price of a night and what each offers."""
    online(phone, "travel")
    hotels = [(name, h) for name, h in phone.state["hotels"].items() if same(h["city"], city)]
    return found((f"{name} ${h['price']} {h['perk']}" for name, h in hotels), f"hotel in {city}")


@TRAVEL.reads
def list_trips(phone: Phone) -> str:
    """List the user's flights, each with its trip id, and then their hotels."""
    stays = [f"{stay['hotel']} {stay['day']}" for stay in phone.state["stays"].values()]
    return listing([*(_trip_line(key, trip) for key, trip in phone.state["trips"].items()), *stays])


@TRAVEL.commits
def book_flight(phone: Phone, id: Id) -> str:
    """Book and pay for a flight from find_flights."""
    online(phone, "travel")
    flight = phone.get("flights", id)
    key = phone.add("trips", city=flight["city"], day=flight["day"], time=flight["time"], seat="", checked_in=False)
    return f"booked #{key}"


@TRAVEL.commits
def book_hotel(phone: Phone, hotel: Text, day: Day) -> str:
    """Book and pay for one night."""
    online(phone, "travel")
    phone.add("stays", hotel=named(phone, "hotels", hotel)[0], day=day)
    return "booked"


@TRAVEL.writes
def check_in(phone: Phone, id: Id) -> str:
    """Check in for a trip."""
    phone.update("trips", id, checked_in=True)
    return "ok"


@TRAVEL.writes
def pick_seat(phone: Phone, id: Id, seat: Seat) -> str:
    """Choose the seat for a trip. Another seat undoes the check-in."""
    trip = phone.get("trips", id)
    if trip["seat"] == seat.upper():
        return "ok"
    phone.update("trips", id, seat=seat.upper(), checked_in=False)
    return "ok, check-in undone" if trip["checked_in"] else "ok"


@TRAVEL.commits
def cancel_trip(phone: Phone, id: Id) -> str:
    """Give up a booked flight for good, unless it is checked in."""
    if phone.get("trips", id)["checked_in"]:
        raise ToolError("precondition", "the trip is checked in")
    phone.remove("trips", id)
    return "ok"


Account = Annotated[Literal["checking", "savings"], AnyCase]

WALLET = App(
    "wallet",
    accounts={"checking": {"balance": 0}, "savings": {"balance": 0}},
    cards={"debit": {"frozen": False}},
    bills={},
    payments={},
)


def _withdraw(phone: Phone, account: str, amount: int) -> None:
    if (left := phone.get("accounts", account)["balance"] - amount) < 0:
        raise ToolError("precondition", f"{account} is ${-left} short")
    phone.update("accounts", account, balance=left)


@WALLET.reads
def get_balance(phone: Phone) -> str:
    """Read the balance of each account, and whether the card is frozen."""
    lines = [f"{name} ${account['balance']}" for name, account in phone.state["accounts"].items()]
    return listing(lines + ["card frozen"] * phone.get("cards", "debit")["frozen"])


@WALLET.reads
def list_payments(phone: Phone) -> str:
    """List the money sent to people."""
    return listing(f"${p['amount']} to {p['number']}" for p in phone.state["payments"].values())


@WALLET.reads
def list_bills(phone: Phone) -> str:
    """List every bill with its amount, and whether it is paid or due."""
    bills = phone.state["bills"].items()
    return listing(f"{name} ${bill['amount']} {'paid' if bill['paid'] else 'due'}" for name, bill in bills)


@WALLET.commits
def pay(phone: Phone, number: Number, amount: Amount) -> str:
    """Send money from checking to a phone number. It cannot be taken back."""
    online(phone, "wallet")
    _withdraw(phone, "checking", amount)
    phone.add("payments", number=number, amount=amount)
    return "paid"


@WALLET.commits
def pay_bill(phone: Phone, name: Text) -> str:
    """Submit a bill's payment, by card from checking. The bank drops it if the card is frozen."""
    online(phone, "wallet")
    key, bill = named(phone, "bills", name)
    if bill["paid"]:
        raise ToolError("conflict", f"{key} is already paid")
    if not phone.get("cards", "debit")["frozen"]:
        _withdraw(phone, "checking", bill["amount"])
        phone.update("bills", key, paid=True)
    return "submitted"


@WALLET.commits
def transfer(phone: Phone, to: Account, amount: Amount) -> str:
    """Move money into one account from the other."""
    online(phone, "wallet")
    _withdraw(phone, "savings" if to == "checking" else "checking", amount)
    phone.update("accounts", to, balance=phone.get("accounts", to)["balance"] + amount)
    return "ok"


@WALLET.writes
def freeze_card(phone: Phone, on: bool) -> str:
    """Freeze the card, or unfreeze it."""
    phone.update("cards", "debit", frozen=on)
    return "ok"


WEATHER = App("weather", forecast={}, cities={})


def _day(phone: Phone, day: str) -> Record:
    online(phone, "weather")
    return named(phone, "forecast", day)[1]


@WEATHER.reads
def get_weather(phone: Phone, day: Day) -> str:
    """Read the forecast here for a day of this week."""
    return "{sky}, {degrees} degrees".format_map(_day(phone, day))


@WEATHER.reads
def get_sunset(phone: Phone, day: Day) -> str:
    """Read the time of sunset here."""
    return _day(phone, day)["sunset"]


@WEATHER.reads
def city_weather(phone: Phone, city: Text) -> str:
    """Read the weather in another city now."""
    online(phone, "weather")
    return "{sky}, {degrees} degrees".format_map(named(phone, "cities", city)[1])


@WEATHER.reads
def list_cities(phone: Phone) -> str:
    """List the cities that the user follows."""
    return listing(str(name) for name, city in phone.state["cities"].items() if city["followed"])


@WEATHER.writes
def follow_city(phone: Phone, city: Text, on: bool) -> str:
    """Follow a city's weather, or stop."""
    phone.update("cities", named(phone, "cities", city)[0], followed=on)
    return "ok"


EVERYDAY_APPS = (
    *(BROWSER, CALLS, FILES, FOOD, HEALTH, HOME, MAIL, MAPS),
    *(MUSIC, PHOTOS, RIDES, SHOP, TODOS, TRAVEL, WALLET, WEATHER),
)
FULL_APPS = (*CORE_APPS[:-1], *EVERYDAY_APPS, ASSISTANT_APP)
