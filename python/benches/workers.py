"""Durable appends a second by worker processes, on a directory that another process owns.

Beside them, as many workers insert into one SQLite file, in WAL mode with full syncs. SQLite does
less: it stores one row, and keeps no index of ids.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import sqlite3
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from longlog import Event, Store

ROUNDS, SECONDS = 5, 2
MESSAGE = "Your parcel left the depot this morning. " * 35


@contextlib.contextmanager
def on_longlog(folder, worker):
    with Store(folder / "store", share=True) as store:
        session = store.create_session("shop", f"user-{worker}")
        yield lambda _: session.append(Event("agent", MESSAGE))


@contextlib.contextmanager
def on_sqlite(folder, worker):
    with contextlib.closing(sqlite3.connect(folder / "db", 60, isolation_level=None)) as database:
        database.execute("PRAGMA synchronous = FULL")
        insert = "INSERT INTO events VALUES (?, ?, ?)"
        yield lambda seq: database.execute(insert, (worker, seq, MESSAGE))


def work(opener, folder, worker, start):
    with opener(folder, worker) as append:
        start.wait()
        deadline, done = time.monotonic() + SECONDS, 0
        while time.monotonic() < deadline:
            append(done)
            done += 1
        return done


def race(opener, parent, workers):
    spawning = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=parent)))
        stack.enter_context(Store(folder / "store", share=True))
        database = stack.enter_context(contextlib.closing(sqlite3.connect(folder / "db")))
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("CREATE TABLE events (session, seq, payload, PRIMARY KEY (session, seq))")
        start = stack.enter_context(spawning.Manager()).Barrier(workers)
        pool = stack.enter_context(ProcessPoolExecutor(workers, spawning))
        counts = [pool.submit(work, opener, folder, each, start) for each in range(workers)]
        return sum(count.result() for count in counts) / SECONDS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", default="target", help="where to put the files, on a real disk")
    parser.add_argument("--workers", type=int, default=4)
    given = parser.parse_args()
    rates = {on_longlog: [], on_sqlite: []}
    for _, opener in itertools.product(range(ROUNDS), rates):
        rates[opener].append(race(opener, given.dir, given.workers))
    ours, theirs = map(statistics.median, rates.values())
    print(f"longlog {ours:,.0f}, SQLite {theirs:,.0f}, ratio {ours / theirs:.2f}")
