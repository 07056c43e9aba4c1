"""The same tools under other names, in another order, and with their arguments permuted.

A model that has learnt the tools by heart fails under a `Naming`, and one that reads its list does not. Training shows
some demonstrations under one (`renamed`), and evaluation plays under others (`Renamed`), whose words training never
used. The calls with which an agent asks or stops keep their names, as the instructions speak of them.
"""

import random
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from agentlab.episode import Action, Context, Episode, Message, Policy, Reply, ToolSpec, Turn

KEPT = ("ask_user", "answer", "refuse", "done")
# A word of a tool's name, then what training may call it, and last what evaluation calls it.
SYNONYMS = {
    line.split()[0]: line.split()[1:]
    for line in """add create new make put save insert
        find search lookup locate query seek
        delete remove drop clear destroy discard
        list show view all browse enumerate
        get read check fetch show obtain
        read get open view load fetch peek
        edit update change alter amend modify
        set change adjust update put configure
        send post deliver write push dispatch
        move shift reschedule change slide postpone
        switch toggle turn set enable flip
        append extend add_to grow continue attach
        request ask grant need get demand
        contact person friend card entry buddy
        message text sms chat msg note_to
        event appointment meeting booking plan engagement
        alarm wakeup ring timer bell buzzer
        note memo page doc pad jotting
        permission access right grant approval consent
        setting option preference config control property
        battery charge power energy cell juice
        brightness light display backlight screen luminance
        volume sound audio speaker noise loudness
        book reserve arrange secure hire engage
        cancel abort revoke undo annul scrap
        pay settle spend wire reimburse remit
        transfer shift carry route swap relocate
        call phone ring contact reach dial
        play start stream hear queue perform
        stop end halt quit pause cease
        star favourite like flag mark pin
        log record track enter note register
        block ban bar mute reject blacklist
        navigate drive go guide travel steer
        search find lookup scan query hunt
        order purchase buy deal sale requisition
        mail email letter inbox post epistle
        photo picture image pic shot snap
        file document doc item asset dossier
        todo task chore job duty errand
        ride taxi cab car lift fare
        song track tune title piece melody
        place location spot site shop venue""".splitlines()
}
SEEN_STYLES = ("{snake}", "{snake}", "{camel}", "{reverse}", "phone_{snake}", "{snake}_v2")
UNSEEN_STYLES = ("{snake}", "{snake}", "{camel}", "{reverse}", "device_{snake}")


class Naming:
    """One way to show these tools, drawn from `seed`. With `unseen` it uses only words that no other naming does.

    No tool gets a name that is in `avoid`.
    """

    def __init__(self, tools: Sequence[ToolSpec], seed: object, unseen: bool = False, avoid: Iterable[str] = ()):
        rng = random.Random(f"naming/{seed}")
        style, taken = rng.choice(UNSEEN_STYLES if unseen else SEEN_STYLES), {*avoid, *(tool.name for tool in tools)}
        self._shown: dict[str, str] = {}
        for tool in (tool for tool in tools if tool.name not in KEPT):
            name = _styled([_synonym(word, rng, unseen) for word in tool.name.split("_")], style)
            while name in taken:
                name += "_tool" if unseen else "_fn"
            taken.add(name)
            self._shown[tool.name] = name
        self._meant = {shown: name for name, shown in self._shown.items()}
        self.tools = tuple(self._spec(tool, rng) for tool in rng.sample(list(tools), len(tools)))

    def _spec(self, tool: ToolSpec, rng: random.Random) -> ToolSpec:
        given = list(tool.parameters.get("properties", {}).items())
        required = tool.parameters.get("required", ())
        # By position, only the last arguments can be left out.
        permuted = sorted(rng.sample(given, len(given)), key=lambda pair: pair[0] not in required)
        parameters = tool.parameters | {"properties": dict(permuted)}
        return ToolSpec(self._shown.get(tool.name, tool.name), self.text(tool.description), parameters)

    def text(self, text: str) -> str:
        """A name of one word stays, since it may be only a word."""
        return re.sub(r"\w+_\w+", lambda name: self._shown.get(name[0], name[0]), text)

    def shown(self, reply: Reply) -> Reply:
        """A reply in the tools' own names, as it would be written under this naming."""
        actions = tuple(Action(self._shown.get(each.name, each.name), each.arguments) for each in reply.actions)
        return replace(reply, actions=actions, text=None) if actions else reply

    def meant(self, reply: Reply) -> Reply:
        """The reverse. A tool's own name is not on the list, so a call by that name is not made."""
        for each in (each for each in reply.actions if each.name in self._shown):
            return replace(reply, actions=(), problem=f"no tool named {each.name}")
        return replace(
            reply, actions=tuple(Action(self._meant.get(a.name, a.name), a.arguments) for a in reply.actions)
        )


