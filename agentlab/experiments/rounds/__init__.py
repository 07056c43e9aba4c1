"""The loop that improves a model, its data and its harness in rounds, and the two studies of it."""
