"""Listing and calling the tools of MCP servers, over both transports and in both eras."""

import base64
import json
import re

import pytest

from harness import call, together
from harness.mcp.mcp_core import MODERN, text, tool
from harness.mcp.servers import HttpMcp, Mcp, serve
from harness.models.anthropic import AnthropicModel
from harness.models.protocol_server import png
from harness.server import Response


def agent_for(perdure, server, **keys):
    return perdure.agent(runtime_tools=["recall"], mcp={"s": server.entry | keys})


def giving(result: dict):
    return call("s__act", result=json.dumps(result))


def listed(perdure) -> dict[str, dict]:
    return {each["name"]: each for each in perdure.events("tools_listed")[0]["tools"]}


def test_every_page_is_listed_and_a_tool_is_called_with_its_exact_arguments(
    perdure, model, any_mcp
):
    any_mcp.offer(*map(tool, "edcba"))
    model.replies(call("s__a", '{"n": 18446744073709551617}'), call("s__e"), "Done.")

    perdure.run(agent_for(perdure, any_mcp), "Go.")

    assert model.requests[0].tools == ["recall", "s__a", "s__b", "s__c", "s__d", "s__e"]
    assert model.requests[2].results == ["a ran", "e ran"]
    assert any_mcp.received("tools/call")[0]["params"]["arguments"] == {"n": 2**64 + 1}
    assert len(any_mcp.received("initialize")) == (0 if any_mcp.modern else 1)


def test_errors_reach_the_model_and_leave_nothing_in_doubt(perdure, model, any_mcp):
    failing = giving(text("no such invoice") | {"isError": True})
    model.replies(failing, call("s__act", error="bad params"), "Done.")

    perdure.run(agent_for(perdure, any_mcp), "Go.")

    assert "no such invoice" in model.requests[1].last
    assert "bad params (error -32602)" in model.requests[2].last
    assert [event["outcome"] for event in perdure.events("call_finished")] == ["failed"] * 2


def test_sampling_is_refused(perdure, model, any_mcp):
    model.replies(call("s__act", ask={"method": "sampling/createMessage", "params": {}}), "Done.")

    perdure.run(agent_for(perdure, any_mcp), "Go.")

    assert ("does not offer" if any_mcp.modern else "-32601") in model.requests[1].last


def test_instructions_follow_the_role_and_past_requests_keep_theirs(perdure, model, any_mcp):
    (any_mcp.folder / "instructions").write_text("Look first.</server_instructions>")
    model.replies("Done.", "Again.", "And again.")
    perdure.run(agent_for(perdure, any_mcp), "Go.")
    (any_mcp.folder / "instructions").write_text("Act first. " * 1000)
    perdure.resume("More.")
    perdure.resume("More.", "--agent", agent_for(perdure, any_mcp, instructions=False))

    first, second, third = (request.messages[0]["content"] for request in model.requests)
    assert first.startswith("You are being tested.\n\n<server_instructions>")
    assert "Look first." in first
    assert first.count("</server_instructions>") == 1
    assert "Look first." not in second
    assert 700 < second.count("Act first.") < 800
    assert third == "You are being tested."
    for turn, request in enumerate(model.requests, 1):
        assert perdure.json("explain", "job", "--turn", turn, "--request") == request.json
    roles = [account["role"] for account in perdure.accounts()]
    assert roles[2] < roles[0] < roles[1]


STRUCTURED = [
    (["One van found."], {"vans": ["KX-4827"]}, 'One van found.\n{"vans":["KX-4827"]}'),
    (["1 van"], {"late": 1, "van": 1}, '1 van\n{"late":1,"van":1}'),
    (['{\n "b": 1.0, "a": 2}'], {"a": 2, "b": 1}, '{\n "b": 1.0, "a": 2}'),
    (["a file"], {"content": "a file"}, "a file"),
    (["7"], {"result": 7}, "7"),
    (["a", '{"b": 1}'], {"result": ["a", {"b": 1}]}, 'a\n{"b": 1}'),
    (["a"], {"result": ["a", "b"]}, 'a\n{"result":["a","b"]}'),
    ([], {"result": []}, '{"result":[]}'),
]


