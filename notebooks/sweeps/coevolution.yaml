# Each run has all three arms. With `review: person` a run waits at each release, and the next sweep resumes it.
notebook: ../14_coevolution.ipynb
parameters:
  profile: tiny
  train: true
  review: not_worse
  cache: runs/cache
grid:
  seed: [0, 1, 2]
