"""An OpenAI-compatible server as a policy."""