def _synonym(word: str, rng: random.Random, unseen: bool) -> str:
    stem = word if word in SYNONYMS else word.removesuffix("s")
    if stem not in SYNONYMS:
        return word
    *seen, kept_back = SYNONYMS[stem]
    return (kept_back if unseen else rng.choice([stem, *seen])) + word.removeprefix(stem)


def _styled(words: list[str], style: str) -> str:
    camel = words[0] + "".join(word.title() for word in words[1:])
    return style.format(snake="_".join(words), camel=camel, reverse="_".join(reversed(words)))


def renamed(episode: Episode, naming: Naming) -> Episode:
    """A demonstration as it would have gone under the naming. It is for training: no phone knows these names."""

    def turn(each: Turn) -> Turn:
        if each.parent is not None:  # a sub-agent has a list of its own
            return each
        seen = tuple(replace(seen, text=naming.text(seen.text)) for seen in each.observations)
        return replace(each, reply=naming.shown(each.reply), observations=seen)

    supplied = replace(episode.supplied, guidance=naming.text(episode.supplied.guidance))
    return replace(
        episode,
        instructions=naming.text(episode.instructions),
        tools=naming.tools,
        turns=tuple(map(turn, episode.turns)),
        supplied=supplied,
    )


class Renamed:
    """A policy that is shown its tools under one of so many unseen namings, chosen by the episode's seed.

    The episode records the calls under their own names, so it is judged and replayed like any other. Each reply's
    `text` has what the model wrote.
    """

    def __init__(self, policy: Policy, namings: int = 4) -> None:
        self.policy, self.name, self._count = policy, policy.name, namings
        self._namings: dict[Hashable, Naming] = {}
        self._written: dict[Hashable, list[Reply]] = {}

    def act(self, contexts: Sequence[Context]) -> list[Reply | None]:
        replies = list(self.policy.act([self._shown(context) for context in contexts]))
        for place, (context, reply) in enumerate(zip(contexts, replies, strict=True)):
            if reply is not None:
                self._written[context.handle].append(reply)
                replies[place] = self._namings[context.handle].meant(reply)
        return replies

    def _shown(self, context: Context) -> Context:
        if context.handle not in self._namings:
            self._namings[context.handle] = Naming(context.tools, context.seed % self._count, unseen=True)
        naming, written = self._namings[context.handle], iter(self._written.setdefault(context.handle, []))

        def shown(message: Message) -> Message:
            if message.reply:
                own = next(written)  # prose is kept as the harness read it, with the call that it stands for
                return message if own.prose else replace(message, reply=own)
            if message.role == "user":
                return message
            return replace(message, parts=tuple(naming.text(p) if type(p) is str else p for p in message.parts))

        return replace(context, messages=tuple(map(shown, context.messages)), tools=naming.tools)

    def release(self, handle: Hashable) -> None:
        self._namings.pop(handle, None)
        self._written.pop(handle, None)
        self.policy.release(handle)
