/** What the store answers. Each record has the fields of its message in the .proto. */

import { durationMs, type Timestamp, timestampDate } from "@bufbuild/protobuf/wkt";
import * as api from "./api.js";
import { type LoggedEvent, toEvent } from "./events.js";
import { parse, parseEach } from "./json.js";
import { type Fields, fields, given } from "./messages.js";

function toDate(time: Timestamp | undefined): Date {
  return timestampDate(given(time));
}

/** A session's name. */
export interface SessionKey {
  app: string;
  user: string;
  id: string;
}

export function toKey(ref: SessionKey | undefined): SessionKey {
  const { app, user, id } = given(ref);
  return { app, user, id };
}

/** The settings that a session stores. What is absent has its default value. */
type StoredPolicy = Fields<api.Policy, { compaction: Fields<api.CompactionPolicy> | undefined }>;

function toStoredPolicy(policy: api.Policy): StoredPolicy {
  return { ...fields(policy), compaction: policy.compaction && fields(policy.compaction) };
}

/** A session at one moment, without its events or state. */
export type SessionInfo = Fields<
  Omit<api.SessionInfo, "ttl" | "imported" | "budgets">,
  {
    key: SessionKey;
    createdAt: Date;
    updatedAt: Date;
    ttlMs: number | undefined;
    policy: StoredPolicy | undefined;
  }
>;

export function toSessionInfo(info: api.SessionInfo | undefined): SessionInfo {
  const {
    key,
    createdAt,
    updatedAt,
    ttl,
    policy,
    imported: _,
    budgets: _budgets,
    ...rest
  } = fields(given(info));
  const times = { createdAt: toDate(createdAt), updatedAt: toDate(updatedAt) };
  const settings = { ttlMs: ttl && durationMs(ttl), policy: policy && toStoredPolicy(policy) };
  return { key: toKey(key), ...rest, ...times, ...settings };
}

/** What an append did. */
export interface Appended {
  /** One for each event, in order. */
  positions: Fields<api.Position>[];
  lastSeq: bigint;
}

export function toAppended({ positions, lastSeq }: api.AppendResponse): Appended {
  return { positions: positions.map(fields), lastSeq };
}

/** What one side said at once. */
export type ChatMessage = Fields<
  api.ChatMessage,
  {
    role: "user" | "assistant" | "system";
    calls: Fields<api.ChatCall, { arguments: unknown }>[];
    files: Fields<api.ChatFile>[];
  }
>;

/** One page of messages, the oldest first. */
export type Conversation = Fields<api.Conversation, { messages: ChatMessage[] }>;

export function toConversation({ messages, hasMore }: api.Conversation): Conversation {
  const toMessage = (message: api.ChatMessage): ChatMessage => ({
    ...fields(message),
    role: message.role as ChatMessage["role"],
    calls: message.calls.map((call) => ({ ...fields(call), arguments: parse(call.arguments) })),
    files: message.files.map(fields),
  });
  return { messages: messages.map(toMessage), hasMore };
}

/** An event that a search found. */
export type Hit = Fields<api.Hit, { event: LoggedEvent; around: LoggedEvent[] }>;

export function toHit(hit: api.Hit): Hit {
  return { ...fields(hit), event: toEvent(given(hit.event)), around: hit.around.map(toEvent) };
}

/** What stands in for a range of events. */
export type Summary = Fields<
  api.Summary,
  { overlap: LoggedEvent[]; state: Record<string, unknown>; createdAt: Date }
>;

function toSummary(summary: api.Summary): Summary {
  return {
    ...fields(summary),
    overlap: summary.overlap.map(toEvent),
    state: parseEach(summary.state),
    createdAt: toDate(summary.createdAt),
  };
}

/** Everything that a summarizer is given for one window. `text` is all of it, for a model. */
export type Plan = Fields<
  api.Plan,
  { absorbs: Summary[]; overlap: LoggedEvent[]; events: LoggedEvent[] }
>;

export function toPlan(plan: api.Plan): Plan {
  return {
    ...fields(plan),
    absorbs: plan.absorbs.map(toSummary),
    overlap: plan.overlap.map(toEvent),
    events: plan.events.map(toEvent),
  };
}

