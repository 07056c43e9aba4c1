"""What does the harness add? One checkpoint, evaluated with and without guidance and recall."""

from agentlab.errors import InputError
from agentlab.experiments.evaluation import with_columns
from agentlab.experiments.material import CONTEXTS
from agentlab.experiments.results import Results
from agentlab.experiments.run import Run


def record_harness(run: Run) -> Results:
    """The arms are `model_only`, `skills`, `memory` and `full`. In each the model can search and load for itself."""
    if not run.config.mixed_contexts:
        raise InputError("this study needs mixed_contexts, so that one checkpoint has met every arm's format")
    run.refuse("skills", "memory", because="each of the four arms sets it")
    curve = run.train("sft")
    played = {
        name: [with_columns(e, {"input_tokens": e.cost.input_tokens}) for e in run.variant(**context).evaluate("sft")]
        for name, context in CONTEXTS.items()
    }
    return run.write(played, {"sft": curve}, {"train": True})
