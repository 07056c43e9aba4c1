"""A training row, token by token, with what the loss sees."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from agentlab.errors import unknown
from agentlab.viz.markup import Html, block, count, join, tag

# The tags tell the kinds apart where colours are stripped or cannot be seen.
KINDS = {
    "context": ("span", "plain: read, and not predicted"),
    "trained": ("b", "bold: in the loss"),
    "masked": ("del", "struck through: a model turn left out of the loss"),
}
MAX_TOKENS = 20_000  # that are shown; a long conversation with a row for each turn can have a million
STYLE = """
.al pre.tokens{white-space:pre-wrap;overflow-wrap:anywhere;line-height:1.8;margin:.5em 0;background:none}
.al .tokens>*{margin-right:1px;padding:1px 0;border-radius:2px;background:#8882}
.al .tokens>b{background:#009e7348}
.al .tokens>del{background:#d55e0048}
""".replace("\n", "")


@dataclass(frozen=True, repr=False)
class LossMask:
    tokens: tuple[tuple[str, str], ...]

    def _repr_html_(self) -> str:
        totals = Counter(kind for _, kind in self.tokens)
        legend = (
            join([tag("span", tag(name, kind), css="tokens"), f" {count(totals[kind], 'token')}, {meaning}"])
            for kind, (name, meaning) in KINDS.items()
        )
        tokens = tag("pre", *(_token(text, kind) for text, kind in self.tokens[:MAX_TOKENS]), css="tokens")
        hidden = len(self.tokens) - MAX_TOKENS
        note = (
            tag("p", tag("small", f"Not shown, but counted above: {count(hidden, 'token')}.")) if hidden > 0 else None
        )
        return str(block(tag("p", join(legend, "<br>")), tokens, note, style=STYLE))

    def __repr__(self) -> str:
        totals = Counter(kind for _, kind in self.tokens)
        return f"{count(len(self.tokens), 'token')}: {', '.join(f'{totals[kind]} {kind}' for kind in KINDS)}"


def _token(text: str, kind: str) -> Html:
    """Line ends and empty tokens get a sign, since the loss may fall on them."""
    return tag(KINDS[kind][0], text.replace("\n", "↵\n") or "∅")


def loss_mask(tokens: Iterable[tuple[str, str]]) -> LossMask:
    """Show (text, kind) pairs, where kind is `context`, `trained` or `masked`."""
    pairs = tuple((text, kind) for text, kind in tokens)
    for _, kind in pairs:
        if kind not in KINDS:
            raise unknown("token kind", kind, KINDS)
    return LossMask(pairs)
