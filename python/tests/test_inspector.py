"""The inspector's pages, in Chromium."""

import base64
import json
import re
import subprocess

import pytest
from playwright.async_api import expect

import graphs
import servers
from longlog import Call, Event, Store, TokenUsage, aio, steps
from longlog.langgraph import LonglogSaver

pytestmark = pytest.mark.asyncio(loop_scope="session")

TOKEN = "a-token-of-some-length"
# Two pixels by one.
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAIAAAABCAIAAAB7QOjdAAAAD0lEQVR4nGP4z8DA8J8BAAf/Af8Bf4mnAAAAAElFTkSuQmCC"
)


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
    await expect(page.locator("#when")).to_have_text("Event 1")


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
    await expect(page.locator("#e2 .outcome")).to_have_text(["", ""])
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
    await expect(page.locator("#when")).to_have_text("Event 4")
    await expect(page.locator(".prompt .seq")).to_have_text(["1", "2", "3"])
    await expect(page.locator(".usage")).to_contain_text(re.compile("Rebuilt.*No record"))
    await page.keyboard.press("3")
    await expect(page.locator(".state")).to_contain_text(re.compile("order.*set here.*1"))
    await page.keyboard.press("k")
    await expect(page.locator("#view")).to_contain_text("No state")
    await page.keyboard.press("4")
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
    await expect(page.locator("main")).to_contain_text("Calls that wait")
    await expect(page.locator("main")).not_to_contain_text("repeat")

    await page.locator(".command", has_text="Abandon").get_by_role("button").click()
    await expect(page.get_by_text("Copied")).to_be_visible()
    copied = await page.evaluate("navigator.clipboard.readText()")
    script = f'longlog() {{ "$0" "$@"; }}; {copied}'
    subprocess.run(["bash", "-c", script, servers.BINARY], check=True)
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
    with servers.pages("serve", "--ui", "--store", "memory:", "--tokens", tokens) as url:
        await page.goto(f"{url}/unfinished?user=o%27b%26c%3D")
        await page.get_by_label("Token").fill("wrong")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert")).to_be_visible()
        await page.get_by_label("Token").fill(TOKEN)
        await page.keyboard.press("Enter")
        await expect(page.get_by_text("Nothing of theirs is unfinished")).to_be_visible()
        await expect(page.get_by_label("User")).to_have_value("o'b&c=")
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


async def test_markdown_is_rendered_and_html_stays_text(page, chat, address):
    said = "**Two** ways:\n\n```sh\nls <a>\n```\n\n|a|b|\n|-:|-|\n|1|2|\n\n"
    said += "<img src=x onerror=alert(1)> ![chart](https://example.com/chart.png)"
    chat.append(Event("agent", said))
    await page.goto(address)
    await expect(page.locator("#e1 strong")).to_have_text("Two")
    await expect(page.locator("#e1 pre")).to_have_text("ls <a>")
    await expect(page.locator("#e1 td")).to_have_text(["1", "2"])
    await expect(page.locator("#e1")).to_contain_text("<img src=x onerror=alert(1)> chart (https:")
    await expect(page.locator(".prompt")).to_contain_text("**Two** ways")


async def test_an_answer_shows_its_request_and_what_changed(page, server, app, address):
    def tools(*names):
        return [{"type": "function", "function": {"name": name}} for name in names]

    call = {"id": "c", "type": "function", "function": {"name": "dump", "arguments": "{}"}}
    async with aio.Store(server, max_prompt_tokens=3000) as store:
        chat = aio.Chat(await store.create_session(app, "ada", "chat"), "openai")
        async with chat.turn("first", "Dump it.") as turn:
            await turn.messages(system="Be brief.\nIt is Monday.", tools=tools("dump"))
            await turn.add({"role": "assistant", "tool_calls": [call]})
            await turn.run(turn.calls[0], {"dump": lambda: "word " * 9000})
            await turn.messages(system="Be brief.\nIt is Tuesday.", tools=tools("dump", "mail"))
            await turn.add({"role": "assistant", "content": "Done."})
    for chosen in ("", "&at=4", "&at=3"):
        await page.goto(address + chosen)
        facts = re.compile(r"Recorded.* at 4.*tokens, of a budget of 3,000.*to fit: event 3")
        await expect(page.locator(".usage")).to_contain_text(facts)
    await expect(page.locator("#instructions")).to_contain_text("Be brief.\nIt is Tuesday.")
    await expect(page.locator("#tools summary")).to_contain_text("dump, mail")
    await expect(page.locator(".since del")).to_have_text(["It is Monday."])
    await expect(page.locator(".since ins")).to_have_text(["It is Tuesday.", "mail"])
    sides = ["user", "assistant new", "tool new shortened"]
    await expect(page.locator(".prompt .meta > span")).to_have_text(sides)

    with Store(server) as store:
        store.session(app, "ada", "chat").rewind(before_seq=3)
    await page.goto(address)
    await expect(page.locator(".usage")).to_contain_text("Sent for the response at 2")


