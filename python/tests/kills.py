"""Killing a real process at each moment of a piece of work in turn."""

import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

from longlog import Store
from longlog.aio import _invocation

_moments = itertools.count(1)
_fatal = None


def moment():
    """A point at which the process may die."""
    if next(_moments) == _fatal:
        os.kill(os.getpid(), signal.SIGKILL)


def die_at(number):
    """The moments are those after each of an invocation's commits, and those that are marked."""
    global _fatal
    _fatal, start = number, _invocation.start

    async def start_and_mark(call):
        result = await start(call)
        moment()
        return result

    _invocation.start = start_and_mark


class Deaths:
    """A script whose `work` is done in a fork of it for each request, which saves its imports."""

    def __init__(self, script):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [sys.executable, Path(__file__).with_name(script)]
        self._parent = subprocess.Popen(command, text=True, **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._parent.communicate()

    def kills(self, number, *arguments):
        """Whether the work had that many moments."""
        print(number, *arguments, sep="\t", file=self._parent.stdin, flush=True)
        code = int(self._parent.stdout.readline())
        assert code in (0, -signal.SIGKILL)
        return code != 0


def serve(work):
    for line in sys.stdin:
        number, *arguments = line.rstrip("\n").split("\t")
        if not (child := os.fork()):
            die_at(int(number))
            work(*arguments)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def expire_leases(location, app):
    """Stands in for the half minute after which a dead owner's lease ends on a shared store."""
    with Store(location) as store:
        for found in store.invocations(app, unfinished=True):
            if found.status == "running":
                session = store.session(*found.session)
                session.release(session.take_over(found.id, found.epoch)[0])
