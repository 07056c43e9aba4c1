# Does RL beat what the same seconds buy without it? Each run is the main job at one seed, with the control `more_sft`,
# and gives the arms base, sft, more_sft and care. The cache is that of `make run`, whose checkpoints are used again.
# Seconds are CPU time, which depends on the number of threads, so give both the same number.
#
# Fixed before any of its runs touched the test split:
# - The primary contrast is success on the test split of the trained templates, care less more_sft. It gets a plain 95%
#   interval over seeds and tasks. The templates are fixed, since they are the ones that both arms were trained for.
#   Every other contrast is secondary, and is corrected.
# - The seeds are 0 to 4, in this order, and all that have finished are reported. Fewer than five are a pilot.
# The control's rate was chosen later, on dev (docs/training.md).
notebook: ../03_care_grpo.ipynb
parameters:
  profile: laptop
  more_sft: true
  eval_episodes: 216
  held_out_episodes: 200
  novel_episodes: 108
  fresh_tasks: true
  earlier_stages: sft
  cache: runs/laptop/cache
first_seed:
  earlier_stages: [base, sft] # no seed changes the base model, which takes longer to evaluate than the others together
arms:
  care: {}
grid:
  seed: [0, 1, 2, 3, 4]
primary: {baseline: more_sft, arm: care, fixed_templates: true}
checks:
  The control takes about RL's seconds: {arm: more_sft, column: share_of_rl_seconds, at_least: 0.75, at_most: 1.33}
  The control's success can move either way: {arm: more_sft, at_least: 0.05, at_most: 0.95}
  The control does not spoil its start: {arm: more_sft, baseline: sft, at_least: -0.05}
  RL has groups to learn from: {curve: rl, column: signal_groups, arm: care, at_least: 1}
