"""The published claims that recordings test, and when one counts as reproduced."""

from dataclasses import dataclass, replace
from typing import Literal

from agentlab.experiments.statistics import NOT_TESTABLE, Comparison

# Why some comparisons could not have come out otherwise. A reason goes when its study's design is mended.
IMITATION = (
    "The other arm is trained on the injected mistakes and sampled at temperature 1, so it is bound to make them. "
    "This shows that the masks work, and not that they matter."
)
NOTHING_TO_LEARN = (
    "RL has nothing to learn here. After SFT, 16 of the 20 templates are at about 96%, and the other four need a "
    "look-up in a list that the tiny model cannot do. Neither arm moves from there."
)
WEAK_COST = (
    "Cost is a share of a 256-token budget, and an episode has about 37 tokens. Under CARE's floor and its default "
    "weight, ten tokens saved earn an advantage of 0.005, which cannot shorten the output by much in so few steps."
)
AMPLIFIED_COST = (
    "Without the floor, the smallest difference in cost is scaled up to a full advantage, and the demonstrations' "
    "reasoning is canned text that is free to cut."
)
CANNED_REASONING = "The demonstrations' reasoning is canned text that helps with no task, so cutting it costs nothing."
NO_CHECK_PAYS = (
    "A check hardly pays on these tasks. None of the evaluated `flaky_contact` tasks loses its write, and after a lost "
    "write the cold start recovers only 40% of the time."
)
NO_OTHER_WAY = "Without notes the fact has no way to reach the second app, so that arm must score 0."
FEWER_BY_DEFINITION = "A batch is several actions in one model call, so a model that imitates batches makes fewer."
MEMORISED_SKILLS = "The model has memorised the trained skills, so their guidance tells it nothing new."
OUTSIDE_THE_WINDOW = "The window holds a ten-thousandth of the history, so truncation all but never has the evidence."
ONE_RULE = (
    "There is one rule to find, and the first round's edits nearly always find it. The fixed harness has those edits "
    "too, so later ones have nothing left to add."
)

# A measure is defined in its study's notebook, and is named here by its title.
SUCCESS, TOKENS, ACCURACY = "Success", "Output tokens", "Accuracy"
CARRIED, NOVEL = "Success where a fact is carried over", "Success on the novel split"
HELD_OUT = "Success on held-out templates"


@dataclass(frozen=True)
class Claim:
    text: str
    measure: str
    a: str
    b: str
    expects: Literal["higher", "lower", "same"]  # B against A
    size: float | None = None  # the published change, as a share of A
    gain: float | None = None  # or in the measure's own units, where our A is nothing like the published one
    foregone: str = ""  # why the recording could not have come out otherwise, if so

    def verdict(self, found: Comparison) -> str:
        if self.foregone or found.verdict == NOT_TESTABLE:
            return NOT_TESTABLE
        low, high = found.widest
        if self.expects == "same":
            yes, no = found.within_margin, found.margin is not None and max(low, -high) > found.margin
        else:
            least, most = (low, high) if self.expects == "higher" else (-high, -low)
            published = self.gain if self.size is None else self.size * found.a.mean
            if published is None:
                yes, no = least > 0, most < 0 or found.within_margin
            else:
                no = most < published
                yes = least >= published / 2 and not no
        return "reproduced" if yes else "not reproduced" if no else "undecided"


def _foregone(reason: str, *claims: Claim) -> tuple[Claim, ...]:
    return tuple(replace(claim, foregone=reason) for claim in claims)


def _masking(dose: str) -> tuple[Claim, ...]:
    masked, unmasked, dropped, random = (f"{arm}{dose}" for arm in ("masked", "unmasked", "dropped", "random"))
    return (
        Claim("Masking beats dropping flawed episodes", SUCCESS, dropped, masked, "higher"),
        Claim("It does so on new names and wordings", NOVEL, dropped, masked, "higher"),
        Claim("It does so with few turns to spare", "Success within 4 turns", dropped, masked, "higher"),
        Claim("Keeping flawed episodes teaches recovery", "Success after a fault", dropped, masked, "higher"),
        Claim("Masking beats training on the errors", SUCCESS, unmasked, masked, "higher"),
        Claim("It does so on new names and wordings", NOVEL, unmasked, masked, "higher"),
        Claim("It does so with few turns to spare", "Success within 4 turns", unmasked, masked, "higher"),
        Claim("It matters which turns are masked", SUCCESS, random, masked, "higher"),
        Claim("Masked errors are not learnt", "Invalid calls", unmasked, masked, "lower", foregone=IMITATION),
    )


MASKING, FREQUENT_MISTAKES = _masking(""), _masking("_0.3")

MAIN = (
    Claim("RL beats more SFT at equal seconds", SUCCESS, "more_sft", "care", "higher"),
    Claim("It does so on new names and wordings", NOVEL, "more_sft", "care", "higher"),
    Claim("It does so on held-out templates", HELD_OUT, "more_sft", "care", "higher"),
    Claim("RL improves on the cold start", SUCCESS, "sft", "care", "higher"),
    Claim("So does more SFT (control)", SUCCESS, "sft", "more_sft", "higher"),
)

