# forwarder
# ruff: noqa
from agentlab.emulator.tools import (
    _time,
    _number,
    _text,
    _title,
    _lower,
    _id,
    words,
    mentions,
    listing,
    found,
    DAYS,
    DayName,
    AnyCase,
    Day,
    Time,
    Number,
    Text,
    Id,
    Percent,
)
