/** The handle on a store. */

import {
  type Checks,
  checkMethods,
  dictionary,
  either,
  flag,
  integer,
  milliseconds,
  narrowing,
  nonEmpty,
  object,
  optional,
  plainObject,
  signature,
  text,
} from "./checks.js";
import { SessionExistsError, SessionNotFoundError } from "./errors.js";
import { newId, newNonce } from "./ids.js";
import { parse, parseEach } from "./json.js";
import { Link, STORE_OPTIONS, type StoreOptions } from "./link.js";
import {
  type Expired,
  type Hit,
  type InvocationInfo,
  type SessionInfo,
  type Stats,
  toExpired,
  toHit,
  toInvocationInfo,
  toSessionInfo,
  toStats,
} from "./records.js";
import {
  DETAILS,
  type Details,
  fromDetails,
  fromInteger,
  fromMs,
  fromSearch,
  fromState,
  type Integer,
  SEARCH,
  type Search,
} from "./requests.js";
import { Session } from "./session.js";
import { SHAPE, type Shape } from "./shapes.js";
import { Backoff } from "./time.js";

interface NewSession extends Details {
  /** The initial state, in any scope. */
  state?: Record<string, unknown>;
  /** Whether covered events stay on disk. By default, the server's preset decides. */
  keepHistory?: boolean;
  /** Never compacts it, for a log whose events refer to each other. */
  verbatim?: boolean;
}

const NEW_SESSION = object<NewSession>({
  ...DETAILS,
  state: optional(plainObject),
  keepHistory: optional(flag),
  verbatim: optional(flag),
});

interface Owner {
  /** By default, every app that the token allows. */
  app?: string;
  user?: string;
}

const OWNER: Checks<Owner> = { app: narrowing(text), user: narrowing(text) };

interface SessionQuery extends Owner {
  /** Only those with all of these labels. */
  labels?: Record<string, string>;
}

const SESSION_QUERY: Checks<SessionQuery> = { ...OWNER, labels: narrowing(dictionary(text)) };

interface InvocationQuery extends Owner {
  session?: string;
  /** Only the running, paused and interrupted ones. */
  unfinished?: boolean;
}

const INVOCATION_QUERY = object<InvocationQuery>({
  ...OWNER,
  session: narrowing(text),
  unfinished: optional(flag),
});

interface Expiry {
  /** The time to live of sessions that have none. */
  defaultTtlMs?: number;
  /** First abandons the paused and interrupted invocations that have been idle this long. */
  abandonAfterMs?: number;
  dryRun?: boolean;
}

const EXPIRY = object<Expiry>({
  defaultTtlMs: optional(milliseconds),
  abandonAfterMs: optional(milliseconds),
  dryRun: optional(flag),
});

const checkOpening = signature("new Store", {
  url: text,
  options: optional(object(STORE_OPTIONS)),
});

/**
 * The store behind a `longlog serve`. It holds no connection of its own, so it needs no closing.
 *
 * A write returns once it is durable, and is atomic under any crash. A call whose answer is lost is
 * repeated, and stores nothing twice.
 *
 * A session that it makes, or begins a turn in, stores the server's settings of compaction. A
 * server that is older than this client is refused with `InvalidError`.
 *
 * Every method checks its arguments, in plain JavaScript too. A wrong type, an unknown key or an
 * argument too many throws `InvalidError`, so `store.sessions("shop")` never lists other apps.
 */
export class Store {
  readonly #link: Link;

  static {
    const [app, user] = [text, text];
    const create = optional(either((it) => (typeof it === "boolean" ? flag : NEW_SESSION)));
    const page = { pageSize: optional(integer), after: optional(text) };
    checkMethods(Store, {
      recallTools: { shape: SHAPE },
      createSession: { app, user, id: optional(text), as: optional(NEW_SESSION) },
      session: { app, user, id: nonEmpty, options: optional(object({ create })) },
      sessionPage: { query: narrowing(object({ ...SESSION_QUERY, ...page })) },
      sessions: { query: narrowing(object(SESSION_QUERY)) },
      invocations: { query: narrowing(INVOCATION_QUERY) },
      search: { app, user, query: text, search: optional(object(SEARCH)) },
      searchAll: { query: text, search: optional(object({ ...SEARCH, app: narrowing(text) })) },
      sharedState: { app, user: optional(text) },
      eraseSession: { app, user, id: nonEmpty },
      eraseUser: { app, user },
      expire: { expiry: optional(EXPIRY) },
      stats: { largest: optional(integer) },
      vacuum: {},
      health: {},
    });
  }

  /** Nothing is sent before the first call. */
  constructor(...given: [url: string, options?: StoreOptions]) {
    checkOpening(given);
    const [url, options = {}] = given;
    this.#link = new Link(url, options);
  }

