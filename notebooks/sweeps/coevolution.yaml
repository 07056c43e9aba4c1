# Does a harness that evolves with the model find a rule that the cold start was not shown? Each run has all three arms.
# With `review: person` a run waits at each release, and the next sweep resumes it.
#
# Fixed before any of its runs touched the test split:
# - The primary contrast is success after the last round, coevolution less model_only, with the templates fixed. It gets a
#   plain 95% interval. Every other contrast is secondary, and is corrected.
# - The seeds are 0 to 11, and all are reported. Each has test tasks of its own.
# - One pilot ran on dev, at seed 100, and changed nothing. The RL rate is the calibration study's.
notebook: ../14_coevolution.ipynb
parameters:
  train: true
  cache: runs/cache
grid:
  seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
primary: {baseline: model_only, arm: coevolution, fixed_templates: true}
checks:
  The start does not check its writes unasked: {curve: checking, column: shown, arm: silent, at_most: 0.1}
  It checks them when it is asked to: {curve: checking, column: shown, arm: asked, at_least: 0.7}
