"""What real services send, and what has to come of it. The next oddity is a new row.

A row is a transcript: the server's replies in order, of which the session must use every one.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

import pytest

from harness import Reply, Response, call, chunk, error, stream
from harness.models.anthropic import anthropic_error
from harness.models.chat_completions import DONE
from harness.models.protocol_server import named_events
from harness.models.responses import message

ORDER = {
    "type": "object",
    "properties": {
        "count": {"type": "integer"},
        "note": {"type": "string"},
        "sizes": {"type": "array", "items": {"type": "string"}},
        "extras": {"type": "object"},
    },
}
ONE, TWO = {"count": 1}, {"count": 2}
BOTH = call("order", **ONE) + call("order", **TWO)
HALF = "It is safe to delete the backups"
SIGNED = {"google": {"thought_signature": "signed"}}
UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
MARKER = {"type": "ephemeral"}


@dataclass
class Row:
    replies: list
    answer: str = "Done."
    fails: str = ""  # A part of the reason, if the session is to fail.
    ran: list[dict] = field(default_factory=list)  # The arguments of each call that runs.
    server: str = "model"
    model: dict = field(default_factory=dict)
    parameters: dict = field(default_factory=lambda: ORDER)
    usage: dict = field(default_factory=dict)
    sent: Callable[[dict], object] = lambda _: None  # Picks from the last request
    expected: object = None  # what must equal this.


def body(status: int = 200, **members) -> Response:
    return Response(json.dumps(members), status, {"retry-after-ms": "1"})


def at_once(response: Response) -> Response:
    response.headers["retry-after-ms"] = "1"
    return response


def ended(reason: str | None, text: str = HALF, **members) -> Response:
    return at_once(
        stream(
            chunk(content=text),
            {"choices": [{"delta": {}, "finish_reason": reason, **members}]},
            DONE,
        )
    )


def claude_says(reason: str | None, *blocks: dict, **members) -> Response:
    return body(type="message", content=blocks or [text(HALF)], stop_reason=reason, **members)


def text(words: str) -> dict:
    return {"type": "text", "text": words}


def use(number: int) -> dict:
    return {
        "type": "tool_use",
        "id": f"toolu_{number}",
        "name": "order",
        "input": {"count": number},
    }


def thinking(words: str, **members) -> dict:
    return {"type": "thinking", "thinking": [text(words)], **members}


def named(reply: Reply, **members) -> Reply:
    reply.calls[0] |= members
    return reply


def tried_again(first: Response, server: str = "model", **keys) -> Row:
    return Row([first, "Done."], server=server, **keys)


def written(words: str, *ran: dict) -> Row:
    return Row([words, "Done."], ran=list(ran))


def only_words(words: str) -> Row:
    return Row([words], answer=words)


def decoded(arguments: str, meant: dict) -> Row:
    return Row([call("order", arguments), "Done."], ran=[meant])


def order_tool(request: dict) -> dict:
    return request["tools"][0]["function"]


def counted(**usage) -> Response:
    return Reply("Done.").streamed(usage)


ENDINGS = {
    "Z.ai: network_error": tried_again(ended("network_error")),
    "DeepSeek: insufficient_system_resource": tried_again(ended("insufficient_system_resource")),
    "DeepSeek: aborted": tried_again(ended("aborted")),
    "Gemini: a malformed call": tried_again(ended("function_call_filter: MALFORMED_FUNCTION_CALL")),
    "a reason that nobody knows": tried_again(ended("solar_flare")),
    "a gateway ends a broken stream": tried_again(ended(None)),
    "a call that is announced and lost": tried_again(ended("tool_calls", "Let me order.")),
    "a lost call after a bracket": tried_again(ended("tool_calls", "See [1]. Let me order.")),
    "calls before a bad ending": tried_again(at_once((BOTH + Reply(finish="aborted")).whole())),
    "bad endings until the retries run out": Row([ended("solar_flare")] * 2, fails="solar_flare"),
    "Together: eos": Row([ended("eos", "Done.")]),
    "a server that gives no reasons": Row([body(choices=[{"message": {"content": "Done."}}])]),
    "Anthropic: pause_turn": tried_again(claude_says("pause_turn"), "claude"),
    "Anthropic: server_timeout": tried_again(claude_says("server_timeout", use(1)), "claude"),
    "Responses: only commentary": tried_again(
        Reply(fields={"items": [message(HALF, "commentary")]}), "gpt"
    ),
    "Responses: a deadline": tried_again(
        body(
            status=200,
            output=[message(HALF, "final_answer")],
            incomplete_details={"reason": "reasoning_deadline_exceeded"},
        ),
        "gpt",
    ),
}

STOP = {"code": "misalignment_policy_violation", "message": "It was stopped."}
REFUSALS = {
    "a filter, after calls": Row([BOTH + Reply(finish="content_filter")], fails="content_filter"),
    "the model, beside calls": Row(
        [BOTH + Reply(fields={"refusal": "I cannot."})], fails="I cannot."
    ),
    "Gemini: recitation": Row([ended("content_filter: RECITATION")], fails="RECITATION"),
    "OpenRouter: the provider's own reason": Row(
        [ended("content_filter", native_finish_reason="SPII")], fails="SPII"
    ),
    "Anthropic: refusal": Row(
        [
            claude_says(
                "refusal",
                use(1),
                use(2),
                stop_details={"category": "cyber", "explanation": "An exploit."},
            )
        ],
        fails="cyber: An exploit.",
        server="claude",
    ),
    "Anthropic: schema_enforcement_failed": Row(
        [claude_says("schema_enforcement_failed", use(1), use(2))],
        fails="schema_enforcement_failed",
        server="claude",
    ),
    "Responses: a filter": Row(
        [BOTH + Reply(finish="content_filter")], fails="content_filter", server="gpt"
    ),
    "OpenAI: a policy stop in a stream": Row([stream({"error": STOP})], fails="It was stopped."),
    "Responses: a policy stop": Row(
        [
            named_events(
                [
                    {
                        "type": "response.failed",
                        "response": {"error": {"code": "bio_policy", "message": "No."}},
                    }
                ]
            )
        ],
        fails="bio_policy",
        server="gpt",
    ),
    "a policy stop that asks for a retry": Row(
        [Response(json.dumps({"error": STOP}), 503, {"x-should-retry": "true"})],
        fails="It was stopped.",
    ),
    "Azure: a filtered prompt": Row(
        [error(400, "It was filtered.", "content_filter")], fails="It was filtered."
    ),
}

UPSTREAM = {"raw": json.dumps({"error": {"message": "The region is closed."}})}
ERRORS = {
    "Groq: a call that does not parse": tried_again(error(400, "Adjust it.", "tool_use_failed")),
    "Groq: a sample that speaks of limits": tried_again(
        body(400, error={"message": "Failed.", "failed_generation": "maximum context length is 5"})
    ),
    "Groq: out of capacity in a stream": tried_again(
        at_once(stream(chunk("stop", content=HALF) | {"x_groq": {"error": "over_capacity"}}, DONE))
    ),
    "llama.cpp: a call that does not parse": tried_again(
        error(500, "Failed to parse tool call arguments as JSON")
    ),
    "DashScope: a throttle": tried_again(
        error(429, "Allocated quota exceeded.", "insufficient_quota"), model={"dialect": "qwen"}
    ),
    "a quota that is named after tokens": tried_again(
        error(429, "Quota exceeded for metric 'input token count per minute'.")
    ),
    "an error in a stream with a number that is no status": tried_again(
        at_once(stream({"error": {"code": 1302, "message": "Too many requests at once."}}))
    ),
    "OpenRouter: the cause": Row(
        [body(400, error={"message": "Provider returned error", "metadata": UPSTREAM})],
        fails="The region is closed.",
    ),
    "Anthropic: a small request that is invalid": Row(
        [anthropic_error(400, "invalid_request_error", "Odd.")], fails="Odd.", server="claude"
    ),
}

JSON_CALL = '{"name": "order", "arguments": {"count": 1}}'
EXPLAINED = f"<tool_call>{JSON_CALL}</tool_call>\n\nSo sähe eine Bestellung aus."
IN_THE_TEXT = {
    "a think block": Row(["<think>\nMaybe. No.\n</think>\n\nDone."]),
    "a think block that the template opened": Row(["Maybe. No.\n</think>\n\nDone."]),
    "a think block that never ends": Row(["<think>\nMaybe.", "Done."]),
    "a call that is only thought of": Row(
        [f"<think>\n<tool_call>{JSON_CALL}</tool_call>\n</think>Done."]
    ),
    "a think block on Anthropic's protocol": Row(["<think>Hm.</think>Done."], server="claude"),
    "a think block on Responses": Row(["<think>Hm.</think>Done."], server="gpt"),
    "a think tag in an answer": only_words("Models write <think>this</think> first."),
    "Hermes": written(f"<think>\n\n</think>\n<tool_call>\n{JSON_CALL}\n</tool_call>", ONE),
    "GLM: no line end after the template's block": written(
        f"I must order.</think><tool_call>{JSON_CALL}</tool_call>", ONE
    ),
    "SmolLM3: words after the call": Row(
        [f"{JSON_CALL} \n\nI will now place the order.", JSON_CALL, "Done."], ran=[ONE]
    ),
    "an example that is then put in a code block": Row(
        [EXPLAINED, f"```\n{JSON_CALL}\n```"], answer=f"```\n{JSON_CALL}\n```"
    ),
    "a call that is explained in German": Row([EXPLAINED, EXPLAINED], answer=EXPLAINED),
    "Qwen's coder": written(
        "<function=order>\n<parameter=count>\n1\n</parameter>\n<parameter=note>\n2\n</parameter>\n</function>\n</tool_call>",
        {"count": 1, "note": "2"},
    ),
    "a call as text on Anthropic's protocol": Row([JSON_CALL, "Done."], ran=[ONE], server="claude"),
    "a call as text on Responses": Row([JSON_CALL, "Done."], ran=[ONE], server="gpt"),
    "a call that is explained": only_words(f"A call looks like this:\n\n```json\n{JSON_CALL}\n```"),
    "a call that does not parse": Row(
        ['<tool_call>{"name": "order", "arguments": {"count": 1 2}}</tool_call>', "Done."],
        sent=lambda request: "valid JSON" in request["messages"][-1]["content"],
        expected=True,
    ),
    "a number as a string": decoded('{"count": "3", "note": "4"}', {"count": 3, "note": "4"}),
    "a list as a string": decoded('{"sizes": "[\\"7\\"]"}', {"sizes": ["7"]}),
    "all arguments as a string": decoded(json.dumps('{"count": "3"}'), {"count": 3}),
    "a string that spells no number": Row([call("order", count="three"), "Done."]),
    "decoded arguments go back as they came": Row(
        [call("order", count="1"), "Done."],
        ran=[ONE],
        server="claude",
        sent=lambda request: request["messages"][1]["content"][0]["input"],
        expected={"count": "1"},
    ),
}

COMPACTION = {"type": "compaction", "input_tokens": 900, "output_tokens": 80}
USAGES = {
    "Gemini and xAI: reasoning only in the total": Row(
        [counted(prompt_tokens=1000, completion_tokens=100, total_tokens=10100)],
        usage={"input_tokens": 1000, "output_tokens": 9100},
    ),
    "OpenAI: reasoning in the output": Row(
        [
            counted(
                prompt_tokens=10,
                completion_tokens=90,
                total_tokens=100,
                completion_tokens_details={"reasoning_tokens": 80},
            )
        ],
        usage={"output_tokens": 90},
    ),
    "Groq: usage in a field of its own": Row(
        [
            stream(
                chunk("stop", content="Done.") | {"x_groq": {"usage": {"prompt_tokens": 70}}}, DONE
            )
        ],
        usage={"input_tokens": 70},
    ),
    "Kimi: usage in the choice": Row(
        [ended("stop", "Done.", usage={"prompt_tokens": 70, "cached_tokens": 60})],
        usage={"cached_tokens": 60},
    ),
    "Anthropic: compaction": Row(
        [
            claude_says(
                "end_turn",
                text("Done."),
                usage={"input_tokens": 9, "output_tokens": 2, "iterations": [COMPACTION]},
            )
        ],
        usage={"input_tokens": 909, "output_tokens": 82},
        server="claude",
    ),
}

DETAILS = {"reasoning_details": [{"type": "reasoning.encrypted", "id": "tool00001", "data": "x"}]}
GEMINI, MISTRAL = {"dialect": "gemini"}, {"dialect": "mistral"}
CLAUDE_ROUTED = {"dialect": "openrouter", "name": "anthropic/claude"}
REQUESTS = {
    "OpenRouter: reasoning names its call": Row(
        [named(call("order", **ONE), id="tool00001") + Reply(fields=DETAILS), "Done."],
        ran=[ONE],
        model={"dialect": "openrouter"},
        sent=lambda request: request["messages"][-1]["tool_call_id"],
        expected="tool00001",
    ),
    "OpenRouter: Claude's cache": Row(
        [call("order", **ONE), "Done."],
        ran=[ONE],
        model=CLAUDE_ROUTED,
        sent=lambda request: [
            (each["role"], each["content"][-1]["cache_control"])
            for each in request["messages"]
            if isinstance(each["content"], list)
        ],
        expected=[("system", MARKER), ("tool", MARKER)],
    ),
    "OpenRouter: alternatives at the top of a schema": Row(
        ["Done."],
        model=CLAUDE_ROUTED,
        parameters={"type": "object", "anyOf": [ORDER, {"required": ["note"]}]},
        sent=lambda request: order_tool(request)["parameters"],
        expected=ORDER,
    ),
    "Gemini: a call of its own without a signature": Row(
        [BOTH, "Done."],
        ran=[ONE, TWO],
        model=GEMINI,
        sent=lambda request: [
            made.get("extra_content") for made in request["messages"][2]["tool_calls"]
        ],
        expected=[UNSIGNED, None],
    ),
    "Gemini: a corrupted signature": Row(
        [
            named(call("order", **ONE), extra_content=SIGNED),
            error(400, "Corrupted thought signature."),
            "Done.",
        ],
        ran=[ONE],
        model=GEMINI,
        sent=lambda request: request["messages"][2]["tool_calls"][0]["extra_content"],
        expected=UNSIGNED,
    ),
    "Gemini: a tool without properties": Row(
        ["Done."],
        model=GEMINI,
        parameters={"type": "object"},
        sent=lambda request: "parameters" in order_tool(request),
        expected=False,
    ),
    "Gemini: an argument without properties": Row(
        [call("order", extras='{"gift": true}'), "Done."],
        ran=[{"extras": {"gift": True}}],
        model=GEMINI,
        sent=lambda request: order_tool(request)["parameters"]["properties"]["extras"]["type"],
        expected="string",
    ),
    "Mistral: thinking goes back": Row(
        [
            stream(
                chunk(content=[thinking("One ")]),
                chunk(content=[thinking("order.", signature="s"), text("Ordering.")]),
                chunk("tool_calls", tool_calls=call("order", **ONE).calls),
            ),
            "Done.",
        ],
        ran=[ONE],
        model=MISTRAL,
        sent=lambda request: request["messages"][2]["content"],
        expected=[thinking("One order.", signature="s"), text("Ordering.")],
    ),
}

ROWS = ENDINGS | REFUSALS | ERRORS | IN_THE_TEXT | USAGES | REQUESTS


@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
def test_a_transcript(request, perdure, marks, row):
    server = request.getfixturevalue(row.server)
    server.replies(*row.replies)
    agent = perdure.agent(
        model=server.settings | {"retries": 1} | row.model,
        runtime_tools=[],
        tools={"order": marks.tool(parameters=row.parameters)},
    )

    result = perdure.run(agent, "Go.", status=1 if row.fails else 0)

    assert result.out == ("" if row.fails else row.answer + "\n")
    assert row.fails in result.err
    assert [json.loads(arguments) for _, arguments in marks.lines] == row.ran
    assert not server.script
    assert row.sent(server.requests[-1].json) == row.expected
    if row.usage:
        assert row.usage.items() <= perdure.show()["usage"].items()
