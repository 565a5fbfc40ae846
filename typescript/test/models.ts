/**
 * One scripted model behind both SDKs. It refuses what a provider would: a prompt that is too long, a
 * blank message, a call without its result, and a result without its call.
 *
 * A question has it search, and `use TOOL` has it call that tool. It then answers with the result.
 */

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import {
  type AgentInputItem,
  type Model,
  type ModelRequest,
  type StreamEvent,
  Usage,
} from "@openai/agents";
import { assistantMessage, functionCall } from "@openai/agents/testing";
import { MockLanguageModelV4 } from "ai/test";

type Line = { kind: "user" | "assistant" | "call" | "result"; text: string; id?: string };
type Answer = { text: string } | { tool: string; input: object; id: string };

export class Brain {
  readonly prompts: string[] = [];
  refusals = 0;
  summaries = 0;
  /** Is awaited in the middle of each streamed answer, and before any other. */
  during = async (_last: string) => {};

  constructor(private readonly windowTokens = 20_000) {}

  get sent(): string {
    return this.prompts.at(-1) ?? "";
  }

  answer(system: string, lines: Line[], tools: string[]): Answer {
    const prompt = JSON.stringify(lines);
    if (prompt.length / 4 > this.windowTokens) {
      this.refusals++;
      throw new Error("This model's maximum context length is exceeded.");
    }
    if (system.includes("You keep the memory"))
      return { text: `Small talk, part ${++this.summaries}.` };
    const open = new Set<string | undefined>();
    for (const { kind, text, id } of lines) {
      if (kind === "call") open.add(id);
      else if (kind === "result") assert.ok(open.delete(id), "a result lacks its call");
      else assert.ok(open.size === 0 && text.trim(), "a call lacks its result, or a text is blank");
    }
    assert.ok(open.size === 0 && lines[0]?.kind === "user");
    this.prompts.push(prompt);
    const { kind, text } = lines.at(-1) as Line;
    if (kind === "result") return { text };
    if (text.startsWith("use ")) return { tool: text.slice(4), input: {}, id: randomUUID() };
    if (!text.endsWith("?") || !tools.includes("search_history")) return { text: "Noted, thanks." };
    return { tool: "search_history", input: { query: text }, id: randomUUID() };
  }

  forAiSdk(): MockLanguageModelV4 {
    type Options = Parameters<MockLanguageModelV4["doGenerate"]>[0];
    const ask = ({ prompt, tools = [] }: Options) => {
      const system = prompt.flatMap((it) => (it.role === "system" ? [it.content] : [])).join();
      const lines = prompt.flatMap(({ role, content }) =>
        (typeof content === "string" ? [] : content).flatMap((part): Line[] => {
          if (part.type === "tool-call")
            return [{ kind: "call", text: part.toolName, id: part.toolCallId }];
          if (part.type === "tool-result")
            return [{ kind: "result", text: JSON.stringify(part.output), id: part.toolCallId }];
          return [
            { kind: role as Line["kind"], text: part.type === "text" ? part.text : part.type },
          ];
        }),
      );
      const answer = this.answer(
        system,
        lines,
        tools.map(({ name }) => name),
      );
      const unified = "tool" in answer ? ("tool-calls" as const) : ("stop" as const);
      const usage = { inputTokens: { total: 7 }, outputTokens: { total: 3 } } as never;
      const part =
        "tool" in answer
          ? ({
              type: "tool-call",
              toolCallId: answer.id,
              toolName: answer.tool,
              input: JSON.stringify(answer.input),
            } as const)
          : ({ type: "text", text: answer.text } as const);
      return {
        part,
        last: lines.at(-1)?.text ?? "",
        end: { finishReason: { unified, raw: unified }, usage },
      };
    };
    const doGenerate = async (options: Options) => {
      const { part, last, end } = ask(options);
      await this.during(last);
      return { content: [part], warnings: [], ...end };
    };
    const doStream = async (options: Options) => {
      const [{ part, last, end }, brain] = [ask(options), this];
      async function* parts() {
        if (part.type === "text") {
          yield { type: "text-start", id: "t" };
          yield { type: "text-delta", id: "t", delta: part.text.slice(0, 5) };
          await brain.during(last);
          options.abortSignal?.throwIfAborted();
          yield { type: "text-delta", id: "t", delta: part.text.slice(5) };
          yield { type: "text-end", id: "t" };
        } else {
          yield part;
        }
        yield { type: "finish", ...end };
      }
      return { stream: Object(ReadableStream).from(parts()) };
    };
    return new MockLanguageModelV4({ doGenerate, doStream });
  }

  forAgentsSdk(): Model {
    const getResponse = async ({ systemInstructions = "", input, tools }: ModelRequest) => {
      const lines =
        typeof input === "string" ? [{ kind: "user", text: input } as const] : input.map(line);
      const answer = this.answer(
        systemInstructions,
        lines,
        tools.map(({ name }) => name),
      );
      await this.during(lines.at(-1)?.text ?? "");
      const item =
        "tool" in answer
          ? functionCall(answer.tool, answer.input as never, { callId: answer.id })
          : assistantMessage(answer.text);
      return {
        output: [item],
        usage: new Usage({ requests: 1, inputTokens: 7, outputTokens: 3, totalTokens: 10 }),
      };
    };
    async function* getStreamedResponse(request: ModelRequest): AsyncIterable<StreamEvent> {
      yield { type: "response_started" };
      const { output, usage } = await getResponse(request);
      yield {
        type: "response_done",
        response: { id: "r", output, usage: { ...usage } },
      } as StreamEvent;
    }
    return { getResponse, getStreamedResponse };
  }
}

function line(item: AgentInputItem): Line {
  if (item.type === "function_call") return { kind: "call", text: item.name, id: item.callId };
  if (item.type === "function_call_result")
    return { kind: "result", text: JSON.stringify(item.output), id: item.callId };
  assert.ok("role" in item, `a provider knows no item ${item.type}`);
  const { role, content } = item;
  return {
    kind: role as Line["kind"],
    text: typeof content === "string" ? content : content.map((it) => Object(it).text).join(),
  };
}
