"""The app that the tests run in other processes."""

import os
import signal
from pathlib import Path

from longlog.adk import app_from_env, idempotency_key
from scripted import APP, Model, assistant


def charge(ledger: str, tool_context) -> dict:
    """Writes its key to a file. The process dies on the first attempt."""
    is_first = not Path(ledger).exists()
    with open(ledger, "a") as file:
        print(idempotency_key(tool_context), file=file)
    if is_first:
        os.kill(os.getpid(), signal.SIGKILL)
    return {"paid": True}


app = app_from_env(APP, assistant(Model(), charge))
