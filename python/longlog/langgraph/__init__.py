"""A checkpoint saver for LangGraph. It needs the extra `longlog[langgraph]`."""

from longlog.langgraph._saver import LonglogSaver

__all__ = ["LonglogSaver"]
