/** What the released package stored is read whole today, and its runs go on. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import { LonglogChat } from "longlog/ai-sdk";
import { LonglogSession } from "longlog/openai-agents";
import { all, Server } from "./server.js";

for (const format of ["format-2", "format-3"]) {
  const fixture = `../tests/fixtures/${format}`;
  const seen = JSON.parse(
    gunzipSync(readFileSync(`${fixture}/seen.json.gz`)).toString(),
  ).typescript;

  const server = await Server.start([], {}, (directory) => {
    execFileSync("tar", ["-xzf", `${fixture}/directory.tar.gz`, "-C", directory]);
  });
  const store = server.store();

  test(`${format}: a released session and its fork have their events and state`, async () => {
    for (const id of ["long", "fork"]) {
      const session = await store.session("typescript", "ada", id);
      const sent = seen.events.map((event: { content: string }) => event.content);
      const contents = (await all(session.events())).map((event) => event.content);
      assert.deepEqual(contents, sent.with(1, "[redacted]"));
      assert.deepEqual(await session.state(), { n: 3 });
      assert.deepEqual(
        (await session.search("marmalade")).map((hit) => hit.seq),
        [1n],
      );
    }
  });

  test(`${format}: a released invocation is resumed with the key that its call had`, async () => {
    for (const id of ["waiting", "killed"]) {
      const [turn, replay] = await (await store.session("typescript", "ada", id)).resume("t1");
      assert.deepEqual(
        replay.pendingCalls.map((call) => call.idempotencyKey),
        [seen.keys[id]],
      );
      await turn.append({ step: "completed" });
    }
  });

  test(`${format}: the SDK gets the items that the release gave it, and a transaction stays done`, async () => {
    await new LonglogSession("long", store).applyHistoryTransaction(seen.transaction);
    for (const [id, items] of Object.entries(seen.items)) {
      assert.deepEqual(await new LonglogSession(id, store).getItems(), items);
    }
  });

  if (!seen.messages) continue;
  test(`${format}: a chat of the AI SDK has its messages`, async () => {
    assert.deepEqual(
      await new LonglogChat("long", store, { user: "ada" }).messages(),
      seen.messages,
    );
  });
}
