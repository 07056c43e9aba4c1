# Does error masking matter? Every arm takes the same number of steps on the same number of rows.
# This is the design that is to replace masking.yaml. It has not been run, and takes about five core-hours.
#
# Fixed before any of its runs touches the test split:
# - The primary contrast is success on the trained templates, masked_0.3 less dropped_0.3. Dropping flawed episodes is
#   what one would do without masks. It gets a plain 95% interval over seeds, templates and tasks. Every other contrast
#   is secondary, and is corrected.
# - The seeds are 0 to 7, and all are reported. By `agentlab compare --plan 8 20 20` on five seeds at the lower rate,
#   they detect 4 points with 80% power.
# - The arms differ: on 2,000 training tasks, dropping keeps 72% of the demonstrations at a mistake rate of 0.1 and 36%
#   at 0.3, and masking leaves out 8% and 21% of the turns.
# - Success can move either way: one run of dropped_0.3, at another seed, scored 81% on dev.
notebook: ../02_sft_cold_start.ipynb
parameters:
  profile: tiny
  earlier_stages: none
  eval_episodes: 400
  cache: runs/cache  # shared with the other sweeps, which start from the `masked` checkpoints
arms:
  masked: {masking: masked, mistake_rate: 0.1}
  unmasked: {masking: unmasked, mistake_rate: 0.1}
  dropped: {masking: dropped, mistake_rate: 0.1}
  random: {masking: random, mistake_rate: 0.1}
  masked_0.3: {masking: masked, mistake_rate: 0.3}
  unmasked_0.3: {masking: unmasked, mistake_rate: 0.3}
  dropped_0.3: {masking: dropped, mistake_rate: 0.3}
  random_0.3: {masking: random, mistake_rate: 0.3}
grid:
  seed: [0, 1, 2, 3, 4, 5, 6, 7]
