"""The SDK's `Runner`, with the long horizon: each run is an invocation."""

import asyncio
from collections.abc import Collection, Mapping
from typing import Any, TypeAlias, Unpack

from agents.tool_context import ToolContext

from agents import Agent, Runner, RunResult, RunResultStreaming, RunState, TResponseInputItem
from longlog import errors
from longlog.openai_agents import _resuming
from longlog.openai_agents._run import Options, Run, current
from longlog.openai_agents._session import LonglogSession
from longlog.openai_agents._visibility import plain

Input: TypeAlias = str | list[TResponseInputItem]
Rejections: TypeAlias = Collection[str] | Mapping[str, str]


async def run(
    agent: Agent[Any], input: Input, *, session: LonglogSession, **options: Unpack[Options]
) -> RunResult:
    """As `Runner.run`. The model sees summaries and the newest items, and can search the rest.

    A run that needs an approval is left paused, and one that raises, is cancelled or is killed is
    left interrupted, for `resume`. The session's next run gives an interrupted one up.

    A run that gave its output is `completed`. One that tripped a guardrail, passed `max_turns`, was
    refused by its model, or got calls that the SDK cannot process is `failed`. Either loses its
    checkpoints, which may hold output that a guardrail rejected. A thread renews a running one's
    lease, so a kill shows at once in a directory, and after the lease (30 s) elsewhere.

    - The session is compacted after a run, with `background` beside the next, and before a model
      call whose prompt is short of room.
    - Each request is fitted to the budget and recorded after your filters and `on_llm_start`. One
      that the provider refuses as too long is asked again. An agent that runs as a tool or a
      guardrail is left as it is.
    - Such an agent gets no recall tools. Nor does one behind a filter, or one whose
      `tool_use_behavior` is `stop_on_first_tool` or a function.
    - Your agents are not changed. The first run wraps the SDK's `AgentBase.get_all_tools` and
      `execute_handoffs`, which has no effect on other runs.
    - A call whose id was used before gets another, since the SDK would take the two for one. A call
      without an output gets a stand-in in the model's input, and never in the log.
    - Once a prompt has been short of room, with `token_threshold`, or in a resumed run, an agent
      behind no filter is from then on sent the session's prompt. It then sees a summary, a
      redaction or another run that came in mid-run.

    Behind a filter that hides history:

    - The filter is given the session's items, with a stand-in for each answer of a recall tool. The
      agent is sent its result and the run's later items, with no summary, bridge or recall. Only
      the filter and the budget bound that.
    - A handoff's filter also holds for an agent that is handed back to. In a run with any other
      filter, `nest_handoff_history` counts as a mapper.
    - The SDK chooses the tools before `call_model_input_filter` runs, so that agent keeps the
      recall tools, and they answer with an error.
    - A callback or a call's filter that only adds items or changes instructions hides nothing, and
      the session's prompt takes the history's place in its result.
    - Under `lean` a filter is given the items that are left. Once any are pruned, a call's filter
      counts as hiding from all but the first agent.
    - The result of a handoff's filter, a callback or a limit is a checkpoint, so it holds after an
      approval or a kill. After a redaction, only those of its items are sent that the log still has
      word for word.
    """
    return await _whole(_fresh(agent, input, session, options), input)


def run_streamed(
    agent: Agent[Any], input: Input, *, session: LonglogSession, **options: Unpack[Options]
) -> RunResultStreaming:
    """As `run`, for `Runner.run_streamed`. The run's end is stored before its stream ends."""
    return _streamed(_fresh(agent, input, session, options), input)


