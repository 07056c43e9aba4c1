"""Screens, simulated and real: the hierarchy, its XML, the view that a model gets, and the actions that it takes."""
