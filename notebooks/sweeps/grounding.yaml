# SmolVLM-256M learns to point: SFT on questions about phone screens, and then action-level RL. Each run is one seed.
#
# Fixed before any run touched the test split:
# - The primary contrast is success on the trained apps, rl less blank, with the apps fixed: does the model use the screenshot?
# - The seeds are 0 to 2, and all are reported. That is a pilot. They share their screens, which are costly to encode.
# - Short runs on dev chose SFT's settings (docs/parts/pixels.md). RL's rate is a tenth of SFT's, and was not tuned.
notebook: ../19_pixels.ipynb
parameters:
  train: true
  earlier_stages: sft
first_seed:
  earlier_stages: [base, sft] # no seed changes the base model
outputs: [image_cache, models]
grid:
  seed: [0, 1, 2]
primary: {baseline: blank, arm: rl, fixed_templates: true}
checks:
  RL has groups to learn from: {curve: rl, column: signal_groups, arm: rl, at_least: 1}
