/** The client of a longlog server. It needs only `fetch`. */

export * as errors from "./errors.js";
export type { Event, LoggedEvent } from "./events.js";
export type { Invocation } from "./invocation.js";
export type { StoreOptions } from "./link.js";
export type {
  Appended,
  ChatMessage,
  Context,
  Conversation,
  Hit,
  InvocationInfo,
  Plan,
  Prompt,
  PromptItem,
  Replay,
  SessionInfo,
  SessionKey,
  Stats,
  Summary,
} from "./records.js";
export type { Integer, Point, Policy, Search } from "./requests.js";
export type { Session } from "./session.js";
export type { Messages, Shape } from "./shapes.js";
export type { Step } from "./steps.js";
export { Store } from "./store.js";
export { CaughtUp } from "./subscription.js";
