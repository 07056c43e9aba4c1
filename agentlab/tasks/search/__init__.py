"""Questions that are answered from documents, with citations. It needs the extra `search`."""

from agentlab.tasks.search.library import Cited, Corpus, Document, Search, citing
from agentlab.tasks.search.questions import search

__all__ = ["Cited", "Corpus", "Document", "Search", "citing", "search"]
