"""The fast path: it computes what a model's own forward pass does, with less work.

`attention` runs an ordinary model on a flat row of tokens, over a cache that episodes share. `sampler` batches episodes
on top of that, and `linears` speeds up the linear layers on a CPU. Sampling and the training update both use them.
"""
