"""Kills a run after each of its commits in turn, resumes it, and prints what came of each."""

import itertools
import json
import os
import signal
import sys
import threading

from graphs import DeltaState, State, ask, chat, on
from longlog import Store
from longlog.langgraph import LonglogSaver

location, app, durability, state = sys.argv[1:]
STATE = {"plain": State, "delta": DeltaState}[state]


def run_until(commit, thread):
    saver, commits, lock = LonglogSaver(location, app=app), itertools.count(1), threading.Lock()

    def fatal(write):
        def counted(config, first, second, task_path=""):
            with lock:
                done = write(config, first, second, task_path)
                if next(commits) == commit:
                    os.kill(os.getpid(), signal.SIGKILL)
                return done

        return counted

    saver.put, saver.put_writes = fatal(saver.put), fatal(saver.put_writes)
    chat(saver, STATE).invoke(ask("order"), on(thread), durability=durability)


def resume(thread):
    with Store(location) as store:
        saver, ran = LonglogSaver(store, app=app), []
        graph, before = chat(saver, STATE, ran.append), saver.get_tuple(on(thread))
        listed = [it.id for it in store.invocations(app, "default", thread, unfinished=True)]
        said = graph.get_state(on(thread)).values.get("messages", [])
        values = graph.invoke(None if before else ask("order"), on(thread), durability=durability)
        outcome = {
            "stored": before is not None,
            "listed": len(listed),
            "said_before": len(said),
            "ran": ran,
            "said": [message.content for message in values["messages"]],
            "left": len(list(store.invocations(app, "default", thread, unfinished=True))),
        }
        print(json.dumps(outcome), flush=True)


def in_a_child(work, *arguments):
    if (child := os.fork()) == 0:
        work(*arguments)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


for commit in itertools.count(1):
    if (code := in_a_child(run_until, commit, f"t{commit}")) != -signal.SIGKILL:
        sys.exit(code)
    assert in_a_child(resume, f"t{commit}") == 0
