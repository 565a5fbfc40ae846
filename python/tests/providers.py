"""Stand-ins for OpenAI's two APIs, Anthropic's and Gemini's. Each refuses what that one documents.

The `check_…` functions hold the rules. `Provider` serves them to the real clients, on loopback.
"""

import base64
import collections
import hashlib
import http.server
import itertools
import json
import re
import threading
from dataclasses import dataclass


class RefusalError(Exception):
    pass


def require(is_met, rule):
    if not is_met:
        raise RefusalError(rule)


def check_chat(messages):
    """Each call is answered before anything else is said."""
    awaited = []
    for message in messages:
        if message["role"] == "tool":
            require(message["tool_call_id"] in awaited, "a tool's message must answer a call")
            awaited.remove(message["tool_call_id"])
            continue
        require(not awaited, "each of a message's tool_calls must be followed by its result")
        require(message.get("tool_calls") != [], "tool_calls must not be empty")
        awaited = [call["id"] for call in message.get("tool_calls") or ()]
        require(all(awaited) and len(set(awaited)) == len(awaited), "a call needs its own id")
        require(awaited or message.get("content") is not None, "a message needs content")
    require(not awaited, "the last calls have no results")


def check_responses(items):
    """Calls and outputs pair up, and reasoning stays with what it led to."""
    made, answered = set(), set()
    for item, following in itertools.zip_longest(items, items[1:], fillvalue={}):
        kind = item.get("type") or "message"
        if kind.endswith("_call"):
            require(item["call_id"] not in made, "a call's id is repeated")
            made.add(item["call_id"])
        elif kind.endswith("_call_output"):
            require(item["call_id"] in made - answered, "no call was found for an output")
            answered.add(item["call_id"])
        elif kind == "reasoning":
            require(following.get("id"), "reasoning was given without its following item")
    require(made == answered, "no output was found for a call")


def _blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _signature(body, messages):
    """Thinking is bound to the instructions, the tools and all before it, earlier thinking too."""
    blocks = [
        (message["role"], {name: it for name, it in block.items() if name != "cache_control"})
        for message in messages
        for block in _blocks(message)
    ]
    bound = json.dumps([body.get("system"), body.get("tools"), blocks], sort_keys=True)
    return hashlib.sha256(bound.encode()).hexdigest()


def check_anthropic(messages, body=None):
    """With the request's `body`, it checks the thinking too."""
    ids, awaited, hosted = set(), {}, set()
    require(messages and messages[0]["role"] == "user", "the first message must be the user's")
    for at, message in enumerate(messages):
        blocks = _blocks(message)
        require(blocks, "a message must have content")
        require(blocks[-1]["type"] != "thinking", "a message's last block cannot be thinking")
        for block in blocks:
            if block["type"] == "tool_result":
                call = awaited.pop(block["tool_use_id"], None)
                require(call, "a tool_result must answer a tool_use of the message before")
                toolsets = (it.get("toolset_name") for it in (call, block))
                require(len(set(toolsets)) == 1, "a result must name its call's toolset")
            elif message["role"] == "user":
                require(not awaited, "each tool_use must have its tool_result right after it")
                require(not hosted, "a server_tool_use has no result")
            if block["type"] == "text":
                require(block["text"].strip(), "a text must not be blank")
            elif block["type"] == "tool_use":
                is_valid = re.fullmatch(r"[\w-]+", block["id"]) and block["id"] not in ids
                require(is_valid, "the ids of tool_use must be unique, and plain")
                ids.add(block["id"])
                awaited[block["id"]] = block
            elif block["type"] == "server_tool_use":
                hosted.add(block["id"])
            elif block["type"].endswith("_tool_result"):
                hosted.discard(block["tool_use_id"])
            elif block["type"] == "thinking" and body:
                is_bound = block["signature"] == _signature(body, messages[:at])
                require(is_bound, "the thinking block is bound to a different conversation")
    require(not awaited, "the last tool_use has no result")
    require(hosted or messages[-1]["role"] == "user", "the last message must be the user's")


def check_gemini(contents, *, is_signed=False):
    """With `is_signed`, each step of the running turn needs the signature of its first call."""
    awaited, unsigned, last_role = [], False, None
    for content in contents:
        parts = content.get("parts")
        require(parts, "a content must have parts")
        results = [it["functionResponse"]["name"] for it in parts if "functionResponse" in it]
        require(sorted(results) == sorted(awaited), "each call needs one response, right after it")
        calls = [it for it in parts if "functionCall" in it]
        require(not calls or last_role, "a call must come after a user's turn or a response")
        unsigned &= bool(results) or content["role"] != "user"
        unsigned |= bool(calls) and "thoughtSignature" not in calls[0]
        awaited, last_role = [it["functionCall"]["name"] for it in calls], content["role"]
    require(not awaited, "the last calls have no responses")
    require(not (is_signed and unsigned), "a function call is missing a thought_signature")


@dataclass
class Step:
    """One response: its calls, each a tool and its arguments, or else its words."""

    calls: tuple = ()
    text: str = "Done."
    is_cut_off: bool = False


