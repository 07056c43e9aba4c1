# Is data aimed at a model's gaps worth more than as much uniform data? Each run takes one turn of the flywheel in every
# arm, from one cold start that was shown nothing of four templates.
#
# Fixed before any of its runs touched the test split:
# - The primary contrast is success over all trained templates, targeted less uniform, with the templates fixed. It gets a
#   plain 95% interval. Every other contrast is secondary, and is corrected. The arm `narrow` is only drawn.
# - The seeds are 0 to 11, and all are reported. Each has test tasks of its own.
# - Pilots on dev, at seed 100, tried cold starts of 500, 750 and 1,100 steps, and 40% and 70% of old data in the mix.
#   The defaults stayed. They showed that targeted data makes the model forget, which added the arm `unweighted`.
notebook: ../13_flywheel.ipynb
parameters:
  train: true
  cache: runs/cache
grid:
  seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
primary: {baseline: uniform, arm: targeted, fixed_templates: true}
checks:
  The cold start fails the withheld templates: {arm: sft, column: on_withheld, at_most: 0.2}
  They can be learnt in a turn: {arm: uniform, baseline: sft, column: on_withheld, at_least: 0.1}
  Targeting sends them more of the tasks: {curve: aim, column: withheld_share, arm: targeted, baseline: uniform, at_least: 0.1}