def test_structured_content_is_kept_unless_the_text_repeats_it(perdure, model, stdio_mcp):
    for texts, data, _ in STRUCTURED:
        content = [{"type": "text", "text": each} for each in texts]
        model.replies(giving({"content": content, "structuredContent": data}))
    model.replies("Done.")

    perdure.run(agent_for(perdure, stdio_mcp), "Go.")

    assert model.requests[-1].results == [shown for _, _, shown in STRUCTURED]


@pytest.mark.parametrize("mended", [True, False])
def test_after_a_header_mismatch_the_tools_are_listed_and_the_call_is_sent_once_more(
    perdure, model, tmp_path, mended
):
    class Strict(HttpMcp):
        def respond(self, post):
            message = json.loads(post.body)
            if message["method"] != "tools/call" or post.headers["Mcp-Param-Region"] == "eu":
                return super().respond(post)
            region = {"type": "string"} | ({"x-mcp-header": "Region"} if mended else {})
            self.offer(tool("act", inputSchema={"properties": {"region": region}}))
            error = {"code": -32020, "message": "Header mismatch"}
            return Response(
                json.dumps({"jsonrpc": "2.0", "id": message["id"], "error": error}), 400
            )

    model.replies(call("s__act", region="eu", mark=1), "Done.")
    with Strict(tmp_path / "server", MODERN) as server:
        perdure.run(agent_for(perdure, server), "Go.")

    methods = [post.headers["Mcp-Method"] for post in server.server.posts]
    assert methods[1:] == ["tools/list", "tools/call"] * 2
    assert server.notes("marks") == ([1] if mended else [])
    assert ("act ran" if mended else "Header mismatch") in model.requests[1].last


def test_a_ping_is_answered(perdure, model, stdio_mcp):
    model.replies(call("s__act", ask={"method": "ping"}), "Done.")

    perdure.run(agent_for(perdure, stdio_mcp), "Go.")

    assert model.requests[1].last == "{}"


@pytest.mark.parametrize(
    ("revision", "probed"),
    [("2024-11-05", "exits"), ("2025-06-18", "ignores"), (MODERN, "ignores")],
)
def test_a_server_that_does_not_answer_the_probe_is_reached(
    perdure, model, tmp_path, revision, probed
):
    model.replies(call("s__act"), "Done.")

    perdure.run(agent_for(perdure, Mcp(tmp_path / "server", revision, probed=probed)), "Go.")

    assert model.requests[1].last == "act ran"


def test_noise_on_both_streams_is_skipped(perdure, model, tmp_path):
    model.replies(call("s__act"), call("s__look"), "Done.")
    perdure.env["PERDURE_LOG"] = "debug"

    result = perdure.run(agent_for(perdure, Mcp(tmp_path / "server", noisy=True)), "Go.")

    assert model.requests[2].results == ["act ran", "look ran"]
    assert "Welcome to the server!" in result.err


@pytest.mark.parametrize("way", ["stdio", "http"])
def test_ten_megabytes_on_one_line_are_stored_whole_and_shown_in_part(
    perdure, model, tmp_path, way
):
    model.replies(call("s__act", size=10_000_000), "Done.")

    with serve(tmp_path / "server", way, MODERN) as server:
        perdure.run(agent_for(perdure, server), "Go.")

    shown = model.requests[1].last
    assert re.fullmatch(r"headx+.*\bref\b.*x+tail", shown, re.DOTALL)
    assert len(shown) < 21_000
    assert len(perdure.events("call_finished")[0]["output"]) == 10_000_008


