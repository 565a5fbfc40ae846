"""Real servers, for the length of a `with`."""

import contextlib
import glob
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

BINARY = os.environ.get("LONGLOG_BIN", Path(__file__).parents[2] / "target/debug/longlog")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def listening(command, port, **options):
    # The workers of a server that was just killed may still answer in its place.
    deadline = time.monotonic() + 60
    while _answers(port):
        assert time.monotonic() < deadline, f"port {port} is in use"
        time.sleep(0.05)
    with subprocess.Popen(command, **options) as process:
        try:
            deadline = time.monotonic() + 300
            while not _answers(port):
                assert process.poll() is None, f"{command[0]} stopped"
                assert time.monotonic() < deadline, f"{command[0]} does not listen"
                time.sleep(0.05)
            yield process
        finally:
            process.kill()


def _answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def serve_command(directory, port):
    return [BINARY, "--store", directory, "serve", "--listen", f"127.0.0.1:{port}"]


@contextlib.contextmanager
def longlog(directory):
    port = free_port()
    with listening(serve_command(directory, port), port):
        yield f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def postgres():
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
    # PostgreSQL refuses to run as root.
    owner = "postgres" if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="longlog-pg-", dir="/tmp") as home:
        if owner:
            shutil.chown(home, owner)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", f"{home}/data", *arguments]
            subprocess.run(command, check=True, user=owner, cwd=home, stdout=subprocess.DEVNULL)

        port = free_port()
        run("initdb", "-U", "longlog", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "start", "-l", "log", "-t", "300", "-o", f"-p {port} -h 127.0.0.1 -k {home}")
        try:
            yield f"postgres://longlog@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@contextlib.contextmanager
def pages(*arguments):
    """Runs `ui` or `serve --ui`, and gives the URL in the first line of its output."""
    command = [BINARY, *arguments, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()
    assert process.returncode == 0
