from agentlab.emulator.apps.everyday.common import named, online
from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App
from agentlab.emulator.values import Day, Text, listing
from agentlab.episode import Record

app = App("weather", forecast={}, cities={})


def _day(phone: Phone, day: str) -> Record:
    online(phone, "weather")
    return named(phone, "forecast", day)[1]


@app.reads
def get_weather(phone: Phone, day: Day) -> str:
    """Read the forecast here for a day of this week."""
    return "{sky}, {degrees} degrees".format_map(_day(phone, day))


@app.reads
def get_sunset(phone: Phone, day: Day) -> str:
    """Read the time of sunset here."""
    return _day(phone, day)["sunset"]


@app.reads
def city_weather(phone: Phone, city: Text) -> str:
    """Read the weather in another city now."""
    online(phone, "weather")
    return "{sky}, {degrees} degrees".format_map(named(phone, "cities", city)[1])


@app.reads
def list_cities(phone: Phone) -> str:
    """List the cities that the user follows."""
    return listing(str(name) for name, city in phone.state["cities"].items() if city["followed"])


@app.writes
def follow_city(phone: Phone, city: Text, on: bool) -> str:
    """Follow a city's weather, or stop."""
    phone.update("cities", named(phone, "cities", city)[0], followed=on)
    return "ok"
