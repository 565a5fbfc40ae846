"""An encrypted store under every adapter, and the ways in which Python gives its key."""

import os
import subprocess

import pytest

import servers
from drivers import DRIVERS
from longlog import Store, errors
from longlog.langgraph import LonglogSaver

KEY = "0123456789abcdef" * 4


@pytest.mark.parametrize("name", DRIVERS)
async def test_an_agent_goes_on_through_a_fork_and_a_redaction_and_no_file_shows_it(
    name, directory
):
    with Store(directory, encryption_key=KEY, compression=False) as store:
        agent = DRIVERS[name](store)
        for text in ("The gate code is marmalade", *["order"] * 3, "swordfish"):
            await agent.say(text)
        agent.log.redact(containing="swordfish")
        await agent.say("refund")
        fork = type(agent)(store, id=agent.log.fork(agent.id[::-1].replace("-", "")).key.id)
        await agent.resume()
        assert ("did refund" in agent.sent, "swordfish" in agent.sent) == (True, False)
        assert "marmalade" in fork.log.search("gate code")[0].snippet
        stored = b"".join(it.read_bytes() for it in directory.rglob("*") if it.is_file())
        assert not [it for it in ("marmalade", "charge", agent.id) if it.encode() in stored]
    env = os.environ | {"LONGLOG_ENCRYPTION_KEY": KEY}
    subprocess.run([servers.BINARY, "--store", directory, "verify"], env=env, check=True)


def test_each_user_of_a_directory_needs_the_key_in_this_process_or_another(directory, tmp_path):
    (tmp_path / "key").write_text(f"{KEY}\r\n")
    with LonglogSaver(directory, encryption_key=tmp_path / "key") as saver:
        Store(directory, encryption_key=KEY.upper()).close()
        for key in (None, KEY[::-1]):
            with pytest.raises(errors.DeniedError, match="encryption_key"):
                Store(directory, encryption_key=key)
        other = subprocess.run([servers.BINARY, "--store", directory, "stats"], capture_output=True)
        assert b"is encrypted" in other.stderr
        assert KEY not in repr([saver, vars(saver)])


def test_a_key_that_cannot_apply_is_refused_and_not_repeated(server):
    for location, key, cause in [("memory:", KEY[1:], "64 hex"), (server, KEY, "at the server")]:
        with pytest.raises(errors.InvalidError, match=cause) as raised:
            Store(location, encryption_key=key)
        assert "abcdef" not in repr(raised.value)
