# SmolVLM-256M plays whole episodes of five short templates from screenshots alone, after SFT. Each run is one seed.
#
# Fixed before any run touched the test split:
# - The primary contrast is success, sft less blank, with the templates fixed: does the model use the screenshot?
# - The one seed is 0, which is a pilot.
# - The settings are those of grounding.yaml, and the steps are what two cores allow. Nothing was tuned for this study.
notebook: ../19_pixels.ipynb
parameters:
  train: true
  suite: core
  only_templates: [ask_number, switch_setting, delete_alarm, set_alarm, delete_event_as_asked] # of five turns at most
  demonstrations: 160
  sft_steps: 200
  sft_batch: 8
  eval_episodes: 80
  held_out_episodes: 0
outputs: [image_cache]
grid:
  seed: [0]
primary: {baseline: blank, arm: sft, fixed_templates: true}
