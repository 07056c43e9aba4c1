# A control for calibration.yaml: the demonstrations give no reasons, so there is no reasoning to cut.
notebook: ../03_care_grpo.ipynb
parameters:
  profile: tiny
  wordiness: 0
  earlier_stages: sft
  cache: runs/cache
arms:
  vanilla: {estimator: vanilla}
  care: {}
grid:
  seed: [0, 1, 2]
