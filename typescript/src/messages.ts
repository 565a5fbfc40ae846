/** Generated messages as plain objects. */

import type { Message } from "@bufbuild/protobuf";
import { LonglogError } from "./errors.js";

/** A message's fields, with some of them in another form. */
export type Fields<M, Changes = unknown> = Omit<M, keyof Message | keyof Changes> & Changes;

export function fields<M extends Message>({ $typeName: _, $unknown, ...rest }: M): Fields<M> {
  return rest as Fields<M>;
}

/** Protobuf lets any field be absent, but the server always sends this one. */
export function given<T>(field: T | undefined): T {
  if (field === undefined) throw new LonglogError("the server's answer lacks a field");
  return field;
}
