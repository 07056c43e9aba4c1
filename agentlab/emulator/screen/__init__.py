"""Screens, simulated and real: the hierarchy, its XML, and the view that a model gets."""
