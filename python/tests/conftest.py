import os

import pytest

from longlog.adk import LonglogSessionService
from scripted import WHERE

VARIABLES = ("COMPACTION_", "CONTEXT_", "RESUMABILITY", "LONGLOG_STORE", "LONGLOG_TOKEN")


@pytest.fixture(autouse=True)
def _default_settings(monkeypatch):
    for name in os.environ:
        if name.startswith(VARIABLES):
            monkeypatch.delenv(name)


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "store"


@pytest.fixture
async def reopen(directory):
    """Closes the service that it last gave, and opens another on the same directory."""
    opened = []

    async def reopen(**settings):
        if opened:
            await opened.pop().close()
        opened.append(LonglogSessionService(directory, **settings))
        return opened[-1]

    yield reopen
    for service in opened:
        await service.close()


@pytest.fixture
async def service(reopen):
    return await reopen()


@pytest.fixture
async def session(service):
    return await service.create_session(**WHERE)
