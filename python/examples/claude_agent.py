"""The Claude Agent SDK's transcripts in longlog: mirrored, listed, forked and searched.

With a key, `query(prompt=…, options=ClaudeAgentOptions(session_store=store))` does the mirroring.
Here a transcript is appended as the agent would, so that no key is needed.
"""

import asyncio
import tempfile
import uuid

import claude_agent_sdk as sdk

from longlog.claude_agent import LonglogSessionStore


def transcript(*messages):
    parent = None
    for role, text in messages:
        message = {"role": role, "content": [{"type": "text", "text": text}]}
        entry = {"type": role, "uuid": str(uuid.uuid4()), "parentUuid": parent, "message": message}
        parent = entry["uuid"]
        yield entry


async def main(directory):
    store = LonglogSessionStore(directory)
    project, id = sdk.project_key_for_directory(), str(uuid.uuid4())
    batch = list(transcript(("user", "The gate code is 4711"), ("assistant", "Noted.")))
    for _ in range(2):  # The SDK repeats a batch whose answer was lost.
        await store.append({"project_key": project, "session_id": id}, batch)
    print(f"{len(await sdk.get_session_messages_from_store(store, id))} messages are stored")

    for hit in await store.store.search("claude-agent", project, "gate code"):
        print(f"found at position {hit.seq}: {hit.snippet}")
    await sdk.rename_session_via_store(store, id, "The gate")
    await sdk.fork_session_via_store(store, id)
    print([each.summary for each in await sdk.list_sessions_from_store(store)])
    await store.close()


with tempfile.TemporaryDirectory() as directory:
    asyncio.run(main(directory))
