/**
 * Stepping in between the SDK and its models.
 *
 * The SDK has no hook for a response, and copies of the caller's agents would not be theirs. So each
 * model gets two methods that pass every request on, except one that ends with a run's mark.
 */

import type {
  AgentInputItem as Item,
  Model,
  ModelRequest,
  ModelResponse,
  StreamEvent,
} from "@openai/agents";
import { newId } from "../ids.js";

export interface Interposer {
  respond(model: Model, request: ModelRequest): Promise<ModelResponse>;
  stream(model: Model, request: ModelRequest): AsyncIterable<StreamEvent>;
}

const interposers = new Map<string, Interposer>();
const prepared = new WeakSet<Model>();

/** Gives the item to end a request with, and the function that ends the interposer's time. */
export function mark(interposer: Interposer): [Item, () => void] {
  const id = newId();
  interposers.set(id, interposer);
  return [{ type: "unknown", providerData: { longlog: id } }, () => interposers.delete(id)];
}

export function isMark(item: Item): boolean {
  return item.type === "unknown" && "longlog" in Object(item.providerData);
}

export function stepInto(model: Model): Model {
  if (prepared.has(model)) return model;
  prepared.add(model);
  const own: Model = Object.assign(Object.create(model), {
    getResponse: model.getResponse.bind(model),
    getStreamedResponse: model.getStreamedResponse.bind(model),
  });
  model.getResponse = (given) => {
    const [interposer, request] = unmarked(given);
    return interposer ? interposer.respond(own, request) : own.getResponse(request);
  };
  model.getStreamedResponse = (given) => {
    const [interposer, request] = unmarked(given);
    return interposer ? interposer.stream(own, request) : own.getStreamedResponse(request);
  };
  return model;
}

function unmarked(request: ModelRequest): [Interposer | undefined, ModelRequest] {
  const found = typeof request.input === "string" ? undefined : request.input.findLast(isMark);
  if (!found) return [undefined, request];
  const input = (request.input as Item[]).filter((item) => item !== found);
  return [interposers.get(found.providerData?.longlog), { ...request, input }];
}
