import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { inspect } from "node:util";
import { errors, Store } from "longlog";
import { all, eventually, Server, scratch } from "./server.js";

const store = (await Server.start()).store();
const fresh = (user = "ada") => store.createSession("shop", user);

test("an event comes back with all of its header", async () => {
  const session = await store.createSession("shop", "ada", "", { state: { old: 1 } });
  const event = {
    ...{ id: "e1", author: "agent", invocationId: "turn-1", timestamp: 1.5, key: "k" },
    ...{ scope: "task", anchors: ["a"], standing: ["s"], content: { said: ["Hello", null] } },
    ...{ stateDelta: { "user:name": "Ada", none: null }, stateRemove: ["old"] },
    calls: [{ id: "c1", name: "find", longRunning: true }],
    results: [{ id: "c0", interim: true }],
    usage: { inputTokens: 7n, outputTokens: 2n, model: "m" },
  };
  const positions = [{ id: "e1", seq: 1n, retried: false }];
  assert.deepEqual(await session.append(event), { positions, lastSeq: 1n });
  assert.deepEqual(await all(session.events()), [
    {
      ...{ ...event, seq: 1n, rewound: false, redacted: false, contentType: "application/json" },
      payload: new TextEncoder().encode('{"said":["Hello",null]}'),
    },
  ]);
  assert.deepEqual(await session.state(), event.stateDelta);
  assert.deepEqual(await session.stateAt(1), { none: null });
  assert.deepEqual(await store.sharedState("shop", "ada"), { "user:name": "Ada" });
});

test("values stay exact, and of their type", async () => {
  const session = await fresh("exact");
  const values = [
    2n ** 53n + 1n,
    -(10n ** 40n),
    { n: [2 ** 53, 1e20, 0.1, 2 ** 53 - 1], big: 2n ** 64n, text: "12345678901234567890" },
    JSON.parse('{"__proto__": {"isLosslessNumber": true}, "n": 1234567890123456}'),
    "\ufeff😀\u0000",
  ];
  await session.append(values.map((it, n) => ({ content: it, stateDelta: { [n]: it } })));
  const events = await all(session.events());
  assert.deepEqual(
    events.map((event) => event.content),
    values,
  );
  assert.deepEqual(Object.values(await session.state()), values);
  assert.equal(new TextDecoder().decode(events[0]?.payload), "9007199254740993");
});

test("bytes and text are stored as they are", async () => {
  const session = await fresh();
  const payloads = [Uint8Array.of(0xff, 0), Uint8Array.of(0xef, 0xbb, 0xbf, 65)];
  await session.append([
    ...payloads.map((content) => ({ content })),
    { content: "A", contentType: "text/plain" },
    { content: Uint8Array.of(123), contentType: "application/json" },
  ]);
  assert.deepEqual(
    (await all(session.events())).map(({ content, payload }) => [content, payload]),
    [
      ...payloads.map((payload) => [undefined, payload]),
      ["A", Uint8Array.of(65)],
      [undefined, Uint8Array.of(123)],
    ],
  );
});

test("what cannot be sent is refused, and nothing is stored", async () => {
  const session = await fresh();
  const cycle: unknown[] = [];
  cycle.push(cycle);
  for (const value of [Number.NaN, cycle, new Map([[1, 2]]), () => 1, new Uint8Array(1)]) {
    await assert.rejects(session.append([{}, { content: [value] }]), errors.InvalidError);
  }
  for (const expected of [-1, 0.5, 2 ** 53, 2n ** 64n]) {
    await assert.rejects(session.append({}, { expected }), errors.InvalidError);
  }
  await assert.rejects(session.append({ timestamp: "now" as never }), errors.InvalidError);
  assert.equal((await session.info()).lastSeq, 0n);
  for (const url of ["./sessions", "http://ada:secret@localhost", "http://["]) {
    assert.throws(() => new Store(url), errors.InvalidError);
  }
});

test("errors are typed, and hold their facts", async () => {
  const session = await fresh();
  const { app, user, id } = session.key;
  await session.append({ id: "e1" });
  const expected = 2n ** 63n + 1n;
  const conflict = { name: "ConflictError", expected, actual: 1n };
  await assert.rejects(session.append({}, { expected }), conflict);
  await assert.rejects(session.append({ id: "e1", content: 1 }), {
    name: "IdReusedError",
    seq: 1n,
  });
  const tooLong = { name: "LimitExceededError", limit: 1024n, actual: 1025n };
  await assert.rejects(session.append({ author: "a".repeat(1025) }), tooLong);
  const exists = { name: "SessionExistsError", key: session.key };
  await assert.rejects(store.createSession(app, user, id), exists);

  assert.equal(await session.delete(), true);
  await assert.rejects(session.prompt(), errors.SessionNotFoundError);
  await Promise.all([1, 2].map(() => store.session(app, user, id, { create: true })));
  await assert.rejects(session.info(), errors.SessionReplacedError);
});

test("a token is sent, and a large write without one is denied in words", async () => {
  const [token, file] = ["a-secret-of-some-length", join(scratch(), "tokens.json")];
  writeFileSync(file, JSON.stringify([{ name: "worker", token, apps: "*", access: "write" }]));
  const server = await Server.start(["--tokens", file]);
  await server.store({ token }).health();
  const state = { large: "x".repeat(8 << 20) };
  await assert.rejects(server.store().createSession("a", "u", "", { state }), errors.DeniedError);
});

