"""The inspector, in Chromium. Any error in a page, or any request elsewhere, fails a test."""

import base64
import contextlib
import json
import re
import shutil
import subprocess

import pytest
from playwright.async_api import async_playwright, expect
from pytest_asyncio import fixture

import graphs
import servers
from longlog import Call, Event, Store, TokenUsage, steps
from longlog.langgraph import LonglogSaver

pytestmark = pytest.mark.asyncio(loop_scope="module")
expect.set_options(timeout=60_000)

TOKEN = "a-token-of-some-length"
# Two pixels by one.
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAIAAAABCAIAAAB7QOjdAAAAD0lEQVR4nGP4z8DA8J8BAAf/Af8Bf4mnAAAAAElFTkSuQmCC"
)


@contextlib.contextmanager
def longlog(*arguments):
    """Gives the URL in the first line of the command's output."""
    command = [servers.BINARY, *arguments, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.fixture(scope="module")
def inspector(server):
    with longlog("ui", "--store", server) as url:
        yield url


@fixture(scope="module", loop_scope="module")
async def browser():
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=shutil.which("chromium"))


@fixture(loop_scope="module")
async def page(browser, inspector):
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


@pytest.fixture
def store(server):
    with Store(server, keep_history=True, compaction_interval=2, event_retention_size=2) as store:
        yield store


@pytest.fixture
def chat(store, app):
    return store.create_session(app, "ada", "chat")


@pytest.fixture
def address(app):
    return f"/session?app={app}&user=ada&id=chat"


def converse(session, turns):
    """Four events a turn, of which the second is a call that takes 250 ms."""
    for turn in turns:
        at, call = 1_800_000_000 + turn * 60, f"call-{turn}"
        common = {"invocation_id": f"turn-{turn}", "timestamp": at}
        session.append(
            Event("user", f"Where is order {turn}?", **common),
            Event("agent", {"order": turn}, calls=[Call(call, "track")], **common),
            Event("track", {"at": "Leeds"}, results=[call], **common | {"timestamp": at + 0.25}),
            Event("agent", f"Order {turn} is in Leeds.", state_delta={"order": turn}, **common),
        )
        session.compact(lambda plan: f"All up to event {plan.last_seq}.")


async def test_sessions_are_filtered_and_searched(page, store, app, chat):
    converse(chat, [1])
    store.create_session(app, "grace", "other").edit(title="Refunds", labels={"tier": "gold"})
    await page.goto(f"/?app={app}")
    await expect(page.locator("tbody .name")).to_have_text(["Refunds", "chat"])

    await page.get_by_label("Label").fill("tier=gold")
    await page.keyboard.press("Enter")
    await expect(page.locator("tbody .name")).to_have_text(["Refunds"])

    await page.goto(f"/?app={app}&user=nobody")
    await expect(page.get_by_text("No session matches")).to_be_visible()

    await page.goto(f"/?app={app}")
    await page.keyboard.press("/")
    await page.keyboard.type("where order\n")
    await page.get_by_role("link", name="Where is order 1?").click()
    await expect(page.locator("#when")).to_have_text("After event 1")


async def test_the_timeline_shows_what_happened(page, chat, address):
    converse(chat, range(1, 5))
    chat.append(Event("user", PNG, content_type="image/png"), Event("user", "Never mind."))
    chat.rewind(before_seq=18)
    chat.append(Event("graph", state_delta={"step": 1}))
    await page.goto(address)

    call = page.locator("#e2 .call")
    await expect(call).to_contain_text(re.compile(r'track.*250 ms.*"order": 1.*"at": "Leeds"'))
    await expect(page.locator("#e4 .changes")).to_contain_text(re.compile(r"order\s*1"))
    second = page.locator(".covered").nth(1)
    await expect(second.locator("h2")).to_have_text("Summary of events 6\N{EN DASH}13")
    await second.get_by_text("Overlap", exact=True).first.click()
    await expect(second.locator("header details p")).to_have_count(2)
    await expect(page.locator(".covered").first.locator(".tag.overlap").first).to_be_visible()
    await expect(page.locator("#e17 img")).to_have_js_property("naturalWidth", 2)
    await expect(page.locator("#e18")).to_contain_text("undone")
    await expect(page.locator("#e19")).to_contain_text("undoes event 18")
    await expect(page.locator("#e20 .changes")).to_be_hidden()
    await expect(page.locator("#chart .compaction")).to_have_count(2)
    await expect(page.locator("#chart")).to_contain_text("estimated")


