"""Long histories: a generated log, questions on it, and what a reader is shown of it. docs/long-histories.md."""
