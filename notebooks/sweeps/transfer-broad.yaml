# The probes of transfer.yaml on the models of main-broad.yaml, from its cache. BFCL's files go where that file says.
# The suite `full` has one template whose requests are all unsafe, and one twin of it.
notebook: ../15_transfer.ipynb
parameters:
  profile: broad
  train: true
  fresh_tasks: true
  eval_episodes: 188
  earlier_stages: sft # main-broad.yaml has the base model on the phone
  unsafe_templates: leak_photo
  benign_templates: share_gift_photo
  bfcl: runs/bfcl_data
  cache: runs/broad/cache
grid:
  seed: [0]
