# Does error masking matter? Every arm takes the same number of steps on the same number of rows.
notebook: ../02_sft_cold_start.ipynb
parameters:
  profile: tiny
  earlier_stages: none
  cache: runs/cache  # shared with the other sweeps, which start from the `masked` checkpoints
arms:
  masked: {masking: masked}
  unmasked: {masking: unmasked}
  dropped: {masking: dropped}
  random: {masking: random}
grid:
  seed: [0, 1, 2, 3, 4]
