"""Times LonglogSessionService beside ADK's SQLite and PostgreSQL services, in one run.

Every append is durable before the next begins. The services take turns inside each measure, so
that background load falls on all of them. Without --postgres it starts a server of its own.
"""

import argparse
import asyncio
import contextlib
import gc
import itertools
import random
import statistics
import sys
import tempfile
import time
import uuid
import warnings
from collections import defaultdict
from pathlib import Path

from google.adk.agents import LlmAgent
from google.adk.apps.app import App, EventsCompactionConfig
from google.adk.apps.llm_event_summarizer import LlmEventSummarizer
from google.adk.events import Event, EventActions
from google.adk.events.event_actions import EventCompaction
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import BaseSessionService, DatabaseSessionService
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai import types

from longlog.adk import LonglogSessionService, app_from_env

APP, USER, INTERVAL = f"bench_{uuid.uuid4().hex[:8]}", "user", 8
RANDOM = random.Random(1)
WORDS = ["".join(RANDOM.choices("etaoinshrdlucmfw", k=RANDOM.randint(2, 9))) for _ in range(3000)]


def prose(words):
    return " ".join(RANDOM.choices(WORDS, k=words))


def rows():
    count = RANDOM.randint(2, 20)
    return {"rows": [{"id": RANDOM.getrandbits(32), "text": prose(30)} for _ in range(count)]}


def history():
    """Endless turns of four events, 1.4 kB each on average, and a summary every eighth turn."""
    clock = itertools.count(1.7e9)

    def event(author, content=None, **fields):
        return Event(author=author, content=content, timestamp=next(clock), **fields)

    while True:
        start = next(clock)
        for _ in range(INTERVAL):
            turn = {"invocation_id": str(uuid.uuid4())}
            named = {"id": str(uuid.uuid4()), "name": "search"}
            call = types.Part(function_call={**named, "args": {"query": prose(6)}})
            reply = types.Part(function_response={**named, "response": rows()})
            yield event("user", types.UserContent(prose(30)), **turn)
            yield event("agent", types.ModelContent(call), **turn)
            yield event("agent", types.UserContent(reply), state={"query": prose(6)}, **turn)
            yield event("agent", types.ModelContent(prose(140)), **turn)
        summary = EventCompaction(
            start_timestamp=start,
            end_timestamp=next(clock),
            compacted_content=types.ModelContent(prose(120)),
        )
        yield event(
            "user", invocation_id=str(uuid.uuid4()), actions=EventActions(compaction=summary)
        )


def events(count):
    return list(itertools.islice(history(), count))


class Scripted(BaseLlm):
    model: str = "scripted"

    async def generate_content_async(self, llm_request, stream=False):
        is_asked = llm_request.tools_dict and llm_request.contents[-1].parts[-1].text
        call = types.Part.from_function_call(name="search", args={"query": prose(6)})
        usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=4000)
        part = call if is_asked else types.Part(text=prose(140))
        yield LlmResponse(content=types.Content(role="model", parts=[part]), usage_metadata=usage)


async def search(query: str, tool_context) -> dict:
    """Searches."""
    tool_context.state["query"] = query
    return rows()


def agent():
    return LlmAgent(name="agent", model=Scripted(), tools=[search])


async def turn(runner, session_id):
    message = types.UserContent(prose(30))
    async for _ in runner.run_async(user_id=USER, session_id=session_id, new_message=message):
        pass


async def timed(awaitable):
    start = time.perf_counter()
    await awaitable
    return (time.perf_counter() - start) * 1000


class Timed(BaseSessionService):
    """Adds up the milliseconds that a runner spends in a service."""

    create_session = list_sessions = delete_session = None

    def __init__(self, inner):
        self.inner, self.spent = inner, 0.0

    async def get_session(self, **where):
        return await self._count(self.inner.get_session(**where))

    async def append_event(self, session, event):
        return await self._count(self.inner.append_event(session, event))

    async def _count(self, call):
        start = time.perf_counter()
        result = await call
        self.spent += (time.perf_counter() - start) * 1000
        return result


async def filled(service, id, history=()):
    session = await service.create_session(app_name=APP, user_id=USER, session_id=id)
    for at in range(0, len(history), 500):
        await service.append_events(session, history[at : at + 500])
    return session


def settle():
    """Keeps the benchmark's own objects out of the collections that it times."""
    gc.collect()
    gc.freeze()


async def one_append(services, scale):
    sessions = {name: await filled(service, "one") for name, service in services.items()}
    times = defaultdict(list)
    for block in [events(25) for _ in range(scale(20))]:
        for name, service in services.items():
            times[name] += [await timed(service.append_event(sessions[name], e)) for e in block]
    return {"One append, median, ms": {name: statistics.median(times[name]) for name in services}}


async def many_sessions(services, scale):
    async def write(service, session, stream):
        for event in stream:
            await service.append_event(session, event)

    spent, rounds = defaultdict(float), scale(8)
    for round in range(rounds):
        streams = [events(16) for _ in range(32)]
        settle()
        for name, service in services.items():
            sessions = [await filled(service, f"many-{round}-{n}") for n in range(32)]
            writers = map(write, itertools.repeat(service), sessions, streams)
            spent[name] += await timed(asyncio.gather(*writers))
    rates = {name: rounds * 32 * 16 * 1000 / spent[name] for name in services}
    return {"32 sessions at once, events/s": rates}


