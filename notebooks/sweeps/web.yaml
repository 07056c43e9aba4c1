# The main job's model and trainers on 32 pages of MiniWoB++, with 8 held-out pages beside them.
#
# Fixed before any run. The rates are the main job's, the sizes are what two cores allow, and nothing was tuned.
# - The primary contrast is success on the trained pages, care less sft, with the pages fixed.
# - The seeds are 0 to 2, and all are reported. That is a pilot.
notebook: ../16_browser.ipynb
parameters:
  profile: laptop
  train: true
  fresh_tasks: true
  earlier_stages: sft
first_seed:
  earlier_stages: [base, sft] # no seed changes the base model
grid:
  seed: [0, 1, 2]
primary: {baseline: sft, arm: care, fixed_templates: true}
checks:
  RL has groups to learn from: {curve: rl, column: signal_groups, arm: care, at_least: 1}
