"""An agent with more tools than a request should carry searches for them, and calls them."""

import json
import re

import pytest

from harness import call, error, shell_tool
from harness.context import SHORT, block
from harness.mcp.mcp_core import tool
from harness.mcp.servers import Mcp
from harness.models.protocol_server import think
from harness.served import Served

MARK = {"type": "object", "properties": {"mark": {"type": "string"}}, "required": ["mark"]}
REFUND = tool("refund_order", description="Pay a customer's money back.", inputSchema=MARK)
TRACK = tool("trackParcel", description="Tell where a shipment is now.")
SEARCH = call("search_tools", query="pay money back")


def relayed(name: str, /, **arguments):
    return call("call_tool", name=name, arguments=arguments)


def gadgets(count: int) -> list[dict]:
    return [tool(f"gadget_{n}", description=f"Operate gadget number {n}.") for n in range(count)]


def names_in(result: str) -> list[str]:
    return [json.loads(line)["name"] for line in result.splitlines() if line.startswith("{")]


@pytest.fixture
def shop(tmp_path):
    server = Mcp(tmp_path / "shop", page=1000)
    server.offer(REFUND, TRACK, *gadgets(130))
    return server


@pytest.fixture
def shopper(perdure, shop):
    def write(refund: dict | None = None, **keys):
        rules = {"tools": {"refund_order": refund or {}}}
        return perdure.agent(mcp={"shop": shop.entry | rules}, **{"runtime_tools": []} | keys)

    return write


def test_one_of_two_thousand_tools_is_found_and_called_and_the_prefix_never_breaks(
    perdure, model, shop, shopper
):
    shop.offer(REFUND, *gadgets(1999))
    model.replies(SEARCH, relayed("shop__refund_order", mark="A1"), "Done.")

    perdure.run(shopper(), "Refund A1.")

    first, found, last = model.requests
    assert first.tools == ["call_tool", "search_tools"]
    assert len(first.body) < 10_000
    assert "You have 2000 more tools" in block(first, "more_tools")
    assert json.loads(found.last.splitlines()[1]) == {
        "name": "shop__refund_order",
        "description": REFUND["description"],
        "parameters": MARK,
    }
    assert found.extends(first)
    assert last.extends(found)
    assert shop.notes("marks") == ["A1"]
    assert perdure.explain()["tools"] == {
        "count": 2000,
        "deferred": 2000,
        "loaded": ["shop__refund_order"],
    }


def test_claude_keeps_its_cache_and_its_signed_thinking(perdure, claude, shop, shopper):
    refund = think("That one.") + relayed("shop__refund_order", mark="A1")
    claude.replies(think("I need a tool.") + SEARCH, refund, "Done.")

    perdure.run(shopper(model=claude.settings), "Refund A1.")

    assert shop.notes("marks") == ["A1"]
    assert not claude.refused
    assert claude.requests[-1].holds("I need a tool.")
    assert claude.requests[-1].json["tools"] == claude.requests[0].json["tools"]
    assert [each.get("broke", "none") for each in perdure.accounts()] == ["role", "none", "none"]


def test_each_request_of_the_responses_protocol_extends_the_last(perdure, gpt, shop, shopper):
    gpt.replies(SEARCH, relayed("shop__refund_order", mark="A1"), "Done.")

    perdure.run(shopper(model=gpt.settings), "Refund A1.")

    assert shop.notes("marks") == ["A1"]
    assert gpt.requests[2].post.body.startswith(gpt.requests[0].post.body.removesuffix(b"]}"))
    assert [each["name"] for each in gpt.requests[2].json["tools"]] == ["call_tool", "search_tools"]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("track a parcel", ["shop__trackParcel"]),
        ("shipments", ["shop__trackParcel"]),
        ("gadget_7, shop__refund_order", ["shop__gadget_7", "shop__refund_order"]),
        ("which parc", ["shop__trackParcel"]),
        ("juggle", []),
    ],
)
def test_a_tool_is_found_by_its_words_or_its_name(perdure, model, shopper, query, best):
    model.replies(call("search_tools", query=query), "Done.")

    perdure.run(shopper(), "Go.")

    assert names_in(model.requests[-1].last) == best