/** One thing to send to a model. A summary or a bridge goes in the user's role. */
export type PromptItem =
  | { kind: "summary" | "bridge"; text: string }
  | { kind: "event"; event: LoggedEvent }
  | { kind: "no_result"; call: string; text: string };

function toPromptItem({ kind }: api.PromptItem): PromptItem {
  switch (kind.case) {
    case "event":
      return { kind: "event", event: toEvent(given(kind.value.event)) };
    case "noResult":
      return { kind: "no_result", ...fields(kind.value) };
    default:
      return { kind: given(kind.case), text: given(kind.value).text };
  }
}

/** What to send to a model. */
export interface Prompt {
  session: SessionInfo;
  /** In sending order: the summaries, the bridge, and the events, each result after its call. */
  items: PromptItem[];
  usage: Fields<api.Usage>;
}

export function toPrompt({ session, items, usage }: api.Prompt): Prompt {
  return {
    session: toSessionInfo(session),
    items: items.map(toPromptItem),
    usage: fields(given(usage)),
  };
}

/** A prompt, and all that it is made from. */
export type Context = Fields<
  api.Context,
  Omit<Prompt, "items"> & { summaries: Summary[]; events: LoggedEvent[]; prompt: PromptItem[] }
>;

export function toContext(context: api.Context): Context {
  return {
    ...fields(context),
    session: toSessionInfo(context.session),
    summaries: context.summaries.map(toSummary),
    events: context.events.map(toEvent),
    usage: fields(given(context.usage)),
    prompt: context.prompt.map(toPromptItem),
  };
}

export type Status = Lowercase<Exclude<keyof typeof api.Status, "UNSPECIFIED">>;

export function toStatus(status: api.Status): Status {
  return given(api.Status[status]).toLowerCase() as Status;
}

/** An invocation that a checkpoint has begun. */
export type InvocationInfo = Fields<
  api.InvocationInfo,
  { session: SessionKey; status: Status; updatedAt: Date }
>;

export function toInvocationInfo(info: api.InvocationInfo): InvocationInfo {
  return {
    ...fields(info),
    session: toKey(info.session),
    status: toStatus(info.status),
    updatedAt: toDate(info.updatedAt),
  };
}

/** Where an invocation stopped. */
export interface Replay {
  invocation: InvocationInfo;
  /** Each agent's last saved state. */
  agents: Record<string, unknown>;
  finishedAgents: string[];
  events: LoggedEvent[];
  /** The calls that gave a result. Do not run them again. */
  completedCalls: { id: string; tool: string; arguments: unknown; result: unknown }[];
  /** The calls that may or may not have run. A key is the same on every attempt at its call. */
  pendingCalls: { id: string; tool: string; arguments: unknown; idempotencyKey: string }[];
}

export function toReplay(replay: api.Replay): Replay {
  const toCall = ({ id, tool, argumentsJson }: api.CompletedCall | api.PendingCall) => ({
    id,
    tool,
    arguments: parse(argumentsJson),
  });
  const { completedCalls, pendingCalls } = replay;
  return {
    invocation: toInvocationInfo(given(replay.invocation)),
    agents: parseEach(replay.agents),
    finishedAgents: replay.finishedAgents,
    events: replay.events.map(toEvent),
    completedCalls: completedCalls.map((it) => ({ ...toCall(it), result: parse(it.resultJson) })),
    pendingCalls: pendingCalls.map((it) => ({ ...toCall(it), idempotencyKey: it.idempotencyKey })),
  };
}

/** What a sweep did, or would do. */
export type Expired = Fields<
  api.Expired,
  {
    sessions: SessionKey[];
    abandoned: InvocationInfo[];
    damaged: { session: SessionKey | undefined; detail: string }[];
  }
>;

export function toExpired({ sessions, abandoned, spared, damaged }: api.Expired): Expired {
  return {
    sessions: sessions.map(toKey),
    abandoned: abandoned.map(toInvocationInfo),
    spared,
    damaged: damaged.map(({ session, detail }) => ({ session: session && toKey(session), detail })),
  };
}

/** Where the space goes. */
export type Stats = Fields<
  api.Stats,
  { records: Fields<api.RecordStats>[]; largest: SessionInfo[] }
>;

export function toStats(stats: api.Stats): Stats {
  const [records, largest] = [stats.records.map(fields), stats.largest.map(toSessionInfo)];
  return { ...fields(stats), records, largest };
}
