/** Events on their way to the log, and back. */

import type { MessageInitShape } from "@bufbuild/protobuf";
import type * as api from "./api.js";
import {
  anything,
  bytes,
  type Check,
  either,
  flag,
  integer,
  list,
  number,
  object,
  optional,
  plainObject,
  text,
} from "./checks.js";
import { newId } from "./ids.js";
import { parse, stringify } from "./json.js";
import { type Fields, fields, given } from "./messages.js";
import { fromInteger, fromPoint, fromState, type Integer } from "./requests.js";

/**
 * Something to append.
 *
 * In content, state and checkpoints, an integer beyond ±(2⁵³ − 1) comes back as a `bigint`, and a
 * `bigint` is stored as its digits. A `number` always comes back as one. NaN, an infinity, a cycle,
 * a function, a built-in object such as a `Map`, or bytes within a value throw `InvalidError`, and
 * nothing is stored.
 */
export interface Event {
  author?: string;
  /** Any JSON value, or bytes, which come back as `payload`. Under a `text/` type, a string. */
  content?: unknown;
  /** By default `application/json`, or for bytes `application/octet-stream`. */
  contentType?: string;
  /** Random by default. With ids of your own, you can repeat an append yourself. */
  id?: string;
  invocationId?: string;
  /** Seconds since the Unix epoch, which order nothing. By default, the store's clock gives it. */
  timestamp?: number;
  /** Top-level keys to replace. `null` is a value. */
  stateDelta?: Record<string, unknown>;
  stateRemove?: readonly string[];
  /** The tool calls that it opens, or only their ids. */
  calls?: readonly (string | { id: string; name?: string; longRunning?: boolean })[];
  /** The tool calls that it answers, or only their ids. */
  results?: readonly (string | { id: string; interim?: boolean })[];
  /** The model's own count, for an event that a model wrote. */
  usage?: { inputTokens: Integer; outputTokens: Integer; model?: string };
  /** The isolated task that it belongs to. No summary is given it. */
  scope?: string;
  /** The newest covered event under each anchor key survives pruning. */
  anchors?: readonly string[];
  /** The newest event under each standing key stays in the prompt, word for word. */
  standing?: readonly string[];
  /** Files it for a read by `keyPrefix`. It is indexed in the clear, so it must be no secret. */
  key?: string;
  /** Makes it a marker that undoes this position and all after it, but leaves the state. */
  rewindsTo?: Integer;
}

type Header = Omit<Fields<api.Event>, "rewind" | Reshaped>;
type Reshaped = "timestamp" | "payload" | "stateDelta" | "calls" | "results" | "usage";

/** An event as the log holds it. */
export interface LoggedEvent extends Header, Omit<Fields<api.LoggedEvent>, "event" | "sent"> {
  timestamp: number;
  /** The payload as a value, if its type is JSON or text and its bytes agree. */
  content: unknown;
  /** The bytes as stored. */
  payload: Uint8Array;
  stateDelta: Record<string, unknown>;
  stateRemove: string[];
  calls: Fields<api.Call>[];
  results: Fields<api.CallResult>[];
  usage: Fields<api.TokenUsage> | undefined;
}

export const USAGE = object<Fields<api.TokenUsage>>({
  inputTokens: integer,
  outputTokens: integer,
  model: optional(text),
});

const idOr = (form: Check) => either((it) => (typeof it === "string" ? text : form));

/** It has the keys of a logged event too, since one may be written back. */
export const EVENT = object<Event & LoggedEvent>({
  author: optional(text),
  content: anything,
  contentType: optional(text),
  id: optional(text),
  invocationId: optional(text),
  timestamp: optional(number),
  stateDelta: optional(plainObject),
  stateRemove: optional(list(text)),
  calls: optional(
    list(
      idOr(
        object<Fields<api.Call>>({ id: text, name: optional(text), longRunning: optional(flag) }),
      ),
    ),
  ),
  results: optional(
    list(idOr(object<Fields<api.CallResult>>({ id: text, interim: optional(flag) }))),
  ),
  usage: optional(USAGE),
  scope: optional(text),
  anchors: optional(list(text)),
  standing: optional(list(text)),
  key: optional(text),
  rewindsTo: optional(integer),
  payload: optional(bytes),
  seq: optional(integer),
  rewound: optional(flag),
  redacted: optional(flag),
});

const utf8 = new TextEncoder();

export function fromEvent(event: Event): MessageInitShape<typeof api.EventSchema> {
  const { author, invocationId, timestamp, scope, key, usage, rewindsTo } = event;
  const named = <T>(it: string | T) => (typeof it === "string" ? { id: it } : it);
  return {
    ...{ id: event.id || newId(), author, invocationId, timestamp, scope, key },
    ...fromContent(event),
    stateDelta: fromState(event.stateDelta, event.stateRemove),
    calls: event.calls?.map(named),
    results: event.results?.map(named),
    usage: fromUsage(usage),
    anchors: event.anchors?.slice(),
    standing: event.standing?.slice(),
    rewind: rewindsTo === undefined ? undefined : fromPoint({ beforeSeq: rewindsTo }),
  };
}

function fromContent(event: Event & { payload?: Uint8Array }): Partial<Fields<api.Event>> {
  // A logged event that is written back has only its payload, unless that is JSON or text.
  const { contentType, content = event.payload?.length ? event.payload : undefined } = event;
  if (content === undefined) return { contentType };
  if (content instanceof Uint8Array) {
    // A copy, so that a repeat is the same request whatever the caller does to its own.
    const payload = { case: "data", value: new Uint8Array(content) } as const;
    return { contentType: contentType ?? "application/octet-stream", payload };
  }
  const isText = typeof content === "string" && contentType && !isJson(contentType);
  const payload = { case: "text", value: isText ? content : stringify(content) } as const;
  return { contentType: contentType ?? "application/json", payload };
}

export function toEvent(logged: api.LoggedEvent): LoggedEvent {
  const { event, sent: _record, ...place } = fields(logged);
  const { payload, rewind: _, stateDelta, ...header } = fields(given(event));
  const changes = [...new Map(stateDelta.map((change) => [change.key, change])).values()];
  const replaced = changes.filter((change) => !change.remove);
  return {
    ...place,
    ...header,
    timestamp: given(header.timestamp),
    content: payload.case === "text" ? toContent(header.contentType, payload.value) : undefined,
    payload: payload.case === "data" ? payload.value : utf8.encode(payload.value),
    stateDelta: Object.fromEntries(replaced.map(({ key, json }) => [key, parse(json)])),
    stateRemove: changes.filter((change) => change.remove).map(({ key }) => key),
    calls: header.calls.map(fields),
    results: header.results.map(fields),
    usage: header.usage && fields(header.usage),
  };
}

function toContent(contentType: string, stored: string): unknown {
  if (!isJson(contentType)) return contentType.startsWith("text/") ? stored : undefined;
  try {
    return parse(stored);
  } catch {
    return undefined; // The store takes a writer's word for the type.
  }
}

function isJson(contentType: string): boolean {
  return /^(application\/json|[^;]*\+json)\s*(;|$)/.test(contentType);
}

export function fromUsage(usage: Event["usage"]) {
  return (
    usage && {
      inputTokens: fromInteger(usage.inputTokens),
      outputTokens: fromInteger(usage.outputTokens),
      model: usage.model,
    }
  );
}
