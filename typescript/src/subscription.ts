/** A subscription that outlives its connection, by asking again from where it had got to. */

import type * as api from "./api.js";
import { UnavailableError } from "./errors.js";
import { type LoggedEvent, toEvent } from "./events.js";
import { explain, isPassing } from "./failure.js";
import type { Link, Request } from "./link.js";

/** Three of the server's heartbeats. */
const SILENCE_MAX_MS = 45_000;

/** A subscription has yielded everything up to `seq`, and what follows is live. */
export class CaughtUp {
  constructor(readonly seq: bigint) {}
}

export async function* follow(
  link: Link,
  { session, fromSeq }: Request<"subscribe">,
  signal?: AbortSignal,
): AsyncGenerator<LoggedEvent | CaughtUp, void> {
  let [isLive, outage] = [false, link.backoff()];
  for (;;) {
    try {
      for await (const { events, caughtUp } of connect(link, { session, fromSeq }, signal)) {
        // The first message of a stream says nothing of whether the store can be read.
        if (events.length > 0 || caughtUp !== undefined) outage = link.backoff();
        for (const event of events) {
          signal?.throwIfAborted();
          fromSeq = event.seq + 1n;
          yield toEvent(event);
        }
        // Every new stream says that it has caught up, and the subscriber is told once.
        if (caughtUp !== undefined && !isLive) {
          isLive = true;
          fromSeq ??= caughtUp + 1n;
          yield new CaughtUp(caughtUp);
        }
      }
    } catch (error) {
      signal?.throwIfAborted();
      if (!isPassing(error)) throw error;
      if (!(await outage.pause(signal)))
        throw new UnavailableError(error.message, { cause: error });
    }
  }
}

/** The messages of one connection, which has no end but an error. */
async function* connect(
  link: Link,
  request: Request<"subscribe">,
  signal?: AbortSignal,
): AsyncGenerator<api.SubscribeResponse, never> {
  signal?.throwIfAborted();
  const connection = new AbortController();
  const hangUp = () => connection.abort();
  signal?.addEventListener("abort", hangUp);
  let silence = setTimeout(hangUp, SILENCE_MAX_MS);
  try {
    for await (const message of link.subscribe(request, connection.signal)) {
      // The time that the subscriber takes is not the server's silence.
      clearTimeout(silence);
      yield message;
      silence = setTimeout(hangUp, SILENCE_MAX_MS);
    }
  } catch (thrown) {
    throw explain(thrown, link.url);
  } finally {
    clearTimeout(silence);
    signal?.removeEventListener("abort", hangUp);
    hangUp();
  }
  throw new UnavailableError(`${link.url}: the subscription was cut off`);
}
