/** Storing a run as it goes, and giving its models the session's prompt. */

import {
  type AgentInputItem as Item,
  type Model,
  type ModelRequest,
  type ModelResponse,
  NoopTrace,
  type StreamEvent,
  withTrace,
} from "@openai/agents";
import { storable } from "../adapter.js";
import { stringify } from "../json.js";
import type { Preamble, Turn } from "../turn.js";
import type { Interposer } from "./models.js";

/** The SDK's own limit on turns does not count the responses that only recall. */
const RECALLS_MAX = 10;
const CALLS = [
  "function_call",
  "computer_call",
  "shell_call",
  "apply_patch_call",
  "tool_search_call",
  "program",
];

type Counts = Pick<ModelResponse["usage"], "inputTokens" | "outputTokens" | "totalTokens">;
type Response = { output: Item[]; usage: Counts };

export class Journal implements Interposer {
  /** The ids of the calls that are stored, and whose results are not. */
  readonly #open = new Set<string>();
  /** A response without calls may be the answer, which a guardrail has yet to pass. */
  #held: Response | undefined;

  /** With `isFiltered`, a model gets what the SDK gives it: no summary could pass through a filter. */
  constructor(
    private readonly turn: Turn,
    private readonly isFiltered: boolean,
  ) {}

  /** Takes note of stored items. */
  follow(items: readonly Item[]): void {
    for (const item of items) {
      if ("callId" in item && item.callId) this.#open[isCall(item) ? "add" : "delete"](item.callId);
    }
  }

  /** Returns the position of the first. */
  async add(items: readonly Item[], usage?: Counts): Promise<bigint | undefined> {
    const counts = usage?.inputTokens
      ? { inputTokens: usage.inputTokens, outputTokens: usage.outputTokens }
      : undefined;
    const seq = await this.turn.add(storable(items) as object[], counts);
    this.follow(items);
    return seq;
  }

