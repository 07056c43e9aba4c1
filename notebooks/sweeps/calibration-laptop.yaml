# calibration-doses.yaml on the main job's pretrained model, in about two core-hours without bfloat16. Three seeds are a pilot.
#
# Fixed before any of its runs touched the test split:
# - The primary contrast is success over all four phones, uncalibrated less care, with the templates fixed.
# - The seeds are 0 to 2, and all are reported. They share one SFT start, and each has RL tasks and test tasks of its own.
# - Only the start and vanilla GRPO were piloted, on dev at seed 100. That chose the SFT steps and rate, and of two RL rates
#   the one at which vanilla RL raises success.
notebook: ../05_calibration.ipynb
parameters:
  train: true
  profile: laptop
  precision: float32
  weights: []
  list_tools: off  # there are two jobs, and a list would take most of the time
  wordiness: 0.5
  demonstrations: 600
  sft_seed: 0
  sft_steps: 70
  sft_learning_rate: 0.0005
  rl_steps: 24
  groups: 4
  group_size: 8
  rl_learning_rate: 0.0005
  eval_episodes: 160
grid:
  seed: [0, 1, 2]
primary: {baseline: care, arm: uncalibrated, fixed_templates: true}
checks:
  Vanilla RL raises success: {arm: vanilla, baseline: sft, at_least: 0.1}
  The start writes again once a check has shown a loss: {arm: sft, column: wrote_again, at_least: 0.9}
  A quarter of the first writes are lost: {arm: sft, column: lost, at_least: 0.2, at_most: 0.3}
  CARE spends time in its efficiency regime: {curve: rl, column: efficiency_share, arm: care, at_least: 0.25}
