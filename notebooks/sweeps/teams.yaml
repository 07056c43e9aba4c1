# A single agent against three roles and four, under pop-ups and faults, and two judges against the verifier.
notebook: ../09_teams_and_judges.ipynb
parameters:
  profile: tiny
  train: true
  sft_steps: 700
  judges: [trained, HuggingFaceTB/SmolLM2-360M-Instruct]
  judged_episodes: 12
  cache: runs/cache
grid:
  seed: [0, 1, 2]
