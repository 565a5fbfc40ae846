"""A web page that reads its user's chat straight from the server, with a token for that user.

    longlog serve --store ./sessions --tokens tokens.json --allow-origin http://127.0.0.1:8000
    JWT_SECRET=… uvicorn page:app

The tokens' file has `{"name": "users", "jwt_secret": "…", "apps": ["shop"], "access": "read"}`.
"""

import os
import time

import jwt
from fastapi import FastAPI
from fastapi.responses import HTMLResponse

SERVER = os.environ.get("LONGLOG_STORE", "http://127.0.0.1:7464")
PAGE = """<!doctype html>
<title>Your chat</title>
<ol></ol>
<script type="module">
  const { server, token, session } = await (await fetch("/token")).json();
  const answer = await fetch(`${server}/longlog.api.v1.Longlog/GetConversation`, {
    method: "POST",
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    body: JSON.stringify({ session, limit: 50 }),
  });
  const { messages = [], message: fault } = await answer.json();
  for (const line of fault ? [fault] : messages.map((it) => `${it.role}: ${it.text ?? ""}`)) {
    document.querySelector("ol").appendChild(document.createElement("li")).textContent = line;
  }
</script>"""

app = FastAPI()


@app.get("/", response_class=HTMLResponse)
def page():
    return PAGE


@app.get("/token")
def token():
    user = "ada"  # A real backend takes the user from its own sign-in.
    claims = {"app": "shop", "sub": user, "access": "read", "exp": int(time.time()) + 300}
    signed = jwt.encode(claims, os.environ["JWT_SECRET"], "HS256")
    session = {"app": "shop", "user": user, "id": "chat-1"}
    return {"server": SERVER, "token": signed, "session": session}
