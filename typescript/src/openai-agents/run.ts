/** The SDK's `run`, with the long horizon. */

import {
  type Agent,
  type CallModelInputFilter,
  GuardrailExecutionError,
  Handoff,
  InputGuardrailTripwireTriggered,
  type AgentInputItem as Item,
  type NonStreamRunOptions,
  type RunConfig,
  Runner,
  type RunResult,
  type RunState,
  type Session,
  type StreamedRunResult,
  type StreamRunOptions,
} from "@openai/agents";
import { ConflictError, InvalidError } from "../errors.js";
import { Turn } from "../turn.js";
import { marker } from "./history.js";
import { SHAPE } from "./items.js";
import { Journal } from "./journal.js";
import { isMark, mark, stepInto } from "./models.js";
import { LonglogSession } from "./session.js";

// biome-ignore lint/suspicious/noExplicitAny: the SDK's own signatures take any agent in this way.
type AnyAgent = Agent<any, any>;
type Input<C, A extends AnyAgent> = string | Item[] | RunState<C, A>;
interface Ours {
  session: LonglogSession;
  /** What you would give to `new Runner`. */
  config?: Partial<RunConfig>;
}

/** How many of the newest items may hold the calls that a resumed run answers. */
const RESUMED_ITEMS = 256;

/**
 * Runs an agent, and stores each response before its tools run. Each prompt fits its budget, the
 * agent's model writes summaries, and it can search its history.
 *
 * After a crash, give the next message as usual, or `[]` to go on from what was stored.
 *
 * An input that a guardrail refuses is undone, or redacted if another run has written meanwhile.
 * This puts its own `getResponse` and `getStreamedResponse` on your model objects, which pass all
 * other requests on unchanged. With an input filter, a session's input callback or a handoff's
 * filter, it is the SDK's own `run`, without a budget, summaries or recall.
 */
export function run<A extends AnyAgent, C = undefined>(
  agent: A,
  input: Input<C, A>,
  options: NonStreamRunOptions<C, A> & Ours,
): Promise<RunResult<C, A>>;
export function run<A extends AnyAgent, C = undefined>(
  agent: A,
  input: Input<C, A>,
  options: StreamRunOptions<C, A> & Ours,
): Promise<StreamedRunResult<C, A>>;
export async function run(
  agent: AnyAgent,
  input: Input<unknown, AnyAgent>,
  given: (NonStreamRunOptions<unknown, AnyAgent> | StreamRunOptions<unknown, AnyAgent>) & Ours,
): Promise<unknown> {
  const { session, config = {}, ...options } = given ?? {};
  if (!(session instanceof LonglogSession))
    throw new InvalidError("run needs { session: new LonglogSession(…) }");
  if (options.conversationId || options.previousResponseId) {
    throw new InvalidError(
      "with conversationId or previousResponseId, the provider keeps the history",
    );
  }
  const filters = [options, config].flatMap((it) => [
    it.callModelInputFilter,
    it.sessionInputCallback,
  ]);
  if ([...filters, config.handoffInputFilter].some(Boolean) || hasHandoffFilter(agent)) {
    // A filter decides what is stored as well as what is sent, and no summary could pass through it.
    return new Runner(config).run(agent, input, { ...options, session } as never);
  }
  const items =
    typeof input === "string"
      ? [{ type: "message", role: "user", content: input } as const]
      : input;
  const isResumed = !Array.isArray(items);
  const earlier = isResumed ? await session.getItems(RESUMED_ITEMS) : [];

  const turn = await Turn.begin(session.store, await LonglogSession.native(session), SHAPE);
  const policy = options.reasoningItemIdPolicy ?? config.reasoningItemIdPolicy;
  const journal = new Journal(turn, isResumed ? [] : items, policy === "omit");
  journal.follow(earlier);
  const [ourMark, unmark] = mark(journal);
  const end = async (failure?: { error: unknown }) => {
    unmark();
    await journal.storeOutputs().catch((error) => {
      if (!failure) throw error;
    });
    await turn.end(failure);
    if (isRefusal(failure?.error)) await withdraw(turn, journal.inputSeqs);
  };

  const callModelInputFilter: CallModelInputFilter = async ({ agent, modelData }) => {
    await journal.beforeRequest(modelData.input);
    for (const model of [agent.model, config.model]) if (typeof model === "object") stepInto(model);
    return { ...modelData, input: [...modelData.input, ourMark] };
  };
  const facade: Session = {
    getSessionId: () => session.getSessionId(),
    getItems: async () => [],
    addItems: (saved) => journal.atEnd(saved.filter((item) => !isMark(item))),
    popItem: async () => undefined,
    clearSession: async () => {},
  };
  const provider = new Runner(config).config.modelProvider;
  const modelProvider = {
    getModel: async (name?: string) => stepInto(await provider.getModel(name)),
  };
  const runner = new Runner({ ...config, modelProvider });
  runner.on("agent_tool_end", (...[, , , output, { toolCall }]) =>
    journal.noteOutput(toolCall, output),
  );

  const ending = async <T>(running: Promise<T>): Promise<T> => {
    const result = await running.catch((error) => end({ error }).then(() => Promise.reject(error)));
    return end().then(() => result);
  };
  const all = { ...options, session: facade, callModelInputFilter };
  if (!all.stream) return ending(runner.run(agent, items, { ...all, stream: false }));
  const starting = runner.run(agent, items, { ...all, stream: true });
  const result = await starting.catch(() => ending(starting));
  const completed = ending(result.completed);
  // A caller who only reads the stream hears of a failure there.
  completed.catch(() => {});
  return Object.defineProperty(result, "completed", { value: completed });
}

/** Whether a guardrail has tripped on the input, or has failed to judge it. */
function isRefusal(error: unknown): boolean {
  const isOnInput = error instanceof GuardrailExecutionError && /^input/i.test(error.message);
  return isOnInput || error instanceof InputGuardrailTripwireTriggered;
}

/** Keeps a refused input out of later prompts. Where another run has written since, it is redacted. */
async function withdraw({ session, invocation }: Turn, input: bigint[]): Promise<void> {
  const [first] = input;
  if (first === undefined) return;
  let [expected, isAlone] = [first, true];
  for await (const { seq, invocationId } of session.events({ fromSeq: first })) {
    [expected, isAlone] = [seq, isAlone && invocationId === invocation.id];
  }
  try {
    if (isAlone) return void (await session.append(marker(first), { expected }));
  } catch (error) {
    if (!(error instanceof ConflictError)) throw error;
  }
  await session.redact(input);
}

function hasHandoffFilter(agent: AnyAgent, seen = new Set<AnyAgent>()): boolean {
  if (seen.has(agent)) return false;
  seen.add(agent);
  return agent.handoffs.some((it) =>
    it instanceof Handoff
      ? !!it.inputFilter || hasHandoffFilter(it.agent, seen)
      : hasHandoffFilter(it, seen),
  );
}
