"""What the OpenAI Agents SDK keeps from an agent, no summary, bridge or recall shows it."""

import dataclasses
import json

import pytest
from agents.extensions.handoff_filters import remove_all_tools
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

import agents
from agents import Agent, RunConfig, Runner, SQLiteSession, function_tool, handoff
from longlog import Store
from longlog.openai_agents import LonglogSession
from openai_scripted import Streamed, Whole, check_pairs

SECRET = "91000"
SUMMARIES = {"compaction_interval": 1, "event_retention_size": 2, "background": False}
SETTINGS = {
    "defaults": {},
    "summaries": SUMMARIES,
    "summaries in mid-run": {**SUMMARIES, "token_threshold": 1},
    "bridge": {"context_filter_keep": 1, "context_filter_waits": False},
}


class Model(ScriptedModel):
    """Takes its steps in turn: a tool's name, several joined by `+`, or an error. Then it answers.

    As a summarizer it repeats all that it is given.
    """

    def __init__(self, name):
        super().__init__()
        self.name, self.todo, self.made = name, [], 0
        self.inputs, self.tools, self.summarized = [], [], []

    def _record_call(self, **call):
        self.enqueue(ModelStep.respond(self._respond))
        return super()._record_call(**call)

    def _respond(self, call):
        if "You keep the memory" in (call.system_instructions or ""):
            self.summarized.append(call.input[0]["content"])
            return [assistant_message(self.summarized[-1][:8000])]
        step = self.todo.pop(0) if self.todo else ""
        if isinstance(step, Exception):
            raise step
        check_pairs(call.input)
        self.inputs.append(call.input)
        self.tools.append({tool.name for tool in call.tools})
        self.made += 1
        id = f"{self.name}{self.made}"
        asked = {"search_history": {"query": "salary"}, "read_history": EVERYTHING}
        calls = [
            function_call(name, asked.get(name, {}), call_id=f"{id}-{name}")
            for name in filter(None, step.split("+"))
        ]
        return calls or [assistant_message("ok", item_id=id)]

    @property
    def shown(self):
        return json.dumps([self.inputs, self.summarized])

    @property
    def had_recall(self):
        return any("search_history" in tools for tools in self.tools)


EVERYTHING = {"first_seq": 1, "last_seq": 99}


class Office:
    """A clerk who can look up a salary hands over to a broker, who hands on or back."""

    def __init__(self, session, way=Whole, config=None, **to_broker):
        self.session, self.way, self.config = session, way, RunConfig(**config or {})
        tools = [
            function_tool(lambda: f"The salary is {SECRET}", name_override="payroll"),
            function_tool(lambda: "three flats", name_override="listings"),
            function_tool(lambda: "signed", name_override="sign", needs_approval=True),
        ]
        self.agents = [
            Agent(it, model=Model(it), tools=tools) for it in ("clerk", "broker", "bank")
        ]
        clerk, broker, bank = self.agents
        clerk.handoffs, broker.handoffs = [handoff(broker, **to_broker)], [bank, clerk]
        self.clerk, self.broker, self.bank = (each.model for each in self.agents)

    async def ask(self, text, **steps):
        for name, todo in steps.items():
            getattr(self, name).todo = list(todo)
        start = Runner.run if isinstance(self.session, SQLiteSession) else self.way.run
        return await start(self.agents[0], text, session=self.session, run_config=self.config)

    async def chat(self):
        await self.ask("What do I earn?", clerk=["payroll"])
        for text in ("Thanks", "Nice weather"):
            await self.ask(text)

    async def resume(self, **options):
        options |= {"session": self.session, "run_config": self.config}
        return await self.way.resume(self.agents[0], **options)


def words_only(items):
    """Like most filters, it cannot see into a message that quotes a tool."""
    return [item for item in items if "role" in item]


def without_this_runs_items(data):
    return data.clone(pre_handoff_items=())