class Provider(http.server.ThreadingHTTPServer):
    """It gives the steps of its `script`, and then words. It counts four bytes as a token."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.window, self.reuses_ids, self.counts_digits = 128_000, False, False
        self.script = collections.deque()
        self.accepted, self.refused = [], []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def last(self):
        """The last request that was accepted, as text."""
        return json.dumps(self.accepted[-1], ensure_ascii=False)

    def step_for(self, body):
        return self.script.popleft() if self.script else Step()

    def answer(self, path, body):
        api = next(it for end, it in _APIS.items() if end in path)
        text = json.dumps(body, ensure_ascii=False)
        digits = sum(map(text.count, "0123456789")) if self.counts_digits else 0
        tokens = (len(text.encode()) - digits) // 4 + digits
        try:
            require(tokens <= self.window, api.too_long.format(tokens, self.window))
            api.check(body)
        except RefusalError as refusal:
            self.refused.append(str(refusal))
            error = {"message": str(refusal), "type": "invalid_request_error", "code": 400}
            return 400, {"type": "error", "error": error}
        self.accepted.append(body)
        step, number = self.step_for(body), len(self.accepted)
        ids = (f"call_{0 if self.reuses_ids else f'{number}_{at}'}" for at in itertools.count())
        calls = [(id, *call) for id, call in zip(ids, step.calls, strict=False)]
        return 200, api.respond(body, step, calls, number, tokens)


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, answer = self.server.answer(self.path, body)
        self.send_response(status)
        is_streamed = status == 200 and body.get("stream")
        text = (_Chat.stream(answer) if is_streamed else json.dumps(answer)).encode()
        self.send_header("content-type", "text/event-stream" if is_streamed else "application/json")
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *_):
        pass


class _Chat:
    too_long = "Your messages resulted in {} tokens. This model's maximum context length is {}."

    def check(self, body):
        check_chat(body["messages"])

    def respond(self, body, step, calls, number, tokens):
        message = {"role": "assistant", "content": None if calls else step.text}
        functions = ((id, {"name": tool, "arguments": json.dumps(it)}) for id, tool, it in calls)
        if made := [{"id": id, "type": "function", "function": it} for id, it in functions]:
            message["tool_calls"] = made
        reason = "length" if step.is_cut_off else "tool_calls" if calls else "stop"
        return {
            **{"id": f"c{number}", "object": "chat.completion", "created": 1, "model": "m"},
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {"prompt_tokens": tokens, "completion_tokens": 9, "total_tokens": tokens + 9},
        }

    @staticmethod
    def stream(completion):
        [choice], completion["object"] = completion["choices"], "chat.completion.chunk"
        delta = choice["delta"] = choice.pop("message")
        for index, call in enumerate(delta.get("tool_calls", ())):
            call["index"] = index
        return f"data: {json.dumps(completion)}\n\ndata: [DONE]\n\n"


class _Responses:
    too_long = "Your input exceeds the context window of this model ({} > {})."

    def check(self, body):
        check_responses(body["input"])

    def respond(self, body, step, calls, number, tokens):
        text = {"type": "output_text", "text": step.text, "annotations": []}
        output = [
            {"type": "function_call", "call_id": id, "name": tool, "arguments": json.dumps(given)}
            for id, tool, given in calls
        ] or [{"type": "message", "role": "assistant", "status": "completed", "content": [text]}]
        output.insert(0, {"type": "reasoning", "summary": []})
        usage = {"input_tokens": tokens, "output_tokens": 9, "total_tokens": tokens + 9}
        details = {"cached_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}
        return {
            **{"id": f"r{number}", "object": "response", "created_at": 1, "model": "m"},
            "status": "incomplete" if step.is_cut_off else "completed",
            "output": [{"id": f"i{number}_{at}", **it} for at, it in enumerate(output)],
            "usage": {**usage, "input_tokens_details": details, "output_tokens_details": details},
        }


class _Anthropic:
    too_long = "prompt is too long: {} tokens > {} maximum"

    def check(self, body):
        check_anthropic(body["messages"], body)

    def respond(self, body, step, calls, number, tokens):
        signature = _signature(body, body["messages"])
        uses = [{"type": "tool_use", "id": id, "name": tool, "input": it} for id, tool, it in calls]
        said = uses or [{"type": "text", "text": step.text}]
        return {
            **{"id": f"m{number}", "type": "message", "role": "assistant", "model": "m"},
            "content": [{"type": "thinking", "thinking": "Hm.", "signature": signature}, *said],
            "stop_reason": "max_tokens" if step.is_cut_off else "tool_use" if uses else "end_turn",
            "usage": {"input_tokens": tokens, "output_tokens": 9},
        }


class _Gemini:
    too_long = "The input token count ({}) exceeds the maximum number of tokens allowed ({})."

    def check(self, body):
        check_gemini(body["contents"], is_signed=True)

    def respond(self, body, step, calls, number, tokens):
        parts = [{"functionCall": {"name": tool, "args": given}} for _, tool, given in calls]
        parts = parts or [{"text": step.text}]
        parts[0]["thoughtSignature"] = base64.b64encode(b"signed").decode()
        reason = "MAX_TOKENS" if step.is_cut_off else "STOP"
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}],
            "usageMetadata": {"promptTokenCount": tokens, "candidatesTokenCount": 9},
        }


_APIS = {
    "/chat/completions": _Chat(),
    "/responses": _Responses(),
    "/messages": _Anthropic(),
    ":generateContent": _Gemini(),
}
