"""Answers a person's request for a copy of all their data, or to have it erased.

LONGLOG_STORE=./sessions python privacy.py export ada > ada.jsonl
LONGLOG_STORE=./sessions python privacy.py erase ada
"""

import json
import subprocess
import sys

from longlog import Store


def owners(store, person):
    """Each app and user under which the person has data. Change it to fit your own names."""
    yield from ((app, person) for app in ("shop", "langgraph"))
    # In LangGraph's long-term store, each namespace under ("users", person) is a user.
    items = store.sessions("langgraph-store", labels={"namespace.2": f"users.{person}"})
    yield from {(it.key.app, it.key.user) for it in items}


def export(store, app, user):
    command = [sys.executable, "-m", "longlog", "export", "--format=log", "--", app, user]
    for line in subprocess.check_output(command).splitlines():
        # A line without a user has the app's own state, which is not the person's to see.
        if "user" in json.loads(line):
            sys.stdout.buffer.write(line + b"\n")


def erase(store, app, user):
    print(f"Erased {store.erase_user(app, user)} sessions of {user} in {app}.")


if __name__ == "__main__":
    request, person = sys.argv[1:]
    with Store.from_env(share=True, create=False) as store:
        for owner in owners(store, person):
            {"export": export, "erase": erase}[request](store, *owner)
