"""LangGraph's long-term store."""

import struct
from collections.abc import Iterable, Sequence
from typing import Any, Self, Unpack

from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchOp,
    TTLConfig,
    ensure_embeddings,
    get_text_at_path,
)

from longlog._loop import start
from longlog._settings import Settings
from longlog._store import StoreOrLocation, connect
from longlog._work import Work, block, drive
from longlog.errors import InvalidError
from longlog.langgraph._items import Items, Vectors

_WITHOUT_EMBEDDER = Settings(embedder=None, embedder_model=None, embedder_key=None)


class LonglogStore(BaseStore):
    """Keeps each item as a session, so that what is replaced or deleted leaves nothing behind.

    A query compares every item under its prefix. Without an `embed` or an `embedder` the query is
    ignored, as in `InMemoryStore`, and the newest items come first. A namespace has up to 32 parts
    and 1 KiB. Values are stored as JSON, so a date comes back as text.
    """

    supports_ttl = True

    def __init__(
        self,
        store: StoreOrLocation,
        *,
        app: str = "langgraph-store",
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        """`store` is a location or an open store.

        Args:
            index: As for LangGraph's stores. Without its `embed`, the store's `embedder` serves.
            ttl: As for those too. An item is gone at its time, and `expire` frees its space.
        """
        self._connection, self.ttl_config = connect(store, settings), ttl
        embed, self._fields = (index or {}).get("embed"), (index or {}).get("fields") or ["$"]
        self.embeddings = None if embed is None else ensure_embeddings(embed)
        self._model = "" if self.embeddings else self._connection.store.embedder()
        if index and self._model is None:
            raise InvalidError("an index needs its embed, or a store with an embedder")
        # An item has its vectors in it, so its session needs none.
        self._items = Items(self._connection.lend(_WITHOUT_EMBEDDER), app)

    def close(self) -> None:
        """Closes the store, unless that was given open."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.aclose()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        ops, vectors = list(ops), []
        for op in ops:
            texts = self._texts(op)
            found: list[list[float]] | None
            if not (self.embeddings and texts):
                found = self._connection.store.embed(texts).wait() if texts else []
            elif isinstance(op, SearchOp):
                found = [self.embeddings.embed_query(texts[0])]
            else:
                found = self.embeddings.embed_documents(texts)
            vectors.append(self._packed(found or []))
        return block(self._apply(ops, vectors))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        ops, vectors = list(ops), []
        for op in ops:
            texts = self._texts(op)
            found: list[list[float]] | None
            if not (self.embeddings and texts):
                embedding = self._connection.store.embed(texts)
                found = await start(embedding, is_patient=True) if texts else []
            elif isinstance(op, SearchOp):
                found = [await self.embeddings.aembed_query(texts[0])]
            else:
                found = await self.embeddings.aembed_documents(texts)
            vectors.append(self._packed(found or []))
        return await drive(self._apply(ops, vectors))

    def _texts(self, op: Op) -> list[str]:
        """Those that an operation needs the vectors of."""
        if self._model is not None and isinstance(op, SearchOp) and op.query:
            return [op.query]
        if (
            self._model is None
            or not isinstance(op, PutOp)
            or op.value is None
            or op.index is False
        ):
            return []
        fields = self._fields if op.index is None else op.index
        return [text for field in fields for text in get_text_at_path(op.value, field)]

    def _packed(self, vectors: Sequence[Sequence[float]]) -> Vectors:
        return Vectors(self._model or "", [struct.pack(f"<{len(it)}f", *it) for it in vectors])

    def _apply(self, ops: list[Op], vectors: list[Vectors]) -> Work[list[Result]]:
        """As in LangGraph's own stores, a batch reads what was there before it."""
        results: list[Any] = []
        for op, own in zip(ops, vectors, strict=True):
            match op:
                case GetOp():
                    results.append((yield from self._items.get(op)))
                case SearchOp():
                    results.append((yield from self._items.search(op, own)))
                case ListNamespacesOp():
                    results.append((yield from self._items.namespaces(op)))
                case PutOp():
                    results.append(None)
                case _:
                    raise InvalidError(f"a store has no operation {type(op).__name__}")
        for op, own in zip(ops, vectors, strict=True):
            if isinstance(op, PutOp):
                yield from self._items.put(op, own)
        return results
