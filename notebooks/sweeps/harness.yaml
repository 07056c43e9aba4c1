# One checkpoint, the cold start of main-broad.yaml, in four contexts.
#
# Fixed before that checkpoint existed:
# - The primary contrast is success on the ten held-out templates that need a record, or a skill that no demonstration
#   has read: the model with skills and memory, less the model alone. The claim is about one checkpoint, so it is sized
#   by tasks. If the arms differ on a quarter of them, 700 give a half-width of 3.7 points.
# - The notebook's two checks gate it. Every other contrast is secondary, and is corrected.
notebook: ../11_harness.ipynb
parameters:
  profile: broad
  train: true
  eval_episodes: 376
  held_out_episodes: 700
  cache: runs/broad/cache
grid:
  seed: [0]
primary: {baseline: model_only, arm: full, measure: Unseen skills and records, fixed_templates: true}
