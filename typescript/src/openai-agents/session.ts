/** A durable `Session` for the OpenAI Agents SDK. */

import type {
  AgentInputItem as Item,
  SessionHistoryTransactionArgs,
  SessionHistoryTransactionAwareSession,
} from "@openai/agents";
import { checkOpening, type Opening, opened } from "../adapter.js";
import {
  checkMethods,
  is,
  list,
  number,
  object,
  optional,
  plainObject,
  tagged,
} from "../checks.js";
import {
  ConflictError,
  InvalidError,
  SessionNotFoundError,
  SessionReplacedError,
} from "../errors.js";
import type { Event } from "../events.js";
import { hex } from "../ids.js";
import type { SessionKey } from "../records.js";
import { Session } from "../session.js";
import type { Store } from "../store.js";
import { append, has, marker, Tail } from "./history.js";
import { BOOKKEEPER, canonical, stored } from "./items.js";

/** The SDK for Python has other items, and neither SDK can read the other's. */
const FORMAT = "openai-agents-js";
/** Without its history, a session that the server compacts would lose items. */
const OURS = { keepHistory: true, labels: { format: FORMAT } } as const;

/** By the session, the number of items at which its history is next measured. */
const nextMeasured = new Map<string, number>();
const MEASURED_MAX = 100_000;

/**
 * Each change is one commit, and is on disk when it returns. The first makes the session.
 *
 * A model's consecutive items share an event, and every other item has its own. Under the SDK's own
 * `run`, which sends all history, a session that outgrows the budget logs one warning. A session
 * that has events and lacks the label `format=openai-agents-js` is refused.
 */
export class LonglogSession implements SessionHistoryTransactionAwareSession {
  readonly key: SessionKey;
  /** The native API, for search, redaction, forks, expiry and erasure. */
  readonly store: Store;
  /** The incarnation last used. */
  #known: Session | undefined;

  static {
    // What an item holds is the SDK's affair.
    const items = list(plainObject);
    const transaction = tagged("type", {
      append_items: { items },
      replace_suffix: { expectedSuffix: items, replacement: items },
    });
    const operationId = is(
      "a string that is not blank",
      (it) => typeof it === "string" && !!it.trim(),
    );
    checkMethods(LonglogSession, {
      getSessionId: {},
      getItems: { limit: optional(number) },
      addItems: { items },
      popItem: {},
      clearSession: {},
      replaceHistoryWithCompaction: { items },
      applyHistoryTransaction: { args: object({ operationId, transaction }) },
    });
  }

  /**
   * `store` is a server's URL, or a `Store`, which keeps its own options.
   *
   * The default `app` is `openai-agents-js`, and the default `user` is `default`.
   */
  constructor(...given: Opening) {
    checkOpening("LonglogSession", given);
    ({ key: this.key, store: this.store } = opened(given, "openai-agents-js"));
  }

  /** @internal The session under it, which is made if it is missing. */
  static native(session: LonglogSession): Promise<Session> {
    return session.#with(true, (it) => it.info().then(() => it));
  }

  async getSessionId(): Promise<string> {
    return this.key.id;
  }

