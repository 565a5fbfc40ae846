/** The handle on one session. */

import type * as api from "./api.js";
import {
  anything,
  bytes,
  callback,
  checkMethods,
  either,
  flag,
  integer,
  is,
  list,
  narrowing,
  nonEmpty,
  object,
  oneOrList,
  optional,
  signal,
  text,
} from "./checks.js";
import { StalePlanError, SummarizerError } from "./errors.js";
import { EVENT, type Event, fromEvent, type LoggedEvent, toEvent } from "./events.js";
import { newId, newNonce } from "./ids.js";
import { Invocation } from "./invocation.js";
import { parse, parseEach, stringify } from "./json.js";
import type { Link, Request } from "./link.js";
import { type Fields, fields } from "./messages.js";
import {
  type Appended,
  type Context,
  type Conversation,
  type Hit,
  type Plan,
  type Prompt,
  type Replay,
  type SessionInfo,
  type SessionKey,
  toAppended,
  toContext,
  toConversation,
  toHit,
  toKey,
  toPlan,
  toPrompt,
  toReplay,
  toSessionInfo,
} from "./records.js";
import {
  DETAILS,
  type Details,
  fromDetails,
  fromInteger,
  fromPoint,
  fromPolicy,
  fromSearch,
  fromSelection,
  type Integer,
  POINT,
  POLICY,
  type Point,
  type Policy,
  SEARCH,
  SELECTION,
  type Search,
  type Selection,
} from "./requests.js";
import { areMessages, fromMessages, MESSAGES, type Messages, SHAPE, type Shape } from "./shapes.js";
import { type CaughtUp, follow } from "./subscription.js";

/** How many events go into a draft at a time. */
const DRAFT_BATCH = 1000;

interface Read extends Selection {
  /** Only this many of the log's newest positions. */
  tail?: Integer;
  /** In place of a range, up to 1,000 positions. */
  at?: readonly Integer[];
  /** In place of a range, the newest live event under each key that begins with this. */
  keyPrefix?: string;
  /** With `keyPrefix`, only the keys that come after this one. */
  pastKey?: string;
  backward?: boolean;
  limit?: Integer;
}

const READ = object<Read>({
  ...SELECTION,
  tail: optional(integer),
  at: narrowing(list(integer)),
  keyPrefix: narrowing(text),
  pastKey: optional(text),
  backward: optional(flag),
  limit: optional(integer),
});

interface Redaction {
  /** Summaries that lose their text too, by their last positions. */
  summaries?: readonly Integer[];
  /** Adds every event, summary, checkpoint and state value that has this text in it. */
  containing?: string;
}

const REDACTION = object<Redaction>({
  summaries: optional(list(integer)),
  containing: narrowing(nonEmpty),
});

/** Only the ticket is sent. */
const PLAN = object<Plan>({
  ticket: bytes,
  firstSeq: anything,
  lastSeq: anything,
  absorbs: anything,
  overlap: anything,
  events: anything,
  text: anything,
});

/**
 * One incarnation of a session, from `Store.session` or `Store.createSession`.
 *
 * It caches nothing. Once the session is deleted, every call throws `SessionNotFoundError`, or
 * `SessionReplacedError` if its name was used again.
 *
 * Unlike Python's, it has no `observe` and no shared lease.
 */
export class Session {
  readonly key: SessionKey;
  readonly #link: Link;
  readonly #ref: SessionKey & { incarnation: bigint };

  static {
    const keepHistory = optional(is("true (`prune` stops keeping history)", (it) => it === true));
    const position = optional(integer);
    const entry = either((it) => (areMessages(Object(it)) ? MESSAGES : EVENT));
    checkMethods(Session, {
      info: {},
      edit: { changes: object({ ...DETAILS, keepHistory }) },
      delete: {},
      append: { events: oneOrList(entry), options: optional(object({ expected: position })) },
      replace: { events: list(EVENT), options: object({ expected: integer }) },
      events: { read: optional(READ) },
      subscribe: { options: optional(object({ fromSeq: position, signal: optional(signal) })) },
      search: { query: text, search: optional(object(SEARCH)) },
      history: { shape: SHAPE, options: optional(object({ newest: position })) },
      conversation: {
        page: optional(object({ limit: position, before: position, after: position })),
      },
      recall: { tool: text, args: anything },
      reindex: {},
      redact: { seqs: list(integer), also: optional(REDACTION) },
      state: {},
      stateAt: { seq: integer },
      rewind: { point: POINT },
      fork: { id: optional(text), point: optional(POINT) },
      prompt: {},
      sent: { seq: integer },
      context: { options: optional(object({ keep: optional(integer), at: position })) },
      compact: { summarize: callback, policy: optional(POLICY) },
      planCompaction: { policy: optional(POLICY) },
      commitCompaction: { plan: PLAN, text },
      prune: {},
      begin: { invocation: text },
      replay: { invocation: text },
      resume: { invocation: text },
      takeOver: { invocation: text, epoch: integer },
      abandon: { invocation: text },
    });
  }

