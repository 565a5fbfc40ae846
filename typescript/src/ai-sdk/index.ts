/** Chats of Vercel's AI SDK, with the long horizon. */

import {
  generateText,
  type LanguageModel,
  type ModelMessage,
  streamText,
  type ToolSet,
  type UIMessage,
} from "ai";
import { checkOpening, type Opening, opened } from "../adapter.js";
import { SessionNotFoundError } from "../errors.js";
import type { SessionKey } from "../records.js";
import type { Store } from "../store.js";
import { forPage, SHAPE } from "./messages.js";
import { Run } from "./run.js";

/** The SDK's options, with the one new message in place of all of them. */
type Options<Theirs> = Omit<Theirs, "prompt" | "messages"> & {
  /**
   * The user's words, or the last message of a page. If that was stored before, as when it is edited
   * or its answer is made anew, it takes the place of the old one and of all that followed.
   */
  message: string | UIMessage | ModelMessage;
  /** Writes the summaries. By default it is `model`. */
  summarizer?: LanguageModel;
};

/**
 * One chat. It holds nothing, so make one for each request.
 *
 * Each prompt fits its budget, the model has the recall tools, and each response is stored before
 * its tools run. Without `stopWhen`, steps that only recall go on, up to ten. `prepareStep` may not
 * return messages.
 *
 * An assistant's message that answers approvals, or has the results of a page's own tools, must
 * answer all open approvals. Each answer counts once.
 */
export class LonglogChat {
  readonly key: SessionKey;
  /** The native API, for search, redaction, forks, expiry and erasure. */
  readonly store: Store;

  /**
   * `store` is a server's URL, or a `Store`, which keeps its own options.
   *
   * The default `app` is `ai-sdk`, and the default `user` is `default`.
   */
  constructor(...given: Opening) {
    checkOpening("LonglogChat", given);
    ({ key: this.key, store: this.store } = opened(given, "ai-sdk"));
  }

  /**
   * All of its messages, as `useChat` takes them.
   *
   * A tool's output is as its model was sent it, and a dynamic tool comes as a static one. A
   * reply's data parts, sources and metadata are not stored.
   */
  async messages(): Promise<UIMessage[]> {
    try {
      const session = await this.store.session(this.key.app, this.key.user, this.key.id);
      return forPage((await session.history(SHAPE)).messages);
    } catch (error) {
      if (error instanceof SessionNotFoundError) return [];
      throw error;
    }
  }

  /** As the SDK's. It stores the message, and then each step as that ends. */
  async generateText<TOOLS extends ToolSet>(
    options: Options<Parameters<typeof generateText<TOOLS>>[0]>,
  ): ReturnType<typeof generateText<TOOLS>> {
    const run = await Run.begin(this.store, this.key, options as never);
    try {
      const result = await generateText<TOOLS>(run.options() as never);
      await run.end();
      return result;
    } catch (error) {
      await run.end({ error });
      throw error;
    }
  }

  /** The same. The reply is read to its end even if its reader leaves, unless it is aborted. */
  async streamText<TOOLS extends ToolSet>(
    options: Options<Parameters<typeof streamText<TOOLS>>[0]>,
  ): Promise<ReturnType<typeof streamText<TOOLS>>> {
    const run = await Run.begin(this.store, this.key, options as never);
    try {
      const result = streamText<TOOLS>(run.streamOptions() as never);
      const onError = (error: unknown) => run.endStream({ error });
      void result.consumeStream({ onError }).then(() => run.endStream());
      return result;
    } catch (error) {
      await run.end({ error });
      throw error;
    }
  }
}
