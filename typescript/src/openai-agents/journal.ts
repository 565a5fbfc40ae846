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

  /** The words of the last response that was stored with its calls. */
  #said = new Set<string>();
  /** The outputs of the tools that have finished, in case the run ends before the SDK gives them. */
  readonly #outputs: Item[] = [];
  /** The positions of the run's input, once that is stored. */
  inputSeqs: bigint[] = [];

  /** `input` is stored before the first request, and so after the guardrails that block. */
  constructor(
    private readonly turn: Turn,
    private input: readonly Item[],
    private readonly omitsReasoningIds: boolean,
  ) {}

  /** Takes note of stored items. */
  follow(items: readonly Item[]): void {
    for (const item of items) {
      if ("callId" in item && item.callId) this.#open[isCall(item) ? "add" : "delete"](item.callId);
    }
  }

  async #add(items: readonly Item[], usage?: Counts): Promise<bigint[]> {
    const counts = usage?.inputTokens
      ? { inputTokens: usage.inputTokens, outputTokens: usage.outputTokens }
      : undefined;
    const seqs = await this.turn.add(storable(items) as object[], counts);
    this.follow(items);
    return seqs;
  }

  /** Stores the results among the run's items so far. The run goes on, so no response is its answer. */
  async beforeRequest(items: readonly Item[]): Promise<void> {
    const [input, held] = [this.input, this.#held];
    [this.input, this.#held] = [[], undefined];
    this.inputSeqs.push(...(await this.#add(input)));
    if (held) await this.#add(held.output, held.usage);
    await this.#add(this.#newResults(items));
  }

  /** Takes what the SDK would save of the run, which has the answer unless that was blocked. */
  async atEnd(items: readonly Item[]): Promise<void> {
    await this.#add(this.#newResults(items));
    const start = items.findLastIndex(
      (it) => "callId" in it || ("role" in it && it.role !== "assistant"),
    );
    const [held, last] = [this.#held, items.slice(start + 1)];
    // Without a response, the answer is an error handler's.
    const answer = held ? last : last.filter((it) => "role" in it && !this.#said.has(wordsOf(it)));
    if (answer.length === 0) return;
    [this.#held, this.#said] = [undefined, new Set(answer.map(wordsOf))];
    await this.#add(answer, held?.usage);
  }

  /** The SDK reports what a tool throws in the same way, and that is not for a model. */
  noteOutput(call: Item, text: string): void {
    if (call.type === "function_call" && !/^\w*Error\b/.test(text))
      this.#outputs.push(resultOf(call, text));
  }

  /** Stores the outputs that neither a request nor the SDK's own saving has taken. */
  async storeOutputs(): Promise<void> {
    await this.#add(this.#newResults(this.#outputs));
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
    for (let asksAgain = true; asksAgain; ) {
      let hasBegun = false;
      try {
        asksAgain = false;
        for await (const event of model.getStreamedResponse(request)) {
          hasBegun ||= event.type !== "response_started" && event.type !== "model";
          const isDone = event.type === "response_done";
          if (isDone && !(await this.#take(event.response, given, spent))) asksAgain = true;
          else yield event;
        }
        if (asksAgain) [request, preamble] = await this.#prepare(model, given, spent.length);
      } catch (error) {
        if (hasBegun) throw error;
        request = await this.#shorter(request, preamble, error);
        asksAgain = true;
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
    return this.turn.recallTools.filter((it) => !tools.some(({ name }) => name === it.name));
  }

  async #prepare(
    model: Model,
    given: ModelRequest,
    recalls: number,
  ): Promise<[ModelRequest, Preamble]> {
    this.turn.summarize ??= (instructions, text, signal) =>
      summary(model, given, instructions, text, signal);
    const ours = this.#recallTools(given).map((it) => ({ ...it, type: "function", strict: false }));
    const tools = [...given.tools, ...(recalls < RECALLS_MAX ? ours : [])] as ModelRequest["tools"];
    const declared = JSON.parse(JSON.stringify([...tools, ...given.handoffs]));
    const preamble = {
      system: given.systemInstructions,
      tools: declared.length > 0 ? declared : undefined,
    };
    return [{ ...given, tools, input: this.#asSent(await this.turn.prepare(preamble)) }, preamble];
  }

  async #shorter(request: ModelRequest, preamble: Preamble, error: unknown): Promise<ModelRequest> {
    return { ...request, input: this.#asSent(await this.turn.prepareAgain(preamble, error)) };
  }

  #asSent(items: unknown[]): Item[] {
    const isBare = (item: Item) => this.omitsReasoningIds && item.type === "reasoning";
    return (items as Item[]).map((it) => (isBare(it) ? ({ ...it, id: undefined } as Item) : it));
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
    this.#outputs.length = 0;
    this.#said = new Set(own.output.map(wordsOf));
    if (response.output.some(isCall)) await this.#add(own.output, own.usage);
    else this.#held = own;
    for (const call of ours) {
      if (call.type !== "function_call") continue;
      const found = await this.turn.session.recall(call.name, call.arguments);
      await this.#add([resultOf(call, stringify(found))]);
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

function resultOf({ callId, name }: { callId: string; name: string }, text: string): Item {
  const output = { type: "text", text } as const;
  return { type: "function_call_result", callId, name, status: "completed", output };
}

function wordsOf(item: Item): string {
  return JSON.stringify("content" in item ? item.content : null);
}

/** It keeps the agent's word on whether the provider may store what it is sent. */
async function summary(
  model: Model,
  { modelSettings: { store, providerData } }: ModelRequest,
  systemInstructions: string,
  input: string,
  signal: AbortSignal,
): Promise<string> {
  const plain = {
    modelSettings: { store, providerData },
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
