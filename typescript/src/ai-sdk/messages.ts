/** Between a page's messages and a model's, which are what is stored. */

import {
  convertToModelMessages,
  type ModelMessage,
  type ToolContent,
  type ToolResultPart,
  type ToolSet,
  type UIMessage,
} from "ai";
import { InvalidError } from "../errors.js";
import { newId } from "../ids.js";

export const SHAPE = "ai-sdk";

/** A user's message keeps what its page gave it. */
export type Stored = ModelMessage & { id?: string; metadata?: unknown };

export type Part = Exclude<ModelMessage["content"], string>[number];
type PagePart = Record<string, unknown>;

/** A user's message, or else what a page answers to the calls of the last response. */
export async function fromCaller(
  given: string | UIMessage | ModelMessage,
  tools: ToolSet | undefined,
): Promise<{ said?: Stored; answers: ToolContent }> {
  if (typeof given === "string") return fromCaller({ role: "user", content: given }, tools);
  if (!["user", "assistant", "tool"].includes(given?.role)) {
    throw new InvalidError(
      "message must be a text, or a message of the user, the assistant or a tool",
    );
  }
  const { id = newId(), metadata } = given as Partial<UIMessage>;
  const options = { tools, ignoreIncompleteToolCalls: true };
  const messages = "parts" in given ? await convertToModelMessages([given], options) : [given];
  const said =
    given.role === "user" ? { content: "", ...messages[0], role: "user", id, metadata } : undefined;
  return {
    said: said as Stored,
    answers: messages.flatMap((it) => (it.role === "tool" ? it.content : [])),
  };
}

export function partsOf({ content }: ModelMessage): Part[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

/** A file's address is a `URL` to the SDK where that is tagged as one. */
export function revived(message: unknown): ModelMessage {
  const revive = (part: unknown): void => {
    const { type, data, output } = Object(part);
    if (type?.endsWith("file") && data?.type === "url") data.url = new URL(data.url);
    if (output?.type === "content") output.value.forEach(revive);
  };
  partsOf(message as ModelMessage).forEach(revive);
  return message as ModelMessage;
}

/** On a page, the steps of one reply are one message, and a call and its result are one part. */
export function forPage(stored: { seq: bigint; message: unknown }[]): UIMessage[] {
  const page: { id: string; role: string; metadata?: unknown; parts: PagePart[] }[] = [];
  const calls = new Map<string, PagePart>();
  for (const { seq, message } of stored) {
    const { id = `event-${seq}`, role, metadata } = message as Stored;
    let last = page.at(-1);
    if (!last || (role !== "tool" && !(role === "assistant" && last.role === role))) {
      last = { id, role, ...(metadata !== undefined && { metadata }), parts: [] };
      page.push(last);
    }
    if (role === "assistant") last.parts.push({ type: "step-start" });
    last.parts.push(...partsOf(message as Stored).flatMap((part) => pagePart(part, calls)));
  }
  return page as unknown as UIMessage[];
}

function pagePart(part: Part, calls: Map<string, PagePart>): PagePart[] {
  switch (part.type) {
    case "text":
    case "reasoning":
      return [{ type: part.type, text: part.text }];
    case "image":
    case "file": {
      const { mediaType = "image/png", filename, image, data = image } = Object(part);
      const text = data.type === "text" && `data:${mediaType},${encodeURIComponent(data.text)}`;
      const held = text || (data.data ?? data.url ?? data);
      const url = String(held).includes(":") ? held : `data:${mediaType};base64,${held}`;
      return typeof held === "string"
        ? [{ type: "file", mediaType, url, ...(filename && { filename }) }]
        : [];
    }
    case "tool-call": {
      const { toolName, toolCallId, input, providerExecuted } = part;
      const call = { type: `tool-${toolName}`, toolCallId, state: "input-available", input };
      calls.set(toolCallId, Object.assign(call, providerExecuted ? { providerExecuted } : {}));
      return [call];
    }
    case "tool-approval-request":
      Object.assign(calls.get(part.toolCallId) ?? {}, {
        state: "approval-requested",
        approval: { id: part.approvalId },
      });
      return [];
    case "tool-approval-response":
      for (const call of calls.values()) {
        const { approvalId: id, approved } = part;
        if (Object(call.approval).id === id)
          Object.assign(call, { state: "approval-responded", approval: { id, approved } });
      }
      return [];
    case "tool-result":
      conclude(calls.get(part.toolCallId) ?? {}, part);
      return [];
    default:
      return [];
  }
}

function conclude(call: PagePart, { output }: ToolResultPart): void {
  const isDenied = output.type === "execution-denied";
  if (call.approval || isDenied)
    call.approval = { id: "", ...Object(call.approval), approved: !isDenied };
  if (isDenied) {
    call.state = "output-denied";
  } else if (output.type === "error-text" || output.type === "error-json") {
    const errorText = output.type === "error-text" ? output.value : JSON.stringify(output.value);
    Object.assign(call, { state: "output-error", errorText });
  } else {
    Object.assign(call, { state: "output-available", output: output.value });
  }
}