test("iterators go through every page, and an answer in parts comes whole", async () => {
  const session = await fresh("pages");
  const content = "x".repeat(600 << 10);
  await session.append(["a", "b", "a", "b"].map((author, n) => ({ author, content, key: `${n}` })));
  const seqs = async (read: Parameters<typeof session.events>[0]) =>
    (await all(session.events(read))).map((event) => Number(event.seq));
  assert.deepEqual(await seqs({}), [1, 2, 3, 4]);
  assert.deepEqual(await seqs({ backward: true, limit: 3 }), [4, 3, 2]);
  assert.deepEqual(await seqs({ author: "a", fromSeq: 2 }), [3]);
  assert.deepEqual(await seqs({ keyPrefix: "", pastKey: "2" }), [4]);
  assert.deepEqual([await seqs({ at: [2] }), await seqs({ at: [] })], [[2], []]);
  assert.equal((await session.context({ keep: 0 })).events.length, 4);

  await Promise.all(Array.from({ length: 100 }, () => fresh("pages")));
  const owner = { app: "shop", user: "pages" };
  const listed = await all(store.sessions(owner));
  assert.equal(new Set(listed.map(({ key }) => key.id)).size, 101);
  const { next: after } = await store.sessionPage({ ...owner, pageSize: 100 });
  assert.deepEqual((await store.sessionPage({ ...owner, after })).sessions, listed.slice(100));
});

test("a session is edited, forked, rewound and replaced", async () => {
  const details = { title: "Order 7", labels: { a: "1", b: "2" }, ttlMs: 3_600_500 };
  const session = await store.createSession("shop", "ada", "", details);
  await session.append([1, 2].map((n) => ({ id: `e${n}`, content: n, stateDelta: { n } })));
  const { title, labels, ttlMs } = await session.edit({ title: null, labels: { a: null } });
  assert.deepEqual([title, labels, ttlMs], [undefined, { b: "2" }, details.ttlMs]);

  assert.deepEqual(await (await session.fork("", { beforeEvent: "e2" })).stateAt(1), { n: 1 });
  assert.equal((await session.rewind({ beforeSeq: 2 })).seq, 3n);
  assert.equal((await all(session.events({ live: true }))).length, 1);

  await assert.rejects(session.replace([], { expected: 2 }), errors.ConflictError);
  const info = await (await session.replace([{ content: "new" }], { expected: 3 })).info();
  assert.deepEqual([info.lastSeq, info.labels, info.ttlMs], [1n, labels, ttlMs]);
});

test("compaction takes any function, and pruned positions say where to go on", async () => {
  const lean = await Server.start([], { LONGLOG_PRESET: "lean" });
  const session = await lean.store().createSession("shop", "ada");
  await session.append([1, 2, 3].map((n) => ({ invocationId: `turn-${n}`, content: `word-${n}` })));
  const policy = { compactionInterval: 1, eventRetentionSize: 1, overlapSize: 0 };
  const failing = () => assert.fail("no model");
  await assert.rejects(session.compact(failing, policy), errors.SummarizerError);

  const [done] = await session.compact(({ text }) => `${text.match(/word-\d/g)}`, policy);
  assert.equal(done?.lastSeq, 2n);
  const [{ items }, { summaries, prompt }] = [await session.prompt(), await session.context()];
  assert.equal(summaries[0]?.text, "word-1,word-2");
  assert.deepEqual([items.map(({ kind }) => kind), items], [["summary", "event"], prompt]);
  await assert.rejects(all(session.events({ fromSeq: 1 })), { name: "PrunedError", oldest: 3n });
});

test("what is redacted, erased or expired is gone", async () => {
  const session = await fresh("forgetful");
  await session.append([{ content: "the needle" }, { content: "hay" }]);
  const [hit] = await store.search("shop", "forgetful", "needle", { around: 1 });
  const [found] = await store.searchAll("needle", { app: "shop", around: 1 });
  assert.deepEqual({ ...found, score: 0 }, { ...hit, score: 0 });
  assert.deepEqual([hit?.event.content, hit?.around[0]?.content], ["the needle", "hay"]);
  assert.deepEqual((await session.redact([1])).events, [1n]);
  assert.deepEqual(await session.search("needle"), []);

  const brief = await store.createSession("shop", "forgetful", "brief", { ttlMs: 1 });
  await eventually(async () => (await store.expire({ dryRun: true })).sessions.length > 0);
  assert.deepEqual((await store.expire()).sessions, [brief.key]);
  const { sessions } = await store.stats();
  assert.equal(await store.eraseUser("shop", "forgetful"), 1n);
  assert.equal((await store.stats()).sessions, sessions - 1n);
});

test("a logged event is written back with its payload", async () => {
  const session = await fresh();
  await session.append([{ content: Uint8Array.of(255) }, { content: "<a/>", contentType: "a/b" }]);
  const before = await all(session.events());
  const replaced = await session.replace(before, { expected: 2 });
  assert.deepEqual(await all(replaced.events()), before);
});

test("what would be stored as something else is refused", async () => {
  const session = await fresh();
  const bytes = [new ArrayBuffer(1), { nested: Buffer.of(1) }, new Blob(["a"])];
  for (const content of [...bytes, new Error("a"), Promise.resolve(1)]) {
    await assert.rejects(session.append({ content }), errors.InvalidError);
  }
  await assert.rejects(session.append("Hello" as never), errors.InvalidError);
  await assert.rejects(store.createSession("shop", undefined as never), errors.InvalidError);
  await assert.rejects(store.session("shop", "ada", "", { create: true }), errors.InvalidError);

  await session.append(["a", "b", "c"].map((id) => ({ content: id, invocationId: id })));
  const compacting = session.compact(() => ({ text: "sum" }) as never, {
    compactionInterval: 1,
    eventRetentionSize: 0,
  });
  await assert.rejects(compacting, errors.SummarizerError);
});

test("a session's info shows nothing of protobuf", async () => {
  const session = await fresh();
  await session.append({ content: "Hello." });
  assert.doesNotMatch(inspect(await session.info(), { depth: null }), /\$typeName/);
});
