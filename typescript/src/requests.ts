/** What callers say of several calls alike, and the messages that it becomes. */

import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Duration, durationFromMs, timestampFromDate } from "@bufbuild/protobuf/wkt";
import type * as api from "./api.js";
import {
  type Check,
  type Checks,
  date,
  dictionary,
  flag,
  integer,
  milliseconds,
  narrowing,
  object,
  optional,
  orNull,
  text,
} from "./checks.js";
import { InvalidError } from "./errors.js";
import { stringify } from "./json.js";

/** A position or a count, as a request takes it. Answers have only `bigint`s. */
export type Integer = bigint | number;

export function fromInteger(value: Integer): bigint;
export function fromInteger(value: Integer | undefined): bigint | undefined;
export function fromInteger(value: Integer | undefined): bigint | undefined {
  return value === undefined ? undefined : BigInt(value);
}

export function fromMs(ms: number | null | undefined): Duration | undefined {
  if (ms === undefined || ms === null) return undefined;
  return durationFromMs(Math.ceil(ms));
}

/** A key whose value is `undefined` is left out, as in JSON. */
export function fromState(values: Record<string, unknown> = {}, removed: readonly string[] = []) {
  const changes = Object.entries(values).filter(([, value]) => value !== undefined);
  return [
    ...changes.map(([key, value]) => ({ key, json: stringify(value) })),
    ...removed.map((key) => ({ key, remove: true })),
  ];
}

/** A session's title, labels and time to live. `null` removes any of them. */
export interface Details {
  title?: string | null;
  labels?: Record<string, string | null>;
  /** It counts from the session's last write. */
  ttlMs?: number | null;
}

export const DETAILS: Checks<Details> = {
  title: optional(orNull(text)),
  labels: optional(dictionary(orNull(text))),
  ttlMs: optional(orNull(milliseconds)),
};

export function fromDetails({ title, labels = {}, ttlMs }: Details) {
  const entries = Object.entries(labels);
  return {
    title: title ?? undefined,
    removeTitle: title === null,
    labels: Object.fromEntries(entries.filter((it): it is [string, string] => it[1] !== null)),
    removeLabels: entries.filter(([, value]) => value === null).map(([name]) => name),
    ttl: fromMs(ttlMs),
    removeTtl: ttlMs === null,
  } satisfies MessageInitShape<typeof api.EditSchema>;
}

/** The event before which a log is cut: by its position, its id, or the invocation it is first in. */
export type Point = { beforeSeq: Integer } | { beforeEvent: string } | { beforeInvocation: string };

const POINTS = {
  beforeSeq: narrowing(integer),
  beforeEvent: narrowing(text),
  beforeInvocation: narrowing(text),
};

export const POINT: Check = (value, path) => {
  object(POINTS)(value, path);
  if (Object.keys(value as object).length !== 1) {
    throw new InvalidError(`${path} must have exactly one of ${Object.keys(POINTS).join(", ")}`);
  }
};

export function fromPoint(point: Point): MessageInitShape<typeof api.PointSchema> {
  if ("beforeSeq" in point) return { kind: { case: "seq", value: fromInteger(point.beforeSeq) } };
  if ("beforeEvent" in point) return { kind: { case: "event", value: point.beforeEvent } };
  return { kind: { case: "invocation", value: point.beforeInvocation } };
}

/** A stretch of the log, both ends included, and conditions on its events. */
export interface Selection {
  fromSeq?: Integer;
  toSeq?: Integer;
  author?: string;
  /** A call of this tool, or an answer to one. */
  tool?: string;
  invocation?: string;
  since?: Date;
  /** With a timestamp before this. */
  until?: Date;
  /** Neither undone nor a rewind's marker. */
  live?: boolean;
}

export const SELECTION: Checks<Selection> = {
  fromSeq: optional(integer),
  toSeq: optional(integer),
  author: narrowing(text),
  tool: narrowing(text),
  invocation: narrowing(text),
  since: optional(date),
  until: optional(date),
  live: optional(flag),
};

export function fromSelection({ fromSeq, toSeq, since, until, ...rest }: Selection) {
  const { author, tool, invocation, live } = rest;
  const times = { since: fromDate(since), until: fromDate(until) };
  const only = { author, tool, invocation, live, ...times };
  return { fromSeq: fromInteger(fromSeq), toSeq: fromInteger(toSeq), only };
}

function fromDate(time: Date | undefined) {
  return time && timestampFromDate(time);
}

export interface Search extends Selection {
  /** 10 by default. */
  limit?: Integer;
  /** The neighbours on each side of a hit. */
  around?: Integer;
  /** Finds nothing by its meaning alone, even if the server has an embedder. */
  wordsOnly?: boolean;
}

export const SEARCH: Checks<Search> = {
  ...SELECTION,
  limit: optional(integer),
  around: optional(integer),
  wordsOnly: optional(flag),
};

export function fromSearch(query: string, search: Search) {
  const [limit, around] = [fromInteger(search.limit), fromInteger(search.around)];
  return { query, limit, around, wordsOnly: search.wordsOnly, ...fromSelection(search) };
}

/** When to compact, and how much. What is left out is as the session stores it. */
export type Policy = { [Setting in Exclude<keyof api.CompactionPolicy, `$${string}`>]?: Integer };

export const POLICY = object<Policy>({
  compactionInterval: optional(integer),
  overlapSize: optional(integer),
  eventRetentionSize: optional(integer),
  tokenThreshold: optional(integer),
  maxSummaries: optional(integer),
  windowTokens: optional(integer),
});

export function fromPolicy(policy: Policy): MessageInitShape<typeof api.CompactionPolicySchema> {
  return Object.fromEntries(Object.entries(policy).map(([name, it]) => [name, fromInteger(it)]));
}