  /** Makes a session, with a random id if it has none. Throws `SessionExistsError`. */
  async createSession(app: string, user: string, id = "", as: NewSession = {}): Promise<Session> {
    const info = await this.#link.write("createSession", {
      session: { app, user, id: id || newId() },
      state: fromState(as.state),
      keepHistory: as.keepHistory,
      verbatim: as.verbatim,
      details: fromDetails(as),
      nonce: newNonce(),
    });
    return new Session(this.#link, info);
  }

  /** Opens a session. Throws `SessionNotFoundError`, unless told to create it, or how to. */
  async session(
    app: string,
    user: string,
    id: string,
    { create = false }: { create?: boolean | NewSession } = {},
  ): Promise<Session> {
    for (;;) {
      try {
        const info = await this.#link.read("getSession", { session: { app, user, id } });
        return new Session(this.#link, info);
      } catch (error) {
        if (!create || !(error instanceof SessionNotFoundError)) throw error;
      }
      try {
        return await this.createSession(app, user, id, create === true ? {} : create);
      } catch (error) {
        if (!(error instanceof SessionExistsError)) throw error;
      }
    }
  }

  /** One page of sessions, newest first, and the `after` of the next page if there may be one. */
  async sessionPage(
    query: SessionQuery & { pageSize?: Integer; after?: string } = {},
  ): Promise<{ sessions: SessionInfo[]; next: string | undefined }> {
    const request = { ...query, pageSize: fromInteger(query.pageSize) };
    const { sessions, next } = await this.#link.read("listSessions", request);
    return { sessions: sessions.map(toSessionInfo), next };
  }

  /** Sessions, the most recently written first. It reads no event. */
  async *sessions(query: SessionQuery = {}): AsyncGenerator<SessionInfo, void> {
    for await (const page of this.#link.pages("listSessions", query)) {
      yield* page.sessions.map(toSessionInfo);
    }
  }

  /** Invocations across the store. It reads no event. */
  async *invocations(query: InvocationQuery = {}): AsyncGenerator<InvocationInfo, void> {
    for await (const page of this.#link.pages("listInvocations", query)) {
      yield* page.invocations.map(toInvocationInfo);
    }
  }

  /** As `Session.search`, in all of a user's sessions in an app. */
  async search(app: string, user: string, query: string, search: Search = {}): Promise<Hit[]> {
    const { hits } = await this.#link.read("search", { app, user, ...fromSearch(query, search) });
    return hits.map(toHit);
  }

  /** For operators: as `search`, in every user's sessions, of one app or of all that the token opens. */
  async searchAll(
    query: string,
    { app, ...search }: Search & { app?: string } = {},
  ): Promise<Hit[]> {
    const request = { apps: app === undefined ? [] : [app], search: fromSearch(query, search) };
    return (await this.#link.read("searchAll", request)).hits.map(toHit);
  }

  /** `search_history` and `read_history`, as a request of this shape declares tools. */
  async recallTools(shape: Shape): Promise<unknown[]> {
    return (await this.#link.read("listRecallTools", { shape })).declarations.map(parse);
  }

  /** An app's `app:` keys, and a user's `user:` keys, with their prefixes. */
  async sharedState(app: string, user?: string): Promise<Record<string, unknown>> {
    return parseEach((await this.#link.read("getSharedState", { app, user })).values);
  }

  /** Deletes a session and rewrites the files that held it. Returns whether it existed. */
  async eraseSession(app: string, user: string, id: string): Promise<boolean> {
    const subject = { case: "session", value: id } as const;
    return (await this.#link.write("erase", { app, user, subject })).sessions > 0;
  }

  /** Erases a user's `user:` state and sessions. Returns the number of sessions. */
  async eraseUser(app: string, user: string): Promise<bigint> {
    const subject = { case: "wholeUser", value: true } as const;
    return (await this.#link.write("erase", { app, user, subject })).sessions;
  }

  /** Deletes the sessions that have outlived their time and have no unfinished invocation. */
  async expire({ defaultTtlMs, abandonAfterMs, dryRun }: Expiry = {}): Promise<Expired> {
    const sweep = {
      defaultTtl: fromMs(defaultTtlMs),
      abandonAfter: fromMs(abandonAfterMs),
      dryRun,
    };
    return toExpired(await this.#link[dryRun ? "read" : "write"]("expire", sweep));
  }

  /** Where the space goes, with the largest sessions. It reads the whole store. */
  async stats(largest: Integer = 10): Promise<Stats> {
    return toStats(await this.#link.read("getStats", { largest: fromInteger(largest) }));
  }

  /** Rewrites an embedded store's files now, to free what was deleted or pruned. */
  async vacuum(): Promise<void> {
    await this.#link.write("vacuum", {});
  }

  /** Throws `UnavailableError` unless the store can take writes. It asks only once. */
  async health(): Promise<void> {
    await this.#link.read("checkHealth", {}, new Backoff(0));
  }
}
