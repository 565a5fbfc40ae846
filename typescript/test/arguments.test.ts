/** Plain JavaScript can pass anything. A wrong argument is refused before anything is sent. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { runInNewContext } from "node:vm";
import { errors, Store } from "longlog";
import { LonglogSession } from "longlog/openai-agents";
import { all, Server } from "./server.js";

const server = await Server.start();
let requests = 0;
const store = server.store({
  fetch: (url, init) => {
    if (!String(url).endsWith("/RenewLease")) requests += 1;
    return fetch(url, init);
  },
});

/** Stands for any JSON value, or for an object with any keys, so nothing within it is varied. */
class Free {
  constructor(readonly value: unknown) {}
}

/** Stands for an argument of which no value is wrong. */
const ANY = new Free({ query: "word" });

const selection = {
  ...{ fromSeq: 1, toSeq: 2, author: "a", tool: "t", invocation: "i", live: true },
  ...{ since: new Date(0), until: new Date() },
};
const search = { ...selection, limit: 1, around: 1, wordsOnly: true };
const details = { title: "t", labels: new Free({ a: "b" }), ttlMs: 3_600_000 };
const creation = { ...details, state: new Free({ a: 1 }), keepHistory: true, verbatim: false };
const query = { app: "a", user: "u", labels: new Free({ a: "b" }) };
const policy = { compactionInterval: 1, eventRetentionSize: 0, overlapSize: 0 };
const event = {
  ...{ id: "e", author: "a", contentType: "text/plain", invocationId: "i", timestamp: 1, key: "k" },
  ...{ stateDelta: new Free({ a: 1 }), stateRemove: ["b"], anchors: ["a"], standing: ["s"] },
  calls: [{ id: "c", name: "n", longRunning: false }],
  results: [{ id: "r", interim: false }],
  usage: { inputTokens: 1, outputTokens: 1, model: "m" },
};
const item = new Free({ role: "user", content: "Hello" });
const transaction = { type: "replace_suffix", expectedSuffix: [item], replacement: [item] };

/** For each class, an object of it and, for each method, a right call with every argument. */
const CLASSES: Record<string, [() => Promise<object>, Record<string | symbol, unknown[]>]> = {
  Store: [
    async () => store,
    {
      createSession: ["a", "u", "s", creation],
      session: ["a", "u", "s", { create: creation }],
      sessionPage: [{ ...query, pageSize: 1, after: "" }],
      sessions: [query],
      invocations: [{ app: "a", user: "u", session: "s", unfinished: true }],
      search: ["a", "u", "word", search],
      searchAll: ["word", { ...search, app: "a" }],
      sharedState: ["a", "u"],
      eraseSession: ["a", "u", "s"],
      eraseUser: ["a", "u"],
      expire: [{ defaultTtlMs: 1, abandonAfterMs: 1, dryRun: true }],
      stats: [1],
      recallTools: ["openai"],
      vacuum: [],
      health: [],
    },
  ],
  Session: [
    () => store.createSession("b", "u"),
    {
      info: [],
      edit: [{ ...details, keepHistory: true }],
      delete: [],
      append: [[event], { expected: 0 }],
      replace: [[event], { expected: 0 }],
      events: [{ ...selection, tail: 1, at: [1], keyPrefix: "k", backward: true, limit: 1 }],
      subscribe: [{ fromSeq: 1, signal: new AbortController().signal }],
      search: ["word", search],
      history: ["openai", { newest: 1 }],
      conversation: [{ limit: 1, before: 1, after: 1 }],
      recall: ["search_history", ANY],
      reindex: [],
      redact: [[1], { summaries: [1], containing: "secret" }],
      state: [],
      stateAt: [1],
      rewind: [{ beforeSeq: 1 }],
      fork: ["f", { beforeEvent: "e" }],
      sent: [1],
      prompt: [],
      context: [{ keep: 1, at: 1 }],
      compact: [() => "summary", policy],
      planCompaction: [policy],
      commitCompaction: [{ ticket: Uint8Array.of(1) }, "summary"],
      prune: [],
      begin: ["i"],
      replay: ["i"],
      resume: ["i"],
      takeOver: ["i", 1],
      abandon: ["i"],
    },
  ],
  Invocation: [
    async () => (await store.createSession("b", "u")).begin("i"),
    {
      append: [
        [event, { step: "callStarted", id: "s", call: "c", tool: "t" }],
        { expected: 0, discardSteps: true },
      ],
      call: ["c", "tool", ANY, () => 1],
      prompt: [],
      prepare: ["openai", { model: "m", system: ANY, tools: ANY, shorter: false, error: "e" }],
      release: [],
      [Symbol.asyncDispose]: [],
    },
  ],
  LonglogSession: [
    async () => new LonglogSession("s", store),
    {
      getItems: [1],
      getSessionId: [],
      addItems: [[item]],
      popItem: [],
      clearSession: [],
      replaceHistoryWithCompaction: [[item]],
      applyHistoryTransaction: [{ operationId: "o", transaction }],
    },
  ],
};