def test_a_result_defines_five_matches_and_names_ten_more(perdure, model, shopper):
    model.replies(call("search_tools", query="operate a gadget"), "Done.")

    perdure.run(shopper(), "Go.")

    result = model.requests[-1].last
    assert len(names_in(result)) == 5
    assert len(set(re.findall(r"shop__gadget_\d+", result))) == 15


def test_a_result_names_in_brief_what_would_not_fit(perdure, model, shopper):
    model.replies(call("search_tools", query="operate gadget"), "Done.")

    perdure.run(shopper(limits={"output": 520}), "Go.")

    result = model.requests[-1].last
    assert 1 <= len(names_in(result)) < 5
    assert len(re.findall("shop__gadget", result)) == 5
    assert "left out" not in result


def test_few_tools_are_all_offered_until_they_exceed_the_budget(perdure, model, shop, shopper):
    shop.offer(REFUND, TRACK, *gadgets(40))
    own = {"tools": {"mine": shell_tool("true")}}
    model.always("Done.")

    perdure.run(shopper(**own), "Go.")
    tight = {"tokens": 500, "always": ["shop__track*"]}
    perdure.resume("Again.", "--agent", shopper(tool_search=tight, **own))
    perdure.resume("Again.", "--agent", shopper(**own))

    assert [len(request.tools) for request in model.requests] == [43, 4, 43]
    assert model.requests[1].tools == ["call_tool", "mine", "search_tools", "shop__trackParcel"]


def test_tools_are_deferred_when_a_refusal_shows_a_smaller_window(perdure, model, shop, shopper):
    shop.offer(REFUND, *gadgets(99))
    model.replies(error(400, "This model's maximum context length is 2048 tokens."), "Done.")

    perdure.run(shopper(), "Go.")

    assert [len(request.tools) for request in model.requests] == [100, 2]


def test_tune_defers_what_the_session_did(perdure, model, shopper):
    model.replies(SEARCH, relayed("shop__refund_order", mark="A1"), "Done.")
    perdure.run(shopper(), "Refund A1.")

    assert perdure.json("tune", "job", "--window", "3000")["calls"] == 2


def test_the_agent_s_own_tools_are_deferred_when_they_are_too_many(perdure, model, marks):
    tools = {f"idle_{n}": shell_tool("true") for n in range(200)} | {"mark": marks.tool()}
    model.replies(relayed("mark", name="a"), "Done.")

    perdure.run(perdure.agent(tools=tools, builtin=["read_file"], runtime_tools=["recall"]), "Go.")

    assert model.requests[0].tools == ["call_tool", "read_file", "recall", "search_tools"]
    assert marks.names == ["a"]


def test_more_tools_than_can_be_carried_or_deferred_fail_with_the_cause(perdure, shopper):
    result = perdure.run(shopper(tool_search={"always": ["*"]}), "Go.", status=1)

    assert "name fewer under [tool_search] always" in result.err


def test_sloppy_calls_are_understood_or_told_what_is_wrong(perdure, model, shop, shopper):
    name = "shop__refund_order"
    model.replies(
        call(name, mark="direct"),
        call("call_tool", name=name, arguments='{"mark": "quoted"}'),
        relayed(name),
        call("call_tool", name=name, mark="misplaced"),
        relayed("shop__nothing"),
        relayed("call_tool", name=name, arguments={"mark": "nested"}),
        "Done.",
    )

    perdure.run(shopper(), "Go.")

    assert shop.notes("marks") == ["direct", "quoted"]
    _, _, guessed, misplaced, unknown, nested = model.requests[-1].results
    assert names_in(guessed) == [name]
    assert "arguments" in misplaced
    assert unknown.endswith("The tools are: call_tool, search_tools")
    assert nested.startswith("Error")


def test_a_secret_in_a_relayed_call_is_not_stored(perdure, model, shop, shopper):
    perdure.env["SHOP_API_KEY"] = secret = "sk-live-8f3a9c1d7e5b2468"
    model.replies(relayed("shop__refund_order", mark=secret), "Done.")

    perdure.run(shopper(secrets={"SHOP_API_KEY": True}), "Go.")

    assert secret not in perdure("log", "job", "--json").out
    assert shop.notes("marks") == []
    shown = model.requests[-1].messages[2]["tool_calls"][0]["function"]
    assert json.loads(shown["arguments"])["name"] == "shop__refund_order"


