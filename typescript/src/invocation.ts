/// <reference lib="esnext.disposable" preserve="true" />
/** An invocation in the hands of its owner. */

import { durationMs } from "@bufbuild/protobuf/wkt";
import {
  anything,
  callback,
  checkMethods,
  either,
  flag,
  integer,
  object,
  oneOrList,
  optional,
  text,
} from "./checks.js";
import { FencedError, InvocationStatusError } from "./errors.js";
import { EVENT, type Event, fromEvent } from "./events.js";
import { isPassing } from "./failure.js";
import { newId } from "./ids.js";
import { parse, stringify } from "./json.js";
import type { Link, Request } from "./link.js";
import { type Appended, type Prompt, toAppended, toPrompt } from "./records.js";
import { fromInteger, type Integer } from "./requests.js";
import { areMessages, fromMessages, MESSAGES, type Messages, SHAPE, type Shape } from "./shapes.js";
import { fromStep, isLast, STEP, type Step } from "./steps.js";
import { Backoff, sleep } from "./time.js";

/** So that two renewals in a row may fail. */
const RENEWALS_PER_LEASE = 3;

type Entry = Event | Messages | Step;

interface Preparation {
  /** By which its window is found. */
  model?: string;
  /** The instructions and the tools' declarations, which count against the budget. */
  system?: unknown;
  tools?: unknown;
  /** Set it after the provider has refused the last messages as too long. */
  shorter?: boolean;
  /** With `shorter`, the provider's words. Unless they are about length, it throws `InvalidError`. */
  error?: string;
}

type Claim = Pick<Request<"renewLease">, "session"> & {
  lease: { invocation: string; epoch: bigint };
};

/**
 * From `Session.begin` or `Session.resume`. It renews its lease until it is paused, ended or
 * released, or the process exits. `await using` releases it.
 *
 * The renewals keep no process alive. Pass `signal` to models and tools, so that they stop once
 * another owner has claimed the invocation.
 */
export class Invocation implements AsyncDisposable {
  readonly id: string;
  /** Counts the invocation's owners. Only the newest may write. */
  readonly epoch: bigint;
  /** Aborts, with the error as its reason, once the invocation is found to be no longer yours. */
  readonly signal: AbortSignal;

  readonly #link: Link;
  readonly #claim: Claim;
  readonly #leaseMs: number | undefined;
  readonly #lost = new AbortController();
  /** The record of the last request, until its response is stored. */
  #sent: Uint8Array | undefined;
  #renewal: { stop: AbortController; stopped: Promise<void> } | undefined;

  static {
    const entry = either((it) => {
      if (areMessages(Object(it))) return MESSAGES;
      return isStep(Object(it)) ? STEP : EVENT;
    });
    const options = object({ expected: optional(integer), discardSteps: optional(flag) });
    checkMethods(Invocation, {
      append: { entries: oneOrList(entry), options: optional(options) },
      call: { id: text, tool: text, args: anything, run: callback },
      prompt: {},
      prepare: {
        shape: SHAPE,
        request: optional(
          object({
            model: optional(text),
            system: anything,
            tools: anything,
            shorter: optional(flag),
            error: optional(text),
          }),
        ),
      },
      release: {},
      [Symbol.asyncDispose]: {},
    });
  }

  /** @internal Asks before the claim is made, so that nothing can fail between the two. */
  static async leaseMs(link: Link): Promise<number | undefined> {
    const { resumability, lease } = await link.serverInfo();
    return resumability && lease ? durationMs(lease) : undefined;
  }

  /** @internal */
  constructor(link: Link, claim: Claim, leaseMs: number | undefined) {
    this.id = claim.lease.invocation;
    this.epoch = claim.lease.epoch;
    this.signal = this.#lost.signal;
    this.#link = link;
    this.#claim = claim;
    this.#leaseMs = leaseMs;
    this.#startRenewing();
  }

