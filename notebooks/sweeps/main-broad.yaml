# The main job at the profile `broad`, with the arms and the primary contrast of main.yaml. One seed, so a pilot.
# The control's rate is the best of three on dev. transfer-broad.yaml and harness.yaml take their models from this cache.
notebook: ../03_care_grpo.ipynb
parameters:
  profile: broad
  more_sft: true
  held_out_episodes: 217
  novel_episodes: 94
  fresh_tasks: true
  cache: runs/broad/cache
arms:
  care: {}
grid:
  seed: [0]
primary: {baseline: more_sft, arm: care, fixed_templates: true}
checks:
  The control takes about RL's seconds: {arm: more_sft, column: share_of_rl_seconds, at_least: 0.75, at_most: 1.33}
  The control's success can move either way: {arm: more_sft, at_least: 0.05, at_most: 0.95}
  The control does not spoil its start: {arm: more_sft, baseline: sft, at_least: -0.05}
  RL has groups to learn from: {curve: rl, column: signal_groups, arm: care, at_least: 1}