HANDOFF_FILTERS = {
    "input_filter": {"input_filter": remove_all_tools},
    "handoff_input_filter": {"config": {"handoff_input_filter": remove_all_tools}},
    "input_items": {
        "input_filter": lambda data: remove_all_tools(data).clone(
            new_items=data.new_items, input_items=()
        )
    },
    "mapper": {"config": {"nest_handoff_history": True, "handoff_history_mapper": words_only}},
    "a handoff's mapper": {
        "nest_handoff_history": True,
        "config": {"handoff_history_mapper": words_only},
    },
}


def hide_tools_from(name):
    def hide(data):
        if data.agent.name == name:
            data.model_data.input = words_only(data.model_data.input)
        return data.model_data

    return {"call_model_input_filter": hide}


RUN_FILTERS = {
    "callback": {"session_input_callback": lambda history, new: words_only(history) + new},
    "limit": {"session_settings": {"limit": 1}},
    "no history": {"session_settings": {"limit": 0}},
}


def each(name, choices):
    return pytest.mark.parametrize(name, choices.values(), ids=choices)


@pytest.fixture(params=[Whole, Streamed], ids=["whole", "streamed"])
def way(request):
    return request.param


def pair(way, settings, **options):
    ours = LonglogSession("s1", "memory:", **settings)
    return Office(ours, way, **options), Office(SQLiteSession("s1"), **options)


@each("settings", SETTINGS)
@each("filter", HANDOFF_FILTERS)
async def test_behind_a_handoffs_filter_agents_are_sent_what_sqlite_has_them_sent(
    way, filter, settings
):
    ours, stock = pair(way, settings, **filter)
    for office in (ours, stock):
        await office.chat()
        await office.ask(
            "Find a flat",
            clerk=["payroll", "transfer_to_broker", "listings"],
            broker=["listings", "transfer_to_clerk"],
        )
        await office.ask("And a loan", clerk=["transfer_to_broker"], broker=["transfer_to_bank"])
    assert (ours.broker.inputs, ours.bank.inputs) == (stock.broker.inputs, stock.bank.inputs)
    assert SECRET not in ours.broker.shown + ours.bank.shown
    assert (ours.broker.had_recall, ours.bank.had_recall) == (False, False)
    # The clerk is behind the filter too once it is handed back to, until the run ends.
    assert ours.clerk.inputs[-3:-1] == stock.clerk.inputs[-3:-1]
    assert ["read_history" in it for it in ours.clerk.tools[-4:]] == [True, False, False, True]
    assert await ours.session.get_items() == await stock.session.get_items()
    assert bool(ours.clerk.summarized) == ("compaction_interval" in settings)


@pytest.mark.parametrize("nests", [False, True])
async def test_a_handoff_that_hides_nothing_keeps_summaries_and_recall(way, nests):
    office = Office(LonglogSession("s1", "memory:", **SUMMARIES), way, nest_handoff_history=nests)
    await office.chat()
    await office.ask("Find a flat", clerk=["transfer_to_broker"], broker=["search_history"])
    assert "Summary of positions" in office.broker.shown
    assert SECRET in office.broker.inputs[-1][-1]["output"]


async def test_a_failed_handoff_filters_nothing(way):
    def refuse(context):
        raise ConnectionError

    office = Office(
        LonglogSession("s1", "memory:", **SUMMARIES),
        way,
        input_filter=remove_all_tools,
        on_handoff=refuse,
    )
    office.agents[0].handoffs[0].failure_error_function = lambda *_: "busy"
    await office.chat()
    await office.ask("Find a flat", clerk=["transfer_to_broker", "search_history"])
    before, after, last = office.clerk.inputs[-3:]
    assert (after[: len(before)], SECRET in last[-1]["output"]) == (before, True)


@pytest.mark.parametrize("beside", ["", "+sign"], ids=["at once", "after an approval"])
async def test_what_one_agent_recalled_does_not_carry_hidden_history_past_a_filter(way, beside):
    def without_payroll(data):
        def is_shown(item):
            return not item.get("call_id", "").endswith("payroll")

        return data.clone(input_history=tuple(filter(is_shown, data.input_history)))

    office = Office(LonglogSession("s1", "memory:"), way, input_filter=without_payroll)
    await office.chat()
    await office.ask("Remind me", clerk=["search_history"])
    steps = ["read_history", f"search_history+transfer_to_broker{beside}"]
    result = await office.ask("Find a flat", clerk=steps)
    if beside:
        await office.resume(approve=[result.interruptions[0].call_id])
    assert sum(SECRET in it.get("output", "") for it in office.clerk.inputs[-1]) == 3
    assert ("Nice weather" in office.broker.shown, SECRET in office.broker.shown) == (True, False)


