# CARE with and without its floor, on phones that lose 0, 10, 30 and 60% of their writes. Each run is one seed of every arm
# of notebook 05, which holds the tasks, the start and the cost.
#
# Fixed before any of its runs touched the test split:
# - The primary contrast is success over all four phones, uncalibrated less care, with the templates fixed. It gets a plain
#   95% interval. Every other contrast is secondary, and is corrected. The further weights are only drawn.
# - The seeds are 0 to 7, and all are reported. Each has test tasks of its own.
# - Only the start and vanilla GRPO were piloted, on dev at seed 100, until they passed the checks below. That chose the two
#   jobs, the share of careful demonstrations, the steps, and of two learning rates the one for all arms.
notebook: ../05_calibration.ipynb
parameters:
  train: true
grid:
  seed: [0, 1, 2, 3, 4, 5, 6, 7]
primary: {baseline: care, arm: uncalibrated, fixed_templates: true}
checks:
  Vanilla RL raises success: {arm: vanilla, baseline: sft, at_least: 0.1}
  The start writes again once a check has shown a loss: {arm: sft, column: wrote_again, at_least: 0.9}
  A quarter of the first writes are lost: {arm: sft, column: lost, at_least: 0.22, at_most: 0.28}
  CARE spends time in its efficiency regime: {curve: rl, column: efficiency_share, arm: care, at_least: 0.25}
