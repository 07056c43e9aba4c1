# Each run has two histories of its own, at four lengths. The runs share the vectors of their small talk.
notebook: ../12_long_histories.ipynb
parameters:
  profile: laptop
  compute: true
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  cache: runs/cache
grid:
  seed: [0, 1, 2]
