"""Conversations from other tools as episodes, and episodes as OpenAI messages."""
