import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { CaughtUp, errors } from "longlog";
import { all, eventually, lossy, methodOf, Server } from "./server.js";

const server = await Server.start(["--lease", "1h", "--max-subscriptions", "1"]);

test("a write whose answer is lost is stored once", async () => {
  const store = server.store({ fetch: lossy() });
  const session = await store.createSession("lossy", "ada");
  const { positions } = await session.append([{ content: 1 }, { content: 1 }], { expected: 0 });
  assert.ok(positions.every(({ retried }) => retried));
  assert.equal((await session.rewind({ beforeSeq: 2 })).seq, 3n);
  const fork = await session.fork();
  await fork.replace([{}], { expected: 3 });

  const run = await session.begin("run");
  await run.append([{ step: "callStarted", call: "c1", tool: "find" }, { step: "paused" }]);
  const [resumed, replay] = await session.resume("run");
  assert.deepEqual([resumed.epoch, replay.pendingCalls.length], [2n, 1]);
  await resumed.append([{ content: "done" }, { step: "completed" }]);
  const listed = await all(store.sessions({ app: "lossy" }));
  assert.deepEqual(listed.map(({ lastSeq }) => lastSeq).sort(), [1n, 4n]);
});

test("when time runs out, the error says whether a write may have been stored", async () => {
  let fault: typeof fetch = fetch;
  const store = server.store({ retryForMs: 30, fetch: (url, init) => fault(url, init) });
  const session = await store.createSession("shop", "ada");

  fault = () => Promise.reject(new TypeError("fetch failed"));
  await assert.rejects(session.append({}), errors.OutcomeUnknownError);
  await assert.rejects(session.info(), errors.UnavailableError);
  fault = async () => new Response("<html>", { status: 413 });
  await assert.rejects(session.append({}), errors.InvalidError);
  fault = async () => new Response("<html>", { status: 404 });
  await assert.rejects(session.info(), /is it a longlog server/);

  fault = fetch;
  await server.kill();
  await assert.rejects(all(session.subscribe()), errors.UnavailableError);
  await assert.rejects(session.append({}), errors.UnavailableError);
  await server.restart();
});

test("writers and a subscriber go on through kills, and miss and repeat nothing", async () => {
  const session = await server.store().createSession("shop", "ada");
  const updates = session.subscribe();
  assert.deepEqual((await updates.next()).value, new CaughtUp(0n));
  const heard: unknown[] = [];
  const subscriber = (async () => {
    for await (const update of updates) {
      assert.ok(!(update instanceof CaughtUp));
      if (update.content === "end") break;
      heard.push(update.content);
    }
  })();

  let isOver = false;
  const sent: string[] = [];
  const writers = ["a", "b", "c"].map(async (writer) => {
    for (let n = 0; !isOver; n++) {
      const { positions } = await session.append({ content: `${writer}${n}` });
      sent[Number(positions[0]?.seq) - 1] = `${writer}${n}`;
    }
  });
  for (const step of [() => server.restart(), () => server.restart(), async () => {}]) {
    const enough = heard.length + 20;
    await eventually(() => heard.length >= enough);
    await step();
  }
  isOver = true;
  await Promise.all(writers);
  await session.append({ content: "end" });
  await subscriber;
  assert.deepEqual(heard, sent);
});

test("a subscription gives its place up when it is left or aborted", async () => {
  const session = await server.store().createSession("shop", "ada");
  for await (const _ of session.subscribe()) break;

  const stop = new AbortController();
  const aborted = session.subscribe({ signal: stop.signal });
  await aborted.next();
  const waiting = aborted.next();
  stop.abort(new Error("enough"));
  await assert.rejects(waiting, /enough/);

  const last = session.subscribe();
  await last.next();
  await session.delete();
  await assert.rejects(last.next(), errors.SessionNotFoundError);
});

