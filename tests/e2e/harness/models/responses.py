"""A Responses server that replies from a script, and stores nothing that a request could name."""

import json

from harness.models import strict
from harness.models.chat_completions import Reply, error, halves
from harness.models.protocol_server import ProtocolServer, Sent, fingerprint, named_events
from harness.models.strict import require
from harness.server import Response

USAGE = {
    "input_tokens": 100,
    "input_tokens_details": {"cached_tokens": 40, "cache_write_tokens": 20},
    "output_tokens": 10,
}
REASONS = {"length": "max_output_tokens", "content_filter": "content_filter"}


def message(text: str, phase: str) -> dict:
    content = [{"type": "output_text", "text": text, "annotations": []}]
    fields = {"role": "assistant", "status": "completed", "content": content, "phase": phase}
    return {"type": "message", **fields}


def check_calls(items: list[dict]):
    seen, unanswered = set(), []
    for item in items:
        if item["type"] == "function_call":
            require(0 < len(item["call_id"]) <= 64, "a call_id has 1 to 64 characters")
            require(item["call_id"] not in seen, "the ids of calls must differ")
            require(strict.NAME.fullmatch(item["name"]), f"{item['name']} is no valid name")
            seen.add(item["call_id"])
            unanswered.append(item["call_id"])
        elif item["type"] == "function_call_output":
            require(item["call_id"] in unanswered, "an output has no call")
            unanswered.remove(item["call_id"])
        elif item.get("role") == "user":
            require(not unanswered, "a call has no output")
    require(not unanswered, "a call has no output")


def events_of(response: dict) -> list[dict]:
    events = [{"type": "response.created", "response": {"output": [], "error": None}}]
    for index, item in enumerate(response["output"]):
        begun = item | ({"encrypted_content": "partial"} if item["type"] == "reasoning" else {})
        events.append({"type": "response.output_item.added", "output_index": index, "item": begun})
        text = "".join(part.get("text", "") for part in item.get("content", []))
        events += [{"type": "response.output_text.delta", "delta": half} for half in halves(text)]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    return [*events, {"type": f"response.{response['status']}", "response": response}]


class ResponsesModel(ProtocolServer):
    """A Reply's field `items` is output that comes after its reasoning and before its text."""

    provider = "openai-responses"
    path = "/v1/responses"

    def __init__(self):
        super().__init__()
        self.outputs: list[list[dict]] = []
        self.salt = ""  # Changing it voids all encrypted reasoning.

    def encrypt(self, reasoning_id: str) -> str:
        return "encrypted-" + fingerprint([self.salt, reasoning_id])

    def check_pairs(self, items: list[dict]):
        """Reasoning and the items that came with it go back together."""
        ids = [item.get("id") for item in items]
        issued = [[item["id"] for item in output] for output in self.outputs]
        for index, given in enumerate(ids):
            if given is None:
                continue
            siblings = next((each for each in issued if given in each), None)
            require(siblings, f"{given} is not an item of this server")
            if given.startswith("rs_"):
                following = siblings[siblings.index(given) + 1 :][:1]
                require(following == ids[index + 1 : index + 2] != [], f"nothing follows {given}")
            elif siblings[0].startswith("rs_"):
                require(siblings[0] in ids, f"{given} lacks its reasoning")

    def check(self, sent: Sent) -> Response | None:
        request, items = sent.json, sent.json["input"]
        require(request["store"] is False, "this server stores nothing")
        require(request.get("max_output_tokens", 16) >= 16, "max_output_tokens is at least 16")
        for tool in request.get("tools", []):
            schema = tool["parameters"]
            require(schema["type"] == "object" and "properties" in schema, "a schema is no object")
            require(not {"oneOf", "anyOf", "allOf", "enum", "not"} & schema.keys(), "a bad schema")
            require(tool["strict"] is False, "a strict schema must require every property")
        check_calls(items)
        self.check_pairs(items)
        reasoning = [item for item in items if item["type"] == "reasoning"]
        if any(item["encrypted_content"] != self.encrypt(item["id"]) for item in reasoning):
            return error(400, "It could not be verified.", "invalid_encrypted_content")
        return None

    def output_of(self, reply: Reply) -> list[dict]:
        output = []
        if "thinking" in reply.fields:
            made = self.new_id("rs")
            summary = [{"type": "summary_text", "text": reply.fields["thinking"]}]
            fields = {"id": made, "summary": summary, "encrypted_content": self.encrypt(made)}
            output.append({"type": "reasoning", **fields})
        said = list(reply.fields.get("items", []))
        if reply.text:
            said.append(message(reply.text, "commentary" if reply.calls else "final_answer"))
        output += [item | {"id": self.new_id("msg")} for item in said]
        for made in reply.calls:
            call_id = self.new_id("call") if made["id"] == "call_0" else made["id"]
            ids = {"id": self.new_id("fc"), "call_id": call_id}
            output.append({"type": "function_call", **ids, **made["function"]})
        return output

    def render(self, request: dict, reply: Reply) -> Response:
        self.outputs.append(self.output_of(reply))
        reason = REASONS.get(reply.finish_reason)
        response = {
            "object": "response",
            "status": "incomplete" if reason else "completed",
            "incomplete_details": {"reason": reason} if reason else None,
            "error": None,
            "output": self.outputs[-1],
            "usage": USAGE,
        }
        if request.get("stream"):
            return named_events(events_of(response))
        return Response(json.dumps(response), headers={"Content-Type": "application/json"})
