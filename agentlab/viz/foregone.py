"""Why some recorded comparisons could not have come out otherwise. A reason goes when its study's design is mended."""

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
NOTHING_TO_CUT = "These demonstrations have no reasoning, so the output is the calls that the tasks need."
WEIGHT_CANCELS = (
    "Where a whole group succeeds, dividing by the group's deviation cancels the weight. That is arithmetic, so this "
    "checks the code and not the method."
)
TOO_LITTLE_RL = "RL had 720 rollouts, over which no arm's training success rose. There is no gain to compare."
NO_OTHER_WAY = "Without notes the fact has no way to reach the second app, so that arm must score 0."
FEWER_BY_DEFINITION = "A batch is several actions in one model call, so a model that imitates batches makes fewer."
MEMORISED_SKILLS = "The model has memorised the trained skills, so their guidance tells it nothing new."
OUTSIDE_THE_WINDOW = "The window holds a thousandth of the history, so truncation all but never has the evidence."
UNLEARNABLE_GAPS = (
    "The gaps that diagnosis finds are mostly four templates that the tiny model cannot learn, and neither data nor an "
    "edit to the harness can close them."
)
