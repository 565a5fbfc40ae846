/** Storing a step in parts: its response before any tool runs, and the rest when it ends. */

import type { ContentPart, LanguageModelUsage, StepResult, ToolSet } from "ai";
import { storable } from "../adapter.js";
import type { Turn } from "../turn.js";
import { partsOf } from "./messages.js";

type Content = ContentPart<ToolSet>;
export interface Response {
  content: readonly Content[];
  usage: LanguageModelUsage;
  modelId: string;
}

export class Step {
  /** What has been streamed so far. */
  text = "";
  /** Set once the model has ended. */
  response: Response | undefined;
  /** Those of the tools that have finished. */
  readonly results: object[] = [];
  #responseStored: Promise<void> | undefined;

  constructor(private readonly turn: Turn) {}

  /** Only the first call counts. */
  storeResponse(): Promise<void> {
    const { response } = this;
    if (response)
      this.#responseStored ??= this.#store(response.content.flatMap(asSent), [], response);
    return this.#responseStored ?? Promise.resolve();
  }

  async storeWhole({ response, usage, finishReason }: StepResult<ToolSet>): Promise<void> {
    const of = (role: string) =>
      response.messages.filter((it) => it.role === role).flatMap(partsOf);
    // The SDK runs no call of a response that was cut off, so none may look as if it had run.
    const made = of("assistant").filter(
      ({ type }) =>
        finishReason !== "length" || !["tool-call", "tool-approval-request"].includes(type),
    );
    const requests = made.filter(({ type }) => type === "tool-approval-request");
    const said = made.filter((part) => !requests.includes(part));
    await this.#storeRest(said, [...requests, ...of("tool")], { usage, modelId: response.modelId });
  }

  /** For a step that was cut short: what the user has seen of it, and what its tools have done. */
  storeSeen(): Promise<void> {
    return this.#storeRest(this.text ? [{ type: "text", text: this.text }] : [], this.results);
  }

  async #storeRest(said: object[], answers: object[], counts?: Omit<Response, "content">) {
    await this.#responseStored;
    await (this.#responseStored ? this.#store([], answers) : this.#store(said, answers, counts));
  }

  async #store(said: object[], answers: object[], counts?: Omit<Response, "content">) {
    const { inputTokens, outputTokens = 0 } = counts?.usage ?? {};
    const usage = inputTokens ? { inputTokens, outputTokens, model: counts?.modelId } : undefined;
    const messages = [
      { role: "assistant", content: said },
      { role: "tool", content: answers },
    ];
    await this.turn.add(asJson(messages), usage);
  }
}

/** The messages that have content. A tool's output is any value that `JSON.stringify` takes. */
export function asJson(messages: { content: unknown }[]): object[] {
  const full = messages.filter(({ content }) => !Array.isArray(content) || content.length > 0);
  return JSON.parse(JSON.stringify(storable(full)));
}

/** A part as the SDK will put it into the response's message, which it makes only after the tools. */
function asSent(part: Content): object[] {
  const { type, providerMetadata: providerOptions, toolCallId, toolName } = Object(part);
  const call = { toolCallId, toolName, providerOptions };
  switch (part.type) {
    case "text":
    case "reasoning":
      return part.text || providerOptions ? [{ type, text: part.text, providerOptions }] : [];
    case "file":
    case "reasoning-file":
      return [{ type, data: part.file.base64, mediaType: part.file.mediaType, providerOptions }];
    case "custom":
      return [{ type, kind: part.kind, providerOptions }];
    case "tool-call": {
      const input = typeof part.input === "object" ? part.input : {};
      return [{ type, ...call, input, providerExecuted: part.providerExecuted }];
    }
    case "tool-result":
      return [{ type, ...call, output: { type: "json", value: part.output ?? null } }];
    case "tool-error":
      return [{ ...call, type: "tool-result", output: { type: "error-json", value: part.error } }];
    default:
      return [];
  }
}
