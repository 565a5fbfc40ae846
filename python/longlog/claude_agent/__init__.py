"""longlog for the Claude Agent SDK: a durable store for its transcripts."""

from longlog.claude_agent._store import LonglogSessionStore

__all__ = ["LonglogSessionStore"]