test("a subscription hangs up on a server that has gone silent", async (t) => {
  const silent: typeof fetch = (url, init) => {
    if (methodOf(url) !== "Subscribe") return fetch(url, init);
    setImmediate(() => t.mock.timers.tick(45_000));
    return new Promise((_, reject) => init?.signal?.addEventListener("abort", reject));
  };
  const session = await server.store({ fetch: silent, retryForMs: 0 }).createSession("shop", "ada");
  t.mock.timers.enable({ apis: ["setTimeout"] });
  await assert.rejects(session.subscribe().next(), errors.UnavailableError);
});

test("an invocation outlives the server, and a successor fences its owner out", async () => {
  const store = server.store();
  const session = await store.createSession("resumed", "ada");
  const run = await session.begin("run");
  await run.append([
    { author: "user", content: "Refund it." },
    { step: "agentSaved", agent: "clerk", state: { order: 2n ** 64n } },
    { step: "callStarted", call: "c1", tool: "find", arguments: [7] },
    { step: "callFinished", call: "c1", result: "lost" },
    { step: "callStarted", call: "c2", tool: "refund" },
  ]);
  await server.restart();
  await assert.rejects(session.resume("run"), { name: "InvocationStatusError", status: "running" });

  {
    const [claimed, replay] = await session.takeOver("run", run.epoch);
    await using successor = claimed;
    assert.deepEqual(replay.agents, { clerk: { order: 2n ** 64n } });
    const found = { id: "c1", tool: "find", arguments: [7], result: "lost" };
    assert.deepEqual([replay.completedCalls, replay.pendingCalls[0]?.tool], [[found], "refund"]);
    assert.equal(replay.events[0]?.invocationId, "run");
    const fenced = { name: "FencedError", current: successor.epoch };
    await assert.rejects(run.append({ step: "completed" }), fenced);
    assert.ok(run.signal.aborted);
  }
  const [listed] = await all(store.invocations({ app: "resumed", unfinished: true }));
  assert.equal(listed?.status, "interrupted");
  await session.abandon("run");
  assert.equal((await session.replay("run")).invocation.status, "abandoned");
});

test("a lease is renewed unasked, through an outage, until it is lost", async () => {
  const brief = await Server.start(["--lease", "150ms"]);
  let renewals = 0;
  const counting: typeof fetch = async (url, init) => {
    const response = await fetch(url, init);
    if (methodOf(url) === "RenewLease" && response.ok) renewals++;
    return response;
  };
  const session = await brief.store({ fetch: counting }).createSession("shop", "ada");
  const run = await session.begin("run");
  await eventually(() => renewals > 1);
  await assert.rejects(run.append({ step: "completed" }, { expected: 9 }), errors.ConflictError);
  await brief.restart();
  renewals = 0;
  await eventually(() => renewals > 1);

  const [successor] = await session.takeOver("run", run.epoch);
  await eventually(() => run.signal.aborted);
  assert.ok(run.signal.reason instanceof errors.FencedError);
  await successor.append({ step: "completed" });
  await successor.release();
  assert.ok(!successor.signal.aborted);
});

test("a renewal that is never answered holds nothing up", async () => {
  const brief = await Server.start(["--lease", "150ms"]);
  let renewals = 0;
  const swallowing: typeof fetch = async (url, init) => {
    if (methodOf(url) === "RenewLease" && ++renewals === 1) {
      await once(init?.signal as AbortSignal, "abort");
    }
    return fetch(url, init);
  };
  const session = await brief.store({ fetch: swallowing }).createSession("shop", "ada");
  const run = await session.begin("run");
  await eventually(() => renewals > 1);
  await run.append({ step: "completed" });
});

test("without resumability an invocation runs, and cannot be resumed", async () => {
  const forgetful = await Server.start([], { RESUMABILITY: "false" });
  const session = await forgetful.store().createSession("shop", "ada");
  await using run = await session.begin("run");
  assert.equal((await run.append([{ content: 1 }, { step: "paused" }])).lastSeq, 1n);
  await assert.rejects(session.resume("run"), errors.ResumabilityOffError);
});
