"""The OpenAI Agents SDK with the long horizon: compaction, recall, approvals and crashes."""

import asyncio
import collections
import itertools
import json

import pytest
from agents.mcp import MCPServer
from agents.testing import ScriptedModel, assistant_message, function_call
from agents.tool_context import ToolContext
from mcp import types as mcp
from openai.types.responses import Response

import agents
import kills
import openai_worker
from agents import (
    GuardrailFunctionOutput,
    RunConfig,
    RunHooks,
    Runner,
    SQLiteSession,
    ToolGuardrailFunctionOutput,
    function_tool,
)
from longlog import errors
from longlog.openai_agents import (
    LonglogSession,
    idempotency_key,
    resume,
    resume_streamed,
    run,
    run_streamed,
)
from openai_scripted import Model, Streamed, Whole, assistant, drained

OFTEN = {"compaction_interval": 3, "event_retention_size": 2, "background": False}


@pytest.fixture(params=[Whole, Streamed], ids=["whole", "streamed"])
def way(request):
    return request.param


@pytest.fixture
def session():
    return LonglogSession("s1", "memory:")


class Tools:
    """Tools that count their runs."""

    def __init__(self):
        self.runs, self.keys = collections.Counter(), collections.defaultdict(set)

    def __call__(self, name, result=None, *, fails=0, **options):
        async def tool(context: ToolContext):
            self.runs[name] += 1
            self.keys[name].add(idempotency_key(context))
            if self.runs[name] <= fails:
                raise ConnectionError("the reply was lost")
            return result or f"did {name}"

        return function_tool(tool, name_override=name, failure_error_function=None, **options)


@pytest.fixture
def tool():
    return Tools()


ONE_BY_ONE = {"run_config": {"tool_execution": {"max_function_tool_concurrency": 1}}}


async def statuses(session):
    found = [each async for each in session.store.invocations(*session.key)]
    return [each.status for each in sorted(found, key=lambda each: each.first_seq)]


async def log_of(session):
    return await session.store.session(*session.key)


async def interrupt(way, agent, text, session):
    with pytest.raises(agents.UserError, match="reply was lost"):
        await way.run(agent, text, session=session, **ONE_BY_ONE)


async def test_until_it_compacts_the_model_is_sent_what_sqlite_has_it_sent(store, app, way):
    def shop():
        look = function_tool(lambda: "in stock", name_override="look")
        till = assistant(look, name="till")
        return assistant(look, handoffs=[till], model=till.model)

    ours, theirs = LonglogSession("s1", store, app=app), SQLiteSession("s1")
    clerk, twin = shop(), shop()
    for text in ["t1", "t2: look transfer_to_till", "t3: look"]:
        result = await way.run(clerk, text, session=ours)
        await Runner.run(twin, text, session=theirs)
    assert clerk.model.inputs == twin.model.inputs
    assert await ours.get_items() == await theirs.get_items()
    assert (result.last_agent is clerk, len(clerk.tools)) == (True, 1)
    assert await statuses(ours) == ["completed"] * 3
    last = await anext((await log_of(ours)).events(tail=1))
    assert (last.author, last.usage.input_tokens) == ("clerk", 7)


async def test_a_fact_that_only_a_summary_covers_is_recalled(store, app, way, tool):
    session, clerk = LonglogSession("s1", store, app=app, **OFTEN), assistant(tool("look"))
    for text in ["The gate code is 4711", "t2: look", "t3: look", "t4"]:
        await way.run(clerk, text, session=session)
    [summarized] = clerk.model.summarized
    assert ("4711" in summarized, "4711" in json.dumps(clerk.model.inputs[-1])) == (True, False)
    covered = (await (await log_of(session)).info()).covered_seq
    heading, text = clerk.model.inputs[-1][0]["content"].split("\n")
    assert (heading.split(" [")[0], text) == (
        f"[Summary of positions 1 to {covered}]",
        "small talk",
    )
    result = await way.run(clerk, "t5: search_history=gate", session=session)
    assert any("4711" in hit["text"] for hit in json.loads(result.final_output)["hits"])


