# calibration.yaml with a pretrained model. Every run starts from one SFT checkpoint, that of the main job.
notebook: ../03_care_grpo.ipynb
parameters:
  profile: laptop
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  list_tools: off
  wordiness: 0.5
  optimizer: adamw
  sft_seed: 0
  sft_steps: 150
  sft_batch: 4
  sft_learning_rate: 0.0025
  rl_steps: 12
  groups: 5
  group_size: 8
  rl_learning_rate: 0.00025
  pack_tokens: 1024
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
