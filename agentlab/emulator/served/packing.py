"""States and evidence as JSON. A table travels as a list of pairs, since a JSON object has no integer keys."""

from dataclasses import asdict
from typing import Any

from agentlab.episode import Action, Call, Evidence, Observation, State

Packed = dict[str, list[tuple[int | str, dict[str, Any]]]]


def pack_state(state: State) -> Packed:
    return {name: [(key, dict(record)) for key, record in table.items()] for name, table in state.items()}


def unpack_state(packed: Packed) -> State:
    return {name: dict(pairs) for name, pairs in packed.items()}


def unpack_observation(fields: dict[str, Any]) -> Observation:
    return Observation(**{**fields, "touched": tuple(fields["touched"]), "gives": tuple(fields.get("gives", ()))})


def pack_evidence(evidence: Evidence) -> dict[str, Any]:
    calls = [asdict(call) for call in evidence.calls]
    return {"before": pack_state(evidence.before), "after": pack_state(evidence.after), "calls": calls}


def unpack_evidence(packed: dict[str, Any]) -> Evidence:
    calls = (Call(Action(**c["action"]), unpack_observation(c["observation"]), c["wrote"]) for c in packed["calls"])
    return Evidence(unpack_state(packed["before"]), unpack_state(packed["after"]), tuple(calls))
