from .loop import Loop, Round, decisions, instructed, played

__all__ = ["Loop", "Round", "decisions", "instructed", "played"]
