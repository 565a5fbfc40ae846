/**
 * Errors, grouped by what the caller does next.
 *
 * Nothing was stored when one is thrown, except perhaps after `OutcomeUnknownError`.
 */

import type { SessionKey, Status } from "./records.js";

/** The base of every error of the store. By itself, a fault in the server's set-up. */
export class LonglogError extends Error {
  override readonly name: string = this.constructor.name;
}

/** The request makes no sense. Fix it. */
export class InvalidError extends LonglogError {}

/** The request is past a limit. Make it smaller. */
export class LimitExceededError extends InvalidError {
  declare readonly what: string;
  declare readonly limit: bigint;
  declare readonly actual: bigint;
}

/** The id is already stored at `seq` with other content. Use a new id. */
export class IdReusedError extends InvalidError {
  declare readonly id: string;
  declare readonly seq: bigint;
}

/** The event at `seq` was undone, so it can be neither retried nor rewound to. */
export class RewoundError extends InvalidError {
  declare readonly seq: bigint;
}

/** The caller's token or origin does not allow this. */
export class DeniedError extends LonglogError {}

/** What the request names is not there. */
export class NotFoundError extends LonglogError {}

/** There is no such session. */
export class SessionNotFoundError extends NotFoundError {
  declare readonly key: SessionKey;
}

/** The session has no such event. */
export class EventNotFoundError extends NotFoundError {
  declare readonly id: string;
}

/** The session has no such invocation, or no checkpoint began it. */
export class InvocationNotFoundError extends NotFoundError {
  declare readonly id: string;
}

/** Compaction removed this position. Read the summaries, then go on from `oldest`. */
export class PrunedError extends NotFoundError {
  declare readonly requested: bigint;
  declare readonly oldest: bigint;
}

/** Another writer appended first. Reload, and decide again. */
export class ConflictError extends LonglogError {
  declare readonly expected: bigint;
  declare readonly actual: bigint;
}

/** The name is taken. Open that session, or choose another name. */
export class SessionExistsError extends LonglogError {
  declare readonly key: SessionKey;
}

/** The handle is for a session that was deleted and made again. Open the new one. */
export class SessionReplacedError extends LonglogError {
  declare readonly key: SessionKey;
}

/** A rival summary or a rewind came after the plan. Plan again. */
export class StalePlanError extends LonglogError {}

/** The invocation's status rules this out: it has begun, is owned, or has ended. */
export class InvocationStatusError extends LonglogError {
  declare readonly id: string;
  declare readonly status: Status;
  declare readonly epoch: bigint;
}

/** Someone else owns the invocation now. Stop working on it. */
export class FencedError extends LonglogError {
  declare readonly id: string;
  declare readonly current: bigint;
}

/** The server keeps no checkpoints, so nothing can be resumed. */
export class ResumabilityOffError extends LonglogError {}

/** The summarizer failed or gave an empty answer. Compaction can be tried again. */
export class SummarizerError extends LonglogError {}

/** The write may or may not be stored. Repeat it with the same ids. */
export class OutcomeUnknownError extends LonglogError {}

/** The store cannot be reached or read just now. Try again later. */
export class UnavailableError extends LonglogError {}

/** Stored bytes are damaged or missing. Restore a backup, or repair. */
export class CorruptError extends LonglogError {}
