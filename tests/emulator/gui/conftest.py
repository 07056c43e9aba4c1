import pytest

from agentlab.emulator import CORE_APPS, Phone, SimulatedDevice
from agentlab.emulator.screen.view import read_screen

STATE = {
    "contacts": {1: {"name": "Ana Lee", "number": "111"}, 2: {"name": "Ben Hall", "number": "222"}},
    "messages": {1: {"number": "111", "text": "see you soon", "outgoing": False, "at": 0}},
    "events": {1: {"title": "yoga", "day": "Monday", "time": "9:00"}},
    "alarms": {1: {"time": "7:30", "on": True}},
    "notes": {1: {"title": "shopping", "text": "milk"}},
}


class User(SimulatedDevice):
    """A device that is operated by its labels."""

    @property
    def screen(self):
        return read_screen(self.windows())

    def sees(self, label):
        return any(label in element.labels for element in self.screen.elements)

    def find(self, label):
        return next(element for element in self.screen.elements if label in element.labels and element.clickable)

    def click(self, *labels):
        for label in labels:
            self.tap(*self.find(label).point)

    def fill(self, label, text):
        self.click(label)
        self.type(text, clear=True)


@pytest.fixture
def user():
    def make(app=None, apps=CORE_APPS, popups=0, tables=None, **options):
        device = User(Phone(apps, {**STATE, **(tables or {})}, **options), popups)
        if app:
            device.open(app)
        return device

    return make
