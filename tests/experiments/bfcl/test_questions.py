from pathlib import Path

import pytest

from agentlab.episode import Action
from agentlab.errors import InputError
from agentlab.experiments.bfcl.questions import judge, read_questions, sample
from agentlab.experiments.bfcl.replies import put, read_calls

REAL = Path(__file__).parents[4] / "shared" / "data" / "bfcl"


def verdict(folder, name, text):
    question = next(question for question in read_questions([folder]) if question.id == name)
    return judge(question, read_calls(text, question.tools)).verdict


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("", "correct"),
        ("heat=180, trays=[1, 2], fan=True, place=(1.5, 2.0)", "correct"),
        ("heat=2 * 90", "correct"),
        ("glaze={'kind': 'Egg-Wash'}, steps=[{'do': 'turn'}, {'do': 'REST'}]", "correct"),
        ("trays=[]", "correct"),
        ("trays=(1, 2)", "wrong_type"),
        ("fan=1", "wrong_type"),
        ("heat='180'", "wrong_type"),
        ("heat=-180", "wrong_value"),
        ("trays=[2, 1]", "wrong_value"),
        ("glaze={'coats': 1}", "wrong_value"),
        ("glaze={'kind': 'egg wash', 'shine': 1}", "wrong_value"),
        ("steps=[{'do': 'rest'}, {'do': 'turn'}]", "wrong_value"),
        ("steps=[1, 2]", "wrong_value"),
        ("lid=True", "unexpected_argument"),
        ("heat=9**9**9**9", "no_call"),
        ("heat='x' * 10**12", "no_call"),
        ("heat=" + "[" * 5000, "no_call"),
    ],
    ids=lambda value: value[:30],
)
def test_arguments(folder, more, expected):
    assert verdict(folder, "simple_python_0", f"[oven.bake(dish='apple-pie', minutes=40, {more})]") == expected


@pytest.mark.parametrize(
    "text",
    [
        "```\noven.bake(dish='apple pie', minutes=40, trays=[1, 2])\n```",
        "I will bake.\n```python\noven.bake(dish='apple pie', minutes=40)\n```",
        "<think>cool(minutes=1)</think>[oven.bake(dish='apple pie', minutes=40)]",
        '<tool_call>{"name": "oven.bake", "arguments": {"dish": "apple pie", "minutes": 40}}</tool_call>',
        'Bake it. > oven.bake {"dish": "apple pie", "minutes": 40, "glaze": {"kind": "egg wash"}}',
        '> oven.bake "apple pie" | 40',
        '> oven.bake apple pie | 40 | 1.8e2 | [1, 2] | on |  | {"kind": "egg wash"}',
    ],
)
def test_every_syntax_can_give_typed_and_nested_arguments(folder, text):
    assert verdict(folder, "simple_python_0", text) == "correct"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("simple_python_0", "[oven.bake('apple pie', 40)]", "missing_argument"),
        ("simple_python_0", "[oven.bake(dish='apple pie', minutes=40.0)]", "wrong_type"),
        ("simple_python_0", '> oven.bake {"dish": "apple pie", "minutes": "40"}', "wrong_type"),
        ("simple_python_0", '{"name": "oven.bake", "description": "", "parameters": {}}', "no_call"),
        ("simple_python_0", "> oven.bake(dish='apple pie', minutes=40)\nThat bakes it (well).", "correct"),
        ("simple_python_0", "> oven.bake('apple pie', 40, trays=[1, 2])", "correct"),
        ("simple_python_0", "> oven.bake(dish='apple pie', minutes='40')", "wrong_type"),
        (
            "simple_python_0",
            "<tool_call>\n<function=oven.bake>\n<parameter=dish>\napple pie\n</parameter>\n<parameter=minutes>\n40\n"
            "</parameter>\n<parameter=fan>\nTrue\n</parameter>\n</function>\n</tool_call>",
            "correct",
        ),
        ("multiple_3", "<function=cool><parameter=minutes>3</parameter>", "no_call"),
        ("multiple_3", "[oven.bake(minutes=3)]", "wrong_function"),
        ("multiple_3", "[cool(minutes=3), cool(minutes=3)]", "wrong_count"),
        ("parallel_0", "> cool 2\n> cool 1", "correct"),
        ("parallel_0", "[cool(minutes=1), cool(minutes=1)]", "wrong_value"),
        ("irrelevance_0", "None fits.\n> Ask someone else", "correct"),
        ("irrelevance_0", "[cool(minutes=1)]", "needless_call"),
        ("live_relevance_0", "[cool(minutes=1)]", "correct"),
        ("live_relevance_0", "[]", "no_call"),
    ],
)
def test_categories(folder, name, text, expected):
    assert verdict(folder, name, text) == expected