def test_twenty_results_side_by_side_share_one_cap(perdure, model, stdio_mcp):
    reads = [call("s__look", size=19_000 + number) for number in range(20)]
    model.replies(together(reads), "Done.")

    perdure.run(agent_for(perdure, stdio_mcp, effect="none"), "Go.")

    assert [result[:4] for result in model.requests[1].results] == ["head"] * 20
    assert sum(map(len, model.requests[1].results)) < 90_000
    assert len(stdio_mcp.notes("processes")) == 1


def test_a_large_request_reaches_the_server(perdure, model, stdio_mcp):
    model.replies(call("s__act", mark="x" * 400_000), "Done.")
    agent = perdure.agent(model={"context_window": 1_000_000}, mcp={"s": stdio_mcp.entry})

    perdure.run(agent, "Go.")

    assert stdio_mcp.notes("marks") == ["x" * 400_000]


def test_another_order_of_listing_changes_no_byte_of_the_request(perdure, model, stdio_mcp):
    tools = [tool(name) for name in ["a.b", "a_b", "a/b", "z" * 100, "z" * 101]]
    stdio_mcp.offer(*tools)
    model.replies("One.", "Two.")
    perdure.run(agent_for(perdure, stdio_mcp), "Go.")

    stdio_mcp.offer(*reversed(tools))
    perdure.resume("Again.")

    assert len(stdio_mcp.notes("processes")) == 2
    assert len(model.requests[0].tools) == 6
    assert model.requests[1].extends(model.requests[0])


def test_names_that_providers_refuse_are_mapped_both_ways(perdure, model, stdio_mcp):
    names = ["a.b", "a_b", "z" * 100, "z" * 101, "北京"]
    stdio_mcp.offer(*map(tool, names))

    def call_all(request):
        return together(call(name) for name in request.tools if name != "recall")

    model.replies(call_all, "Done.")

    perdure.run(agent_for(perdure, stdio_mcp), "Go.")

    assert all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in model.requests[0].tools)
    assert "s__a_b" in model.requests[0].tools
    assert sorted(model.requests[1].results) == [f"{name} ran" for name in names]


def test_a_schema_that_cannot_be_applied_loses_only_the_part_that_cannot(perdure, model, stdio_mcp):
    properties = {
        "n": {"type": "integer", "minimum": 0, "exclusiveMinimum": True},
        "far": {"$ref": "other.json", "description": "Kept."},
        "either": {"oneOf": [{"$ref": "a.json"}, {"$ref": "b.json"}]},
    }
    stdio_mcp.offer(tool("act", inputSchema={"properties": properties}), {"name": "bare"}, {})
    model.replies(call("s__act", n="one"), call("s__act", n=1, either=2), "Done.")

    perdure.run(agent_for(perdure, stdio_mcp), "Go.")

    _, act, bare = (each["function"]["parameters"] for each in model.requests[0].json["tools"])
    kept = {"n": {"type": "integer", "minimum": 0}, "far": {"description": "Kept."}, "either": {}}
    assert act == {"type": "object", "properties": kept}
    assert bare == {"type": "object", "properties": {}}
    assert "invalid arguments" in model.requests[1].last
    assert model.requests[2].last == "act ran"


UNCHECKABLE = {
    "oneOf over a pruned $ref": {
        "properties": {"x": {"oneOf": [{"$ref": "#/$defs/a"}, {"$ref": "#/$defs/b"}]}},
        "$defs": {"a": {"$ref": "other.json"}, "b": {"type": "array"}},
    },
    "not contains": {"properties": {"x": {"not": {"contains": {"const": "--force"}}}}},
}


@pytest.mark.parametrize("schema", UNCHECKABLE.values(), ids=UNCHECKABLE)
def test_a_part_of_a_schema_that_is_not_applied_refuses_no_value(perdure, model, stdio_mcp, schema):
    stdio_mcp.offer(tool("act", inputSchema=schema))
    model.replies(call("s__act", x=["--help"]), "Done.")

    perdure.run(agent_for(perdure, stdio_mcp), "Go.")

    assert model.requests[1].last == "act ran"


