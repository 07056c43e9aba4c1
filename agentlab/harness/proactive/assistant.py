"""Triage and approval. The decider says what a notification means, and this code says what follows from it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from agentlab.emulator import CORE_APPS, App, Phone
from agentlab.emulator.tools import words
from agentlab.episode import Episode, Policy
from agentlab.errors import InputError
from agentlab.harness.harness import Harness
from agentlab.harness.loop import run_episodes
from agentlab.harness.proactive.affairs import (
    DAY,
    HOUR,
    Affair,
    Event,
    Ledger,
    Notification,
    Proposal,
    QuietHours,
    moment,
    opened,
)
from agentlab.harness.proactive.deciders import (
    INSTRUCTIONS,
    MAX_TURNS,
    WISHES,
    Decision,
    decide,
    prepare,
    request,
    rules,
)
from agentlab.tasks import Task

REPEATS_WITHIN = HOUR
LIFETIME = 2 * DAY  # of a proposal whose decider names no end


class Assistant:
    """Watches one simulated phone. It moves the phone's clock, and changes nothing else on it except in `approve`.

    `decider` is any policy, and by default `rules()`. `wishes` tells a model what help the user wants, and `max_tokens`
    limits each of its replies. It is told the time, 20 affairs and the first 2,000 characters of the notification, and
    has 6 turns. `on_episode` sees the episode of each decision. A proposal waits through the `quiet` hours unless it
    would expire before they end.

    With a `path`, each call locks, reads and replaces that file whole, so processes can share it and a crash leaves it
    valid. It is readable by its owner only, holds up to 64 MB, and forgets an affair after 30 days without news.
    """

    def __init__(
        self,
        phone: Phone | None = None,
        decider: Policy | None = None,
        *,
        path: str | Path | None = None,
        quiet: str | None = "22:00-7:00",
        wishes: str = WISHES,
        max_tokens: int = 128,
        seed: int = 0,
        on_episode: Callable[[Episode], object] | None = None,
    ) -> None:
        self.phone, self.decider = phone or Phone(CORE_APPS), decider or rules()
        if not isinstance(self.phone, Phone):
            raise InputError(f"phone must be a simulated Phone, not {type(phone).__name__}")
        if not hasattr(self.decider, "act"):
            raise InputError(f"decider must be a policy, such as load_policy(NAME) gives, not {decider!r:.60}")
        self._path = None if path is None else Path(path).expanduser().resolve()
        if self._path and self._path.is_dir():
            raise InputError(f"{self._path}: is a folder; name a file, such as affairs.json")
        self._quiet, self._seed, self._on_episode = QuietHours.read(quiet), seed, on_episode
        self._harness = Harness(
            instructions=f"{INSTRUCTIONS} {wishes}".strip(),
            max_turns=MAX_TURNS,
            max_reply_tokens=max_tokens,
            max_episode_tokens=MAX_TURNS * max_tokens,
        )
        self._ledger = Ledger()
        if self._path:
            with opened(self._path) as self._ledger:
                self.phone.now = max(self.phone.now, self._ledger.now)

    @property
    def events(self) -> list[Event]:
        return list(self._ledger.events.values())

    @property
    def affairs(self) -> list[Affair]:
        return list(self._ledger.affairs.values())

    @property
    def proposals(self) -> list[Proposal]:
        return list(self._ledger.proposals.values())

    @property
    def raised(self) -> list[Proposal]:
        """The proposals that wait for the user's answer."""
        return [proposal for proposal in self.proposals if proposal.status == "raised"]

    def notify(self, notification: Notification, time: int | str | None = None) -> Event:
        """Let the clock run to `time`, and triage a notification from then. One from the past is triaged now."""
        if not isinstance(notification, Notification):
            raise InputError(f"expected Notification(text, sender, app), not {notification!r:.60}")
        with self._transaction() as ledger:
            time = ledger.now if time is None else moment(time, ledger.now)
            self._run_until(time)
            event = Event(ledger.last_event + 1, time, notification, "suppressed")
            if first := self._repeated(event):
                return ledger.record(replace(event, reason="duplicate", affair=first.affair))
            return self._triage(replace(event, decider=self.decider.name), self._ask(event))

    def advance(self, time: int | str | None = None) -> list[Proposal]:
        """Let the clock run to `time`, and return the proposals that were raised on the way and still stand."""
        with self._transaction() as ledger:
            earlier = {proposal.id for proposal in self.raised}
            self._run_until(ledger.now if time is None else moment(time, ledger.now))
            return [proposal for proposal in self.raised if proposal.id not in earlier]

    def approve(self, proposal: Proposal | int, policy: Policy, harness: Harness | None = None) -> Episode:
        """Have `policy` carry out a raised proposal, once. Without `harness.approve`, sensitive calls are declined.

        If the run breaks down before it has written anything, the proposal is raised again.
        """
        if not hasattr(policy, "act"):
            raise InputError(f"policy must be a policy, such as load_policy(NAME) gives, not {policy!r:.60}")
        harness = harness or Harness()
        harness = replace(harness, approve=harness.approve or (lambda _: False))
        approved = self._answer(proposal, "approved")  # stored first, so that no crash can lead to a second run
        phone = _Resumed(self.phone)
        task = Task(approved.goal, (phone.app,), self.phone.state, template="proposal", seed=approved.id)
        episode = None
        try:
            [episode] = run_episodes(policy, [task], harness, seed=self._seed + task.seed, environment=lambda _: phone)
            return episode
        finally:
            untouched = phone.state == self.phone.state and not phone.tried_to_write
            self.phone.restore(replace(phone.snapshot(), calls=(*self.phone.calls, *phone.calls)))
            if untouched and (episode is None or episode.success is None):
                with self._transaction() as ledger:
                    if ledger.latest(approved.affair) == approved and ledger.affairs[approved.affair].open:
                        ledger.change(approved, status="raised")

    def decline(self, proposal: Proposal | int) -> None:
        """The same task is not raised again for this affair before it expires."""
        self._answer(proposal, "declined")

    def _answer(self, given: Proposal | int, status: str) -> Proposal:
        self.advance()
        number = given.id if isinstance(given, Proposal) else given
        with self._transaction() as ledger:
            proposal = ledger.proposals.get(number) if type(number) is int else None
            if proposal is None or (isinstance(given, Proposal) and given.goal != proposal.goal):
                raise InputError(f"this assistant has no such proposal: {given!r:.200}")
            if proposal.status != "raised":
                why = f" ({proposal.reason})" if proposal.reason else ""
                raise InputError(f"proposal {number} is {proposal.status}{why}, and only a raised one can be {status}")
            return ledger.change(proposal, status=status)

    @contextmanager
    def _transaction(self) -> Iterator[Ledger]:
        with opened(self._path) if self._path else nullcontext(self._ledger) as self._ledger:
            self._ledger.now = self.phone.now = max(self._ledger.now, self.phone.now)
            yield self._ledger

    def _ask(self, event: Event, again: bool = False) -> Decision:
        text = request(self._ledger, event.notification, event.time, again)
        decision = decide(self.decider, self._harness, self.phone, text, event.id, self._seed)
        if self._on_episode:
            self._on_episode(decision.episode)
        return decision

    def _repeated(self, event: Event) -> Event | None:
        """The same words are news again once their affair has moved on, as when a meeting is moved back."""
        ledger = self._ledger
        for earlier in reversed(ledger.events.values()):
            if earlier.notification == event.notification and abs(event.time - earlier.time) <= REPEATS_WITHIN:
                current = earlier.affair is None or ledger.affairs[earlier.affair].events[-1] == earlier.id
                return earlier if current and earlier.outcome not in ("refused", "failed") else None
        return None

    def _triage(self, event: Event, decision: Decision) -> Event:
        ledger, action = self._ledger, decision.action
        if action is None:
            broke = decision.episode.success is None
            return ledger.record(replace(event, outcome="failed" if broke else "refused", reason=decision.problem))
        if action.name == "ignore":
            return ledger.record(replace(event, reason=action.arguments["reason"]))
        name = action.arguments["affair"]
        event, affair, earlier = replace(event, affair=name), ledger.affairs.get(name), ledger.latest(name)
        if action.name == "track_affair":
            return ledger.record(replace(event, outcome="tracked"))
        if affair and event.time < ledger.events[affair.events[-1]].time and (earlier or not affair.open):
            return ledger.record(replace(event, reason="superseded"))  # it was overtaken on its way
        if action.name == "close_affair":
            if earlier and earlier.pending:
                ledger.change(earlier, status="suppressed", reason=action.arguments["reason"])
            return ledger.record(replace(event, reason=action.arguments["reason"]), is_open=False)
        proposal = self._proposal(event, decision, action.arguments)
        if affair and affair.open and earlier and self._same(earlier, proposal):
            if earlier.pending:
                start = proposal.start if earlier.status == "queued" else earlier.start
                self._schedule(ledger.change(earlier, start=start, expires=proposal.expires))
            return ledger.record(replace(event, reason="duplicate"))
        if earlier and earlier.pending:
            ledger.change(earlier, status="suppressed", reason="superseded")
        ledger.last_proposal = proposal.id
        proposal = self._schedule(proposal)
        outcome: Any = proposal.status
        return ledger.record(replace(event, outcome=outcome, reason=proposal.reason), is_open=True)

    def _proposal(self, event: Event, decision: Decision, given: dict[str, Any]) -> Proposal:
        """A day's name means a day of the week in which the notification came."""
        start = moment(given["start"], event.time) if given["start"] else event.time
        expires = moment(given["expires"], event.time) if given["expires"] else start + LIFETIME
        number, prepared = self._ledger.last_proposal + 1, prepare(self.phone, decision.reads)
        return Proposal(number, given["affair"], event.id, given["goal"], start, expires, event.decider, prepared)

    def _same(self, earlier: Proposal, new: Proposal) -> bool:
        stands = earlier.status != "suppressed" and earlier.expires > self._ledger.now
        return stands and words(earlier.goal) == words(new.goal)

    def _schedule(self, proposal: Proposal) -> Proposal:
        """Afterwards, a proposal that is still queued starts in the future."""
        ledger, now = self._ledger, self._ledger.now
        if proposal.expires <= now:
            return ledger.change(proposal, status="suppressed", reason="expired")
        if proposal.status == "raised":
            return proposal
        if proposal.start > now:
            return ledger.change(proposal, reason=proposal.reason or "too early")
        if (release := self._quiet.release(now, proposal.expires)) > now:
            return ledger.change(proposal, start=release, reason="quiet hours")
        return ledger.change(proposal, status="raised", reason="", raised_at=now)

    def _run_until(self, time: int) -> None:
        ledger = self._ledger
        while True:
            for proposal in ledger.pending():
                if proposal.start <= ledger.now < proposal.expires:
                    proposal = self._reviewed(proposal)
                if proposal.pending:
                    self._schedule(proposal)
            if ledger.now >= time:
                return ledger.forget_the_past()
            starts = [proposal.start for proposal in ledger.pending() if proposal.status == "queued"]
            ledger.now = self.phone.now = min([time, *starts])

    def _reviewed(self, proposal: Proposal) -> Proposal:
        """If the reads behind a proposal show something else by now, the decider may withdraw it, but not reword it."""
        prepared = prepare(self.phone, (read.action for read in proposal.prepared))
        if prepared == proposal.prepared:
            return proposal
        decision = self._ask(self._ledger.events[proposal.event], again=True)
        if decision.episode.success is None:  # the decider's service failed, so it is asked again next time
            return proposal
        if (action := decision.action) and action.name in ("ignore", "close_affair"):
            affairs = self._ledger.affairs
            affairs[proposal.affair] = replace(affairs[proposal.affair], open=False)
            return self._ledger.change(proposal, status="suppressed", reason=action.arguments["reason"])
        return self._ledger.change(proposal, prepared=prepared)


class _Resumed(Phone):
    """A phone whose episode starts where another phone stands, with its clock, its ids and the faults ahead of it."""

    def __init__(self, phone: Phone) -> None:
        self.app, self._start = App("phone"), replace(phone.snapshot(), calls=())
        self.app.tools.update(phone.registry)
        super().__init__([self.app], phone.state, seed=phone.seed, faults=phone.faults, user=phone.user)
        self.outside = phone.outside

    def reset(self) -> None:
        self.restore(self._start)

    @property
    def tried_to_write(self) -> bool:
        return any(self.registry[name].writes for call in self.calls if (name := call.action.name) in self.registry)
