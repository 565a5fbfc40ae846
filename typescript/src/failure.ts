/** What a failed attempt means. */

import { Code, ConnectError } from "@connectrpc/connect";
import * as api from "./api.js";
import * as errors from "./errors.js";
import { fields } from "./messages.js";
import { toKey, toStatus } from "./records.js";

type Kind = api.Error["kind"];

const CLASSES: { [Case in NonNullable<Kind["case"]>]: typeof errors.LonglogError } = {
  invalid: errors.InvalidError,
  limitExceeded: errors.LimitExceededError,
  idReused: errors.IdReusedError,
  rewound: errors.RewoundError,
  denied: errors.DeniedError,
  sessionNotFound: errors.SessionNotFoundError,
  eventNotFound: errors.EventNotFoundError,
  invocationNotFound: errors.InvocationNotFoundError,
  pruned: errors.PrunedError,
  conflict: errors.ConflictError,
  sessionExists: errors.SessionExistsError,
  sessionReplaced: errors.SessionReplacedError,
  stalePlan: errors.StalePlanError,
  invocationStatus: errors.InvocationStatusError,
  fenced: errors.FencedError,
  resumabilityOff: errors.ResumabilityOffError,
  summarizer: errors.SummarizerError,
  outcomeUnknown: errors.OutcomeUnknownError,
  unavailable: errors.UnavailableError,
  closed: errors.UnavailableError,
  corrupt: errors.CorruptError,
  config: errors.LonglogError,
  storeNotFound: errors.LonglogError,
  storeInUse: errors.LonglogError,
  newerFormat: errors.LonglogError,
  forked: errors.LonglogError,
};

/** How Node and Bun say that nothing was sent. A browser does not tell. */
const NOT_CONNECTED =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT|ConnectionRefused)$|CERT/;

/**
 * `UnavailableError` if the attempt did nothing, `OutcomeUnknownError` if it may have been carried
 * out, and otherwise the answer that a repeat would get too.
 */
export function explain(thrown: unknown, url: string): errors.LonglogError {
  const failure = ConnectError.from(thrown);
  const kind = failure.findDetails(api.ErrorSchema)[0]?.kind;
  if (kind?.case) {
    const { value } = kind;
    return Object.assign(
      new CLASSES[kind.case](failure.rawMessage),
      fields(value),
      "key" in value && { key: toKey(value.key) },
      "status" in value && { status: toStatus(value.status) },
    );
  }

  // These come from the network, from a proxy, or from a server of another version.
  const cause = innermost(failure);
  const message = `${url}: ${cause === failure ? failure.rawMessage : cause.message || cause.code}`;
  if (failure.code === Code.Unauthenticated || failure.code === Code.PermissionDenied) {
    return new errors.DeniedError(message);
  }
  if (failure.code === Code.Unimplemented) {
    return new errors.InvalidError(
      `${url} does not know this call; is it a longlog server, and as new as this client?`,
    );
  }
  if (/^(HTTP 4(00|05|13|15|31)$|serialize )/.test(failure.rawMessage)) {
    return new errors.InvalidError(message, { cause });
  }
  return NOT_CONNECTED.test(String(cause.code))
    ? new errors.UnavailableError(message, { cause })
    : new errors.OutcomeUnknownError(message, { cause });
}

/** Whether another attempt may get another answer. */
export function isPassing(error: unknown): error is errors.LonglogError {
  return error instanceof errors.UnavailableError || error instanceof errors.OutcomeUnknownError;
}

/** The outer ones say only "fetch failed". */
function innermost(error: Error): Error & { code?: unknown } {
  return error.cause instanceof Error ? innermost(error.cause) : error;
}
