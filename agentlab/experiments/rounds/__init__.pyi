from .loop import Loop, Round, decisions, instructed, played, response

__all__ = ["Loop", "Round", "decisions", "instructed", "played", "response"]
