/** The SDK's items as events, and back. */

import { base64Encode } from "@bufbuild/protobuf/wire";
import type { AgentInputItem as Item } from "@openai/agents";
import type { Event, LoggedEvent } from "../events.js";
import { stringify } from "../json.js";

const CONTENT_TYPE = "application/vnd.openai.items+json";
/** The author of events that are no part of the conversation. */
export const BOOKKEEPER = "longlog";

/** The calls that get an answer, and its type. A hosted call gets none, and so opens nothing. */
const RESULT_TYPES = new Map([
  ["function_call", "function_call_result"],
  ["computer_call", "computer_call_result"],
  ["shell_call", "shell_call_output"],
  ["apply_patch_call", "apply_patch_call_output"],
  ["tool_search_call", "tool_search_output"],
  ["program", "program_output"],
]);
const CALL_TYPES = new Map(Array.from(RESULT_TYPES, ([call, result]) => [result, call]));

const BLANK_IMAGE =
  "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAAC0lEQVR4nGNgAAIAAAUAAXpeqz8AAAAASUVORK5CYII=";

function text(item: object, field: string): string {
  const value: unknown = Reflect.get(item, field);
  return typeof value === "string" ? value : "";
}

/** The call that an item makes or answers. A tool without a name goes by the type of its calls. */
function callOf(item: Item): { id: string; name: string; isResult: boolean } | undefined {
  const [type, id] = [text(item, "type"), text(item, "callId") || text(item, "call_id")];
  const callType = RESULT_TYPES.has(type) ? type : CALL_TYPES.get(type);
  if (!callType || !id) return undefined;
  const name = text(item, "name") || callType.replace(/_call$/, "");
  return { id, name, isResult: type !== callType };
}

/**
 * A model's consecutive items share an event, so that no summary parts reasoning from what it led
 * to. Every other item has its own.
 */
export function eventsOf(items: readonly Item[]): Event[] {
  const events: Event[] = [];
  let response: { content: unknown[]; calls: { id: string; name: string }[] } | undefined;
  for (const item of items) {
    const [call, role, stored] = [callOf(item), text(item, "role"), storable(item)];
    if (call?.isResult || (role && role !== "assistant")) {
      response = undefined;
      const results = call && [call.id];
      const author = call?.name ?? role;
      events.push({ author, contentType: CONTENT_TYPE, content: [stored], results });
      continue;
    }
    if (!response) {
      response = { content: [], calls: [] };
      events.push({ author: "assistant", contentType: CONTENT_TYPE, ...response });
    }
    response.content.push(stored);
    if (call) response.calls.push({ id: call.id, name: call.name });
  }
  return events;
}

/** Equal for values that would be stored alike, whatever the order of their keys. */
export function canonical(value: unknown): string {
  return stringify(storable(value, (entries) => entries.sort(([a], [b]) => (a < b ? -1 : 1))));
}

/** A copy with its bytes in base64, which the SDK takes wherever it takes bytes. */
function storable(value: unknown, order = (entries: [string, unknown][]) => entries): unknown {
  if (value instanceof Uint8Array) return base64Encode(value);
  if (Array.isArray(value)) return value.map((item) => storable(item, order));
  if (Object.prototype.toString.call(value) !== "[object Object]") return value;
  const entries = order(Object.entries(value as object));
  return Object.fromEntries(entries.map(([key, member]) => [key, storable(member, order)]));
}

/** An item, and the position of the event that holds it. */
export interface Placed {
  seq: bigint;
  item: Item;
}

/** What was redacted, or written in another shape, is rebuilt so that calls still pair. */
export function itemsOf(events: readonly LoggedEvent[]): Placed[] {
  const calls = new Map<string, Item>();
  return events.flatMap((event) => {
    const isOurs = event.contentType === CONTENT_TYPE && Array.isArray(event.content);
    return (isOurs ? (event.content as Item[]) : rebuild(event, calls)).map((item) => {
      const call = callOf(item);
      if (call && !call.isResult) calls.set(call.id, item);
      return { seq: event.seq, item: fit(item, calls) };
    });
  });
}

function rebuild(event: LoggedEvent, calls: Map<string, Item>): Item[] {
  const { author, content } = event;
  if ((author === BOOKKEEPER && !event.results.length) || content === undefined) return [];
  const said = typeof content === "string" ? content : stringify(content);
  if (event.results.length > 0) {
    return event.results.map(({ id }) =>
      resultFor(calls.get(id) ?? functionCall(id, author), said),
    );
  }
  const message: Item =
    author === "user" || author === "system"
      ? { type: "message", role: author, content: said }
      : {
          type: "message",
          role: "assistant",
          status: "completed",
          content: [{ type: "output_text", text: said }],
        };
  return [message, ...event.calls.map(({ id, name }) => functionCall(id, name))];
}

function functionCall(callId: string, name: string): Item {
  return { type: "function_call", callId, name: name || "tool", arguments: "{}" };
}

/** A redacted call comes back as a function's, whatever it was. What refers to it must follow. */
function fit(item: Item, calls: Map<string, Item>): Item {
  const own = callOf(item);
  const call = own?.isResult ? calls.get(own.id) : undefined;
  if (call?.type === "function_call" && item.type !== "function_call_result") {
    const output = "output" in item ? item.output : item;
    return resultFor(call, item.type === "computer_call_result" ? "[image]" : stringify(output));
  }
  const program = "caller" in item && item.caller?.type === "program" && item.caller.callerId;
  if (program && calls.get(program)?.type === "function_call") {
    return { ...item, caller: undefined } as Item;
  }
  return item;
}

function resultFor(call: Item, said: string): Item {
  const { id: callId = "", name = "" } = callOf(call) ?? {};
  const head = { callId, ...("caller" in call && { caller: call.caller }) };
  switch (call.type) {
    case "computer_call": {
      const output = { type: "computer_screenshot", data: BLANK_IMAGE } as const;
      return { type: "computer_call_result", callId, output };
    }
    case "shell_call": {
      const output = { stdout: said, stderr: "", outcome: { type: "exit", exitCode: 0 } } as const;
      return { type: "shell_call_output", ...head, output: [output] };
    }
    case "apply_patch_call":
      return { type: "apply_patch_call_output", ...head, status: "completed", output: said };
    case "tool_search_call":
      return { type: "tool_search_output", callId, execution: call.execution, tools: [] };
    case "program":
      return { type: "program_output", callId, status: "completed", output: said };
    default: {
      const output = { type: "text", text: said } as const;
      return { type: "function_call_result", ...head, name, status: "completed", output };
    }
  }
}
