/** One call of the SDK as a turn: the hooks that store its steps and bound its prompts. */

import {
  asSchema,
  generateText,
  jsonSchema,
  type LanguageModel,
  type LanguageModelMiddleware,
  type ModelMessage,
  type StepResult,
  type streamText,
  type ToolContent,
  type ToolSet,
  type UIMessage,
  wrapLanguageModel,
} from "ai";
import { storable } from "../adapter.js";
import { InvalidError } from "../errors.js";
import type { SessionKey } from "../records.js";
import type { Session } from "../session.js";
import type { Store } from "../store.js";
import { type Preamble, Turn } from "../turn.js";
import { awaiting, fromCaller, partsOf, revived, SHAPE, type Stored } from "./messages.js";

type Theirs = Parameters<typeof streamText<ToolSet>>[0];
type Given = Omit<Theirs, "prompt" | "messages"> & {
  message: string | UIMessage | ModelMessage;
  summarizer?: LanguageModel;
};
type Model = Parameters<typeof wrapLanguageModel>[0]["model"];
type Step = StepResult<ToolSet>;

/** The most steps that a run without `stopWhen` takes in order to recall. */
const RECALL_STEPS_MAX = 10;

export class Run {
  /** What has been streamed of a step that has not ended. */
  #partial = { text: "", calls: [] as object[], results: [] as object[] };
  /** The SDK drops what its callbacks throw, so a step that was not stored is noted here. */
  #unstored: { error: unknown } | undefined;
  #failure: { error: unknown } | undefined;
  #streamEnded: Promise<void> | undefined;

  private constructor(
    private readonly turn: Turn,
    private readonly given: Omit<Given, "message" | "summarizer">,
    /** What the SDK must be given, in order to run the tools that have been approved. */
    private readonly opening: ModelMessage[],
  ) {}

  static async begin(store: Store, { app, user, id }: SessionKey, options: Given): Promise<Run> {
    const { message, summarizer = options.model, ...given } = options;
    if ("prompt" in given || "messages" in given) {
      throw new InvalidError(
        "the chat has the earlier messages, so give only the new one, as `message`",
      );
    }
    const { said, answers } = await fromCaller(message, given.tools);
    const session = await store.session(app, user, id, { create: { keepHistory: true } });
    if (said) await undoEarlier(session, said);
    const { results, opening } = said
      ? { results: [said], opening: [] }
      : await answered(session, answers, given.tools);
    const turn = await Turn.begin(store, session, SHAPE);
    turn.summarize = async (instructions, prompt, abortSignal) => {
      const { text, finishReason } = await generateText({
        model: summarizer,
        instructions,
        prompt,
        abortSignal,
      });
      if (["length", "content-filter"].includes(finishReason))
        throw new Error(`its answer ended with ${finishReason}`);
      return text;
    };
    const run = new Run(turn, given, opening);
    await run.#add(results).catch((error) => run.end({ error }).then(() => Promise.reject(error)));
    return run;
  }

  options(): Theirs {
    const { given, turn } = this;
    const ours = turn.recallTools.filter(({ name }) => !given.tools?.[name]);
    const names = ours.map(({ name }) => name);
    const tools: ToolSet = { ...given.tools };
    for (const { name, description, parameters } of ours) {
      const execute = (input: unknown) => turn.session.recall(name, input);
      tools[name] = { description, inputSchema: jsonSchema(parameters), execute };
    }
    const hasOnlyRecalled = (step?: Step) =>
      step?.toolCalls.every((it) => names.includes(it.toolName));
    const { onStepFinish, ...rest } = given;
    return {
      ...rest,
      tools,
      activeTools: given.activeTools && [...given.activeTools, ...names],
      // The SDK wants a message, and `prepareStep` puts the real ones in its place.
      messages: this.opening.length > 0 ? this.opening : [{ role: "user", content: "" }],
      stopWhen:
        given.stopWhen ??
        (({ steps }) => steps.length >= RECALL_STEPS_MAX || !hasOnlyRecalled(steps.at(-1))),
      prepareStep: (step) => this.#prepare(step, tools),
      onStepEnd: async (step) => {
        await this.#store(step);
        await (given.onStepEnd ?? onStepFinish)?.(step);
      },
    };
  }