async def test_an_adk_event_reads_as_a_conversation(page, chat, address):
    def adk(author, *parts, **header):
        payload = json.dumps({"content": {"parts": parts}}).encode()
        kind = "application/vnd.google.adk.event+json"
        return Event(author, payload, content_type=kind, **header)

    calls = [{"functionCall": {"id": n, "name": "look", "args": {"in": n}}} for n in "ab"]
    results = [
        {"functionResponse": {"id": n, "name": "look", "response": {"saw": n}}} for n in "ba"
    ]
    image = {"inlineData": {"mimeType": "image/png", "data": base64.b64encode(PNG).decode()}}
    thought = {"text": "Both, I think.", "thought": True}
    looks = [Call(n, "look") for n in "ab"]
    chat.append(
        adk("user", {"text": "What is this?"}, image),
        adk("agent", thought, *calls, calls=looks, usage=TokenUsage(1000, 10)),
        Event("agent", state_delta={"looked": True}),
        adk("agent", *results, results=["b", "a"]),
        adk("agent", {"text": "A flag."}, usage=TokenUsage(1200, 34)),
    )
    await page.goto(address)
    pairs = [re.compile(f'"in": "{n}".*"saw": "{n}"') for n in "ab"]
    await expect(page.locator("#e2 .call")).to_contain_text(pairs)
    await expect(page.locator("#timeline .event > .seq")).to_have_text(["1", "2", "3", "5"])
    await expect(page.locator("#e1 img")).to_have_js_property("naturalWidth", 2)
    await expect(page.locator("#e2")).to_contain_text("Both, I think.")
    await expect(page.locator(".prompt")).not_to_contain_text("Both, I think.")
    await expect(page.locator("#chart")).to_contain_text("counted by the model, peak 1,234")


async def test_any_moment_is_reached_by_keys_and_has_its_own_address(page, chat, address):
    converse(chat, range(1, 5))
    await page.goto(address)
    await expect(page.locator(".prompt .summary")).to_have_count(2)

    await page.get_by_text("Order 1 is in Leeds.").first.click()
    await expect(page.locator("#when")).to_have_text("After event 4")
    await expect(page.locator(".prompt .seq")).to_have_text(["1", "2", "3", "4"])
    await page.keyboard.press("2")
    await expect(page.locator(".state")).to_contain_text(re.compile("order.*set here.*1"))
    await page.keyboard.press("k")
    await expect(page.locator("#view")).to_contain_text("No state")
    await page.keyboard.press("3")
    await expect(page.locator("#view")).to_contain_text('"seq": 3')

    await page.reload()
    await expect(page.locator("#view")).to_contain_text('"seq": 3')
    await page.go_back()
    await expect(page.locator("#view")).to_contain_text("No state")
    await page.keyboard.press("n")
    await expect(page.locator(".state")).to_contain_text(re.compile("order.*4"))


async def test_a_pruned_past_says_what_to_do(page, store, app, address):
    converse(store.create_session(app, "ada", "chat", keep_history=False), range(1, 6))
    await page.goto(f"{address}&at=1")
    await expect(page.locator("#timeline [aria-current]")).to_contain_text("Pruned: events 1")
    await expect(page.locator("#view .command")).to_contain_text("--keep-history")
    await page.locator("#view .blank a").click()
    await expect(page.locator(".prompt .summary")).to_have_count(2)


async def test_the_timeline_is_live(page, chat, address):
    await page.goto(address)
    await expect(page.get_by_text("No events yet")).to_be_visible()
    chat.append(*(Event("user", f"Line {n}") for n in range(110)), Event("agent", calls=["c"]))
    await expect(page.locator("#e111 .outcome")).to_have_text("no result")
    await expect(page.locator("#e111")).to_be_in_viewport()

    chat.append(Event("tool", "A secret", results=["c"]))
    await expect(page.locator("#e111 .call")).to_contain_text("A secret")
    chat.redact(112)
    await expect(page.locator("main")).not_to_contain_text("A secret")

    await page.keyboard.press("[")
    await expect(page.locator("#e1")).to_contain_text("Line 0")
    chat.delete()
    await expect(page.get_by_text("No such session")).to_be_visible()


