"""Seeded faults."""

import hashlib
from dataclasses import dataclass
from typing import Literal

from agentlab.errors import InputError


@dataclass(frozen=True)
class Faults:
    transient: float = 0.0  # share of calls that fail and would work if sent again
    lost: float = 0.0  # share of writes that are acknowledged and do not happen
    fail_first: tuple[str, ...] = ()  # tools whose first call always meets a transient fault
    popups: float = 0.05  # share of openings of an app or a page that meet a pop-up, on the screen

    def __post_init__(self) -> None:
        if not (self.transient >= 0 and self.lost >= 0 and self.transient + self.lost <= 1):
            raise InputError(
                f"faults: transient {self.transient} and lost {self.lost} must be shares that add up to 1 at most"
            )
        if not 0 <= self.popups <= 1:
            raise InputError(f"faults: popups must be a share from 0 to 1, not {self.popups}")

    def draw(self, seed: int, tool: str, earlier_calls: int) -> Literal["transient", "lost"] | None:
        """A function of the tool's own call count, so that calls to other tools cannot move a fault."""
        if earlier_calls == 0 and tool in self.fail_first:
            return "transient"
        digest = hashlib.blake2b(f"{seed}/{tool}/{earlier_calls}".encode(), digest_size=8).digest()
        chance = int.from_bytes(digest) / 2**64
        if chance < self.transient:
            return "transient"
        return "lost" if chance >= 1 - self.lost else None
