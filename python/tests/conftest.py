import os
import shutil
import uuid

import pytest
from playwright.async_api import async_playwright, expect
from pytest_asyncio import fixture

import servers
from longlog import aio
from longlog.adk import LonglogSessionService
from scripted import WHERE

VARIABLES = (
    "COMPACTION_",
    "CONTEXT_",
    "RESUMABILITY",
    "LONGLOG_STORE",
    "LONGLOG_TOKEN",
    "LONGLOG_PRESET",
    "LONGLOG_RECALL",
    "LONGLOG_EMBEDDER",
    "LONGLOG_ENCRYPTION",
    "LONGLOG_MAX_PROMPT_TOKENS",
)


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


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with servers.longlog(tmp_path_factory.mktemp("served") / "store") as url:
        yield url


@pytest.fixture(scope="session")
def postgres():
    with servers.postgres() as url:
        yield url


@pytest.fixture(params=["directory", "server", "postgres"])
def location(request):
    """Each kind of store. The servers are shared, so a test keeps to its own `app`."""
    return request.getfixturevalue(request.param)


@pytest.fixture
async def store(location):
    async with aio.Store(location) as store:
        yield store


@pytest.fixture
def app():
    return f"app_{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def inspector(server):
    with servers.pages("ui", "--store", server) as url:
        yield url


@fixture(scope="session", loop_scope="session")
async def browser():
    expect.set_options(timeout=60_000)
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=shutil.which("chromium"))


@fixture(loop_scope="session")
async def page(browser, inspector):
    """Any error in a page, or any request elsewhere, fails the test."""
    faults = []

    def check_request(request):
        if not request.url.startswith("http://127.0.0.1:"):
            faults.append(request.url)

    def check_message(message):
        # Some tests ask for what is not there.
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    permissions = ["clipboard-read", "clipboard-write"]
    async with await browser.new_context(base_url=inspector, permissions=permissions) as context:
        page = await context.new_page()
        page.on("request", check_request)
        page.on("console", check_message)
        page.on("pageerror", lambda error: faults.append(error))
        yield page
    assert faults == []
