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
grid:
  seed: [0]
primary: {baseline: blank, arm: sft, fixed_templates: true}