  streamOptions(): Theirs {
    const { onChunk, onAbort, onFinish, onEnd = onFinish } = this.given;
    const { onFinish: _, ...options } = this.options();
    return {
      ...options,
      onChunk: (event) => {
        this.#note(event.chunk);
        return onChunk?.(event);
      },
      onError: (event) => {
        this.#failure ??= event;
        return this.#report(event.error);
      },
      onAbort: (event) => this.endStream().then(() => onAbort?.(event)),
      onEnd: (event) => this.endStream().then(() => onEnd?.(event)),
    } as Theirs;
  }

  async end(failure?: { error: unknown }): Promise<void> {
    await this.turn.end(failure ?? this.#unstored);
    if (!failure && this.#unstored) throw this.#unstored.error;
  }

  /** Stores what the user has seen of a step that was cut short. Only the first call counts. */
  endStream(failure = this.#failure): Promise<void> {
    const { text, calls, results } = this.#partial;
    const content = [...(text ? [{ type: "text", text }] : []), ...calls];
    const messages = [
      { role: "assistant", content },
      { role: "tool", content: results },
    ];
    this.#streamEnded ??= this.#add(messages.filter((it) => it.content.length > 0))
      .finally(() => this.end(failure))
      .catch((error) => void this.#report(error));
    return this.#streamEnded;
  }

  #report(error: unknown) {
    return this.given.onError ? this.given.onError({ error } as never) : console.error(error);
  }

  #note(chunk: Parameters<NonNullable<Theirs["onChunk"]>>[0]["chunk"]): void {
    if (chunk.type === "text-delta") this.#partial.text += chunk.text;
    if ((chunk.type !== "tool-call" && chunk.type !== "tool-result") || chunk.providerExecuted)
      return;
    const { type, toolCallId, toolName, input } = chunk;
    if (chunk.type === "tool-call") {
      this.#partial.calls.push({ type, toolCallId, toolName, input });
    } else if (
      !chunk.preliminary &&
      !this.given.tools?.[toolName]?.toModelOutput &&
      this.#partial.calls.length > 0
    ) {
      const output = { type: "json", value: chunk.output ?? null };
      this.#partial.results.push({ type, toolCallId, toolName, output });
    }
  }

  /** A tool's output is any value that `JSON.stringify` takes, as the SDK would send it. */
  async #add(messages: object[], usage?: Parameters<Turn["add"]>[1]): Promise<void> {
    await this.turn.add(JSON.parse(JSON.stringify(storable(messages))), usage);
  }

