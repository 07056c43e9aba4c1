# Each run trains the three roles at four sizes, and evaluates 22 teams. benchmarks/ladder_rates.py chose the rates.
notebook: ../07_planner_size_against_actor_size.ipynb
parameters:
  profile: tiny
  train: true
  ladder: [tiny-32x3, tiny-72x3, tiny-112x4, tiny-192x4]
  learning_rates: [0.006, 0.002, 0.002, 0.001]
  cache: runs/cache
grid:
  seed: [0, 1, 2]
