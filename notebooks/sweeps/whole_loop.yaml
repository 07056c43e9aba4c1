# Two rounds of the whole loop on the main job's model, with a served model in every role. One seed and no control: a
# pilot. Its sizes were chosen for time. Start the server that the notebook's `decider` names first.
notebook: ../20_whole_loop.ipynb
parameters:
  train: true
  cache: runs/cache
grid:
  seed: [0]