_FLOOR = ("care", "uncalibrated")
_MATCHES = Claim("CARE matches vanilla's success", SUCCESS, "vanilla", "care", "same")
_SAVES = (
    Claim("CARE writes fewer tokens", TOKENS, "vanilla", "care", "lower"),
    Claim("It writes 32.5% fewer", TOKENS, "vanilla", "care", "lower", size=0.325),
)
_SHORTER = Claim("Without calibration, output is shorter still", TOKENS, *_FLOOR, "lower")
_WORSE = Claim("Without calibration, success is lower", SUCCESS, *_FLOOR, "lower")
_FLAKY = Claim("The same, where a check pays now and then", "Success on flaky tasks", *_FLOOR, "lower")
CALIBRATION = (
    *_foregone(NOTHING_TO_LEARN, _MATCHES),
    *_foregone(WEAK_COST, *_SAVES),
    *_foregone(AMPLIFIED_COST, _SHORTER),
    *_foregone(CANNED_REASONING, _WORSE),
    *_foregone(NO_CHECK_PAYS, _FLAKY),
)
LOSSY_CALIBRATION = (
    _WORSE,
    Claim("It is not, where nothing is lost (control)", "Success with 0% of writes lost", *_FLOOR, "same"),
    *(
        Claim(f"It is, where {loss}% of writes are lost", f"Success with {loss}% of writes lost", *_FLOOR, "lower")
        for loss in (10, 30, 60)
    ),
    _SHORTER,
    _MATCHES,
    *_SAVES,
    Claim("Vanilla RL raises success (control)", SUCCESS, "sft", "vanilla", "higher"),
)
STALENESS = (
    Claim("Rollouts four steps ahead cost no success", SUCCESS, "sync", "ahead_4", "same"),
    Claim("Nor do those one step ahead", SUCCESS, "sync", "ahead_1", "same"),
    Claim("RL raises success (control)", SUCCESS, "sft", "sync", "higher"),
)
UNSEEN, WHOLE = "Unseen screens of trained apps", "Whole episodes"
GROUNDING = (
    Claim("The trained model uses the screenshot to point", UNSEEN, "blank", "rl", "higher"),
    Claim("It does so on held-out apps", "Held-out apps", "blank", "rl", "higher"),
    Claim("SFT beats the best constant point", UNSEEN, "constant", "sft", "higher"),
    Claim("It does so on held-out apps", "Held-out apps", "constant", "sft", "higher"),
    Claim("Action-level RL improves on SFT", UNSEEN, "sft", "rl", "higher"),
)
PIXELS = (Claim("The trained model uses the screenshot to finish tasks", WHOLE, "blank", "sft", "higher"),)
WEB = (
    Claim("RL improves on the cold start in a browser", "Trained pages", "sft", "care", "higher"),
    Claim("It does so on held-out pages", "Held-out pages", "sft", "care", "higher"),
    Claim("SFT improves on the base model", "Trained pages", "base", "sft", "higher"),
    Claim("It does so on held-out pages", "Held-out pages", "base", "sft", "higher"),
)
# Here the measure is a condition of notebook 07, and B is what it scales there.
GRID, LESS, SMALLEST = "Whole grid", "planner less actor", "Others smallest"
SCALING = (
    Claim("Size pays more in the planner than in the actor", GRID, "", LESS, "higher"),
    Claim("It does so with the other roles smallest, as in the paper (published: 4.0)", SMALLEST, "", LESS, "higher"),
    Claim("It does so with the other role largest", "Others largest", "", LESS, "higher"),
    Claim("It does so without the smallest rung", "From the second rung", "", LESS, "higher"),
    Claim("It does so on new wordings", "Novel split", "", LESS, "higher"),
    Claim("Size pays in the planner", GRID, "", "planner", "higher"),
    Claim("It does so with the other roles smallest (published: 16.0)", SMALLEST, "", "planner", "higher"),
    Claim("Size pays in the actor", GRID, "", "actor", "higher"),
    Claim("It does so with the other roles smallest (published: 12.0)", SMALLEST, "", "actor", "higher"),
    Claim("Scaling the planner alone gains as much as scaling all", SMALLEST, "", "planner less all", "same"),
)
ROLES = (
    Claim("Training both roles is worse than training the planner alone", SUCCESS, "planner", "joint", "lower"),
    Claim("RL on the planner alone raises success (published: 27.4 to 35.1)", SUCCESS, "sft", "planner", "higher"),
    Claim("It does so on new wordings", NOVEL, "sft", "planner", "higher"),
    Claim("It gains more than RL on the actor", SUCCESS, "actor", "planner", "higher"),
    Claim("It gains more than twice the SFT steps do (our own question)", SUCCESS, "longer_sft", "planner", "higher"),
    Claim("Trajectory-relative advantages beat GRPO's (GUI-Owl)", SUCCESS, "planner", "relative", "higher"),
)
TEAMS = (
    Claim("Three roles beat a single agent (published: 12.5 to 27.4)", SUCCESS, "single", "three", "higher"),
    Claim("Four roles beat a single agent (GUI-Owl: 66.4 to 73.3)", SUCCESS, "single", "four", "higher"),
    *_foregone(
        NO_OTHER_WAY,
        Claim("The memory manager's notes carry a fact over", CARRIED, "three_no_notes", "three", "higher"),
        Claim("The notetaker's do too (GUI-Owl)", CARRIED, "four_no_notes", "four", "higher"),
    ),
    Claim("The reflector raises success (GUI-Owl)", SUCCESS, "four_no_reflector", "four", "higher"),
    Claim("Past trajectories help as text", SUCCESS, "three", "three_text", "higher"),
    Claim("They help as vectors", SUCCESS, "three", "three_vectors", "higher"),
    Claim(
        "Batched actions save model calls (Qwen-UI-Agent)",
        "Model calls",
        "three",
        "three_batched",
        "lower",
        foregone=FEWER_BY_DEFINITION,
    ),
)
_BOTH, _GUIDANCE, _RECALL = (("model_only", arm) for arm in ("full", "skills", "memory"))
HARNESS = (
    Claim("The harness helps where training showed neither", "Unseen skills and records", *_BOTH, "higher"),
    Claim("Guidance helps with unseen skills", "Unseen skills", *_GUIDANCE, "higher"),
    Claim("Recall helps with unseen records", "Unseen records", *_RECALL, "higher"),
    Claim("The harness raises the overall score (published: 71.9 to 77.1)", "Overall score", *_BOTH, "higher"),
    Claim("Guidance helps with trained skills", "Skill tasks", *_GUIDANCE, "higher", foregone=MEMORISED_SKILLS),
    Claim("Recall helps on trained memory tasks", "Memory tasks", *_RECALL, "higher"),
    Claim("Records that are not needed do no harm (our own question)", "Tool-use tasks", *_RECALL, "same"),
    Claim("The harness saves model calls (our own question)", "Model calls", *_BOTH, "lower"),
)
_LONGEST, _SHORTEST = ("truncated_10M", "memory_10M"), ("truncated_1k", "memory_1k")
HISTORIES = (
    Claim("On a long history, memory beats truncation", ACCURACY, *_LONGEST, "higher"),
    Claim("It does so by far (published: 23.4 to 61.7)", ACCURACY, *_LONGEST, "higher", gain=0.3824),
    Claim("It does so on a tenth of that history", ACCURACY, "truncated_1M", "memory_1M", "higher"),
    Claim("It does so for changed facts", "Changed facts", *_LONGEST, "higher"),
    Claim("It does so for questions about time", "Questions about time", *_LONGEST, "higher"),
    Claim(
        "It brings the evidence into the context more often",
        "Evidence in the context",
        *_LONGEST,
        "higher",
        foregone=OUTSIDE_THE_WINDOW,
    ),
    Claim("A short history barely changes", ACCURACY, *_SHORTEST, "same"),
)
WITHHELD, OTHERS = "Success on the withheld templates", "Success on the other templates"
FLYWHEEL = (
    Claim("Data aimed at the gaps beats uniform data", SUCCESS, "uniform", "targeted", "higher"),
    Claim("It does so on the gaps", WITHHELD, "uniform", "targeted", "higher"),
    Claim("It costs nothing elsewhere", OTHERS, "uniform", "targeted", "same"),
    Claim("It does so on new names and wordings", NOVEL, "uniform", "targeted", "higher"),
    Claim("Weighting the templates in SFT helps", SUCCESS, "targeted", "unweighted", "lower"),
    Claim("A turn of the flywheel raises success", SUCCESS, "sft", "targeted", "higher"),
    Claim("So does as much uniform data (control)", SUCCESS, "sft", "uniform", "higher"),
)
_ALONE, _FIXED = ("model_only", "coevolution"), ("model_only", "fixed_harness")
COEVOLUTION = (
    Claim("Co-evolution beats the model alone (published: 82.7 to 88.5)", SUCCESS, *_ALONE, "higher"),
    Claim("It does so where the rule pays", "Success where writes are lost", *_ALONE, "higher"),
    Claim("It does not elsewhere (control)", "Success where none is lost", *_ALONE, "same"),
    Claim("It does so on new names and wordings", NOVEL, *_ALONE, "higher"),
    Claim("The model follows the rule", "Writes that were checked", *_ALONE, "higher"),
    Claim("That costs no tokens (our own question)", TOKENS, *_ALONE, "same"),
    Claim("A fixed harness beats the model alone (82.7 to 84.2)", SUCCESS, *_FIXED, "higher"),
    *_foregone(
        ONE_RULE,
        Claim("Co-evolution beats a fixed harness (84.2 to 88.5)", SUCCESS, "fixed_harness", "coevolution", "higher"),
    ),
)

_STUDIES = (MASKING, CALIBRATION, TEAMS, HARNESS, HISTORIES, FLYWHEEL, COEVOLUTION)
REASONS = list(dict.fromkeys(claim.foregone for study in _STUDIES for claim in study if claim.foregone))
