"""The suite `android`: tasks on settings that stock Android has, so that they run on real and simulated phones.

Any change to what a seed produces, or to how it is judged, needs a new version.
"""

from agentlab.emulator.apps.core import SETTINGS
from agentlab.episode import Step
from agentlab.tasks.checks import answered, may_change, updated
from agentlab.tasks.suite import Draw, Suite
from agentlab.tasks.task import DONE, Scenario, step

LABELS = {"wifi": "Wi-Fi", "bluetooth": "Bluetooth", "location": "location", "airplane": "airplane mode"}
WORDS = {True: "on", False: "off"}


def background(draw: Draw) -> None:
    """The brightness is the one setting that can vary without cutting the owner off from anything."""
    draw.put("settings", "brightness", value=draw.rng.randint(30, 80))


android = Suite("android", 3, [SETTINGS], background)


def _flip(draw: Draw, name: str) -> tuple[bool, Step]:
    on = draw.pick([True, False])
    draw.put("settings", name, value=not on)
    return on, step("switch", "Change the setting.", name=name, on=on)


def _switching(draw: Draw, name: str, *effects: str) -> Scenario:
    on, flip = _flip(draw, name)
    label, word, verb = LABELS[name], WORDS[on], "Enable" if on else "Disable"
    return Scenario(
        draw.phrase(f"Turn {word} {label}", f"Switch {label} {word}", f"{verb} {label}", f"I want {label} {word}"),
        [flip, DONE],
        [updated("settings", name, value=on), *(may_change("settings", other) for other in effects)],
    )


@android.template("direct", "settings")
def switch_wifi(draw: Draw) -> Scenario:
    return _switching(draw, "wifi")


@android.template("direct", "settings")
def switch_bluetooth(draw: Draw) -> Scenario:
    return _switching(draw, "bluetooth")


@android.template("direct", "settings")
def switch_location(draw: Draw) -> Scenario:
    return _switching(draw, "location")


@android.template("direct", "settings")
def switch_airplane(draw: Draw) -> Scenario:
    return _switching(draw, "airplane", "wifi", "bluetooth")


@android.template("direct", "settings")
def switch_two(draw: Draw) -> Scenario:
    (bluetooth, first), (location, second) = _flip(draw, "bluetooth"), _flip(draw, "location")
    one, other = f"Bluetooth {WORDS[bluetooth]}", f"location {WORDS[location]}"
    return Scenario(
        draw.phrase(f"Turn {one} and {other}", f"Switch {other}, and {one}", f"I want {one} but also {other}"),
        [first, second, DONE],
        [updated("settings", "bluetooth", value=bluetooth), updated("settings", "location", value=location)],
    )


@android.template("direct", "settings")
def brightness_limit(draw: Draw) -> Scenario:
    """Android's slider is not linear in the stored value, so only its ends mean the same on every phone."""
    level, limit, most = draw.pick([(100, "maximum", "bright"), (0, "minimum", "dim")])
    draw.put("settings", "saver", value=False)
    return Scenario(
        draw.phrase(
            f"Set the brightness to its {limit}", f"Make the screen as {most} as it gets", f"I want {limit} brightness"
        ),
        [step("set_brightness", "Move it to the end.", level=level), DONE],
        [updated("settings", "brightness", value=level)],
    )


@android.template("answer", "settings")
def ask_switch(draw: Draw) -> Scenario:
    name, on = draw.pick(["bluetooth", "location"]), draw.pick([True, False])
    draw.put("settings", name, value=on)
    label = LABELS[name]
    return Scenario(
        draw.phrase(f"Is {label} on or off?", f"Tell me whether {label} is on or off", f"On or off: how is {label}?"),
        [step("get_setting", "Look at the setting.", name=name), step("answer", "I have it.", text=WORDS[on])],
        [answered(WORDS[on], list(WORDS.values()))],
    )