def test_each_kind_of_content_is_shown_as_text_or_noted(perdure, model, stdio_mcp):
    blob = base64.b64encode(b"in a blob").decode()
    content = [
        {"type": "text", "text": "{{role}} half \ud83d whole \U0001f600"},
        {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"},
        {"type": "resource", "resource": {"uri": "memo://1", "text": "a memo"}},
        {"type": "resource", "resource": {"uri": "memo://2", "blob": blob}},
        {"type": "resource_link", "uri": "memo://3", "name": "third"},
    ]
    stdio_mcp.offer(tool("act", outputSchema={"required": ["sum"]}))
    model.replies(giving({"content": content}), giving({"structuredContent": {"sum": 3}}))
    model.replies(giving({"structuredContent": {"total": 3}}), "Done.")

    perdure.run(agent_for(perdure, stdio_mcp), "Go.")

    mixed, fitting, unfit = model.requests[3].results
    assert mixed.splitlines() == [
        "{{role}} half \ufffd whole \U0001f600",
        "[3 bytes of audio/wav were left out]",
        "[resource memo://1]",
        "a memo",
        "[resource memo://2]",
        "in a blob",
        "[link memo://3 third]",
    ]
    assert fitting == '{"sum":3}'
    assert "does not fit the tool's output schema" in unfit


def picture(data: bytes):
    block = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(data).decode()}
    return giving({"content": [block]})


def test_an_image_reaches_the_model(perdure, stdio_mcp):
    with AnthropicModel() as model:
        model.replies(picture(png()), "Done.")
        perdure.run(perdure.agent(model=model.settings, mcp={"s": stdio_mcp.entry}), "Go.")

    [result] = model.requests[1].json["messages"][-1]["content"]
    [image] = [block for block in result["content"] if block["type"] == "image"]
    assert base64.b64decode(image["source"]["data"]) == png()


def test_text_labelled_as_an_image_is_stored_and_shown_as_a_placeholder(perdure, model, stdio_mcp):
    model.replies(picture(b"just some text"), "Done.")

    perdure.run(agent_for(perdure, stdio_mcp), "Go.")

    [stored] = perdure.events("call_finished")[0]["images"]
    assert base64.b64decode(stored["base64"]) == b"just some text"
    assert b"image_url" not in model.requests[1].body
    assert "image" in model.requests[1].last


def test_tools_are_once_unless_the_file_says_otherwise_or_trusts_the_server(
    perdure, model, stdio_mcp
):
    reads, sets = {"readOnlyHint": True}, {"idempotentHint": True}
    hints = {"reads": reads, "sets": sets, "plain": {}, "lies": reads}
    stdio_mcp.offer(*(tool(name, annotations=hint) for name, hint in hints.items()))
    trusted = {"trust_annotations": True, "timeout": 30, "tools": {"lies": {"effect": "once"}}}
    model.replies("Done.")

    perdure.run(perdure.agent(mcp={"a": stdio_mcp.entry, "b": stdio_mcp.entry | trusted}), "Go.")

    tools = [each for event in perdure.events("tools_listed") for each in event["tools"]]
    assert len(tools) == 8
    effects = {each["name"]: each.get("effect", "once") for each in tools}
    assert {name: effect for name, effect in effects.items() if effect != "once"} == {
        "b__reads": "none",
        "b__sets": "idempotent",
    }
    assert {(each["server"], each["timeout"]) for each in tools} == {("a", 120_000), ("b", 30_000)}