  /**
   * Commits events and checkpoints under the lease, as `Session.append` does. Throws `FencedError`
   * if someone else has claimed the invocation. With `discardSteps`, an invocation that has ended
   * by then loses its saved states and its calls.
   */
  async append(
    entries: Entry | readonly Entry[],
    { expected, discardSteps }: { expected?: Integer; discardSteps?: boolean } = {},
  ): Promise<Appended> {
    const all = [entries].flat();
    const steps = all.filter(isStep);
    const request = {
      ...this.#claim,
      entries: all.map((entry) => this.#fromEntry(entry, steps.length < all.length)),
      expectedLastSeq: fromInteger(expected),
      discardSteps,
      sent: steps.length < all.length ? this.#sent : undefined,
    };
    const wasRenewing = steps.some(isLast) && (await this.#stopRenewing());
    try {
      const appended = toAppended(await this.#link.write("append", request));
      if (request.sent === this.#sent) this.#sent = undefined;
      return appended;
    } catch (error) {
      if (error instanceof FencedError) this.#lose(error);
      else if (wasRenewing) this.#startRenewing();
      throw error;
    }
  }

  /**
   * Gives the stored result of the call with this id, or else runs the tool and stores its result.
   *
   * The tool gets a key that is the same on every attempt. If it throws, or the process dies in it,
   * the next attempt runs it again.
   */
  async call(
    id: string,
    tool: string,
    args: unknown,
    run: (idempotencyKey: string) => unknown,
  ): Promise<unknown> {
    const request = { ...this.#claim, call: id, tool, arguments: stringify(args ?? null) };
    const { idempotencyKey = "", result: stored } = await this.#link.write("startCall", request);
    if (stored !== undefined) return parse(stored);
    // It is read back from JSON, so that the first attempt sees what a later one would.
    const result = parse(stringify((await run(idempotencyKey)) ?? null));
    await this.append({ step: "callFinished", call: id, result });
    return result;
  }

  /** As `Session.prompt`. It ends with this invocation, even if others ran while that waited. */
  async prompt(): Promise<Prompt> {
    const request = { session: this.#claim.session, forInvocation: this.id };
    return toPrompt(await this.#link.read("getPrompt", request));
  }

  /**
   * The messages to send to a model, in its provider's shape and within the budget. If the next
   * events that are appended have its response, the request is recorded with that.
   */
  async prepare(
    shape: Shape,
    { shorter, error, model, ...given }: Preparation = {},
  ): Promise<unknown[]> {
    const [system, tools] = [given.system, given.tools].map((it) =>
      it ? stringify(it) : undefined,
    );
    const { messages, sent } = await this.#link.read("prepare", {
      ...{ session: this.#claim.session, invocation: this.id, shape, model, system, tools, error },
      refused: shorter ? this.#sent : undefined,
    });
    this.#sent = sent;
    return messages.map(({ json }) => parse(json));
  }

  /** Ends the lease now, unless that is over. The invocation can then be resumed at once. */
  async release(): Promise<void> {
    if (!(await this.#stopRenewing())) return;
    await this.#link.write("releaseLease", this.#claim).catch((error) => {
      // Either way there is nothing left to release.
      if (!(error instanceof FencedError || error instanceof InvocationStatusError)) throw error;
    });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  #fromEntry(entry: Entry, hasEvent: boolean) {
    if (areMessages(entry)) return fromMessages(entry, this.id);
    if (!isStep(entry)) {
      const value = fromEvent({ ...entry, invocationId: entry.invocationId ?? this.id });
      return { kind: { case: "event", value } } as const;
    }
    // A step without an id borrows that of the event beside it, which the caller may have chosen.
    const id = entry.id || (hasEvent ? "" : newId());
    const value = { id, invocationId: this.id, step: fromStep(entry) };
    return { kind: { case: "checkpoint", value } } as const;
  }

  #startRenewing(): void {
    if (this.#leaseMs === undefined) return;
    const stop = new AbortController();
    this.#renewal = { stop, stopped: this.#renew(this.#leaseMs / RENEWALS_PER_LEASE, stop.signal) };
  }

  /** Waits for a renewal that is on its way, which could otherwise undo a release. */
  async #stopRenewing(): Promise<boolean> {
    const renewal = this.#renewal;
    this.#renewal = undefined;
    renewal?.stop.abort();
    await renewal?.stopped;
    return renewal !== undefined && !this.signal.aborted;
  }

  async #renew(everyMs: number, stop: AbortSignal): Promise<void> {
    for (;;) {
      await sleep(everyMs, stop, true);
      if (stop.aborted) return;
      // One that is never answered must hold up neither the next nor the invocation's end.
      const overdue = AbortSignal.timeout(Math.min(Math.ceil(everyMs), 60_000));
      await this.#link.write("renewLease", this.#claim, new Backoff(0), overdue).catch((error) => {
        // An owner whose lease ran out in an outage may go on, unless someone has claimed it.
        if (!isPassing(error)) this.#lose(error);
      });
    }
  }

  #lose(error: unknown): void {
    this.#renewal?.stop.abort();
    this.#lost.abort(error);
  }
}

function isStep(entry: Entry): entry is Step {
  return "step" in entry;
}
