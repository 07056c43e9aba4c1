# Each run trains one checkpoint on the suite `full`, and evaluates it in four contexts.
notebook: ../11_harness.ipynb
parameters:
  profile: laptop
  train: true
  cache: runs/cache
grid:
  seed: [0, 1, 2]
