/** JSON in which an integer of any size stays exact, as a `bigint`. */

import { isInteger, parse as parseExactly } from "lossless-json";
import { InvalidError } from "./errors.js";
import { newId } from "./ids.js";

/** Refuses what `JSON.stringify` would silently store as something else. */
export function stringify(value: unknown): string {
  // `JSON.stringify` takes no raw text, so a number passes through it as a marked string.
  let mark: string | undefined;
  const raw = (digits: string) => {
    mark ??= newId();
    return mark + digits;
  };
  const replace = function (this: Record<string, unknown>, key: string, value: unknown) {
    // A `Buffer` has been through its `toJSON` by now.
    if (ArrayBuffer.isView(this[key])) throw new TypeError("it holds bytes");
    if (typeof value === "bigint") return raw(String(value));
    if (hasNoForm(value)) throw new TypeError(`it holds ${Object.prototype.toString.call(value)}`);
    if (typeof value !== "number") return value;
    if (!Number.isFinite(value)) throw new TypeError(`it holds ${value}`);
    // With an exponent, it is read as a number again.
    return Math.abs(value) > Number.MAX_SAFE_INTEGER ? raw(value.toExponential()) : value;
  };
  try {
    const text = JSON.stringify(value, replace) ?? "null";
    return mark ? text.replace(new RegExp(`"${mark}([^"]+)"`, "g"), "$1") : text;
  } catch (cause) {
    throw new InvalidError(`the value has no JSON form: ${(cause as Error).message}`, { cause });
  }
}

function hasNoForm(value: unknown): boolean {
  const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
  return !/^(Object|Array|String|Number|Boolean|Null|Undefined)$/.test(kind);
}

export function parse(text: string): unknown {
  // The built-in parser is far faster, and exact up to 15 digits.
  if (!/(^|[,:[\s-])\d{16}/.test(text)) return JSON.parse(text);
  return parseExactly(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
}

function parseNumber(text: string): number | bigint {
  const number = Number(text);
  return isInteger(text) && !Number.isSafeInteger(number) ? BigInt(text) : number;
}

export function parseEach(texts: Record<string, string>): Record<string, unknown> {
  return Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, parse(text)]));
}
