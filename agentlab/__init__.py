"""A Jupyter workbench for training and studying mobile agents."""

__version__ = "0.1.0"
__all__ = ["__version__"]
