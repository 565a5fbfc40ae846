/** A session's log as a list of items, from whose end some can be taken. */

import type { AgentInputItem as Item } from "@openai/agents";
import { ConflictError, RewoundError } from "../errors.js";
import type { Event, LoggedEvent } from "../events.js";
import type { Session } from "../session.js";
import { BOOKKEEPER, eventsOf, itemsOf, type Placed } from "./items.js";

/** No log ends here. */
const NOWHERE = 2n ** 64n - 1n;

/** The end of a history, as it was at one moment. */
export class Tail {
  private constructor(
    private readonly session: Session,
    private readonly lastSeq: bigint,
    private readonly placed: Placed[],
    private readonly start: number,
  ) {}

  /** The newest `count` items, or all if there are fewer. */
  static async read(session: Session, count: number): Promise<Tail> {
    let limit = count;
    for (;;) {
      const { lastSeq } = await session.info();
      const events = limit > 0 ? await newest(session, limit) : [];
      // Each page is read from its own snapshot, and a rewind between two would mix two histories.
      const later = await collect(session.events({ fromSeq: lastSeq + 1n }));
      if (later.some((event) => event.rewindsTo !== undefined)) continue;

      const placed = itemsOf(events.filter((event) => event.seq <= lastSeq));
      // A redacted result takes its shape from its call, which may lie further back.
      const isEnough = placed.length >= count && !lacksRedactedCall(events);
      if (isEnough || events.length < limit) {
        return new Tail(session, lastSeq, placed, Math.max(placed.length - count, 0));
      }
      limit *= 2;
    }
  }

  get items(): Item[] {
    return this.placed.slice(this.start).map(({ item }) => item);
  }

  /** Puts other events in place of these items. Throws `ConflictError` if the log has grown. */
  async replace(events: Event[]): Promise<void> {
    const cut = this.placed[this.start]?.seq;
    // A marker undoes whole events, so what the first of them holds besides is added again.
    const kept = this.placed.slice(0, this.start).filter(({ seq }) => seq === cut);
    const undoing = cut === undefined ? [] : [marker(cut), ...eventsOf(kept.map((it) => it.item))];
    await append(this.session, [...undoing, ...events], this.lastSeq);
  }
}

async function newest(session: Session, count: number): Promise<LoggedEvent[]> {
  const limit = Number.isSafeInteger(count) ? count : undefined;
  return (await collect(session.events({ live: true, backward: true, limit }))).reverse();
}

function lacksRedactedCall(events: LoggedEvent[]): boolean {
  const opened = new Set(events.flatMap((event) => event.calls.map(({ id }) => id)));
  return events.some((it) => it.redacted && it.results.some(({ id }) => !opened.has(id)));
}

async function collect<T>(source: AsyncIterable<T>): Promise<T[]> {
  const all = [];
  for await (const item of source) all.push(item);
  return all;
}

export function marker(rewindsTo: bigint): Event {
  return { author: BOOKKEEPER, rewindsTo };
}

export async function append(session: Session, events: Event[], expected?: bigint): Promise<void> {
  try {
    await session.append(events, { expected });
  } catch (error) {
    // An earlier attempt stored them, and someone has undone them since.
    if (!(error instanceof RewoundError)) throw error;
  }
}

/** Whether an event was ever stored. Throws `IdReusedError` if its id was, with other content. */
export async function has(session: Session, event: Event): Promise<boolean> {
  try {
    // A retry succeeds whatever it expects, and a new event cannot.
    await append(session, [event], NOWHERE);
    return true;
  } catch (error) {
    if (error instanceof ConflictError) return false;
    throw error;
  }
}
