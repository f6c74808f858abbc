"""A Messages server that replies from a script. It signs thinking, and keeps a prompt cache."""

import json
import re

from harness.models import strict
from harness.models.chat_completions import Reply, halves
from harness.models.protocol_server import ProtocolServer, Sent, fingerprint, named_events
from harness.models.strict import require
from harness.server import Response

THINKING = ("thinking", "redacted_thinking")
LOOK_BACK = 20
STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}


def anthropic_error(status: int, kind: str, message: str, **members) -> Response:
    body = {"type": "error", "error": {"type": kind, "message": message, **members}}
    return Response(json.dumps(body), status, {"retry-after-ms": "1"})


def of_type(message: dict, *kinds: str) -> list[dict]:
    return [block for block in message["content"] if block["type"] in kinds]


def blocks_of(request: dict) -> list[dict]:
    """In the order of the cache's prefix."""
    said = [block for message in request["messages"] for block in message["content"]]
    return request.get("tools", []) + request.get("system", []) + said


def unmarked(block: dict) -> dict:
    return {key: value for key, value in block.items() if key != "cache_control"}


def sign(before: list[dict], thought: str) -> str:
    return "signed-" + fingerprint([list(map(unmarked, before)), thought])


def check_blocks(request: dict):
    blocks = blocks_of(request)
    markers = [block for block in [*blocks, request] if "cache_control" in block]
    require(len(markers) <= 4, "a request has at most four cache markers")
    for block in blocks:
        require(block.get("type") != "text" or block["text"].strip(), "a text block is blank")
    if "tools" in request:
        strict.check_tools([{"function": tool} for tool in request["tools"]])
    for tool in request.get("tools", []):
        schema = tool["input_schema"]
        require(schema["type"] == "object", "a tool takes an object")
        require(not {"oneOf", "anyOf", "allOf"} & schema.keys(), "a schema has a combinator on top")


def check_messages(messages: list[dict]):
    roles = [message["role"] for message in messages]
    require(roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], "roles must alternate")
    seen, unanswered = set(), []
    for message in messages:
        content = message["content"]
        require(content, "a message is empty")
        require(content[-1]["type"] not in THINKING, "a message cannot end in thinking")
        results = of_type(message, "tool_result")
        require(content[: len(results)] == results, "results must come first")
        require([each["tool_use_id"] for each in results] == unanswered, "results must match calls")
        unanswered = [each["id"] for each in of_type(message, "tool_use")]
        for made in of_type(message, "tool_use"):
            require(re.fullmatch(r"[\w-]+", made["id"], re.ASCII), f"{made['id']} is no valid id")
            require(made["id"] not in seen, "the ids of calls must differ")
            require(strict.NAME.fullmatch(made["name"]), f"{made['name']} is no valid name")
            seen.add(made["id"])


def check_thinking_budget(request: dict):
    if request.get("thinking", {}).get("type") != "enabled":
        return
    budget = request["thinking"]["budget_tokens"]
    require(1024 <= budget < request["max_tokens"], "the budget must be below max_tokens")
    opening = None
    for reply in request["messages"][1::2]:
        opening = (opening or reply) if of_type(reply, "tool_use") else None
    starts = opening is None or opening["content"][0]["type"] in THINKING
    require(starts, "the turn in progress must start with thinking")