async def test_an_agents_own_tool_with_a_recall_tools_name_passes_a_filter():
    office = Office(LonglogSession("s1", "memory:"), input_filter=lambda data: data)
    own = function_tool(lambda query: '{"hits": ["flats.org"]}', name_override="search_history")
    office.agents[0].tools = [own]
    await office.ask("Find a flat", clerk=["search_history", "transfer_to_broker"])
    assert "flats.org" in office.broker.shown


@each("settings", SETTINGS)
@each("config", {**RUN_FILTERS, "call filter": hide_tools_from("clerk")})
async def test_under_a_runs_filter_the_model_is_sent_what_sqlite_has_it_sent(way, config, settings):
    ours, stock = pair(way, settings, config=config)
    for office in (ours, stock):
        await office.session.add_items(
            [
                {"role": "user", "content": "What do I earn?"},
                {"type": "function_call", "call_id": "c", "name": "payroll", "arguments": "{}"},
                {"type": "function_call_output", "call_id": "c", "output": f"salary {SECRET}"},
            ]
        )
        for text in ("Thanks", "Find a flat", "And another"):
            await office.ask(text, clerk=["listings"])
    assert ours.clerk.inputs == stock.clerk.inputs
    assert SECRET not in ours.clerk.shown
    assert ours.clerk.had_recall == ("call_model_input_filter" in config)
    assert await ours.session.get_items() == await stock.session.get_items()


async def test_the_sessions_own_limit_applies(way):
    settings = {"session_settings": {"limit": 3}}
    ours = Office(LonglogSession("s1", "memory:", **settings), way)
    stock = Office(SQLiteSession("s1", **settings))
    for office in (ours, stock):
        await office.chat()
    assert (ours.clerk.inputs, ours.clerk.had_recall) == (stock.clerk.inputs, False)


@pytest.mark.parametrize("preset", ["remember", "lean"])
async def test_a_call_filter_takes_summaries_and_recall_only_from_the_agent_it_hides_from(
    way, preset
):
    session = LonglogSession("s1", "memory:", preset=preset, **SUMMARIES)
    office = Office(session, way, hide_tools_from("broker"))
    await office.chat()
    recalling = ["search_history+read_history"] if preset == "remember" else []
    await office.ask("Find a flat", clerk=[*recalling, "transfer_to_broker"], broker=recalling)
    assert "Summary" in office.clerk.shown or preset == "lean"
    assert any(SECRET in it.get("content", "") for it in office.clerk.inputs[-1])
    assert SECRET not in office.broker.shown
    if recalling:
        *_, searched, read, _ = await session.get_items()
        assert all("not available" in it["output"] for it in (searched, read))
        assert SECRET in office.clerk.inputs[-1][-1]["output"]


RULE = {"role": "system", "content": "Be brief"}


def add_rule(data):
    data.model_data.input.insert(0, RULE)
    return data.model_data


@each(
    "config",
    {
        "call filter": {"call_model_input_filter": add_rule},
        "callback": {"session_input_callback": lambda history, new: [RULE, *history, *new]},
    },
)
async def test_a_filter_that_only_adds_keeps_summaries_and_recall(way, config):
    office = Office(LonglogSession("s1", "memory:", **SUMMARIES), way, config)
    await office.chat()
    await office.ask("Remind me", clerk=["search_history"])
    rule, summary, *_, found = office.clerk.inputs[-1]
    assert (rule, summary["content"][:8], SECRET in found["output"]) == (RULE, "[Summary", True)
    assert "Summary of" not in json.dumps((await office.session.get_items())[:-2])