function isPlain(value: unknown): value is Record<string, unknown> {
  return value instanceof Object && value.constructor === Object;
}

function unwrapped(value: unknown): unknown {
  if (value instanceof Free) return value.value;
  if (Array.isArray(value)) return value.map(unwrapped);
  if (!isPlain(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, it]) => [key, unwrapped(it)]));
}

/** Where the API takes a second form: `null` removes a detail, and an id stands for a call. */
const ALSO_RIGHT = /\.(title|ttlMs)=null$|\.(calls|results)\.0='ada'$|\.create=true$/;

/** The value with one part of it wrong, in every way. */
function* spoiled(value: unknown, path: string): Generator<unknown> {
  if (value === ANY) return;
  for (const other of [null, "ada", 7, true, [7], new Map(), Promise.resolve(value), Number.NaN]) {
    const isAlike = typeof other === typeof value && typeof other !== "object";
    const isRight = Array.isArray(value) && Array.isArray(other) && typeof value[0] === "number";
    if (
      Number.isNaN(other) ||
      !(isAlike || isRight || ALSO_RIGHT.test(`${path}=${inspect(other)}`))
    )
      yield other;
  }
  if (isPlain(value)) yield { ...value, misspelled: "ada" };
  if (isPlain(value) || Array.isArray(value)) yield* withOneSpoiled(value, path);
}

function* withOneSpoiled<T extends object>(whole: T, path: string): Generator<T> {
  for (const [key, part] of Object.entries(whole)) {
    for (const wrong of spoiled(part, `${path}.${key}`)) {
      yield Object.assign(Array.isArray(whole) ? [] : {}, whole, { [key]: wrong });
    }
  }
}

/** Makes a call, and takes the first item if it gives an iterator. */
async function call(target: object, method: string | symbol, given: unknown[]): Promise<void> {
  const result = await Reflect.get(target, method).apply(target, unwrapped(given));
  if (Symbol.asyncIterator in Object(result)) for await (const _ of result) break;
}

async function assertRefused(attempt: () => unknown, what: unknown): Promise<void> {
  const before = requests;
  await assert.rejects(async () => attempt(), errors.InvalidError, inspect(what, { depth: 5 }));
  assert.equal(requests, before, `it was sent: ${inspect(what, { depth: 5 })}`);
}

for (const [name, [make, calls]] of Object.entries(CLASSES)) {
  test(`every method of ${name} refuses wrong types, unknown keys and surplus arguments`, async () => {
    const target = await make();
    const methods = Reflect.ownKeys(Object.getPrototypeOf(target));
    assert.deepEqual(new Set(methods), new Set(["constructor", ...Reflect.ownKeys(calls)]));

    for (const method of Reflect.ownKeys(calls)) {
      const right = calls[method] as unknown[];
      for (const wrong of [[...right, "ada"], ...withOneSpoiled(right, "")]) {
        await assertRefused(() => call(target, method, wrong), [method, wrong]);
      }
      // The server may refuse the right call, but the checks must let it through.
      const [fresh, before] = [await make(), requests];
      await call(fresh, method, right).catch((error) => assert.ok(requests > before, error));
    }
  });
}