def events_of(message: dict) -> list[dict]:
    usage = message["usage"] | {"output_tokens": 1}
    start = message | {"content": [], "stop_reason": None, "usage": usage}
    events = [{"type": "message_start", "message": start}, {"type": "ping"}]
    for index, block in enumerate(message["content"]):
        opening, deltas = dict(block), []
        for field in ("text", "thinking", "signature"):
            if field in block:
                opening[field] = ""
                deltas += [{"type": f"{field}_delta", field: half} for half in halves(block[field])]
        if "input" in block:
            opening["input"] = {}
            text = json.dumps(block["input"]) if block["input"] else ""
            deltas += [{"type": "input_json_delta", "partial_json": half} for half in halves(text)]
        events.append({"type": "content_block_start", "index": index, "content_block": opening})
        events += [{"type": "content_block_delta", "index": index, "delta": one} for one in deltas]
        events.append({"type": "content_block_stop", "index": index})
    usage = {"input_tokens": None, "output_tokens": message["usage"]["output_tokens"]}
    ending = {"stop_reason": message["stop_reason"]}
    return [
        *events,
        {"type": "message_delta", "delta": ending, "usage": usage},
        {"type": "message_stop"},
    ]


class AnthropicModel(ProtocolServer):
    """A Reply's field `blocks` gives all of its content; the server adds signatures and ids."""

    provider = "anthropic"
    path = "/v1/messages"

    def __init__(self):
        super().__init__()
        self.cache: set[str] = set()
        self.cached: list[int] = []  # How many blocks of each request were read from the cache.
        self.usages: list[dict] = []
        self.contents: list[list[dict]] = []
        self.salt = ""  # Changing it voids every signature.

    def check(self, sent: Sent) -> Response | None:
        require(sent.post.headers["anthropic-version"], "anthropic-version is required")
        check_blocks(sent.json)
        check_messages(sent.json["messages"])
        check_thinking_budget(sent.json)
        blocks = blocks_of(sent.json)
        for index, block in enumerate(blocks):
            signature = block.get("signature")
            if signature not in (None, sign(blocks[:index], self.salt + block.get("thinking", ""))):
                text = "Invalid `signature`: the block is bound to a different conversation."
                return anthropic_error(400, "invalid_request_error", text)
        return None

    def use_cache(self, request: dict) -> dict:
        """Returns the usage, at four characters a token."""
        blocks = blocks_of(request)
        plain = list(map(unmarked, blocks))
        marks = [index + 1 for index, block in enumerate(blocks) if "cache_control" in block]
        near = {end for mark in marks for end in range(max(mark - LOOK_BACK, 0) + 1, mark + 1)}
        read = max((end for end in near if fingerprint(plain[:end]) in self.cache), default=0)
        self.cache |= {fingerprint(plain[:mark]) for mark in marks}
        self.cached.append(read)
        sizes = [len(json.dumps(block)) // 4 for block in plain]
        written = max(marks, default=0)
        return {
            "cache_read_input_tokens": sum(sizes[:read]),
            "cache_creation_input_tokens": sum(sizes[read:written]),
            "input_tokens": sum(sizes[written:]) + 3,
            "output_tokens": 10,
        }

    def content_of(self, request: dict, reply: Reply) -> list[dict]:
        blocks = list(reply.fields.get("blocks", []))
        if "thinking" in reply.fields:
            blocks.append({"type": "thinking", "thinking": reply.fields["thinking"]})
        if reply.text:
            blocks.append({"type": "text", "text": reply.text})
        for made in reply.calls:
            name, arguments = made["function"]["name"], json.loads(made["function"]["arguments"])
            blocks.append({"type": "tool_use", "name": name, "input": arguments})
        content = []
        for block in blocks:
            added = {"id": self.new_id("toolu")} if block["type"] == "tool_use" else {}
            if block["type"] == "thinking":
                before = blocks_of(request) + content
                added = {"signature": sign(before, self.salt + block["thinking"])}
            content.append(added | block)
        return content

    def render(self, request: dict, reply: Reply) -> Response:
        self.usages.append(self.use_cache(request))
        self.contents.append(self.content_of(request, reply))
        message = {
            "type": "message",
            "role": "assistant",
            "content": self.contents[-1],
            "stop_reason": STOP_REASONS.get(reply.finish_reason, reply.finish_reason),
            "usage": self.usages[-1],
        }
        if request.get("stream"):
            return named_events(events_of(message))
        return Response(json.dumps(message), headers={"Content-Type": "application/json"})
