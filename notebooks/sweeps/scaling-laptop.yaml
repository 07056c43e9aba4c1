# scaling.yaml with pretrained models, cut to what a CPU can do: one seed, and two templates that need no notes.
notebook: ../07_planner_size_against_actor_size.ipynb
parameters:
  profile: laptop
  train: true
  ladder: [HuggingFaceTB/SmolLM2-135M-Instruct, HuggingFaceTB/SmolLM2-360M-Instruct]
  learning_rates: [0.0015, 0.0015]
  only_templates: [switch_setting, set_alarm]
  absent_roles: memory
  max_turns: 8
  sft_steps: 140
  sft_batch: 2
  cache: runs/cache
grid:
  seed: [0]