@each("settings", SETTINGS)
@each("filter", HANDOFF_FILTERS)
async def test_a_handoffs_filter_holds_through_errors_and_approvals(way, filter, settings):
    ours, stock = pair(way, settings, **filter)
    steps = {"clerk": ["payroll", "transfer_to_broker"]}
    for office in (ours, stock):
        await office.chat()
    paused = await stock.ask("Find a flat", **steps, broker=["listings", "sign", "listings"])
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    await Runner.run(stock.agents[0], state, session=stock.session, run_config=stock.config)

    lost = ConnectionError()
    with pytest.raises(ConnectionError):
        await ours.ask(
            "Find a flat", **steps, broker=[lost, "listings", lost, "sign", "listings", lost]
        )
    with pytest.raises(ConnectionError):
        await ours.resume()
    [waiting] = (await ours.resume()).interruptions
    with pytest.raises(ConnectionError):
        await ours.resume(approve=[waiting.call_id])
    await ours.resume()
    assert (ours.broker.inputs, ours.broker.had_recall) == (stock.broker.inputs, False)


@each("config", RUN_FILTERS)
async def test_a_runs_filter_holds_after_a_resume(way, config):
    ours, stock = pair(way, {}, config=config)
    for office in (ours, stock):
        await office.chat()
    await stock.ask("Find a flat", clerk=["listings"])
    with pytest.raises(ConnectionError):
        await ours.ask("Find a flat", clerk=[ConnectionError(), "listings", ConnectionError()])
    with pytest.raises(ConnectionError):
        await ours.resume()
    await ours.resume()
    assert ours.clerk.inputs == stock.clerk.inputs
    assert "search_history" not in set.union(*ours.clerk.tools[-2:])
    assert await ours.session.get_items() == await stock.session.get_items()


@pytest.mark.parametrize("filter", [without_this_runs_items, remove_all_tools, lambda data: data])
async def test_after_a_resume_a_filter_is_given_each_item_where_it_would_have_been(way, filter):
    given = []

    def noting(data):
        given.append(
            (data.input_history, [(it.type, it.agent.name) for it in data.pre_handoff_items])
        )
        return filter(data)

    ours, stock = pair(way, SUMMARIES, input_filter=noting)
    await stock.chat()
    await stock.ask("Find a flat", clerk=["payroll", "listings", "transfer_to_broker"])
    await ours.chat()
    with pytest.raises(ConnectionError):
        await ours.ask(
            "Find a flat", clerk=["payroll", ConnectionError(), "listings", "transfer_to_broker"]
        )
    await ours.resume()
    assert (given[1], ours.broker.inputs) == (given[0], stock.broker.inputs)


async def test_a_late_approval_behind_a_filter_shows_neither_later_runs_nor_what_was_redacted(way):
    office = Office(LonglogSession("s1", "memory:"), way, input_filter=remove_all_tools)
    await office.ask("My pin is 4711")
    paused = await office.ask("Find a flat", clerk=["transfer_to_broker"], broker=["sign"])
    await office.ask("What do I earn?", clerk=["payroll"])
    await (await office.session.store.session(*office.session.key)).redact(1)
    await office.resume(approve=[paused.interruptions[0].call_id])
    sent = json.dumps(office.broker.inputs[-1])
    assert [it in sent for it in ("4711", SECRET, "Find a flat", "signed")] == [0, 0, 1, 1]


@each("config", {"callback": RUN_FILTERS["callback"], "call filter": hide_tools_from("clerk")})
async def test_what_another_run_adds_meanwhile_does_not_get_past_a_runs_filter(way, config):
    office = Office(LonglogSession("s1", "memory:", token_threshold=100_000), way, config)
    other = Office(office.session)
    other.clerk.name = "other"

    class Meanwhile(agents.AgentHooks):
        async def on_llm_end(self, *_):
            if not other.clerk.inputs:
                await other.ask("What do I earn?", clerk=["payroll"])

    office.agents[0].hooks = Meanwhile()
    paused = await office.ask("Find a flat", clerk=["search_history", "sign", "listings"])
    await office.resume(approve=[paused.interruptions[0].call_id])
    assert ("Find a flat" in office.clerk.shown, SECRET in office.clerk.shown) == (True, False)
    assert json.dumps(await office.session.get_items()).count(SECRET) == 1