async def test_the_input_stays_bounded_and_pruned_history_is_read_as_summaries(tool):
    session, clerk = (
        LonglogSession("s1", "memory:", preset="lean", **OFTEN),
        assistant(tool("look")),
    )
    for n in range(12):
        await run(clerk, f"t{n}: look", session=session)
    assert max(map(len, clerk.model.inputs)) < 22
    assert clerk.model.tools == ["look"]
    assert (await session.get_items())[0] == {"role": "user", "content": "small talk"}

    seldom = LonglogSession("s1", session.store, preset="lean", compaction_interval=1000)
    for n in range(30):
        await run(clerk, f"later {n}", session=seldom)
    assert (await session.get_items())[-60:] == await session.get_items(60)


async def test_a_summary_is_written_beside_the_next_turn_even_if_the_session_is_dropped(directory):
    may_answer = asyncio.Event()

    async def summarize(plan):
        await may_answer.wait()
        return "so far"

    settings = {**OFTEN, "background": True, "summarizer": summarize}
    for n in range(3):
        await run(assistant(), f"t{n}", session=LonglogSession("s1", directory, **settings))
    may_answer.set()
    await asyncio.wait([it for it in asyncio.all_tasks() if it.get_name() == "longlog-compaction"])
    async with LonglogSession("s1", directory).store as store:
        assert [each.covered_seq > 0 async for each in store.sessions()] == [True]


async def test_one_long_run_is_compacted_on_its_way_and_keeps_its_request(way, tool):
    settings = {"token_threshold": 1000, "event_retention_size": 2}
    session = LonglogSession("s1", "memory:", summarizer=lambda plan: "pages", **settings)
    names = [f"read{n}" for n in range(9)]
    steps = [[function_call(name, {}, call_id=name)] for name in names]
    model = ScriptedModel([*steps, [assistant_message("done")]])
    clerk = assistant(*(tool(name, "word " * 200) for name in names), model=model)
    await way.run(clerk, "Read all the pages", session=session)
    assert max(len(json.dumps(call.input)) for call in model.calls) < 6000
    assert {"role": "user", "content": "Read all the pages"} in model.last_call.input
    assert model.last_call.input[-1]["call_id"] == "read8"


async def test_the_callers_hooks_and_filter_run_and_a_nested_agent_is_left_alone(session, way):
    seen = []

    class Noting(RunHooks):
        def __getattribute__(self, name):
            async def note(*_):
                seen.append(name)

            return note if name.startswith("on_") else super().__getattribute__(name)

    def add_rule(data):
        data.model_data.instructions = f"be brief, {data.context['user']}"
        return data.model_data

    inner = assistant(name="inner", model=ScriptedModel([[assistant_message("42")]]))
    outer = ScriptedModel(
        [[function_call("ask", {"input": "why"}, call_id="c1")], [assistant_message("so")]]
    )
    clerk = assistant(inner.as_tool("ask", "Asks"), model=outer)
    config = RunConfig(call_model_input_filter=add_rule)
    await way.run(
        clerk, "Hi", session=session, hooks=Noting(), run_config=config, context={"user": "Ada"}
    )
    assert [name[3:] for name in seen] == [
        *("agent_start", "llm_start", "llm_end", "tool_start", "tool_end"),
        *("llm_start", "llm_end", "agent_end"),
    ]
    nested = inner.model.last_call
    assert (nested.system_instructions, nested.tools) == ("be brief, Ada", [])
    assert [each.name for each in outer.last_call.tools] == [
        "ask",
        "search_history",
        "read_history",
    ]
    assert [it.get("type") for it in await session.get_items()][1:3] == [
        "function_call",
        "function_call_output",
    ]


