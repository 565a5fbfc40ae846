"""A scripted model and small apps. Everything else in the tests is the real ADK."""

import asyncio
import re
from collections.abc import Callable

from google.adk.agents import LlmAgent
from google.adk.apps.app import App, ResumabilityConfig
from google.adk.artifacts import InMemoryArtifactService
from google.adk.events import Event, EventActions
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.genai import types
from pydantic import Field

APP, USER, SESSION = "shop", "ada", "s1"
WHERE = {"app_name": APP, "user_id": USER, "session_id": SESSION}
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def message(text, role="user"):
    return types.Content(role=role, parts=[types.Part(text=text)])


def answer(call, **response):
    reply = types.FunctionResponse(id=call.id, name=call.name, response=response)
    return types.Content(role="user", parts=[types.Part(function_response=reply)])


def event(text="", delta=None, **fields):
    fields = {"author": "user", "invocation_id": "i1", **fields}
    content = message(text) if text else None
    return Event(content=content, actions=EventActions(state_delta=delta or {}), **fields)


def parts(contents):
    return [part for content in contents if content for part in content.parts or []]


def texts(contents):
    return [part.text for part in parts(contents) if part.text]


def said(events):
    return texts(event.content for event in events)


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


def obey(request):
    """`TOOL name=value …` calls a tool that the agent has. Anything else is echoed."""
    last = parts(request.contents)[-1] if request.contents else types.Part(text="")
    if reply := last.function_response:
        return types.Part(text=f"{reply.name} gave {reply.response}")
    tool, *arguments = (last.text or "nothing").split()
    if tool in request.tools_dict:
        return types.Part.from_function_call(name=tool, args=dict(a.split("=") for a in arguments))
    return types.Part(text=f"echo {(last.text or '')[:60]}")


def call_once(tool, **arguments):
    """Calls a tool, unless the prompt ends with that tool's result."""

    def script(request):
        last = parts(request.contents)[-1] if request.contents else types.Part()
        if last.function_response and last.function_response.name == tool:
            return types.Part(text=f"{tool} gave {last.function_response.response}")
        return types.Part.from_function_call(name=tool, args=arguments)

    return script


class Model(BaseLlm):
    """Keeps a copy of each request. It counts four characters of the prompt as a token."""

    model: str = "scripted"
    script: Callable = obey
    requests: list = Field(default_factory=list)
    counts_tokens: bool = True

    async def generate_content_async(self, llm_request, stream=False):
        self.requests.append(
            {
                "contents": [content.model_copy(deep=True) for content in llm_request.contents],
                "instruction": llm_request.config.system_instruction,
                "tools": sorted(llm_request.tools_dict),
            }
        )
        prompt = "".join(each.model_dump_json(exclude_none=True) for each in llm_request.contents)
        usage = types.GenerateContentResponseUsageMetadata(
            prompt_token_count=len(prompt) // 4, candidates_token_count=5
        )
        yield LlmResponse(
            content=types.Content(role="model", parts=[self.script(llm_request)]),
            usage_metadata=usage if self.counts_tokens else None,
        )

    @property
    def prompt(self):
        return texts(self.requests[-1]["contents"])


def summarizing_model():
    model = Model()
    model.script = lambda _: types.Part(text=f"summary {len(model.requests)}")
    return model


def note(key: str, value: str, tool_context) -> dict:
    """Sets a state key."""
    tool_context.state[key] = value
    return {"noted": {"key": key}}


async def save(name: str, text: str, tool_context) -> dict:
    """Saves an artifact."""
    tool_context.state[name] = text
    await tool_context.save_artifact(name, types.Part(text=text))
    return {"saved": name}


def assistant(model, *tools, name="assistant", **fields):
    fields.setdefault("instruction", "Serve the tenant {tenant?}.")
    return LlmAgent(name=name, model=model, tools=[note, save, *tools], **fields)


class Chat:
    """One session of one app."""

    def __init__(self, service, root=None, *plugins, resumable=False, app=None, **fields):
        self.app = app or App(
            name=APP,
            root_agent=root,
            plugins=list(plugins),
            resumability_config=ResumabilityConfig(is_resumable=resumable),
            **fields,
        )
        self.artifacts = InMemoryArtifactService()
        self.events = []
        self.use(service)

    def use(self, service):
        self.service = service
        self.runner = Runner(
            app=self.app,
            session_service=service,
            artifact_service=self.artifacts,
            auto_create_session=True,
        )

    def run(self, content=None, session_id=SESSION, **how):
        content = message(content) if isinstance(content, str) else content
        return self.runner.run_async(
            user_id=USER, session_id=session_id, new_message=content, **how
        )

    async def say(self, content=None, **how):
        begin = len(self.events)
        async for each in self.run(content, **how):
            self.events.append(each)
        return self.events[begin:]

    async def chatter(self, turns, **how):
        """Turns of four events each."""
        for _ in range(turns):
            await self.say(f"note key=turn value={len(self.events)}", **how)

    async def rewind(self, invocation):
        await self.runner.rewind_async(
            user_id=USER, session_id=SESSION, rewind_before_invocation_id=invocation
        )

    async def session(self):
        return await self.service.get_session(**WHERE)

    async def artifact(self, name):
        part = await self.artifacts.load_artifact(**WHERE, filename=name)
        return part.text if part else None

    def last_call(self, name):
        calls = [call for each in self.events for call in each.get_function_calls()]
        return [call for call in calls if call.name == name][-1]