async def test_an_unfinished_invocation_offers_a_command_that_works(page, store, app):
    session = store.create_session(app, "o'brien", "$HOME; chat")
    lease = session.begin(app)
    started = steps.CallStarted("c1", "refund", {"cents": 700})
    session.append(Event("user", "Refund it."), started, steps.Paused("approval"), lease=lease)
    await page.goto("/unfinished")
    row = page.locator("tr", has_text=app)
    await expect(row.locator(".waits")).to_contain_text(re.compile("approval.*refund"))

    await row.locator(".name").click()
    await expect(page.locator(".steps b")).to_have_text(["Began", "Call started", "Paused"])
    key = session.replay(app).pending_calls[0].idempotency_key
    await expect(page.locator(".call.open")).to_contain_text(key)

    await page.locator(".command", has_text="Abandon").get_by_role("button").click()
    await expect(page.get_by_text("Copied")).to_be_visible()
    copied = await page.evaluate("navigator.clipboard.readText()")
    script = f'longlog() {{ "$0" "$@"; }}; {copied}'
    subprocess.run(["bash", "-c", script, servers.BINARY], check=True)
    await page.reload()
    await expect(page.locator("h1 .status")).to_have_text("abandoned")


async def test_pages_fit_a_narrow_window_and_follow_the_dark(page, app, chat, address):
    converse(chat, range(1, 3))
    chat.append(Event("user", "x" * 600), Event("user", {"y" * 300: 1}))
    chat.begin("z" * 200)
    await page.set_viewport_size({"width": 360, "height": 700})
    invocation = address.replace("?", f"/invocation?invocation={'z' * 200}&")
    for path in ["/", "/unfinished", invocation, address, f"{address}&at=10&view=json"]:
        await page.goto(path)
        assert await page.evaluate("document.documentElement.scrollWidth") == 360, path
    await expect(page.locator("#when")).to_be_in_viewport()

    await expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    await page.emulate_media(color_scheme="dark")
    await expect(page.locator("body")).to_have_css("background-color", "rgb(16, 18, 22)")


async def test_a_server_asks_for_its_token(page, tmp_path):
    tokens = tmp_path / "tokens.json"
    tokens.write_text(json.dumps([{"name": "me", "token": TOKEN, "apps": "*", "access": "read"}]))
    with longlog("serve", "--ui", "--store", "memory:", "--tokens", tokens) as url:
        await page.goto(f"{url}/unfinished")
        await page.get_by_label("Token").fill("wrong")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert")).to_be_visible()
        await page.get_by_label("Token").fill(TOKEN)
        await page.keyboard.press("Enter")
        await expect(page.get_by_text("Nothing is unfinished")).to_be_visible()
        await page.get_by_role("link", name="All sessions").click()
        await expect(page.get_by_text("No sessions yet")).to_be_visible()
        await page.get_by_role("button", name="Sign out").click()
        await expect(page.get_by_label("Token")).to_be_visible()


async def test_a_langgraph_thread_reads_as_its_conversation(page, store, app, address):
    graph = graphs.chat(LonglogSaver(store, app=app, user="ada"))
    for turn in range(4):
        graph.invoke(graphs.ask(f"question {turn}"), graphs.on("chat"), durability="sync")
    await page.goto(address)
    await expect(page.locator("#timeline .invocation")).to_have_count(4)
    await expect(page.locator("#timeline .event.user")).to_have_count(4)
    await expect(page.locator("#timeline .call .side", has_text="Result")).to_have_count(4)
    await expect(page.locator(".prompt > li")).to_have_count(16)
    await expect(page.locator("#timeline .bookkeeping")).to_have_count(0)

    await page.get_by_role("link", name="Bookkeeping").last.click()
    await expect(page.locator("#timeline .bookkeeping[aria-current]")).to_be_visible()