async def test_of_several_workers_one_runs_an_approved_tool(location, store, app, way, tool):
    clerk = assistant(tool("look"), tool("charge", needs_approval=True))
    session, secret = LonglogSession("s1", store, app=app), {"key": object()}
    paused = await way.run(clerk, "t1: look+charge", session=session, context=secret)
    assert ([it.call_id for it in paused.interruptions], paused.context_wrapper.context) == (
        ["t1-charge"],
        secret,
    )
    [found] = [each async for each in store.invocations(app, unfinished=True)]
    assert (found.status, found.reason) == ("paused", "charge")

    workers = [LonglogSession("s1", location, app=app) for _ in range(3)]
    tries = (way.resume(clerk, session=each, approve=["t1-charge"]) for each in workers)
    results = await asyncio.gather(*tries, return_exceptions=True)
    await asyncio.gather(*(each.close() for each in workers))
    lost = (errors.InvocationStatusError, errors.InvocationNotFoundError)
    assert [it.final_output for it in results if not isinstance(it, lost)] == [
        "did look, did charge"
    ]
    assert (tool.runs, await statuses(session)) == ({"look": 1, "charge": 1}, ["completed"])


async def test_calls_are_decided_one_at_a_time_and_a_mistake_leaves_the_run_paused(session, tool):
    clerk = assistant(tool("a", needs_approval=True), tool("b", needs_approval=True))
    await run(clerk, "t1: a+b", session=session)
    [id] = [each.id async for each in session.store.invocations()]
    with pytest.raises(errors.InvocationNotFoundError, match="awaits call 'typo'"):
        await resume(clerk, session=session, approve=["typo"])
    with pytest.raises(errors.InvalidError, match="no approval"):
        await resume(clerk, session=session, approve=["typo"], invocation=id)
    with pytest.raises(errors.InvalidError, match="both"):
        await resume(clerk, session=session, approve=["t1-a"], reject=["t1-a"])
    with pytest.raises(errors.InvalidError, match="started with"):
        await resume(assistant(name="other"), session=session)
    assert await statuses(session) == ["paused"]
    assert len((await resume(clerk, session=session)).interruptions) == 2
    half = await resume(clerk, session=session, approve=["t1-a"])
    assert [each.call_id for each in half.interruptions] == ["t1-b"]
    done = await resume(clerk, session=session, reject={"t1-b": "too dear"})
    assert (done.final_output, tool.runs) == ("did a, too dear", {"a": 1})
    authors = [each.author async for each in (await log_of(session)).events()]
    assert authors == ["user", "clerk", "a", "b", "clerk"]


async def test_an_approval_inside_an_agent_that_is_a_tool_is_resumed(session):
    ran = []
    charge = function_tool(lambda: ran.append(1), name_override="charge", needs_approval=True)
    script = [
        [function_call("ask", {"input": "n1: charge"}, call_id="c1")],
        [assistant_message("so")],
    ]
    clerk = assistant(
        assistant(charge, name="till").as_tool("ask", "Asks"), model=ScriptedModel(script)
    )
    await run(clerk, "Pay", session=session)
    assert (await resume(clerk, session=session, approve=["n1-charge"])).final_output == "so"
    assert (ran, await statuses(session)) == ([1], ["completed"])


async def test_a_late_approval_ends_the_input_and_shows_nothing_that_was_redacted(session, tool):
    clerk = assistant(tool("charge", needs_approval=True))
    await run(clerk, "My pin is 4711", session=session)
    await run(clerk, "t2: charge", session=session)
    await run(clerk, "t3", session=session)
    assert "still awaited" in clerk.model.inputs[-1][-2]["output"]
    await (await log_of(session)).redact(1)
    result = await resume(clerk, session=session, approve=["t2-charge"])
    sent = json.dumps(clerk.model.inputs[-1])
    assert (result.final_output, "4711" in sent, '"t3"' in sent) == ("did charge", False, True)


