# RL on the planner, the actor or both. The SFT team is the arm `three` of teams.yaml, and they share it in the cache.
notebook: ../08_planner_rl.ipynb
parameters:
  profile: tiny
  train: true
  suite: rough
  mistake_rate: 0.1
  sft_steps: 700
  cache: runs/cache
grid:
  seed: [0, 1, 2]
