"""Times LonglogSession beside the OpenAI Agents SDK's SQLiteSession, in one run.

Both are on files in one directory, with their default settings. They take turns inside each
measure, so that background load falls on both.
"""

import argparse
import asyncio
import logging
import random
import statistics
import tempfile
import time
from pathlib import Path

from agents import SQLiteSession
from longlog import aio
from longlog.openai_agents import LonglogSession

ROUNDS, WRITERS, READS = 7, 32, 10
RANDOM = random.Random(1)
WORDS = ["".join(RANDOM.choices("etaoinshrdlucmfw", k=RANDOM.randint(2, 9))) for _ in range(3000)]


def prose(words):
    return " ".join(RANDOM.choices(WORDS, k=words))


def batches(count):
    """As the Runner adds them: a request, a call with its output, and an answer."""
    for number in range(count):
        named = {"call_id": f"call_{RANDOM.getrandbits(64):x}"}
        call = {"type": "function_call", "name": "search", "arguments": "{}", **named}
        output = {"type": "function_call_output", "output": prose(400), **named}
        answer = {"type": "output_text", "text": prose(120), "annotations": []}
        yield [
            [{"role": "user", "content": prose(30)}],
            [{"type": "reasoning", "id": f"rs_{number}", "summary": []}, call, output],
            [{"type": "message", "role": "assistant", "content": [answer]}],
        ][number % 3]


async def add(session, work):
    for batch in work:
        await session.add_items(batch)


async def repeat(call):
    for _ in range(READS):
        await call()


async def measure(open_session, round, appends):
    """Microseconds for each call."""

    async def timed(calls, *work):
        began = time.perf_counter()
        await asyncio.gather(*work)
        return (time.perf_counter() - began) / calls * 1e6

    one, *many = (open_session(f"{round}-{number}") for number in range(WRITERS + 1))
    await asyncio.gather(*(add(session, batches(1)) for session in (one, *many)))
    work, share = list(batches(appends)), max(appends // WRITERS, 1)
    return {
        "add_items, one session": await timed(appends, add(one, work)),
        f"add_items, {WRITERS} sessions at once": await timed(
            share * WRITERS, *(add(session, work[:share]) for session in many)
        ),
        f"get_items, after {appends} of those": await timed(READS, repeat(one.get_items)),
        "get_items(20)": await timed(READS, repeat(lambda: one.get_items(20))),
        "pop_item": await timed(READS, repeat(one.pop_item)),
    }


async def main(directory, appends):
    async with aio.Store(directory / "longlog") as store:
        sessions = {
            "SQLiteSession": lambda id: SQLiteSession(id, directory / "sqlite.db"),
            "LonglogSession": lambda id: LonglogSession(id, store),
        }
        rounds = [
            {name: await measure(opener, round, appends) for name, opener in sessions.items()}
            for round in range(ROUNDS)
        ]
    print(f"| µs for each call, median of {ROUNDS} rounds | {' | '.join(sessions)} |")
    print("|---|--:|--:|")
    for row in rounds[0]["SQLiteSession"]:
        medians = (statistics.median(each[name][row] for each in rounds) for name in sessions)
        print(f"| {row} | {' | '.join(f'{median:,.0f}' for median in medians)} |")


if __name__ == "__main__":
    # The sessions outgrow a prompt on purpose.
    logging.getLogger("longlog").setLevel(logging.ERROR)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", help="where to put the files; it should be on a real disk")
    parser.add_argument("--appends", type=int, default=960, help="in each round")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=given.dir) as directory:
        asyncio.run(main(Path(directory), given.appends))