async def test_a_late_approval_sees_the_runs_that_came_meanwhile(session, tool):
    clerk = assistant(tool("charge", needs_approval=True))
    await run(clerk, "t1: charge", session=session)
    await run(clerk, "I have moved", session=session)
    await resume(clerk, session=session, approve=["t1-charge"])
    assert "I have moved" in json.dumps(clerk.model.inputs[-1])


async def test_a_run_whose_checkpoint_was_redacted_is_given_up(session, tool):
    clerk = assistant(tool("charge", needs_approval=True))
    await run(clerk, "pin-4711: charge", session=session)
    await (await log_of(session)).redact(containing="4711")
    with pytest.raises(errors.InvalidError, match="redacted"):
        await resume(clerk, session=session)
    assert (await run(clerk, "t2", session=session)).final_output == "ok"
    assert (await statuses(session), tool.runs) == (["failed", "completed"], {})


async def test_after_an_error_only_the_unfinished_tool_runs_again(session, way, tool):
    def wants_the_object(data):
        assert data.output.text == "a picture"
        return ToolGuardrailFunctionOutput.allow()

    checks = [agents.ToolOutputGuardrail(wants_the_object)]
    look = tool("look", agents.ToolOutputText(text="a picture"), tool_output_guardrails=checks)
    clerk = assistant(look, tool("charge", fails=1))
    await interrupt(way, clerk, "t1: look+charge", session)
    assert await statuses(session) == ["interrupted"]
    result = await way.resume(clerk, session=session)
    assert result.final_output == "[{'type': 'input_text', 'text': 'a picture'}], did charge"
    assert (tool.runs, len(tool.keys["charge"])) == ({"look": 1, "charge": 2}, 1)
    assert len(clerk.model.inputs) == 2


async def test_a_finished_tool_that_ends_the_run_still_ends_it(session, tool):
    clerk = assistant(tool("look"), tool("log", fails=1), tool_use_behavior="stop_on_first_tool")
    await interrupt(Whole, clerk, "t1: look+log", session)
    assert (await resume(clerk, session=session)).final_output == "did look"
    assert (tool.runs["look"], clerk.model.tools) == (1, ["look", "log"])


async def test_an_approved_tool_that_finished_is_not_run_again(session, way, tool):
    clerk = assistant(tool("a", needs_approval=True), tool("b", fails=1, needs_approval=True))
    await way.run(clerk, "t1: a+b", session=session)
    with pytest.raises(agents.UserError):
        await way.resume(clerk, session=session, approve=["t1-a", "t1-b"], **ONE_BY_ONE)
    assert (await way.resume(clerk, session=session)).final_output == "did a, did b"
    assert tool.runs == {"a": 1, "b": 2}


class Server(MCPServer):
    name, runs = "stock", 0

    async def list_tools(self, *_):
        return [mcp.Tool(name="look", inputSchema={"type": "object"})]

    async def call_tool(self, *_, **__):
        self.runs += 1
        return mcp.CallToolResult(content=[mcp.TextContent(type="text", text="in stock")])

    connect = cleanup = list_prompts = get_prompt = None


async def test_a_finished_tool_of_an_mcp_server_is_not_run_again(session, tool):
    clerk = assistant(tool("charge", fails=1), mcp_servers=[server := Server()])
    await interrupt(Whole, clerk, "t1: look+charge", session)
    assert "in stock" in (await resume(clerk, session=session)).final_output
    assert server.runs == 1


@pytest.mark.parametrize("kind", ["shell_call", "custom_tool_call"])
async def test_a_finished_tool_of_another_kind_is_not_run_again(session, kind):
    ran = []

    class Dying(RunHooks):
        async def on_tool_end(self, *_):
            if len(ran) == 2:
                raise ConnectionError

    def execute(*_):
        ran.append(f"run {len(ran)}")
        return ran[-1]

    fields = {"name": "edit", "input": ""} if "custom" in kind else {"action": {"commands": ["ls"]}}
    calls = [
        {"type": kind, "id": id, "call_id": id, "status": "completed", **fields} for id in "ab"
    ]
    model = ScriptedModel([Response.construct(output=calls).output, [assistant_message("done")]])
    tools = agents.ShellTool(executor=execute), agents.CustomTool("edit", "Edits", execute)
    with pytest.raises(ConnectionError):
        await run(assistant(*tools, model=model), "Go", session=session, hooks=Dying())
    await resume(assistant(*tools, model=model), session=session)
    outputs = [(it["call_id"], json.dumps(it["output"])) for it in model.last_call.input[3:]]
    assert [(id, run in text) for (id, text), run in zip(outputs, ran, strict=True)] == [
        ("a", True),
        ("b", True),
    ]


