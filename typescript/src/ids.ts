/** What lets a server tell a repeated request from a new one. */

/** `crypto.randomUUID` would do, but a browser has it only under TLS. */
export function newId(): string {
  return hex(crypto.getRandomValues(new Uint8Array(16)));
}

/** Never 0, which means none. */
export function newNonce(): bigint {
  return BigInt(`0x${newId().slice(16)}`) || 1n;
}

export function hex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
