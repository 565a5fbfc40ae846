"""LangGraph's checkpoints, its long-term store, and the long horizon for its agents.

It needs the extra `longlog[langgraph]`.
"""

from longlog.langgraph._middleware import LongHorizonMiddleware
from longlog.langgraph._saver import LonglogSaver
from longlog.langgraph._store import LonglogStore

__all__ = ["LongHorizonMiddleware", "LonglogSaver", "LonglogStore"]