async def test_a_hit_in_an_old_session_opens_deep_in_its_text(page, store, app, chat):
    chat.append(
        Event("tool", "lorem é " * 9000 + "\n" * 70 + "order ZX-48213 shipped " + "ipsum " * 9000)
    )
    for number in range(30):
        store.create_session(app, f"user{number}", "newer").append(Event("user", "An order"))
    await page.goto(f"/?app={app}&q=ZX-48213")
    await page.locator(".hits a").click()
    await expect(page.locator(".passage mark")).to_have_text(["ZX", "48213"])
    await expect(page.locator(".passage mark").first).to_be_in_viewport()
    await page.get_by_role("link", name="Earlier text").click()
    await expect(page.locator(".passage mark")).to_have_count(0)


async def test_a_search_finds_by_meaning(page, directory, monkeypatch):
    monkeypatch.setenv("LONGLOG_EMBEDDER", "local")
    with Store.from_env(directory) as store:
        session = store.create_session("shop", "ada", "chat")
        session.append(Event("user", "My dog is called Biscuit."), Event("user", "I like tea."))
        session.reindex()
    with servers.pages("ui", "--store", directory) as url:
        await page.goto(f"{url}/?q=the+name+of+her+pet")
        await expect(page.locator(".hits a").first).to_contain_text(re.compile("meaning.*Biscuit"))


async def test_lists_keep_their_filters_both_ways_and_through_back(page, store, app):
    for number in range(55):
        session = store.create_session(app, "ada", f"s{number}")
        session.begin("run")
    store.create_session(app, "grace", "other").begin("run")
    for path in ("/", "/unfinished"):
        await page.goto(f"{path}?app={app}&user=ada")
        await page.get_by_role("link", name="Older").click()
        await expect(page.locator("tbody tr")).to_have_count(5)
        await page.get_by_role("link", name="Newer").click()
        await expect(page.locator("tbody tr").first).to_contain_text("s54")
        await page.get_by_label("User").fill("grace")
        await page.keyboard.press("Enter")
        await expect(page.locator("tbody tr")).to_have_count(1)
        await page.go_back()
        await expect(page.locator("tbody tr")).to_have_count(50)
        await expect(page.get_by_label("User")).to_have_value("ada")


@pytest.mark.parametrize("width", [1280, 420])
async def test_a_live_page_keeps_its_readers_place(page, server, chat, address, width):
    def say(numbers):
        said = [(f"turn-{n}", f"Line {n}" + " and on" * (700 * (n == 20))) for n in numbers]
        chat.append(*(Event("user", text, invocation_id=turn) for turn, text in said))

    say(range(1, 101))
    await page.set_viewport_size({"width": width, "height": 700})
    await page.goto(address)
    await page.locator("#e20 summary").click()
    line = page.locator("#e19 p")
    await line.evaluate("it => { it.scrollIntoView(); getSelection().selectAllChildren(it) }")
    top = (await line.bounding_box())["y"]

    say(range(101, 161))
    chat.compact(lambda plan: "A summary.\n\nIt has\n\nseveral lines.")
    await expect(page.locator(".covered #e19")).to_be_attached()
    await expect(page.locator("#e160")).to_be_attached()
    assert (await line.bounding_box())["y"] == pytest.approx(top, abs=2)
    assert (await page.evaluate("getSelection().toString()")).strip() == "Line 19"
    await expect(page.locator("#e20 details")).to_have_attribute("open", "")

    await page.keyboard.press("3")
    await expect(page.locator("#view")).to_contain_text("No state")
    other = Store(server).create_session(chat.key.app, "ada", "other")
    other.append(Event("user", state_delta={"user:tier": "gold"}))
    await expect(page.locator("#view")).to_contain_text("gold")
    await page.locator("#e150 .seq").click()
    await expect(page.locator("#when")).to_have_text("Event 150")
    await page.go_back()
    await page.go_back()
    await expect(page.locator(".prompt")).to_be_attached()
    assert (await line.bounding_box())["y"] == pytest.approx(top, abs=2)


async def test_a_page_whose_server_has_stopped_does_not_look_current(page):
    with servers.pages("serve", "--ui", "--store", "memory:") as url:
        with Store(url) as store:
            store.create_session("shop", "ada", "chat").append(Event("user", "Hello"))
        await page.goto(f"{url}/session?app=shop&user=ada&id=chat")
        await expect(page.locator("#live")).to_have_text("Live")
    await expect(page.get_by_role("status")).to_contain_text("may be out of date")
    async with page.expect_event("requestfailed", lambda it: "at=1" in it.url):
        await page.locator("#e1 .seq").click()
    await expect(page.locator("main")).to_have_css("opacity", "0.55")