  /** Stores the results among the run's items so far. The run goes on, so no response is its answer. */
  async beforeRequest(items: readonly Item[]): Promise<void> {
    const held = this.#held;
    this.#held = undefined;
    if (held) await this.add(held.output, held.usage);
    await this.add(this.#newResults(items));
  }

  /** Takes what the SDK would save of the run, which has the answer unless that was blocked. */
  async atEnd(items: readonly Item[]): Promise<void> {
    await this.add(this.#newResults(items));
    const start = items.findLastIndex(
      (it) => "callId" in it || ("role" in it && it.role !== "assistant"),
    );
    const [held, answer] = [this.#held, items.slice(start + 1)];
    if (!held || answer.length === 0) return;
    this.#held = undefined;
    await this.add(answer, held.usage);
  }

  async respond(model: Model, given: ModelRequest): Promise<ModelResponse> {
    const spent: Counts[] = [];
    for (;;) {
      let [request, preamble] = await this.#prepare(model, given, spent.length);
      let response: ModelResponse | undefined;
      while (!response) {
        try {
          response = await model.getResponse(request);
        } catch (error) {
          request = await this.#shorter(request, preamble, error);
        }
      }
      if (await this.#take(response, given, spent)) return response;
    }
  }

  async *stream(model: Model, given: ModelRequest): AsyncIterable<StreamEvent> {
    const spent: Counts[] = [];
    let [request, preamble] = await this.#prepare(model, given, 0);
    for (let hasRecalled = true; hasRecalled; ) {
      let hasBegun = false;
      try {
        hasRecalled = false;
        for await (const event of model.getStreamedResponse(request)) {
          hasBegun ||= event.type !== "response_started" && event.type !== "model";
          const isDone = event.type === "response_done";
          if (isDone && !(await this.#take(event.response, given, spent))) hasRecalled = true;
          else yield event;
        }
        if (hasRecalled) [request, preamble] = await this.#prepare(model, given, spent.length);
      } catch (error) {
        if (hasBegun) throw error;
        [request, hasRecalled] = [await this.#shorter(request, preamble, error), true];
      }
    }
  }

  #newResults(items: readonly Item[]): Item[] {
    // Where an earlier call had the same id, the newest item with it is the one that counts.
    const newest = new Map(
      items.flatMap((it) => ("callId" in it && it.callId ? [[it.callId, it] as const] : [])),
    );
    return [...newest]
      .filter(([id, item]) => this.#open.has(id) && !isCall(item))
      .map(([, item]) => item);
  }

  /** Those that the agent has no tool of its own for. */
  #recallTools({ tools }: ModelRequest) {
    return this.turn.recallTools.filter(
      (it) => !this.isFiltered && !tools.some(({ name }) => name === it.name),
    );
  }

  async #prepare(
    model: Model,
    given: ModelRequest,
    recalls: number,
  ): Promise<[ModelRequest, Preamble]> {
    if (this.isFiltered) return [given, {}];
    this.turn.summarize ??= (instructions, text, signal) =>
      summary(model, instructions, text, signal);
    const ours = this.#recallTools(given).map((it) => ({ ...it, type: "function", strict: false }));
    const tools = [...given.tools, ...(recalls < RECALLS_MAX ? ours : [])] as ModelRequest["tools"];
    const declared = JSON.parse(JSON.stringify([...tools, ...given.handoffs]));
    const preamble = {
      system: given.systemInstructions,
      tools: declared.length > 0 ? declared : undefined,
    };
    return [{ ...given, tools, input: (await this.turn.prepare(preamble)) as Item[] }, preamble];
  }

  async #shorter(request: ModelRequest, preamble: Preamble, error: unknown): Promise<ModelRequest> {
    if (this.isFiltered) throw error;
    return { ...request, input: (await this.turn.prepareAgain(preamble, error)) as Item[] };
  }

  /**
   * Stores a response and answers its calls of the recall tools, of which the SDK knows nothing.
   * Returns false if it had no other call, and the model is to be asked again.
   */
  async #take(response: Response, given: ModelRequest, spent: Counts[]): Promise<boolean> {
    const names =
      spent.length < RECALLS_MAX ? this.#recallTools(given).map(({ name }) => name) : [];
    const ours = response.output.filter(
      (it) => it.type === "function_call" && names.includes(it.name),
    );
    const own = { output: response.output, usage: { ...response.usage } };
    if (response.output.some(isCall)) await this.add(own.output, own.usage);
    else this.#held = own;
    for (const call of ours) {
      if (call.type !== "function_call") continue;
      const { callId, name } = call;
      const output = {
        type: "text",
        text: stringify(await this.turn.session.recall(name, call.arguments)),
      } as const;
      await this.add([{ type: "function_call_result", callId, name, status: "completed", output }]);
    }
    response.output = response.output.filter((item) => !ours.includes(item));
    if (ours.length > 0 && !response.output.some(isCall)) {
      spent.push(own.usage);
      return false;
    }
    for (const count of ["inputTokens", "outputTokens", "totalTokens"] as const) {
      for (const earlier of spent) response.usage[count] += earlier[count];
    }
    return true;
  }
}

function isCall(item: Item): boolean {
  return CALLS.includes(item.type ?? "");
}

async function summary(
  model: Model,
  systemInstructions: string,
  input: string,
  signal: AbortSignal,
): Promise<string> {
  const plain = {
    modelSettings: {},
    tools: [],
    handoffs: [],
    outputType: "text" as const,
    tracing: false,
  };
  const { output } = await withTrace(new NoopTrace(), () =>
    model.getResponse({ systemInstructions, input, signal, ...plain }),
  );
  const messages = output.flatMap((it) => ("role" in it && it.role === "assistant" ? [it] : []));
  if (messages.some(({ status }) => status === "incomplete"))
    throw new Error("its answer was cut off");
  return messages
    .flatMap(({ content }) => content.map((it) => (it.type === "output_text" ? it.text : "")))
    .join("");
}