async def long_read(services, scale):
    stored, cold, warm = events(scale(10_000)), defaultdict(list), defaultdict(list)
    for service in services.values():
        await filled(service, "long", stored)
    settle()
    where = {"app_name": APP, "user_id": USER, "session_id": "long"}
    for _, (name, service) in itertools.product(range(5), services.items()):
        is_ours = isinstance(service, LonglogSessionService)
        reader = LonglogSessionService(service.store._connection.location) if is_ours else service
        for times in (cold, warm):
            gc.collect()
            times[name].append(await timed(reader.get_session(**where)))
    return {
        f"get_session, {len(stored):,} events, {kind}, ms": {
            name: statistics.median(times[name]) for name in services
        }
        for kind, times in (("cold", cold), ("warm", warm))
    }


async def listing(services, scale):
    where, times = {"app_name": f"{APP}_listed", "user_id": USER}, defaultdict(list)
    for service, step in itertools.product(services.values(), range(scale(2000))):
        await service.create_session(**where, state={"title": prose(6), "step": step})
    settle()
    for _, (name, service) in itertools.product(range(15), services.items()):
        gc.collect()
        times[name].append(await timed(service.list_sessions(**where)))
    medians = {name: statistics.median(times[name]) for name in services}
    return {f"list_sessions, {scale(2000):,} sessions, ms": medians}


async def late_turn(services, scale):
    turns = scale(62) * INTERVAL
    stored, runners = events(turns * 4 + turns // INTERVAL), {}
    config = EventsCompactionConfig(
        summarizer=LlmEventSummarizer(Scripted()), compaction_interval=INTERVAL, overlap_size=2
    )
    for name, service in services.items():
        await filled(service, "late", stored)
        app = App(name=APP, root_agent=agent(), events_compaction_config=config)
        runners[name] = Runner(app=app, session_service=Timed(service))
        await turn(runners[name], "late")
        runners[name].session_service.spent = 0
    settle()
    for _, runner in itertools.product(range(INTERVAL), runners.values()):
        await turn(runner, "late")
    spent = {name: runner.session_service.spent / INTERVAL for name, runner in runners.items()}
    return {f"Time in the service at turn {turns + 4}, ms": spent}


async def long_horizon(service, scale):
    """Real turns all the way. The 64 that are timed hold every phase of the summaries' cycle."""
    runner = Runner(app=app_from_env(APP, agent()), session_service=service)
    ages = {"young": 100, "old": scale(5000)}
    for id, age in ages.items():
        await filled(service, id)
        for _ in range(age - 32):
            await turn(runner, id)
    settle()
    times = defaultdict(list)
    for _, id in itertools.product(range(64), ages):
        times[id].append(await timed(turn(runner, id)))
    assert all(service.store.session(APP, USER, id).info().pruned_events for id in ages)
    young, old = (statistics.mean(times[id]) for id in ages)
    print(f"\nA whole long-horizon turn: {young:.1f} ms at turn 100,", end=" ")
    print(f"{old:.1f} ms at turn {ages['old']:,}: {old / young:.2f} times as much")


def row(label, figures):
    def gain(ours, *theirs):
        if label.endswith("/s"):
            return f"{figures[ours] / max(map(figures.get, theirs)):.1f}"
        return f"{min(map(figures.get, theirs)) / figures[ours]:.1f}"

    cells = [f"{each:,.0f}" if each >= 100 else f"{each:.3g}" for each in figures.values()]
    gains = (
        gain("longlog", "ADK SQLite", "ADK PostgreSQL"),
        gain("longlog PostgreSQL", "ADK PostgreSQL"),
    )
    print("|", " | ".join([label, *cells, *gains]), "|", flush=True)


async def main(directory, postgres, scale):
    driver_url = "postgresql+asyncpg://" + postgres.partition("://")[2]
    services = {
        "ADK SQLite": SqliteSessionService(f"{directory}/adk.db"),
        "ADK PostgreSQL": DatabaseSessionService(driver_url),
        "longlog": LonglogSessionService(f"{directory}/store"),
        "longlog PostgreSQL": LonglogSessionService(postgres),
    }
    columns = ["Measure", *services, "longlog over ADK's best", "On PostgreSQL, over ADK's"]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for measure in (one_append, many_sessions, long_read, listing, late_turn):
        for label, figures in (await measure(services, scale)).items():
            row(label, figures)
    await long_horizon(services["longlog"], scale)
    for service in services.values():
        await service.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL", help="a scratch database, as postgres://…")
    parser.add_argument(
        "--directory", help="where to put the embedded stores; it must be on a disk"
    )
    parser.add_argument("--scale", type=float, default=1, help="a fraction of the full sizes")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*(EXPERIMENTAL|deprecated)")
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    import servers

    with (
        tempfile.TemporaryDirectory(dir=arguments.directory) as directory,
        contextlib.nullcontext(arguments.postgres)
        if arguments.postgres
        else servers.postgres() as url,
    ):
        asyncio.run(main(directory, url, lambda size: max(1, round(size * arguments.scale))))
