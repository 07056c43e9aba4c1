from .interpreter import Shell

__all__ = ["Shell"]