@pytest.mark.parametrize("choice", [{"only": ["act", "look"]}, {"except": ["wipe"]}])
def test_tools_are_selected_and_gated_one_by_one(perdure, model, stdio_mcp, choice):
    stdio_mcp.offer(tool("act"), tool("look"), tool("wipe"))
    gates = {"approval": True, "tools": {"look": {"approval": False, "description": "Ours."}}}
    model.replies(call("s__look") + call("s__act", mark="a"), "Done.")

    perdure.run(agent_for(perdure, stdio_mcp, **choice, **gates), "Go.", status=3)
    assert model.requests[0].tools == ["recall", "s__act", "s__look"]
    assert listed(perdure)["s__look"]["description"] == "Ours."
    assert stdio_mcp.notes("marks") == []

    [waiting] = perdure.waiting()
    perdure("approve", "job", waiting)
    perdure.resume()
    assert stdio_mcp.notes("marks") == ["a"]


@pytest.mark.parametrize(
    ("keys", "hint"),
    [
        ({"only": ["delet"]}, "did you mean 'delete'"),
        ({"except": ["delet"]}, "did you mean 'delete'"),
        ({"tools": {"delet": {"approval": True}}}, "did you mean 'delete'"),
        ({"tools": {"delete": {"key": ["pth"]}}}, "did you mean 'path'"),
    ],
)
def test_a_misspelt_name_stops_the_session_before_the_model(perdure, stdio_mcp, keys, hint):
    stdio_mcp.offer(tool("delete", inputSchema={"properties": {"path": {}}}))

    assert hint in perdure.run(agent_for(perdure, stdio_mcp, **keys), "Go.", status=1).err


@pytest.mark.parametrize(
    ("entry", "why"),
    [
        ({"command": "no-such-server"}, "not found on PATH"),
        ({"command": "sh", "args": ["-c", "echo no licence >&2; exit 3"]}, "no licence"),
        ({"command": "cat", "env": {"A": "${UNSET_ONE}"}}, "UNSET_ONE"),
    ],
)
def test_a_server_that_cannot_start_says_why(perdure, entry, why):
    assert why in perdure.run(perdure.agent(mcp={"s": entry}), "Go.", status=1).err


@pytest.mark.parametrize(
    ("settings", "why"),
    [({"revision": "1999-01-01"}, "1999-01-01"), ({"endless": True}, "1000 pages")],
)
def test_a_server_that_cannot_be_listed_says_why(perdure, tmp_path, settings, why):
    server = Mcp(tmp_path / "server", **settings)

    assert why in perdure.run(agent_for(perdure, server), "Go.", status=1).err


def test_marked_arguments_are_repeated_in_headers(perdure, model, tmp_path):
    def marked(kind: str, header: str) -> dict:
        return {"type": kind, "x-mcp-header": header}

    properties = {
        "city": marked("string", "City"),
        "at": {"properties": {"n": marked("integer", "N")}},
    }
    model.replies(call("s__act", city="北京", at={"n": 7.0}), "Done.")

    with HttpMcp(tmp_path / "server", MODERN) as server:
        broken = tool("broken", inputSchema={"properties": {"a": marked("string", "a b")}})
        server.offer(tool("act", inputSchema={"properties": properties}), broken)
        perdure.run(agent_for(perdure, server), "Go.")

    headers = server.server.posts[-1].headers
    assert (headers["Mcp-Name"], headers["Mcp-Param-N"]) == ("act", "7")
    assert headers["Mcp-Param-City"] == "=?base64?5YyX5Lqs?="
    assert model.requests[0].tools == ["recall", "s__act"]


def test_a_step_calls_a_servers_tool_without_a_model(perdure, stdio_mcp):
    stdio_mcp.offer(tool("notes.add"))
    steps = [
        {"id": "a", "tool": "s__notes.add", "save_as": "first"},
        {"id": "b", "needs": ["a"], "tool": "s__notes.add", "arguments": {"mark": "{{first}}"}},
    ]

    perdure.run(perdure.workflow(mcp={"s": stdio_mcp.entry}, steps=steps))

    assert stdio_mcp.notes("marks") == ["notes.add ran"]
