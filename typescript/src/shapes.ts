/** The messages of a provider or a framework, which the server reads and writes. */

import { is, list, object, optional, plainObject } from "./checks.js";
import { type Event, fromUsage, USAGE } from "./events.js";
import { newId } from "./ids.js";
import { stringify } from "./json.js";

/** A way of writing messages. `"openai"` is that of chat completions. */
export type Shape =
  | "openai"
  | "anthropic"
  | "openai-items"
  | "openai-items-js"
  | "claude-transcript"
  | "langchain"
  | "ai-sdk";

/** Messages to append as they are. The server makes events of them, with their calls and results. */
export interface Messages {
  shape: Shape;
  messages: readonly object[];
  /** The counts of a response whose messages do not hold them. */
  usage?: Event["usage"];
}

/** The server knows the shapes, and names them if this is none. */
export const SHAPE = is("the name of a shape", (it) => typeof it === "string");
export const MESSAGES = object<Messages>({
  shape: SHAPE,
  messages: list(plainObject),
  usage: optional(USAGE),
});

export function areMessages(entry: object): entry is Messages {
  return "shape" in entry;
}

export function fromMessages({ shape, messages, usage }: Messages, invocationId?: string) {
  const value = {
    shape,
    json: messages.map((it) => stringify(it)),
    id: newId(),
    invocationId,
    usage: fromUsage(usage),
  };
  return { kind: { case: "messages", value } } as const;
}
