"""A language model as summarizer."""

import os
from datetime import timedelta

from longlog import _native
from longlog._copyable import Copyable
from longlog._loop import start


class ModelSummarizer:
    """Any endpoint that speaks OpenAI's chat completions, for `Session.compact` or a plugin.

    A window too large for one call is summarized in pieces. An answer that was cut off, blocked or
    refused is a failure.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        key: str | None = None,
        instructions: str | None = None,
        timeout: timedelta = timedelta(minutes=5),
    ) -> None:
        """Makes no request yet.

        Args:
            url: The base that `/chat/completions` is added to, such as `http://localhost:8080/v1`.
            model: The model's name there.
            key: The API key. By default it is that in `LONGLOG_SUMMARIZER_KEY`, if any.
            instructions: Replaces the system prompt, which says what a summary must keep.
            timeout: How long one answer may take, with its retries.
        """
        self._model = Copyable(_connect, url, model, key, instructions, timeout)

    def _ask(self, history: str) -> _native.Call[str]:
        return self._model.value.ask(history)

    async def _write(self, history: str) -> str:
        return await start(self._ask(history), is_patient=True)


def _connect(
    url: str, model: str, key: str | None, instructions: str | None, timeout: timedelta
) -> _native.Model:
    """The variable is read here, so that its key is in no pickle."""
    key = os.environ.get("LONGLOG_SUMMARIZER_KEY", "") if key is None else key
    return _native.Model(url, model, key, instructions, timeout)