async def resume(
    agent: Agent[Any],
    *,
    session: LonglogSession,
    approve: Collection[str] = (),
    reject: Rejections = (),
    invocation: str | None = None,
    **options: Unpack[Options],
) -> RunResult:
    """Claims a paused or interrupted run, and goes on with it. No finished tool runs again.

    Of several workers, one wins. The others get `InvocationStatusError` while it runs, and
    `InvocationNotFoundError` once there is nothing to resume.

    Calls that are not named go on waiting, and the models of other runs are told so. With no
    decision, a paused run runs nothing and gives its `interruptions` again.

    An interrupted run goes on in the agent that was active, with the response that the model had
    given, and counts its earlier turns toward `max_turns`.

    - An unfinished tool runs again under its old call id. A finished one gives its stored output,
      in the form that the model is sent.
    - If a shell, patch or computer tool had finished, the response is not gone through again. The
      model is sent that tool's text or screenshot, without its exit code or status, and is told
      that the outcome of the unfinished calls is unknown.
    - Hooks see the repeated response and its tools a second time. Input guardrails run again only
      if the first response was not seen through.
    - If a redaction has reached the run's checkpoint, this raises `InvalidError`.

    Args:
        agent: The one that the run started with.
        approve: The ids of calls that may run.
        reject: The ids of calls that may not, or those with what to tell the model of each.
        invocation: By default it is the run that awaits those calls, or else the newest.
    """
    claimant = Run(agent, session, options)
    return await _whole(claimant, await _claim(claimant, invocation, approve, reject))


async def resume_streamed(
    agent: Agent[Any],
    *,
    session: LonglogSession,
    approve: Collection[str] = (),
    reject: Rejections = (),
    invocation: str | None = None,
    **options: Unpack[Options],
) -> RunResultStreaming:
    """As `resume`. It returns once the run is claimed, with the rest of it as a stream."""
    claimant = Run(agent, session, options)
    input = await _claim(claimant, invocation, approve, reject)
    async with claimant.guarded():
        result = _streamed(claimant, input)
    # A task that is cancelled before it has started would never let go of the claim.
    try:
        await asyncio.sleep(0)
    except asyncio.CancelledError:
        result.cancel()
        raise
    return result


def idempotency_key(context: ToolContext[Any]) -> str:
    """A key that is the same on every attempt at this tool call, and no other call's.

    Tools run at least once. Hand the key to whatever the tool changes, so that a repeat is ignored.
    """
    running = current.get()
    key = running.journal.key_of(context.tool_call_id) if running else None
    if key is None:
        raise errors.InvalidError(
            "only a stored call has an idempotency key: the run must be longlog.openai_agents', "
            "and the tool must not belong to an agent that is used as a tool"
        )
    return key


def _fresh(agent: Agent[Any], input: Input, session: LonglogSession, options: Options) -> Run:
    if isinstance(input, RunState):
        raise errors.InvalidError("the session has the paused run's state; go on with resume()")
    running = Run(agent, session, options)
    running.visibility.request = plain(input)
    return running


async def _whole(running: Run, input: Input | RunState[Any]) -> RunResult:
    async with running.guarded():
        with running.arguments() as arguments:
            result = await Runner.run(running.root, input, **arguments)
        await running.conclude(result)
    return result


def _streamed(running: Run, input: Input | RunState[Any]) -> RunResultStreaming:
    with running.arguments() as arguments:
        result = Runner.run_streamed(running.root, input, **arguments)
    loop = result.run_loop_task
    assert loop

    async def see_through() -> None:
        async with running.guarded():
            await loop
            await running.conclude(result)

    # The stream waits for this task, raises its error, and cancels it.
    result.run_loop_task = asyncio.create_task(see_through())
    result.run_loop_task.add_done_callback(lambda _: loop.cancel())
    return result


async def _claim(
    claimant: Run, invocation: str | None, approve: Collection[str], reject: Rejections
) -> Input | RunState[Any]:
    if isinstance(approve, str) or isinstance(reject, str):
        raise TypeError("approve and reject take the ids of calls, and not one id")
    reasons: dict[str, str | None]
    reasons = {**reject} if isinstance(reject, Mapping) else dict.fromkeys(reject)
    async with claimant.guarded():
        id = invocation or await _resuming.find(claimant.session, {*approve, *reasons})
        return await _resuming.claim(claimant, id, approve, reasons)
