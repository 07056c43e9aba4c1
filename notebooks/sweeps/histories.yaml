# Each run has one history of its own, at three lengths. The runs share the vectors of their small talk.
#
# Fixed before any of its runs touched the test split:
# - The primary contrast is accuracy at ten million tokens, memory less truncation.
# - The seeds are 0 to 4, and all are reported. The ranking and the number of records were chosen on dev.
notebook: ../12_long_histories.ipynb
parameters:
  profile: laptop
  compute: true
  model: ibm-granite/granite-4.0-350m
  lengths: 1k,1M,10M
  histories: 1
  cache: runs/cache
grid:
  seed: [0, 1, 2, 3, 4]
primary: {baseline: truncated_10M, arm: memory_10M, fixed_templates: true}
