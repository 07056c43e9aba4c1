"""The parts of the loop that improves data and harness from a model's own failures. None of them loads torch."""
