import json

import pytest
from pydantic import Field

from agentlab.errors import InputError
from agentlab.harness.deciding import Answer, Case, decide, one_of, some_of
from agentlab.planner import LocalPolicy


class Order(Answer):
    dish: str = ""
    sides: tuple[str, ...] = ()
    note: str = Field("", max_length=12)


def case(*dishes):
    return Case("Dinner", Order, narrowed={"dish": one_of(dishes), "sides": some_of(["rice", "peas"], 1, 2)})


@pytest.mark.parametrize("fast", [True, False])
def test_a_model_in_this_process_can_write_only_what_its_own_case_allows(fast):
    policy = LocalPolicy.load("HuggingFaceTB/SmolLM2-135M-Instruct", temperature=5, fast=fast)
    found = decide("waiter", policy, "Order.", Order, [case("soup", "soufflé"), case('a "pie"')])
    assert [each.refused for each in found] == ["", ""]
    assert found[0].answer.dish in ("soup", "soufflé") and found[1].answer.dish == 'a "pie"'
    assert all(each.answer.sides and set(each.answer.sides) <= {"rice", "peas"} for each in found)
    with pytest.raises(InputError, match="cannot be held to this schema"):
        decide("waiter", policy, "Order.", Order, [Case("Dinner", Order, narrowed={"dish": {"type": "word"}})])


def test_an_endpoint_gets_the_schema_and_the_examples_and_its_answer_is_still_checked(mock):
    mock.usual = mock.says('{"dish": "stew"}')
    [found] = decide("waiter", mock.policy(), "Order.", Order, [case("soup")], examples=[("Lunch", Order(dish="egg"))])
    assert (found.by, found.refused) == ("rules", "dish: 'stew' is not one of ['soup']")
    schema, chat = mock.requests[0]["response_format"]["json_schema"]["schema"], mock.requests[0]["messages"]
    assert schema["required"] == ["dish", "sides", "note"] and schema["properties"]["dish"]["enum"] == ["soup"]
    assert [each["role"] for each in chat] == ["system", "user", "assistant", "user"]
    assert json.loads(chat[2]["content"])["dish"] == "egg"