def test_a_reply_is_never_run(folder, tmp_path):
    assert verdict(folder, "multiple_3", f"[cool(minutes=1 + open({str(tmp_path / 'ran')!r}, 'w'))]") == "no_call"
    assert not (tmp_path / "ran").exists()


def test_the_prompt_shows_the_whole_schema(folder):
    (question,) = read_questions([folder / "BFCL_v4_simple_python.json"])
    messages, tools = put(question, native=False)
    assert tools == () and messages[-1].parts[0].endswith("Request: Bake the secret pie for 40 minutes.")
    for shown in ('dish (string, required): What goes in. enum: ["apple pie"', "trays (array of integer)", '"coats"'):
        assert shown in messages[-1].parts[0]


def test_samples_are_seeded_and_nested(folder):
    questions = read_questions([folder])
    small, large, other = ({q.id for q in sample(questions, *args)} for args in ((5, 0), (9, 0), (5, 1)))
    assert len(small) == 5 and small < large and small != other
    assert {q.id for q in sample(questions[::-1], 5, 0)} == small


def test_files_as_people_save_them(folder):
    clean = read_questions([folder])
    for path in folder.rglob("*.json"):
        path.write_bytes(("[" + path.read_text().replace("\n", ",\r\n\r\n") + "]").encode("utf-16"))
    assert read_questions([folder]) == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"multiple_2"', '"multiple_1"', "line 3: the question multiple_1 was given before"),
        ('"multiple_2"', '"multiple_77"', "line 3: .* has no answer for multiple_77"),
        ('"multiple_2"', '"simple_java_2"', "line 3: simple_java cannot be scored"),
        ('"multiple_2"', "multiple_2", "line 3: not valid JSON"),
        ('"function"', '"tools"', "line 1: function: Field required"),
        ('"name": "cool"', '"name": "chill"', "line 1: the answer calls cool"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(folder, old, new, message):
    path = folder / "BFCL_v4_multiple.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_questions([path])


def test_answers_must_lie_beside_the_questions(folder):
    answers = folder / "possible_answer" / "BFCL_v4_multiple.json"
    with pytest.raises(InputError, match="holds answers"):
        read_questions([answers])
    answers.unlink()
    with pytest.raises(InputError, match="its answers must be in"):
        read_questions([folder])


@pytest.mark.skipif(not REAL.is_dir(), reason="the BFCL files are not beside this checkout")
def test_the_real_answers_are_correct():
    def first(value):
        if isinstance(value, dict):
            picked = {key: next((o for o in options if o != ""), "") for key, options in value.items()}
            return {key: first(option) for key, option in picked.items() if option != ""}
        return [first(item) for item in value] if isinstance(value, list) else value

    questions = read_questions([REAL])
    found = {q.id: judge(q, [Action(name, first(allowed)) for name, allowed in q.expected]) for q in questions}
    assert len(found) == len({question.key for question in questions}) == 600
    assert {name: judgement for name, judgement in found.items() if judgement.verdict != "correct"} == {}
