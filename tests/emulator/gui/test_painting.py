import subprocess
import sys

from PIL import ImageChops

from agentlab.emulator.gui.painting import paint

PROGRAM = """
import sys
from agentlab.emulator import CORE_APPS, Phone, SimulatedDevice
device = SimulatedDevice(Phone(CORE_APPS))
device.windows()
assert "PIL" not in sys.modules
device.screenshot()
print("matplotlib" in sys.modules)
"""


def test_a_change_is_painted_where_the_hierarchy_has_it(user):
    device = user("settings")
    before, frame, row = device.screenshot(), device.frame, device.find("Bluetooth").bounds
    device.click("Bluetooth")
    left, top, right, bottom = ImageChops.difference(before, device.screenshot()).getbbox()
    assert row.holds(left, top) and row.holds(right, bottom) and before.size == device.screen.size
    assert paint(frame) == before


def test_a_dialog_dims_the_page_that_it_hides_from_the_hierarchy(user):
    device = user("alarms")
    before = device.screenshot()
    device.click("7:30")
    assert sum(device.screenshot().getpixel((5, 550))) < 0.6 * sum(before.getpixel((5, 550)))
    assert not device.sees("New alarm")


def test_drawing_on_a_screenshot_leaves_the_next_one_alone(user):
    device = user()
    device.screenshot().paste("red", (0, 0, 360, 720))
    assert device.screenshot().getpixel((5, 500)) != (255, 0, 0)


def test_pillow_is_loaded_only_for_pixels_and_matplotlib_never():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True) == "False\n"
