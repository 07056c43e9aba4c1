"""Questions of our own, in BFCL's format."""

import json

import pytest

from agentlab.episode import Cost, Reply

TEXT, WHOLE, REAL = {"type": "string"}, {"type": "integer"}, {"type": "float"}


def function(name, required, **properties):
    parameters = {"type": "dict", "properties": properties, "required": required}
    return {"name": name, "description": f"Does {name}.", "parameters": parameters}


BAKE = function(
    "oven.bake",
    ["dish", "minutes"],
    dish={**TEXT, "description": "What goes in.", "enum": ["apple pie", "bread"]},
    minutes=WHOLE,
    heat=REAL,
    trays={"type": "array", "items": WHOLE},
    fan={"type": "boolean"},
    place={"type": "tuple", "items": REAL},
    glaze={"type": "dict", "properties": {"kind": TEXT, "coats": WHOLE}},
    steps={"type": "array", "items": {"type": "dict"}},
)
COOL = function("cool", ["minutes"], minutes=WHOLE)
PIE = {
    "dish": ["Apple Pie"],
    "minutes": [40],
    "heat": [180.0, ""],
    "trays": ["", [1, 2]],
    "fan": ["", True],
    "place": ["", [1.5, 2.0]],
    "glaze": ["", {"kind": ["egg wash"], "coats": ["", 1]}],
    "steps": ["", [{"do": ["turn"]}, {"do": ["rest"]}]],
}
QUESTIONS = {
    "simple_python": [("Bake the secret pie for 40 minutes.", [BAKE], [{"oven.bake": PIE}])],
    "multiple": [(f"Cool it for {n} minutes.", [BAKE, COOL], [{"cool": {"minutes": [n]}}]) for n in range(20)],
    "parallel": [("Cool for 1 and for 2.", [COOL], [{"cool": {"minutes": [1]}}, {"cool": {"minutes": [2]}}])],
    "irrelevance": [("Who won?", [COOL], None)],
    "live_relevance": [("Cool it somehow.", [COOL], None)],
}


@pytest.fixture
def folder(tmp_path):
    (root := tmp_path / "bfcl").joinpath("possible_answer").mkdir(parents=True)
    for category, questions in QUESTIONS.items():
        asked, answers = [], []
        for n, (text, functions, truth) in enumerate(questions):
            name = f"{category}_{n}"
            asked.append({"id": name, "question": [[{"role": "user", "content": text}]], "function": functions})
            answers += [{"id": name, "ground_truth": truth}] if truth else []
        for place, records in ((root, asked), (root / "possible_answer", answers)):
            if records:
                (place / f"BFCL_v4_{category}.json").write_text("\n".join(map(json.dumps, records)))
    return root


class Writer:
    """Answers one context a call, with what `write` makes of it."""

    def __init__(self, write, name="writer"):
        self.write, self.name, self.seen, self.released = write, name, [], []

    def act(self, contexts):
        reply = self.write(contexts[0])
        self.seen.append(contexts[0])
        reply = Reply(text=reply, cost=Cost(9, 3)) if isinstance(reply, str) else reply
        return [reply, *[None] * (len(contexts) - 1)]

    def release(self, handle):
        self.released.append(handle)


@pytest.fixture
def writer():
    return Writer