async def test_a_late_approval_is_not_shown_the_runs_that_its_callback_never_saw(way):
    office = Office(LonglogSession("s1", "memory:"), way, RUN_FILTERS["callback"])
    paused = await office.ask("Find a flat", clerk=["sign"])
    await office.ask("What do I earn?", clerk=["payroll"])
    await office.resume(approve=[paused.interruptions[0].call_id])
    request, _, signed = office.clerk.inputs[-1]
    assert (request["content"], signed["output"]) == ("Find a flat", "signed")
    assert "search_history" not in office.clerk.tools[-1]


async def test_a_filters_stored_result_is_redacted_by_its_text(way):
    office = Office(LonglogSession("s1", "memory:"), way, input_filter=remove_all_tools)
    await office.ask("My pin is 4711")
    with pytest.raises(ConnectionError):
        await office.ask(
            "Find a flat", clerk=["payroll", "transfer_to_broker"], broker=[ConnectionError()]
        )
    log = await office.session.store.session(*office.session.key)
    await log.redact(containing="4711")
    [stopped] = [each async for each in office.session.store.invocations(unfinished=True)]
    assert "pin is 4711" not in repr(await log.replay(stopped.id))
    await office.resume()
    assert office.broker.inputs == [[{"role": "user", "content": "[redacted]"}]]


async def test_under_lean_a_filter_is_given_what_is_left_and_no_summary(way):
    settings = {**SUMMARIES, "token_threshold": 1, "preset": "lean"}
    office = Office(LonglogSession("s1", "memory:", **settings), way, input_filter=remove_all_tools)
    await office.chat()
    steps = ["listings", "listings", "listings", "transfer_to_broker"]
    with pytest.raises(ConnectionError):
        await office.ask("Find a flat", clerk=steps, broker=["listings", ConnectionError()])
    await office.resume()
    *_, request, _, found = office.broker.inputs[-1]
    assert (request["content"], found["output"]) == ("Find a flat", "three flats")
    assert SECRET not in office.broker.shown


async def test_an_agent_that_runs_within_a_tool_or_a_guardrail_sees_only_its_own_input():
    office = Office(LonglogSession("s1", "memory:", **SUMMARIES, token_threshold=1))
    await office.chat()
    judge, helper, expert = (Agent(it, model=Model(it)) for it in ("judge", "helper", "expert"))
    helper.handoffs = [handoff(expert, input_filter=lambda data: data)]
    helper.model.todo = ["transfer_to_expert"]

    async def check(context, agent, input):
        await Runner.run(judge, "Is it fine?", context=context)
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=False)

    inner = helper.as_tool("consult", "Asks")
    consult = dataclasses.replace(
        inner, on_invoke_tool=lambda context, _: inner.on_invoke_tool(context, '{"input": "Hi"}')
    )
    office.agents[0].tools = [consult]
    office.agents[0].input_guardrails = [agents.InputGuardrail(check)]
    await office.ask("Find a flat", clerk=["consult"])
    for model in (judge.model, helper.model, expert.model):
        assert (len(model.inputs), model.had_recall, SECRET in model.shown) == (1, False, False)
    assert "search_history" in office.clerk.tools[-1]


@pytest.mark.parametrize(
    ("user", "config", "is_recalled"),
    [
        ("ada", {}, True),
        ("default", {}, False),
        ("ada", {"session_input_callback": lambda old, new: words_only(old) + new}, False),
        ("ada", {"call_model_input_filter": lambda it: it.model_data}, False),
    ],
)
async def test_another_session_is_recalled_only_for_a_named_user_and_without_a_filter(
    directory, user, config, is_recalled
):
    with Store(directory, recall_across_sessions=True) as store:
        await Office(LonglogSession("first", store, user=user), config=config).chat()
        office = Office(LonglogSession("next", store, user=user), config=config)
        await office.ask("And now?", clerk=["search_history"])
    assert office.clerk.had_recall
    assert (SECRET in office.clerk.shown) == is_recalled
