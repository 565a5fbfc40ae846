"""Users' tokens as a backend's own library signs them, with each kind of public key."""

import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

import servers
from drivers import DRIVERS
from longlog import Store, errors

KEYS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder, port, entries = tmp_path_factory.mktemp("tokens"), servers.free_port(), []
    for name, key in KEYS.items():
        pem = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        (folder / name).write_bytes(pem.replace(b"\n", b"\r\n"))
        access = "write" if name == "EdDSA" else "read"
        entries.append({"name": name, "jwt_public_key": name, "apps": "*", "access": access})
    (folder / "tokens.json").write_text(json.dumps(entries))
    command = [*servers.serve_command(folder / "store", port), "--tokens", folder / "tokens.json"]
    with servers.listening(command, port):
        yield f"http://127.0.0.1:{port}"


def token(algorithm, app="shop", user="ada", key=None):
    claims = {"app": app, "sub": user, "access": "write", "exp": time.time() + 600}
    return jwt.encode(claims, key or KEYS[algorithm], algorithm)


@pytest.mark.parametrize("algorithm", ["RS256", "ES256"])
def test_a_token_allows_no_more_than_its_key_may(url, algorithm):
    with Store(url, token=token(algorithm, user="bob")) as store:
        assert list(store.sessions()) == []
        with pytest.raises(errors.DeniedError, match="may only read"):
            store.create_session("shop", "bob")


def test_another_key_of_the_same_kind_opens_nothing(url):
    with pytest.raises(errors.DeniedError, match="does not know"):
        Store(url, token=token("EdDSA", key=ed25519.Ed25519PrivateKey.generate()))


@pytest.mark.parametrize("name", DRIVERS)
async def test_one_users_worker_runs_its_agent(url, name):
    driver = DRIVERS[name]
    with Store(url, token=token("EdDSA", driver.app, driver.user)) as store:
        agent = driver(store, id=driver(store).id[:-2] + f"{list(DRIVERS).index(name):02}")
        for text in ("order", "refund"):
            await agent.say(text)
        await agent.resume()
        assert "did refund" in agent.sent
