# CARE's calibration on and off. At each seed the arms share the SFT start, the tasks and the learning rate.
notebook: ../03_care_grpo.ipynb
parameters:
  profile: tiny
  earlier_stages: sft
  cache: runs/cache
arms:
  vanilla: {estimator: vanilla}
  care: {}
  uncalibrated: {calibrate: off}
grid:
  seed: [0, 1, 2, 3, 4]
