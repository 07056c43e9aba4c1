import pytest
from families import TEMPLATES

from agentlab import viz
from agentlab.experiments import Run, resolve
from agentlab.experiments.asking import WithExamples, worked_examples
from agentlab.harness import Harness, run_episodes
from agentlab.planner import LocalPolicy, oracle

ROLES = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}<|im_start|>assistant\n"
FEW = {"eval_episodes": 2, "held_out_episodes": 0, "max_turns": 1, "max_reply_tokens": 3, "sft_steps": 0}


@pytest.fixture
def asked(make_policy, tmp_path, monkeypatch, few_tasks):
    """A run on a model of others with this template, and the format and the context of each of its turns."""
    seen, begin = [], LocalPolicy._begin
    monkeypatch.setattr(LocalPolicy, "_begin", lambda self, c: seen.append((self.format.name, c)) or begin(self, c))

    def make(template):
        policy = make_policy(template=template)
        policy.model.save_pretrained(tmp_path / "model")
        policy.tokenizer.save_pretrained(tmp_path / "model")
        return Run(resolve("smoke", model=str(tmp_path / "model"), **FEW), tmp_path / "out"), seen

    return make


def test_a_template_with_tool_calls_is_used_with_larger_budgets(asked):
    run, seen = asked((TEMPLATES / "qwen2_5.jinja").read_text(encoding="utf-8"))
    assert "Base was asked in its native format." in str(viz.conclusion(run.record("base")))
    assert {(name, context.max_tokens, len(context.messages)) for name, context in seen} == {("native", 12, 2)}


@pytest.mark.parametrize("renamed", [False, True])
def test_any_other_model_gets_examples_that_call_the_listed_tools(asked, renamed):
    run, seen = asked(ROLES)
    assert "worked examples" in run.evaluate("base", renamed=renamed)[0].metadata["columns"]["asked"]
    assert len(seen) == 2
    for name, context in seen:
        called = {message.parts[0].split()[1] for message in context.messages if message.role == "assistant"}
        assert name == "compact" and {"done", "answer", "refuse"} < called <= {tool.name for tool in context.tools}
        assert ("send_message" in {tool.name for tool in context.tools}) != renamed


def test_the_examples_are_a_shared_prefix_of_a_plain_chat(core_suite):
    examples, seen, inner = worked_examples(core_suite), [], oracle()
    assert [(each.split, each.success) for each in examples] == [("train", True)] * 3
    shown = WithExamples(inner, examples)

    class Watched:
        name, release = "watched", inner.release

        def act(self, contexts):
            seen.extend(shown._shown(context).messages for context in contexts)
            return inner.act(contexts)

    run_episodes(Watched(), core_suite.tasks("dev", 6), Harness())
    shared = 1 + 2 * sum(len(each.turns) for each in examples)
    assert len({messages[:shared] for messages in seen}) == 1 and max(map(len, seen)) > shared + 1
    for messages in seen:
        assert [m.role for m in messages[1:]] == ["user", "assistant"] * (len(messages) // 2 - 1) + ["user"]
        assert not any(message.reply for message in messages)