  async #store({ response, usage, finishReason }: Step): Promise<void> {
    this.#partial = { text: "", calls: [], results: [] };
    const { inputTokens, outputTokens = 0 } = usage;
    const counts = inputTokens ? { inputTokens, outputTokens, model: response.modelId } : undefined;
    // The SDK runs no call of a response that was cut off, so none may look as if it had run.
    const isRun = (part: { type: string }) =>
      finishReason !== "length" || part.type !== "tool-call";
    const messages = response.messages.map((it) => ({ ...it, content: partsOf(it).filter(isRun) }));
    await this.#add(
      messages.filter((it) => it.content.length > 0),
      counts,
    ).catch((error) => {
      this.#unstored ??= { error };
    });
  }

  async #prepare(step: Parameters<NonNullable<Theirs["prepareStep"]>>[0], tools: ToolSet) {
    if (this.#unstored) throw this.#unstored.error;
    // These are the results of the calls that have just been approved or denied.
    if (step.stepNumber === 0) await this.#add(step.responseMessages);
    const own = await this.given.prepareStep?.(step);
    if (own?.messages)
      throw new InvalidError("the chat makes each step's messages, so prepareStep cannot");
    const model = own?.model ?? step.model;
    const declared = Object.entries(tools).map(async ([name, { description, inputSchema }]) => {
      const parameters = await asSchema(inputSchema).jsonSchema;
      return {
        name,
        description: typeof description === "string" ? description : undefined,
        parameters,
      };
    });
    const preamble = {
      model: typeof model === "string" ? model : model.modelId,
      system: own?.instructions ?? own?.system ?? step.initialInstructions,
      tools: declared.length > 0 ? await Promise.all(declared) : undefined,
    };
    const messages = (await this.turn.prepare(preamble)).map(revived);
    if (typeof model === "string") return { ...own, messages };
    return {
      ...own,
      messages,
      model: wrapLanguageModel({ model, middleware: this.#askingAgain(model, preamble) }),
    };
  }

  /** After a refusal as too long, the model is asked again with fewer tokens. */
  #askingAgain(model: Model, preamble: Preamble): LanguageModelMiddleware {
    const ask = async <P extends { prompt: { role: string }[] }, T>(
      params: P,
      send: (params: P) => PromiseLike<T>,
    ) => {
      const system = params.prompt.filter((message) => message.role === "system");
      for (let prompt = params.prompt; ; ) {
        try {
          return await send({ ...params, prompt });
        } catch (error) {
          const shorter = (await this.turn.prepareAgain(preamble, error)).map(revived);
          prompt = [...system, ...(await promptOf(model, shorter))];
        }
      }
    };
    return {
      wrapGenerate: ({ params, model }) => ask(params, (it) => model.doGenerate(it)),
      wrapStream: ({ params, model }) => ask(params, (it) => model.doStream(it)),
    };
  }
}

/** The SDK turns messages into a provider's prompt only on their way to a model. */
async function promptOf(model: Model, messages: ModelMessage[]): Promise<{ role: string }[]> {
  let prompt: { role: string }[] | undefined;
  const wrapGenerate: LanguageModelMiddleware["wrapGenerate"] = ({ params }) => {
    prompt = params.prompt;
    throw new Error("the prompt has been made");
  };
  const stopped = wrapLanguageModel({ model, middleware: { wrapGenerate } });
  const options = { messages, allowSystemInMessages: true, telemetry: { isEnabled: false } };
  const failure = await generateText({ model: stopped, ...options }).catch((error) => error);
  if (!prompt) throw failure;
  return prompt;
}

async function undoEarlier(session: Session, { id }: Stored): Promise<void> {
  for await (const { seq, key } of session.events({ keyPrefix: `${id} `, limit: 1 })) {
    if (key === `${id} `) await session.rewind({ beforeSeq: seq });
  }
}

/** A page may answer only the calls that wait, and give results only for the tools that it runs. */
async function answered(session: Session, answers: ToolContent, tools: ToolSet | undefined) {
  const newest = (await session.history(SHAPE, { newest: 256 })).messages.map((it) =>
    revived(it.message),
  );
  const { response, open } = awaiting(newest);
  const asked = (response ? partsOf(response) : []).flatMap((part) =>
    part.type === "tool-approval-request" && open.has(part.toolCallId) ? [part.approvalId] : [],
  );
  const results = answers.filter(
    (it) => it.type === "tool-result" && open.has(it.toolCallId) && !tools?.[it.toolName]?.execute,
  );
  const approvals = answers.filter(
    (it) => it.type === "tool-approval-response" && asked.includes(it.approvalId),
  );
  if (!response || results.length + approvals.length === 0) {
    throw new InvalidError("that message is not the user's, and answers no call that waits");
  }
  const opening: ModelMessage[] =
    approvals.length > 0 ? [response, { role: "tool", content: approvals }] : [];
  return { results: results.length > 0 ? [{ role: "tool", content: results }] : [], opening };
}
