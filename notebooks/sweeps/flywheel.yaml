# Each run takes one turn of the flywheel from one cold start, with targeted and with uniform data.
notebook: ../13_flywheel.ipynb
parameters:
  profile: tiny
  train: true
  review: approve_all
  cache: runs/cache
grid:
  seed: [0, 1, 2]
