# Eq. 8: without calibration, lambda_efficiency should make no difference.
notebook: ../03_care_grpo.ipynb
parameters:
  profile: tiny
  earlier_stages: none
  cache: runs/cache
arms:
  care: {}
  uncalibrated: {calibrate: off}
grid:
  lambda_efficiency: [0.01, 0.1, 0.5]
  seed: [0, 1, 2]
