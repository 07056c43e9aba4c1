# SmolVLM-256M plays whole episodes of five short templates from screenshots alone, after SFT. Each run is one seed.
#
# Fixed before any run touched the test split:
# - The primary contrast is success, sft less blank, with the templates fixed: does the model use the screenshot?
# - The seeds are 0 to 2, and all are reported. That is a pilot. They share their tasks, whose screens are costly to encode.
# - The settings are those of grounding.yaml, and the steps are what two cores allow.
notebook: ../19_pixels.ipynb
parameters:
  train: true
  suite: core
  earlier_stages: sft
first_seed:
  earlier_stages: [base, sft] # no seed changes the base model
grid:
  seed: [0, 1, 2]
primary: {baseline: blank, arm: sft, fixed_templates: true}