async def test_a_resume_keeps_the_agent_the_turns_and_the_verdict_on_the_input(session, way, tool):
    checked = []

    def check(context, agent, input):
        checked.append(agent.name)
        return GuardrailFunctionOutput(None, tripwire_triggered=False)

    guarded = {"input_guardrails": [agents.InputGuardrail(check)]}
    till = assistant(tool("charge", fails=1), tool("mail"), name="till", **guarded)
    clerk = assistant(tool("look"), handoffs=[till], **guarded)
    await interrupt(way, clerk, "t1: look transfer_to_till charge mail", session)
    with pytest.raises(agents.MaxTurnsExceeded):
        await way.resume(clerk, session=session, max_turns=4)
    assert (checked, tool.runs) == (["clerk"], {"look": 1, "charge": 2, "mail": 1})
    assert (await statuses(session), (await session.get_items())[-1]["output"]) == (
        ["failed"],
        "did mail",
    )


async def test_the_next_run_gives_an_interrupted_one_up_and_is_told_how_far_it_got(session, tool):
    clerk = assistant(tool("look"), tool("charge", fails=1))
    await interrupt(Whole, clerk, "t1: look+charge", session)
    await run(clerk, "t2", session=session)
    look, charge = (it["output"] for it in clerk.model.inputs[-1] if "output" in it)
    assert (look, "outcome is unknown" in charge) == ("did look", True)
    assert await statuses(session) == ["abandoned", "completed"]
    with pytest.raises(errors.InvocationNotFoundError):
        await resume(clerk, session=session)


@pytest.mark.parametrize("side", ["input", "output"])
async def test_what_a_guardrail_rejects_fails_the_run_and_is_kept_nowhere(session, way, tool, side):
    def trip(*_):
        return GuardrailFunctionOutput(None, tripwire_triggered=True)

    guardrail = getattr(agents, f"{side.title()}Guardrail")(trip)
    fields = {f"{side}_guardrails": [guardrail], "tool_use_behavior": "stop_on_first_tool"}
    with pytest.raises(getattr(agents, f"{side.title()}GuardrailTripwireTriggered")):
        await way.run(assistant(tool("look", "secret"), **fields), "t1: look", session=session)
    [found] = [each async for each in session.store.invocations()]
    replay = await (await log_of(session)).replay(found.id)
    assert (found.status, "secret" in repr(replay)) == ("failed", False)


async def test_a_call_that_an_output_guardrail_holds_back_is_stored_after_its_approval(
    session, way, tool
):
    allow = agents.OutputGuardrail(lambda *_: GuardrailFunctionOutput(None, False))
    fields = {"output_guardrails": [allow], "tool_use_behavior": {"stop_at_tool_names": ["quit"]}}
    clerk = assistant(tool("charge", needs_approval=True), **fields)
    await way.run(clerk, "t1: charge", session=session)
    assert len(await session.get_items()) == 1
    await way.resume(clerk, session=session, approve=["t1-charge"])
    kinds = [each.get("type") for each in await session.get_items()]
    assert kinds == [None, "reasoning", "function_call", "function_call_output", "message"]


