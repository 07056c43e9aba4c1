# RL on the planner, the actor or both. Each run is one seed of every arm of notebook 08, which holds the sizes and the checks.
#
# Fixed before any of its runs touched the test split:
# - The primary contrast is success, joint less planner, with the templates fixed. It gets a plain 95% interval. Every other
#   contrast is secondary, and is corrected.
# - The seeds are 0 to 5, and all are reported. Each has test tasks of its own.
# - Only the start and the planner's RL were piloted, on dev at seed 100. That chose the templates, the model, the steps
#   and the rate.
notebook: ../08_planner_rl.ipynb
parameters:
  train: true
grid:
  seed: [0, 1, 2, 3, 4, 5]
primary: {baseline: planner, arm: joint, fixed_templates: true}
checks:
  The start succeeds at times, and leaves room: {arm: sft, at_least: 0.15, at_most: 0.7}
