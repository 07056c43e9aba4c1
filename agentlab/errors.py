"""The failures that callers tell apart. Any other exception is a bug."""

import difflib
import html
from collections.abc import Iterable
from typing import Any

__all__ = ["AwaitingReview", "EnvironmentFailure", "InputError", "RunError"]

REVIEW_PROMPT = (
    '<div class="al-paused" role="status" style="border-left:3px solid #0072b2;padding:.3em .8em">'
    "<style>.jp-OutputArea-child:has(.al-paused)+.jp-OutputArea-child{{display:none}}</style>"
    "<b>Paused for review.</b> Once the release is decided, run this cell again to go on."
    "<details><summary>To decide in a terminal</summary>"
    '<pre style="white-space:pre-wrap">{message}</pre></details></div>'
)


class InputError(ValueError):
    """Bad input. The message names the place and the cause; commands exit with 2."""


class RunError(RuntimeError):
    """A run that could not finish. The message says why; commands exit with 1."""


class AwaitingReview(RunError):
    """A run stopped at a release that a person must decide. The message gives the commands; the run then resumes."""

    _prompted = False  # IPython renders an error twice: for the page, and for its history

    def _render_traceback_(self) -> list[str]:
        """IPython's hook. The cell still ends in this error, but a notebook shows a prompt in place of a traceback."""
        from IPython.display import display

        if not self._prompted:
            display({"text/html": REVIEW_PROMPT.format(message=html.escape(str(self)))}, raw=True)
            self._prompted = True
        return [f"AwaitingReview: {self}"]


class EnvironmentFailure(RuntimeError):
    """A device or service broke. The episode ends as `environment_error`, and the model is not blamed."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, offering the nearest one."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    advice = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"
    return InputError(f"unknown {kind} {name!r}; {advice}")


def first_problem(error: Any) -> str:
    """Of pydantic's `ValidationError`, with its place."""
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))
    return f"{place}{': ' * bool(place)}{first['msg'].removeprefix('Value error, ')}"
