# SmolVLM-256M plays whole episodes of five short templates from screenshots alone, after SFT. Each run is one seed, and
# starts from the model that grounding.yaml left in runs/vision for that seed, so run that first.
#
# Fixed before any of its runs touched the test split:
# - The primary contrast is success, sft less blank, with the templates fixed: does the model use the screenshot?
# - The seeds are 0 to 2, and all are reported. That is a pilot. They share their screens, which are costly to encode.
# - Two runs on dev chose the start and the rate (docs/parts/pixels.md). The test tasks begin at index 100, as failures of an
#   earlier design were read on the first ones.
notebook: ../19_pixels.ipynb
parameters:
  train: true
  suite: core
  only_templates: [ask_number, switch_setting, delete_alarm, set_alarm, delete_event_as_asked] # of five turns at most
  demonstrations: 400
  sft_steps: 240
  sft_batch: 8
  eval_episodes: 100
  held_out_episodes: 0
  earlier_stages: sft
  cache: runs/pixels-cache
first_seed:
  earlier_stages: [base, sft] # no seed changes the base model
outputs: [image_cache, models]
grid:
  seed: [0, 1, 2]
primary: {baseline: blank, arm: sft, fixed_templates: true}
