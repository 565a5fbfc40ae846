/** What the adapters share: a run whose prompts and summaries the server builds. */

import { type SessionRef, Setback } from "./api.js";
import { InvalidError, InvocationStatusError, LonglogError, SummarizerError } from "./errors.js";
import { newId, newNonce } from "./ids.js";
import type { Invocation } from "./invocation.js";
import type { Link, Request } from "./link.js";
import type { SessionInfo } from "./records.js";
import { Session } from "./session.js";
import type { Messages, Shape } from "./shapes.js";
import type { Store } from "./store.js";

/** Has a model write a summary. It must throw if the answer was cut off. */
export type Summarize = (
  instructions: string,
  text: string,
  signal: AbortSignal,
) => Promise<string>;

/** What a model is sent beside the messages. */
export interface Preamble {
  model?: string;
  system?: unknown;
  tools?: unknown;
}

export interface Declaration {
  name: string;
  description: string;
  parameters: Record<string, unknown>;
}

/** As long as the server lets a worker claim a window. */
const SUMMARY_MS = 120_000;

/** By the session's incarnation, the summary that this process is writing in the background. */
const writing = new Map<bigint | undefined, Promise<void>>();

export class Turn {
  /** Unset while nothing may be summarized. */
  summarize: Summarize | undefined;
  readonly #link: Link;
  readonly #ref: Partial<Omit<SessionRef, "$typeName">>;
  #ended: Promise<void> | undefined;

  private constructor(
    readonly session: Session,
    readonly invocation: Invocation,
    private readonly shape: Shape,
    readonly recallTools: Declaration[],
  ) {
    ({ link: this.#link, ref: this.#ref } = Session.internals(session));
  }

  static async begin(store: Store, session: Session, shape: Shape): Promise<Turn> {
    const info = await session.info();
    if (info.unfinishedInvocations > 0) await abandonInterrupted(store, session);
    const tools = hasRecall(info) ? await store.recallTools("langchain") : [];
    return new Turn(session, await session.begin(newId()), shape, tools as Declaration[]);
  }

  /** Returns the positions of their events. */
  async add(
    messages: readonly object[],
    usage?: Messages["usage"],
    expected?: bigint,
  ): Promise<bigint[]> {
    if (messages.length === 0) return [];
    const entry = { shape: this.shape, messages, usage };
    return (await this.invocation.append(entry, { expected })).positions.map(({ seq }) => seq);
  }

  /** The messages to send. If the last ones were short of room, a summary is written first. */
  async prepare(preamble: Preamble): Promise<unknown[]> {
    let claimed = await this.#claim(true);
    const ours = writing.get(this.#ref.incarnation);
    if (claimed?.deferred && ours) claimed = await ours.then(() => this.#claim(true));
    await this.#drain(claimed?.plan, true);
    return this.invocation.prepare(this.shape, preamble);
  }

  /** Shorter messages if the error is a refusal of the last ones as too long. Else it is thrown. */
  async prepareAgain(preamble: Preamble, refusal: unknown): Promise<unknown[]> {
    const { code = "", responseBody = "" } = Object(refusal);
    const error = `${refusal} ${code} ${responseBody}`;
    return this.invocation
      .prepare(this.shape, { ...preamble, shorter: true, error })
      .catch((it) => {
        throw it instanceof InvalidError ? refusal : it;
      });
  }

  /** Only the first call counts. A summary that is due is then written in the background. */
  end(failure?: { error: unknown }): Promise<void> {
    this.#ended ??= this.#end(failure);
    return this.#ended;
  }

  async #end(failure?: { error: unknown }): Promise<void> {
    if (failure) {
      // The caller is to hear of the failure, and the message of that may quote the conversation.
      const reason = failure.error instanceof Error ? failure.error.name : "error";
      await this.invocation
        .append({ step: "failed", reason })
        .catch(() => this.invocation.release())
        .catch(() => {});
      return;
    }
    await this.invocation.append({ step: "completed" });
    const claimed = await this.#claim(false).catch(warn);
    if (!claimed?.plan) return;
    const key = this.#ref.incarnation;
    const work = this.#drain(claimed.plan, false).finally(() => writing.delete(key));
    writing.set(key, work);
    // A host that stops its process after each answer would never finish one in the background.
    if (claimed.followsUnfinished) await work;
  }

  async #claim(urgentOnly: boolean) {
    const request = { session: this.#ref, nonce: newNonce(), urgentOnly };
    return this.summarize && (await this.#link.write("claimCompaction", request));
  }

  /** A failure is logged, and fails no turn. */
  async #drain(first: Request<"summarize">["plan"], urgentOnly: boolean): Promise<void> {
    try {
      for (let plan = first; plan; plan = (await this.#claim(urgentOnly))?.plan) {
        await this.#write(plan);
      }
    } catch (error) {
      warn(error);
    }
  }

  async #write(plan: NonNullable<Request<"summarize">["plan"]>): Promise<void> {
    const [session, answers] = [this.#ref, [] as string[]];
    for (;;) {
      const { instructions, text } = await this.#link.write("summarize", {
        session,
        plan,
        answers,
      });
      if (text === undefined) return;
      try {
        answers.push(
          (await this.summarize?.(instructions, text, AbortSignal.timeout(SUMMARY_MS))) ?? "",
        );
      } catch (cause) {
        await this.#link.write("releaseCompaction", {
          session,
          ticket: plan.ticket,
          setback: Setback.FAILED,
        });
        throw new SummarizerError(`the summarizer failed: ${cause}`, { cause });
      }
    }
  }
}

function hasRecall({ policy, keepHistory }: SessionInfo): boolean {
  return keepHistory && policy?.recall !== false;
}

/** What such a run stored stays, and the next run goes on from that. */
async function abandonInterrupted(store: Store, session: Session): Promise<void> {
  const { app, user, id } = session.key;
  for await (const each of store.invocations({ app, user, session: id, unfinished: true })) {
    if (each.status !== "interrupted") continue;
    await session.abandon(each.id).catch((error) => {
      if (!(error instanceof InvocationStatusError)) throw error;
    });
  }
}

function warn(error: unknown): undefined {
  console.warn(
    "longlog: a session was not compacted:",
    error instanceof LonglogError ? error.message : error,
  );
}
