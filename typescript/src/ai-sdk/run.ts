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
  type ToolSet,
  type UIMessage,
  wrapLanguageModel,
} from "ai";
import { InvalidError } from "../errors.js";
import type { SessionKey } from "../records.js";
import type { Session } from "../session.js";
import type { Store } from "../store.js";
import { type Preamble, Turn } from "../turn.js";
import { Waiting } from "./approvals.js";
import { fromCaller, revived, SHAPE, type Stored } from "./messages.js";
import { asJson, Step } from "./steps.js";

type Theirs = Parameters<typeof streamText<ToolSet>>[0];
type Given = Omit<Theirs, "prompt" | "messages"> & {
  message: string | UIMessage | ModelMessage;
  summarizer?: LanguageModel;
};
type Preparing = Parameters<NonNullable<Theirs["prepareStep"]>>[0];
type Model = Parameters<typeof wrapLanguageModel>[0]["model"];

/** The most steps that a run without `stopWhen` takes in order to recall. */
const RECALL_STEPS_MAX = 10;
/** How many of the newest messages may hold the calls that wait. */
const WAITING_MESSAGES = 128;

export class Run {
  #step: Step;
  /** The SDK drops what its callbacks throw, so a step that was not stored is noted here. */
  #unstored: { error: unknown } | undefined;
  #failure: { error: unknown } | undefined;
  #streamEnded: Promise<void> | undefined;

  private constructor(
    private readonly turn: Turn,
    private readonly given: Omit<Given, "message" | "summarizer">,
    /** What the SDK must be given, in order to run the tools that have been approved. */
    private readonly opening: ModelMessage[],
  ) {
    this.#step = new Step(turn);
  }

  static async begin(store: Store, { app, user, id }: SessionKey, options: Given): Promise<Run> {
    const { message, summarizer = options.model, ...given } = options;
    if ("prompt" in given || "messages" in given) {
      throw new InvalidError(
        "the chat has the earlier messages, so give only the new one, as `message`",
      );
    }
    const { said, answers: offered } = await fromCaller(message, given.tools);
    const session = await store.session(app, user, id, { create: { keepHistory: true } });
    if (said) await undoEarlier(session, said);
    const { lastSeq, messages } = await session.history(SHAPE, { newest: WAITING_MESSAGES });
    const waiting = new Waiting(messages.map((it) => revived(it.message)));
    const { answers, opening } = said
      ? { answers: waiting.denials(), opening: [] }
      : waiting.answer(offered, given.tools);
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
    // Of two requests with one approval, only the first may go on to run its tool.
    const first = asJson([{ role: "tool", content: answers }, ...(said ? [said] : [])] as Stored[]);
    await turn
      .add(first, undefined, said ? undefined : lastSeq)
      .catch((error) => run.end({ error }).then(() => Promise.reject(error)));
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
    for (const [name, tool] of Object.entries(tools)) {
      const { execute } = tool;
      if (!execute) continue;
      const checked: typeof execute = (...all) => {
        if (this.#unstored) throw this.#unstored.error;
        return execute.apply(tool, all);
      };
      tools[name] = { ...tool, execute: checked } as typeof tool;
    }
    const hasOnlyRecalled = (step?: StepResult<ToolSet>) =>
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
      prepareStep: (step) => this.#prepare(step, tools, names),
      onLanguageModelCallEnd: (event) => {
        this.#step.response = event;
        return (given.onLanguageModelCallEnd ?? given.experimental_onLanguageModelCallEnd)?.(event);
      },
      onToolExecutionStart: async (event) => {
        await this.#noting(this.#step.storeResponse());
        await (given.onToolExecutionStart ?? given.experimental_onToolCallStart)?.(event);
      },
      onToolExecutionEnd: (event) => {
        const { type, toolCallId, toolName, output: value = null } = Object(event.toolOutput);
        if (type === "tool-result" && !tools[toolName]?.toModelOutput)
          this.#step.results.push({ type, toolCallId, toolName, output: { type: "json", value } });
        return (given.onToolExecutionEnd ?? given.experimental_onToolCallFinish)?.(event);
      },
      onStepEnd: async (step) => {
        await this.#noting(this.#nextStep().storeWhole(step));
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
        if (event.chunk.type === "text-delta") this.#step.text += event.chunk.text;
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

  /** Stores what is left of a step that was cut short. */
  async end(failure?: { error: unknown }): Promise<void> {
    await this.#noting(this.#nextStep().storeSeen());
    await this.turn.end(failure ?? this.#unstored);
    if (!failure && this.#unstored) throw this.#unstored.error;
  }

  /** Only the first call counts. */
  endStream(failure = this.#failure): Promise<void> {
    this.#streamEnded ??= this.end(failure).catch((error) => void this.#report(error));
    return this.#streamEnded;
  }

  #report(error: unknown) {
    return this.given.onError ? this.given.onError({ error } as never) : console.error(error);
  }

  /** Returns the one that has ended. */
  #nextStep(): Step {
    const ended = this.#step;
    this.#step = new Step(this.turn);
    return ended;
  }

  #noting(storing: Promise<void>): Promise<void> {
    return storing.catch((error) => {
      this.#unstored ??= { error };
    });
  }

  async #prepare(step: Preparing, tools: ToolSet, recallTools: string[]) {
    if (this.#unstored) throw this.#unstored.error;
    if (step.stepNumber === 0) {
      // These are the results of the calls that have just been approved or denied.
      this.#nextStep();
      await this.turn.add(asJson(step.responseMessages));
    }
    const own = await this.given.prepareStep?.({
      ...step,
      messages: (await this.turn.invocation.prepare(SHAPE)).map(revived),
    });
    if (own?.messages)
      throw new InvalidError("the chat makes each step's messages, so prepareStep cannot");
    const activeTools = own?.activeTools && [...own.activeTools, ...recallTools];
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
    if (typeof model === "string") return { ...own, activeTools, messages };
    return {
      ...own,
      activeTools,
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

async function undoEarlier(session: Session, { id = "" }: Stored): Promise<void> {
  for await (const { seq, key } of session.events({ keyPrefix: `${id} `, limit: 1 })) {
    if (key === `${id} `) return void (await session.rewind({ beforeSeq: seq }));
  }
  // A page knows a redacted message by its position.
  const at = Array.from(id.matchAll(/^event-([1-9]\d{0,14})$/g), ([, seq]) => Number(seq));
  if (at.length === 0) return;
  for await (const { seq } of session.events({ at, author: "user", live: true })) {
    await session.rewind({ beforeSeq: seq });
  }
}
