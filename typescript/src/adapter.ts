/** How an adapter is told where its session lies. */

import { base64Encode } from "@bufbuild/protobuf/wire";
import { is, narrowing, nonEmpty, object, optional, signature, text } from "./checks.js";
import { InvalidError } from "./errors.js";
import { STORE_OPTIONS, type StoreOptions } from "./link.js";
import type { SessionKey } from "./records.js";
import { Store } from "./store.js";

type Options = { app?: string; user?: string } & StoreOptions;

export type Opening = [sessionId: string, store: string | Store, options?: Options];

export function checkOpening(adapter: string, given: Opening): void {
  signature(`new ${adapter}`, {
    sessionId: nonEmpty,
    store: is("a server's URL or a Store", (it) => typeof it === "string" || it instanceof Store),
    options: optional(
      object<Options>({ app: narrowing(text), user: narrowing(text), ...STORE_OPTIONS }),
    ),
  })(given);
}

export function opened(given: Opening, defaultApp: string): { key: SessionKey; store: Store } {
  const [id, store, { app = defaultApp, user = "default", ...options } = {}] = given;
  if (store instanceof Store && Object.values(options).some((it) => it !== undefined)) {
    throw new InvalidError("a Store keeps its own options, so give them to `new Store`");
  }
  return {
    key: { app, user, id },
    store: typeof store === "string" ? new Store(store, options) : store,
  };
}

/** A copy that JSON can hold. The SDKs take base64 wherever they take bytes, and a URL as text. */
export function storable(
  value: unknown,
  order = (entries: [string, unknown][]) => entries,
): unknown {
  if (value instanceof ArrayBuffer) return storable(new Uint8Array(value));
  if (value instanceof Uint8Array) return base64Encode(value);
  if (value instanceof URL) return value.href;
  if (Array.isArray(value)) return value.map((item) => storable(item, order));
  if (Object.prototype.toString.call(value) !== "[object Object]") return value;
  const entries = order(Object.entries(value as object));
  return Object.fromEntries(entries.map(([key, member]) => [key, storable(member, order)]));
}