  /**
   * The newest `limit` items, oldest first.
   *
   * They are from one moment and word for word, whether or not they have been summarized. Bytes
   * come back in base64. A redacted item comes back as `[redacted]`, and its call still pairs with
   * its result.
   */
  async getItems(limit = Infinity): Promise<Item[]> {
    if (!(limit > 0)) return [];
    const tail = await this.#ifExists((session) => Tail.read(session, Math.ceil(limit)));
    const items = tail?.items ?? [];
    if (limit === Infinity && this.#known) await warnIfUnbounded(this.#known, items.length);
    return items;
  }

  async addItems(items: Item[]): Promise<void> {
    const events = [stored(items)];
    if (items.length > 0) await this.#with(true, (session) => append(session, events));
  }

  /** Undoes the newest item and returns it. Of several callers, each gets another. */
  async popItem(): Promise<Item | undefined> {
    return this.#ifExists(async (session) => {
      const tail = await Tail.read(session, 1);
      const [item] = tail.items;
      if (item) await tail.replace([]);
      return item;
    });
  }

  /** Deletes the session. The next write makes it again. */
  async clearSession(): Promise<void> {
    this.#known = undefined;
    await this.#ifExists((session) => session.delete());
  }

  /** The earlier items stay in the log, undone. */
  async replaceHistoryWithCompaction(items: Item[]): Promise<void> {
    const events = [marker(1n), stored(items)];
    await this.#with(true, (session) => append(session, events));
  }

  /**
   * Appends, or replaces the newest items, once for each operation id.
   *
   * Throws `IdReusedError` if the id was used for another transaction, and `InvalidError` if the
   * history does not end as expected.
   */
  async applyHistoryTransaction(args: SessionHistoryTransactionArgs): Promise<void> {
    const [suffix, replacement] = changeOf(args);
    // All of it is read before the first wait, during which the caller may change it.
    const [count, expected, added] = [suffix.length, canonical(suffix), stored(replacement)];
    const receipt = await receiptFor(args);
    await this.#with(true, async (session) => {
      // In this order, or a rival with the same operation could come between the two unnoticed.
      const tail = await Tail.read(session, count);
      if (await has(session, receipt)) return;
      if (canonical(tail.items) !== expected) {
        throw new InvalidError("the history does not end with the transaction's expected suffix");
      }
      await tail.replace([receipt, added]);
    });
  }

  async #ifExists<T>(work: (session: Session) => Promise<T>): Promise<T | undefined> {
    try {
      return await this.#with(false, work);
    } catch (error) {
      if (error instanceof SessionNotFoundError) return undefined;
      throw error;
    }
  }

  /** Starts the work again whenever another writer has overtaken it. */
  async #with<T>(create: boolean, work: (session: Session) => Promise<T>): Promise<T> {
    for (;;) {
      try {
        this.#known ??= await this.#open(create);
        return await work(this.#known);
      } catch (error) {
        if (error instanceof ConflictError) continue;
        const isGone = error instanceof SessionNotFoundError;
        if (!isGone && !(error instanceof SessionReplacedError)) throw error;
        this.#known = undefined;
        if (isGone && !create) throw error;
      }
    }
  }

  async #open(create: boolean): Promise<Session> {
    const { app, user, id } = this.key;
    const session = await this.store.session(app, user, id, { create: create && OURS });
    const { labels, lastSeq, keepHistory } = await session.info();
    if (labels.format !== FORMAT && (labels.format !== undefined || lastSeq > 0n)) {
      throw new InvalidError(
        `the session ${id} holds another SDK's items: it lacks the label format=${FORMAT}`,
      );
    }
    if (labels.format === undefined || !keepHistory) await session.edit(OURS);
    return session;
  }
}

/** Warns once. The history is measured each time that it has grown by a tenth. */
async function warnIfUnbounded(session: Session, length: number): Promise<void> {
  const { link, ref } = Session.internals(session);
  const name = String(ref.incarnation);
  if (length <= (nextMeasured.get(name) ?? 0)) return;
  if (nextMeasured.size >= MEASURED_MAX) nextMeasured.clear();
  nextMeasured.set(name, length * 1.1);
  if (!(await link.read("checkBudget", { session: ref }).catch(() => undefined))?.isExceeded)
    return;
  nextMeasured.set(name, Infinity);
  console.warn(
    `longlog: session ${JSON.stringify(ref.id)} has outgrown its prompt's budget, and a model that is sent all of it will refuse that. For summaries and recall, use no filter, and import run from "longlog/openai-agents"`,
  );
}

/** The items to take from the end of the history, and those to put there. */
function changeOf({ transaction }: SessionHistoryTransactionArgs): [Item[], Item[]] {
  switch (transaction.type) {
    case "append_items":
      return [[], transaction.items];
    case "replace_suffix":
      return [transaction.expectedSuffix, transaction.replacement];
  }
}

/** Committed with a transaction. The store remembers its id for the life of the session. */
async function receiptFor({ operationId, transaction }: SessionHistoryTransactionArgs) {
  const [name, digest] = await Promise.all([operationId, canonical(transaction)].map(sha256));
  return { id: `operation-${name}`, author: BOOKKEEPER, content: { digest } } satisfies Event;
}

async function sha256(text: string): Promise<string> {
  return hex(new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text))));
}
