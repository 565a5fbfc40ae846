/** The SDK's `run`, with the long horizon. */

import {
  type Agent,
  type CallModelInputFilter,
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
import { InvalidError } from "../errors.js";
import { Turn } from "../turn.js";
import { marker as undoing } from "./history.js";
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
  const filter = options.callModelInputFilter ?? config.callModelInputFilter;
  const others = [
    options.sessionInputCallback,
    config.sessionInputCallback,
    config.handoffInputFilter,
  ];
  const isFiltered = [filter, ...others].some(Boolean) || hasHandoffFilter(agent);
  const items =
    typeof input === "string"
      ? [{ type: "message", role: "user", content: input } as const]
      : input;
  const isResumed = !Array.isArray(items);
  const earlier =
    isFiltered || isResumed ? await session.getItems(isResumed ? RESUMED_ITEMS : Infinity) : [];

  const turn = await Turn.begin(session.store, await LonglogSession.native(session), SHAPE);
  const journal = new Journal(turn, isFiltered);
  const [marker, unmark] = mark(journal);
  let firstSeq: bigint | undefined;
  const end = async (failure?: { error: unknown }) => {
    unmark();
    await turn.end(failure);
    // No later prompt may have an input that a guardrail has refused.
    if (failure?.error instanceof InputGuardrailTripwireTriggered && firstSeq) {
      await turn.session.append(undoing(firstSeq));
    }
  };

  const callModelInputFilter: CallModelInputFilter = async (call) => {
    await journal.beforeRequest(call.modelData.input);
    for (const model of [call.agent.model, config.model])
      if (typeof model === "object") stepInto(model);
    const data = filter ? await filter(call) : call.modelData;
    return { ...data, input: [...data.input, marker] };
  };
  const facade: Session = {
    getSessionId: () => session.getSessionId(),
    getItems: async (limit = Infinity) => (isFiltered ? earlier.slice(-limit) : []),
    addItems: (saved) => journal.atEnd(saved.filter((item) => !isMark(item))),
    popItem: async () => undefined,
    clearSession: async () => {},
  };
  const provider = new Runner(config).config.modelProvider;
  const modelProvider = {
    getModel: async (name?: string) => stepInto(await provider.getModel(name)),
  };

  try {
    if (isResumed) journal.follow(earlier);
    else if (items.length > 0) firstSeq = await journal.add(items);
    const runner = new Runner({ ...config, modelProvider });
    const all = { ...options, session: facade, callModelInputFilter };
    if (!all.stream) {
      const result = await runner.run(agent, items, { ...all, stream: false });
      return await end().then(() => result);
    }
    const result = await runner.run(agent, items, { ...all, stream: true });
    result.completed
      .then(
        () => end(),
        (error) => end({ error }),
      )
      .catch(console.error);
    return result;
  } catch (error) {
    await end({ error });
    throw error;
  }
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
