"""What is left of a rectangle when others lie over it."""

from collections.abc import Iterable

from agentlab.emulator.screen.nodes import Bounds

MAX_PIECES = 16  # the smallest are given up, so that many obstacles take linear time


def area(bounds: Bounds) -> int:
    left, top, right, bottom = bounds
    return (right - left) * (bottom - top) if left < right and top < bottom else 0


def overlap(one: Bounds, two: Bounds) -> Bounds:
    """Its area is 0 where they do not meet."""
    return Bounds(max(one[0], two[0]), max(one[1], two[1]), min(one[2], two[2]), min(one[3], two[3]))


def largest_free(bounds: Bounds, obstacles: Iterable[Bounds]) -> Bounds | None:
    """The largest rectangle within `bounds` that meets no obstacle."""
    pieces = [bounds]
    for obstacle in obstacles:
        left, top, right, bottom = obstacle
        if left < bounds[2] and bounds[0] < right and top < bounds[3] and bounds[1] < bottom:
            cut = {rest for piece in pieces for rest in _around(piece, obstacle)}
            pieces = sorted(cut, key=lambda piece: (-area(piece), piece))[:MAX_PIECES]
    return pieces[0] if pieces else None


def _around(piece: Bounds, obstacle: Bounds) -> list[Bounds]:
    if not area(overlap(piece, obstacle)):
        return [piece]
    left, top, right, bottom = piece
    sides = (
        Bounds(left, top, right, obstacle.top),
        Bounds(left, obstacle.bottom, right, bottom),
        Bounds(left, top, obstacle.left, bottom),
        Bounds(obstacle.right, top, right, bottom),
    )
    return [side for side in sides if area(side)]
