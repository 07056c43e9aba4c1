# RL on slow phones: in turn, and with collectors one and four steps ahead. Each run is one seed of every arm of notebook 18.
# It measures time, so run it with --jobs 1, on a core that has nothing else to do.
#
# Fixed before any of its runs touched the test split:
# - The primary contrast is success, ahead_4 less sync, with the templates fixed. It gets a plain 95% interval.
# - The seeds are 0 to 4, and all are reported. Each has test tasks of its own.
# - The learning rate is that of notebook 05, which was chosen without a lag. Nothing was tuned for the lags.
# - A short run on dev at seed 100 showed the lag and the time of a step, which chose the number of steps.
#
# Another job took the core during seed 2 and during seed 1's arms with collectors, so these five were trained again.
notebook: ../18_staleness.ipynb
parameters:
  train: true
grid:
  seed: [0, 1, 2, 3, 4]
primary: {baseline: sync, arm: ahead_4, fixed_templates: true}
checks:
  RL raises success: {arm: sync, baseline: sft, at_least: 0.05}
  Four steps ahead, the samples are stale: {curve: rl, column: lag, arm: ahead_4, at_least: 2}