@pytest.mark.parametrize("mode", ["immediate", "after_turn"])
async def test_a_stream_that_is_cancelled_can_be_resumed(session, tool, mode):
    async def stop():
        stream.cancel(mode)
        await asyncio.sleep(0)
        return "stopped"

    clerk = assistant(tool("look"), function_tool(stop))
    stream = run_streamed(clerk, "t1: look stop", session=session)
    await drained(stream)
    assert await statuses(session) == ["interrupted"]
    early = await resume_streamed(clerk, session=session)
    early.cancel()
    await drained(early)
    assert await statuses(session) == ["interrupted"]
    assert (await resume(clerk, session=session)).final_output == "did look, stopped"
    assert tool.runs == {"look": 1}


async def test_a_model_that_misbehaves_is_asked_again_unless_its_response_was_saved(session):
    script = [
        agents.ModelBehaviorError("the stream ended"),
        [function_call("no", {}, call_id="c1")],
    ]
    clerk = assistant(model=ScriptedModel(script))
    with pytest.raises(agents.ModelBehaviorError, match="stream ended"):
        await run(clerk, "Go", session=session)
    with pytest.raises(agents.ModelBehaviorError, match="not found"):
        await resume(clerk, session=session)
    assert await statuses(session) == ["failed"]


async def test_a_pop_leaves_a_run_ended(store, app, tool):
    session, clerk = (
        LonglogSession("s1", store, app=app),
        assistant(tool("a", needs_approval=True)),
    )
    await run(clerk, "t1", session=session)
    await run(clerk, "t2: a", session=session)
    found = []
    while await session.pop_item():
        found.append(await statuses(session))
    both = ["completed", "abandoned"]
    assert found == [both, both, ["completed"], ["completed"], []]


async def test_with_resumability_off_it_runs_and_says_why_it_cannot_resume(tool):
    session = LonglogSession("s1", "memory:", resumability=False)
    clerk = assistant(tool("look"), tool("charge", fails=1))
    await interrupt(Whole, clerk, "t1: look+charge", session)
    assert (await session.get_items())[-1]["output"] == "did look"
    with pytest.raises(errors.ResumabilityOffError):
        await resume(clerk, session=session)


async def test_what_a_run_cannot_use_is_refused(session):
    clerk = assistant(model=Model())
    wrapper = agents.OpenAIResponsesCompactionSession("s1", session, client=object())
    with pytest.raises(errors.InvalidError, match="LonglogSession itself"):
        await run(clerk, "t1", session=wrapper)
    with pytest.raises(TypeError, match="conversation_id"):
        await run(clerk, "t1", session=session, conversation_id="c")
    state = (await Runner.run(clerk, "t1")).to_state()
    with pytest.raises(errors.InvalidError, match="resume"):
        await run(clerk, state, session=session)


@pytest.fixture(scope="module")
def deaths():
    with kills.Deaths("openai_worker.py") as deaths:
        yield deaths


@pytest.mark.parametrize(
    ("where", "mode"),
    [
        ("directory", "streamed"),
        ("directory", "filtered"),
        ("server", "whole"),
        ("postgres", "whole"),
    ],
)
async def test_after_a_kill_at_any_point_no_finished_tool_runs_again(
    request, deaths, app, tmp_path, where, mode
):
    location = request.getfixturevalue(where)
    unharmed = await openai_worker.work(location, app, tmp_path / "effects", mode)
    assert ("did look" in json.dumps(unharmed[-1])) == (mode != "filtered")
    repeated = []
    for moment in itertools.count(1):
        own, effects = f"{app}-{moment}", tmp_path / f"effects-{moment}"
        if not deaths.kills(moment, location, own, effects, mode):
            break
        kills.expire_leases(location, own)
        assert await openai_worker.work(location, own, effects, mode) == unharmed
        runs = collections.Counter(effects.read_text().splitlines())
        assert [each.split()[0] for each in runs] == ["look", "hold", "charge"]
        repeated += (each.split()[0] for each in runs if runs[each] > 1)
    # Each ran twice only when it was itself killed, and then under the same key.
    assert (repeated, moment > 18) == (["look", "hold", "charge"], True)
