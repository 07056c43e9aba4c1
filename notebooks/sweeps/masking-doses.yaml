# Does error masking matter where mistakes are frequent? Every arm takes the same number of steps on the same number of
# rows. masking.yaml has these arms at a mistake rate of 0.1. This takes about 100 core-minutes.
#
# Fixed before any of its runs touched the test split:
# - The primary contrast is success on the test split of the trained templates, masked_0.3 less dropped_0.3. Dropping
#   flawed episodes is what one would do without masks. It gets a plain 95% interval over seeds, templates and tasks.
#   Every other contrast is secondary, and is corrected.
# - The seeds are 0 to 7, and all are reported. Each has test tasks of its own, with the novel split beside them.
# - The arms differ: on 1,000 training tasks, dropping keeps 37% of the demonstrations and masking leaves out 20% of the
#   turns.
# - There is no arm with masks from observations alone, since they differ from the verifier's on 14 of 921 masked turns.
# - Success can move either way: at seed 100, masked_0.3 scored 81% on dev.
#
# The limits under `checks` were set while the sweep ran, before any of its results was read. An arm `random_0.3` was
# taken out to save time, also before any result was read, and finished no run.
notebook: ../02_sft_cold_start.ipynb
parameters:
  profile: tiny
  mistake_rate: 0.3
  earlier_stages: none
  eval_episodes: 400
  novel_episodes: 200
  fresh_tasks: true
  cache: runs/cache
arms:
  masked_0.3: {masking: masked}
  unmasked_0.3: {masking: unmasked}
  dropped_0.3: {masking: dropped}
grid:
  seed: [0, 1, 2, 3, 4, 5, 6, 7]
primary: {baseline: dropped_0.3, arm: masked_0.3}
checks:
  The baseline's success can move either way: {arm: dropped_0.3, at_least: 0.05, at_most: 0.95}
  Masks take tokens out of each step's loss:
    {curve: sft, column: tokens, arm: unmasked_0.3, baseline: masked_0.3, at_least: 10}
