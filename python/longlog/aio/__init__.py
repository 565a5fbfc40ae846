"""longlog for asyncio, with no framework: the store, resumable invocations, and chats."""

from longlog.aio._chat import Chat, Turn
from longlog.aio._invocation import Invocation
from longlog.aio._session import Session
from longlog.aio._store import Store

__all__ = ["Chat", "Invocation", "Session", "Store", "Turn"]
