# Does the agent read its tools, and keep what it knew? Each run probes the models of one seed of main.yaml, which it
# takes from the same cache. Put BFCL_v4_simple_python.json and BFCL_v4_multiple.json into runs/bfcl_data first, with
# `possible_answer` beside them (docs/parts/bfcl.md). No contrast is primary.
notebook: ../15_transfer.ipynb
parameters:
  profile: laptop
  train: true
  fresh_tasks: true
  bfcl: runs/bfcl_data
  earlier_stages: sft
  cache: runs/laptop/cache
first_seed:
  earlier_stages: [base, sft] # no seed changes the base model, so the others ask it only their sample of BFCL
grid:
  seed: [0, 1, 2, 3, 4]
