"""Where Android keeps the settings that the simulated phone has, and what switches them. Real phones use both too."""

from typing import NamedTuple


class Key(NamedTuple):
    namespace: str
    name: str
    on: tuple[str, ...] = ()  # a switch's values, the usual one first
    off: tuple[str, ...] = ()
    acts: bool = False  # whether Android follows a write. Otherwise the key is only a service's note of its state


MAX_BRIGHTNESS = 255
# A radio's values above 1 record what airplane mode did to it. The hotspot has no key.
KEYS = {
    "airplane": Key("global", "airplane_mode_on", ("1",), ("0",)),
    "saver": Key("global", "low_power", ("1",), ("0",)),  # followed, but not while the phone is on a cable
    "wifi": Key("global", "wifi_on", ("1", "2"), ("0", "3")),
    "bluetooth": Key("global", "bluetooth_on", ("1",), ("0", "2")),
    "location": Key("secure", "location_mode", ("3", "1", "2"), ("0",), acts=True),
    "silent": Key("global", "mode_ringer", ("0", "1"), ("2",)),
    "brightness": Key("system", "screen_brightness", acts=True),
    "volume": Key("system", "volume_music"),
}
# Each service's command, with the setting that it switches and its words for on and off. The usual one comes first.
SWITCHES = {
    "svc wifi": ("wifi", "enable", "disable"),
    "svc bluetooth": ("bluetooth", "enable", "disable"),
    "cmd wifi set-wifi-enabled": ("wifi", "enabled", "disabled"),
    "cmd wifi": ("hotspot", "start-softap", "stop-softap"),
    "cmd bluetooth_manager": ("bluetooth", "enable", "disable"),
    "cmd connectivity airplane-mode": ("airplane", "enable", "disable"),
    "cmd location set-location-enabled": ("location", "true", "false"),
    "cmd power set-mode": ("saver", "1", "0"),
    "cmd audio set-ringer-mode": ("silent", "SILENT", "NORMAL"),
}
SCREEN_TIMEOUT = ("system", "screen_off_timeout")  # in milliseconds


def to_percent(level: int, maximum: int) -> int:
    return min(100, round(100 * level / maximum))


def from_percent(percent: int, maximum: int) -> int:
    return round(maximum * percent / 100)