def test_a_relayed_call_waits_for_approval_under_its_own_name_also_after_a_move(
    perdure, elsewhere, model, shop, shopper
):
    model.replies(SEARCH, relayed("shop__refund_order", mark="A1"), "Done.")
    perdure.run(shopper({"approval": True}), "Go.", status=3)
    [waiting] = perdure.show()["waiting"]
    assert (waiting["tool"], waiting["arguments"]) == ("shop__refund_order", {"mark": "A1"})

    elsewhere("import", perdure.export("--move"), "--trust")
    elsewhere("approve", "job", waiting["call"])
    elsewhere.resume()

    assert shop.notes("marks") == ["A1"]
    assert model.requests[2].extends(model.requests[1])
    assert elsewhere.explain("--turn", 2)["bytes"] == len(model.requests[1].body)


def test_the_ledger_knows_a_call_however_it_was_made_and_across_forks(
    perdure, model, shop, shopper
):
    refund = relayed("shop__refund_order", mark="A1")
    model.replies(SEARCH, refund, call("shop__refund_order", mark="A1"), "Done.", refund)
    perdure.run(shopper({"key": ["mark"]}), "Go.")
    assert "Not run again" in model.requests[-1].last

    perdure("fork", "job", "--turn", 1, "--id", "fork")
    perdure("resume", "fork", status=3)

    assert shop.notes("marks") == ["A1"]


def test_a_relayed_call_that_a_crash_interrupts_is_not_made_twice(
    perdure, model, shop, shopper, gate
):
    model.replies(relayed("shop__refund_order", mark="A1", shell=str(gate)), "Done.")
    perdure.start(shopper(), "Go.").crash_at(gate)

    perdure.resume(status=3)

    assert shop.notes("marks") == ["A1"]
    assert model.requests[-1].last.startswith("Outcome unknown")


def test_resuming_with_the_same_file_keeps_the_prefix_past_a_snapshot(perdure, model, shopper):
    model.replies(*(relayed(f"shop__gadget_{n}") for n in range(11)), "Done.", "Yes.")
    agent = shopper()
    perdure.run(agent, "Go.")

    perdure.resume("Sure?", "--agent", agent)

    assert model.requests[-1].extends(model.requests[-2])
    assert len(perdure.events("tools_offered")) == 1
    perdure("verify")


def test_a_tool_that_the_server_adds_is_found_after_a_resume(perdure, model, shop, shopper):
    model.replies("Done.", call("search_tools", query="juggle"), "Done.")
    perdure.run(shopper(), "Go.")

    shop.offer(REFUND, tool("juggle"), *gadgets(130))
    perdure.resume("Again.")

    assert names_in(model.requests[-1].last) == ["shop__juggle"]


def test_a_tool_that_was_called_stays_defined_when_its_search_is_folded(perdure, model, shopper):
    others = [relayed(f"shop__gadget_{n}") for n in range(2)]
    model.replies(SEARCH, relayed("shop__refund_order", mark="A1"), *others, "Done.")

    perdure.run(shopper(context=SHORT), "Go.")

    assert "shop__refund_order" in names_in(block(model.requests[-1], "loaded_tools"))
    assert model.requests[-1].json["tools"] == model.requests[0].json["tools"]


def test_an_extract_names_the_tool_that_a_relayed_call_ran(perdure, model, shopper):
    model.replies(relayed("shop__refund_order", mark=1), relayed("shop__gadget_1"), "Done.")

    perdure.run(
        shopper(context=SHORT | {"mode": "summary", "summary_every": 1, "summarizer": "extract"}),
        "Go.",
    )

    assert 'you: shop__refund_order {"mark":1}' in block(model.requests[-1], "earlier")


def test_a_chat_client_s_tools_are_never_deferred(perdure, model, shopper):
    model.replies("Done.")
    tools = [{"type": "function", "function": {"name": "locate"}}]
    body = {"model": "agent", "messages": [{"role": "user", "content": "Go."}], "tools": tools}

    assert Served(perdure, shopper()).request("POST", "/v1/chat/completions", body).status == 200
    assert model.requests[0].tools == ["call_tool", "locate", "search_tools"]


def test_check_offers_the_model_what_a_session_would(perdure, model, shopper):
    model.always("OK")

    report = perdure("check", shopper()).out

    assert "requests carry only call_tool, search_tools" in report
    assert model.requests[0].tools == ["call_tool", "search_tools"]
