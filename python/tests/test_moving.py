"""Moving from ADK's own database to longlog, and back."""

import json
import os
import signal
import subprocess
import sys

import asyncpg
from google.adk.events import Event, EventActions
from google.adk.sessions import DatabaseSessionService

import servers
from longlog.adk import LonglogSessionService


def longlog(store, *arguments, **variables):
    command = [servers.BINARY, "--store", store, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


async def test_import_reads_adks_postgresql_database(postgres, directory, app):
    connection = await asyncpg.connect(postgres)
    await connection.execute(f"CREATE DATABASE {app}")
    await connection.close()
    url = postgres.replace("postgres://", "postgresql+asyncpg://").replace("/postgres", f"/{app}")
    assert "holds no ADK sessions" in longlog(directory, "import", url).stderr

    adk, where = DatabaseSessionService(url), {"app_name": app, "user_id": "ada"}
    for id, events in {"long": 70, "bad": 3, "empty": 0, "short": 2}.items():
        state = {"id": id, "user:tier": "gold", "app:open": True}
        session = await adk.create_session(**where, session_id=id, state=state)
        for number in range(events):
            actions = EventActions(state_delta={"turn": number, "text": "é\0"})
            event = Event(id=f"{id}-{number}", author="user", invocation_id="i", actions=actions)
            await adk.append_event(session, event)
    connection = await asyncpg.connect(url.replace("+asyncpg", ""))
    await connection.execute("UPDATE events SET event_data = NULL WHERE id = 'bad-1'")
    await connection.close()

    ran = longlog(directory, "--json", "import", url.replace("longlog@", "longlog:hunter2@"))
    outcomes = [json.loads(line)["outcome"] for line in ran.stdout.splitlines()]
    assert outcomes == ["imported", "refused", "imported", "imported"]
    assert 'event "bad-1"' in ran.stderr
    assert "hunter2" not in ran.stderr

    host, port = postgres.split("@")[1].split("/")[0].split(":")
    variables = {"PGHOST": host, "PGPORT": port, "PGUSER": "longlog", "PGDATABASE": app}
    assert longlog(directory, "import", "postgres://", **variables).stdout.count("unchanged") == 4

    ours = LonglogSessionService(directory)
    for id in ("long", "empty", "short"):
        found, expected = [await each.get_session(**where, session_id=id) for each in (ours, adk)]
        assert found.model_dump() == expected.model_dump()
    await ours.close()
    await adk.close()


def test_the_packages_command_is_the_whole_command_line(directory):
    def longlog(*arguments, **options):
        command = [sys.executable, "-m", "longlog", "--store", directory, *arguments]
        return subprocess.run(command, capture_output=True, text=True, **options)

    assert longlog("append", "shop", "ada", "é", input='{"content": "a kettle"}').returncode == 0
    assert "a kettle" in longlog("search", "shop", "ada", "--query", "kettle").stdout
    assert "RocksDB" in longlog("licenses").stdout
    wrong = longlog("lög")
    assert (wrong.returncode, "Usage: longlog" in wrong.stderr) == (2, True)

    following = [sys.executable, "-m", "longlog", "--store", directory, "log", "--follow"]
    with subprocess.Popen([*following, "shop", "ada", "é"], stdout=subprocess.PIPE) as process:
        assert b"a kettle" in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=120) == -signal.SIGINT