test("the constructors refuse the same", async () => {
  const options = { token: "t", retryForMs: 1, fetch };
  const constructors: [new (...given: never[]) => object, unknown[]][] = [
    [Store, [server.url, options]],
    [LonglogSession, ["s", server.url, { app: "a", user: "u", ...options }]],
  ];
  for (const [made, right] of constructors) {
    assert.ok(Reflect.construct(made, right) instanceof made);
    for (const wrong of [[...right, "ada"], ...withOneSpoiled(right, "")]) {
      await assertRefused(() => Reflect.construct(made, wrong), wrong);
    }
  }
  await assertRefused(() => new LonglogSession("s", store, { token: "narrower" }), "a token");
});

test("a name that is undefined never means every name, or the default one", async () => {
  const session = await store.createSession("b", "u");
  const names = (...keys: string[]) => keys.map((key) => ({ [key]: undefined }));
  const owners = [undefined, ...names("app"), { app: "b", user: undefined }];
  const listings = [...owners, ...names("labels"), { labels: { tenant: undefined } }];
  const filters = names("author", "tool", "invocation");
  const slips: [object, string, unknown[], unknown[]][] = [
    [store, "sessions", [], listings],
    [store, "sessionPage", [], listings],
    [store, "invocations", [], [...owners, ...names("session")]],
    [store, "search", ["b", "u", "word"], filters],
    [store, "searchAll", ["word"], [...filters, ...names("app")]],
    [store, "eraseUser", ["b"], [undefined]],
    [store, "eraseSession", ["b", "u"], [undefined, ""]],
    [session, "events", [], [...filters, ...names("keyPrefix", "at")]],
    [session, "redact", [[]], [...names("containing"), { containing: "" }]],
    [session, "fork", ["f"], [{}, ...names("beforeSeq"), { beforeSeq: 1, beforeEvent: "e" }]],
    [session, "replace", [[]], [{}, ...names("expected")]],
    [session, "takeOver", ["i"], [undefined]],
    [session, "stateAt", [], [undefined]],
  ];
  for (const [target, method, first, lasts] of slips) {
    for (const last of lasts) {
      await assertRefused(() => call(target, method, [...first, last]), [method, last]);
    }
  }
  for (const options of names("app", "user")) {
    await assertRefused(() => new LonglogSession("s", store, options), options);
  }
});

test("a call in Python's form says what the method takes, and not what it was given", async () => {
  const message = /^Store\.sessions\(query\): query must be a plain object with keys among app, /;
  await assert.rejects(call(store, "sessions", ["shop", "ada"]), { message });
  await assert.rejects(
    call(store, "invocations", ["hunter2"]),
    ({ message }) => !/hunter/.test(message),
  );
  // A method that gives a promise rejects it, and does not throw.
  await assert.rejects(store.eraseUser("shop", 7 as never), /user must be a string/);
});

test("an empty name is a name like any other, and an object may come from any realm", async () => {
  for (const [app, user] of [
    ["", ""],
    ["c", ""],
    ["c", "ada"],
  ] as const) {
    await (await store.createSession(app, user, "s")).begin("i");
  }
  for (const owner of [{ app: "" }, { app: "c", user: "" }, runInNewContext("({ app: '' })")]) {
    const only = [{ user: "", id: "s", ...owner }];
    assert.deepEqual(
      (await all(store.sessions(owner))).map((it) => it.key),
      only,
    );
    assert.deepEqual(
      (await all(store.invocations(owner))).map((it) => it.session),
      only,
    );
  }
  assert.deepEqual(await all(store.invocations({ app: "c", user: "ada", session: "" })), []);
});