  /** @internal */
  constructor(link: Link, { key, incarnation }: api.SessionInfo) {
    this.key = toKey(key);
    this.#link = link;
    this.#ref = { ...this.key, incarnation };
  }

  /** @internal For the adapters. */
  static internals(session: Session) {
    return { link: session.#link, ref: session.#ref };
  }

  /** The session as it is now. */
  async info(): Promise<SessionInfo> {
    return toSessionInfo(await this.#link.read("getSession", { session: this.#ref }));
  }

  /** Changes what is named, and leaves the rest. No append conflicts with this. */
  async edit(changes: Details & { keepHistory?: true }): Promise<SessionInfo> {
    const edit = { ...fromDetails(changes), keepHistory: changes.keepHistory };
    return toSessionInfo(await this.#link.write("editSession", { session: this.#ref, edit }));
  }

  /** Deletes the session; shared state stays. Returns whether it existed. */
  async delete(): Promise<boolean> {
    return (await this.#link.write("deleteSession", { session: this.#ref })).existed;
  }

  /**
   * Commits events with their state changes, all or nothing, durably.
   *
   * An event whose id and content are already stored is a retry, and gets its first position.
   * Throws `ConflictError` if the log does not end at `expected`.
   *
   * `{ shape, messages }` stands for the events of some messages. Checkpoints go through an
   * `Invocation`.
   */
  async append(
    events: Event | Messages | readonly (Event | Messages)[],
    { expected }: { expected?: Integer } = {},
  ): Promise<Appended> {
    const [entries, expectedLastSeq] = [[events].flat().map(toEntry), fromInteger(expected)];
    const request = { session: this.#ref, entries, expectedLastSeq };
    return toAppended(await this.#link.write("append", request));
  }

  /**
   * Replaces the whole log in one commit, and returns the new incarnation.
   *
   * The title, labels and time to live stay. Throws `ConflictError` as `append` does.
   */
  async replace(events: readonly Event[], { expected }: { expected: Integer }): Promise<Session> {
    const [entries, expectedLastSeq] = [events.map(toEntry), fromInteger(expected)];
    const { keepHistory, verbatim, ...info } = await this.info();
    const creation = { keepHistory, verbatim, details: fromDetails(info), nonce: newNonce() };
    const draft = await this.#link.write("createDraft", { session: this.key, ...creation });
    const session = { ...this.key, incarnation: draft.incarnation };
    try {
      while (entries.length > 0) {
        const batch = entries.splice(0, DRAFT_BATCH);
        await this.#link.write("append", { session, entries: batch, draft: true });
      }
      const publication = { session, replace: this.#ref.incarnation, expectedLastSeq };
      return new Session(this.#link, await this.#link.write("publishDraft", publication));
    } catch (error) {
      // If this fails too, a sweep removes it.
      await this.#link.write("discardDraft", { session }).catch(() => {});
      throw error;
    }
  }

  /** The stored events, a page at a time. With `fromSeq`, a pruned position is a `PrunedError`. */
  async *events(read: Read = {}): AsyncGenerator<LoggedEvent, void> {
    const { at, keyPrefix, pastKey, backward } = read;
    if (at?.length === 0) return;
    let request: Request<"read"> | undefined = {
      ...{ session: this.#ref, keyPrefix, pastKey, backward, ...fromSelection(read) },
      atSeqs: at?.map((seq) => fromInteger(seq)),
      tail: fromInteger(read.tail),
      limit: fromInteger(read.limit),
    };
    while (request) {
      const page: api.ReadResponse = await this.#link.read("read", request);
      yield* page.events.map(toEvent);
      request = page.next;
    }
  }

  /**
   * Catches up, yields one `CaughtUp`, and then follows the log live, across lost connections.
   *
   * It ends when the loop is left, or by throwing the reason of `signal`.
   *
   * It reconnects after 45 s of silence too, and misses and repeats nothing.
   */
  subscribe(
    options: { fromSeq?: Integer; signal?: AbortSignal } = {},
  ): AsyncGenerator<LoggedEvent | CaughtUp, void> {
    const request = { session: this.#ref, fromSeq: fromInteger(options.fromSeq) };
    return follow(this.#link, request, options.signal);
  }

  /** The events that best match any text. It never finds an undone, redacted or pruned one. */
  async search(query: string, search: Search = {}): Promise<Hit[]> {
    const { id: session, ...owner } = this.#ref;
    const request = { ...owner, session, ...fromSearch(query, search) };
    return (await this.#link.read("search", request)).hits.map(toHit);
  }

  /**
   * The live events as messages of one shape, from one moment. An event of another shape, or a
   * redacted one, is written anew so that calls still pair with their results.
   *
   * With `newest`, it gives only the newest events that hold at least so many messages.
   */
  async history(
    shape: Shape,
    { newest }: { newest?: Integer } = {},
  ): Promise<{ lastSeq: bigint; messages: { seq: bigint; message: unknown }[] }> {
    const request = { session: this.#ref, shape, newest: fromInteger(newest) };
    const { lastSeq, messages } = await this.#link.read("getHistory", request);
    return { lastSeq, messages: messages.map(({ seq, json }) => ({ seq, message: parse(json) })) };
  }

  /**
   * A page of plain messages, which are the same under every framework: the newest 50, or those next
   * to the message at a position. `after: 0` gives the first.
   */
  async conversation(
    page: { limit?: Integer; before?: Integer; after?: Integer } = {},
  ): Promise<Conversation> {
    const [limit, before, after] = [page.limit, page.before, page.after].map(fromInteger);
    return toConversation(
      await this.#link.read("getConversation", { session: this.#ref, limit, before, after }),
    );
  }

  /** Answers a model's call of one of `Store.recallTools`. `args` is an object, or its JSON. */
  async recall(tool: string, args: unknown): Promise<Record<string, unknown>> {
    const json = typeof args === "string" ? args : stringify(args);
    const { answer } = await this.#link.read("recall", {
      session: this.#ref,
      tool,
      arguments: json,
    });
    return parse(answer) as Record<string, unknown>;
  }

  /** Builds the search index again. If the server has an embedder, it waits until all is embedded. */
  async reindex(): Promise<void> {
    await this.#link.write("index", { session: this.#ref, anew: true });
  }

  /** Replaces what some events said with a marker, and rewrites the files that held it. */
  async redact(seqs: readonly Integer[], also: Redaction = {}): Promise<Fields<api.Redacted>> {
    const request = {
      session: this.#ref,
      events: seqs.map((seq) => fromInteger(seq)),
      summaries: also.summaries?.map((seq) => fromInteger(seq)),
      containing: also.containing,
    };
    return fields(await this.#link.write("redact", request));
  }

  /** The session's keys, merged with its user's and its app's. */
  async state(): Promise<Record<string, unknown>> {
    return parseEach((await this.#link.read("getState", { session: this.#ref })).values);
  }

  /** The session's own keys as they were after the event at `seq`. Throws `PrunedError`. */
  async stateAt(seq: Integer): Promise<Record<string, unknown>> {
    const request = { session: this.#ref, atSeq: fromInteger(seq) };
    return parseEach((await this.#link.read("getState", request)).values);
  }

  /** Undoes everything from one point on, by appending a marker. Throws `PrunedError`. */
  async rewind(point: Point): Promise<Fields<api.Position>> {
    const request = { session: this.#ref, before: fromPoint(point), markerId: newId() };
    return fields(await this.#link.write("rewind", request));
  }

  /** Copies the session, whole or up to a point, into a new and independent one. */
  async fork(id = "", point?: Point): Promise<Session> {
    const copy = { id: id || newId(), before: point && fromPoint(point), nonce: newNonce() };
    return new Session(this.#link, await this.#link.write("fork", { session: this.#ref, ...copy }));
  }

  /** What the model was sent for its response at this position, or `undefined` with no record. */
  async sent(
    seq: Integer,
  ): Promise<{ system: unknown; tools: unknown; messages: unknown[] } | undefined> {
    const sent = await this.#link.read("getSent", { session: this.#ref, seq: fromInteger(seq) });
    if (!sent.isRecorded) return undefined;
    const [system, tools] = [sent.system, sent.tools].map((json) => parse(json ?? "null"));
    return { system, tools, messages: sent.messages.map(({ json }) => parse(json)) };
  }

  /** What to send to a model, in sending order and within the budget. */
  async prompt(): Promise<Prompt> {
    return toPrompt(await this.#link.read("getPrompt", { session: this.#ref }));
  }

  /**
   * The prompt and all that it is made from. `keep` stands in for `CONTEXT_FILTER_KEEP`.
   *
   * With `at`, it is as it stood right after that position, which needs the history.
   */
  async context({ keep, at }: { keep?: Integer; at?: Integer } = {}): Promise<Context> {
    const request = { filterKeep: fromInteger(keep), atSeq: fromInteger(at), withPrompt: true };
    return toContext(await this.#link.read("getContext", { session: this.#ref, ...request }));
  }

  /**
   * Compacts, if that is due, until the backlog is gone. Appends go on meanwhile.
   *
   * On `SummarizerError`, the windows committed before it stay.
   *
   * `summarize` takes a `Plan`, whose `text` is ready for a model, and returns text. For a
   * summarizer that comes with longlog, let the server compact.
   */
  async compact(
    summarize: (plan: Plan) => string | Promise<string>,
    policy: Policy = {},
  ): Promise<Fields<api.Compacted>[]> {
    const done = [];
    for (;;) {
      const plan = await this.planCompaction(policy);
      if (!plan) return done;
      const summary = await Promise.resolve(plan)
        .then(summarize)
        .catch((cause) => {
          throw new SummarizerError(`the summarizer failed: ${cause}`, { cause });
        });
      if (typeof summary !== "string") throw new SummarizerError("a summary must be a string");
      try {
        done.push(await this.commitCompaction(plan, summary));
      } catch (error) {
        if (!(error instanceof StalePlanError)) throw error;
      }
    }
  }

  /** The next window to summarize, if a compaction is due. It changes and locks nothing. */
  async planCompaction(policy: Policy = {}): Promise<Plan | undefined> {
    const request = { session: this.#ref, policy: fromPolicy(policy), withText: true };
    const { plan } = await this.#link.read("planCompaction", request);
    return plan && toPlan(plan);
  }

  /**
   * Stores a plan's summary, and under `lean` prunes what it covers. Throws `StalePlanError`, or
   * `SummarizerError` for a text that is empty, far too long, or too short for what it replaces.
   */
  async commitCompaction({ ticket }: Plan, text: string): Promise<Fields<api.Compacted>> {
    return fields(await this.#link.write("commitCompaction", { session: this.#ref, ticket, text }));
  }

  /** Stops keeping history, and removes the covered events that it can. Returns how many. */
  async prune(): Promise<bigint> {
    return (await this.#link.write("prune", { session: this.#ref })).prunedEvents;
  }

  /** Begins an invocation. Throws `InvocationStatusError` if it has begun before. */
  async begin(invocation: string): Promise<Invocation> {
    const leaseMs = await Invocation.leaseMs(this.#link);
    const step = { case: "began", value: {} } as const;
    const value = { id: newId(), invocationId: invocation, step };
    const entries = [{ kind: { case: "checkpoint", value } } as const];
    const began = await this.#link.write("append", { session: this.#ref, entries });
    // A server that keeps no checkpoints grants no lease, and asks for none.
    const lease = began.lease ?? { invocation, epoch: 1n };
    return new Invocation(this.#link, { session: this.#ref, lease }, leaseMs);
  }

  /** What the checkpoints say of an invocation, without claiming it. */
  async replay(invocation: string): Promise<Replay> {
    return toReplay(await this.#link.read("replayInvocation", { session: this.#ref, invocation }));
  }

  /**
   * Claims a paused or interrupted invocation, and fences its earlier owner out.
   *
   * The loser of two claimants gets `InvocationStatusError`.
   */
  async resume(invocation: string): Promise<[Invocation, Replay]> {
    return this.#claim(invocation);
  }

  /** As `resume`, but even if the holder of `epoch` still seems to be running it. */
  async takeOver(invocation: string, epoch: Integer): Promise<[Invocation, Replay]> {
    return this.#claim(invocation, epoch);
  }

  /** Gives a paused or interrupted invocation up, which frees the events that it pinned. */
  async abandon(invocation: string): Promise<void> {
    await this.#link.write("abandonInvocation", { session: this.#ref, invocation });
  }

  async #claim(invocation: string, epoch?: Integer): Promise<[Invocation, Replay]> {
    const leaseMs = await Invocation.leaseMs(this.#link);
    const claim = { invocation, takeOverEpoch: fromInteger(epoch), nonce: newNonce() };
    const lease = await this.#link.write("resumeInvocation", { session: this.#ref, ...claim });
    const owned = new Invocation(this.#link, { session: this.#ref, lease }, leaseMs);
    try {
      return [owned, await this.replay(invocation)];
    } catch (error) {
      // If this fails too, the lease runs out.
      await owned.release().catch(() => {});
      throw error;
    }
  }
}

function toEntry(event: Event | Messages) {
  if (areMessages(event)) return fromMessages(event);
  return { kind: { case: "event", value: fromEvent(event) } } as const;
}
