/** The SDK's items as JSON. The server knows what each of them is. */

import type { AgentInputItem as Item } from "@openai/agents";
import { storable } from "../adapter.js";
import { stringify } from "../json.js";
import type { Messages } from "../shapes.js";

export const SHAPE = "openai-items-js";
/** The author of events that are no part of the conversation. */
export const BOOKKEEPER = "longlog";

/** A copy to append, which the caller can no longer change. */
export function stored(items: readonly Item[]): Messages {
  return { shape: SHAPE, messages: items.map((item) => storable(item) as object) };
}

/** Equal for values that would be stored alike, whatever the order of their keys. */
export function canonical(value: unknown): string {
  return stringify(storable(value, (entries) => entries.sort(([a], [b]) => (a < b ? -1 : 1))));
}
