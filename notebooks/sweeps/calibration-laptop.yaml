# calibration.yaml with a pretrained model. Every run starts from one SFT checkpoint, that of the main job.
notebook: ../03_care_grpo.ipynb
parameters:
  profile: laptop
  sft_seed: 0
  rl_steps: 12
  eval_episodes: 200
  held_out_episodes: 20
  earlier_stages: sft
  cache: runs/cache
arms:
  vanilla: {estimator: vanilla}
  care: {}
  uncalibrated: {calibrate: off}
grid:
  seed: [0, 1, 2]
