"""Approval that only some calls need: by a condition on their arguments, or by shell's `allow`."""

import json

import pytest

from harness import Response, Server, call
from harness.mcp.mcp_core import tool

OVER_100 = {"value": "{{order.total}}", "exclusiveMinimum": 100}
ANY_ORDER = {"type": "object", "properties": {"order": {}}}


@pytest.mark.parametrize(
    ("arguments", "waits"),
    [
        ({"order": {"total": 100}}, False),
        ({"order": {"total": "99.5"}}, False),
        ({"order": {"total": 100.01}}, True),
        ({"order": {"total": "500"}}, True),
        ({"order": {"total": "a lot"}}, True),
        ({"order": {"total": None}}, True),
        ({"order": {}}, True),
        ({"order": {"total": 500}, "order.total": 1}, True),
    ],
)
def test_a_call_waits_unless_its_condition_surely_fails(perdure, model, marks, arguments, waits):
    agent = perdure.agent(tools={"refund": marks.tool(approval=OVER_100, parameters=ANY_ORDER)})
    model.replies(call("refund", **arguments), "Done.")

    perdure.run(agent, "Go.", status=3 if waits else 0)

    if waits:
        assert marks.ids == []
        perdure("approve", "job", *perdure.waiting())
        perdure.resume()
    assert len(marks.ids) == 1


def test_a_condition_gates_a_built_in_tool_and_a_subagent(perdure, model):
    child = perdure.write("child.toml", 'name = "child"\n')
    agent = perdure.agent(
        builtin=["write_file"],
        tools={
            "write_file": {"approval": {"value": "{{path}}", "not": {"pattern": r"\.txt$"}}},
            "helper": {"agent": str(child), "approval": {"value": "{{task}}", "pattern": "pay"}},
        },
    )
    model.replies(
        call("write_file", path="a.txt", content="a"),
        call("helper", task="read"),
        "Read.",
        call("write_file", path="a.sh", content="a") + call("helper", task="pay"),
    )

    perdure.run(agent, "Go.", status=3)

    waiting = [held["arguments"] for held in perdure.show()["waiting"]]
    assert waiting == [{"path": "a.sh", "content": "a"}, {"task": "pay"}]


def test_a_condition_gates_an_http_tool(perdure, model):
    model.replies(call("pay", order={"total": 5}), call("pay", order={"total": 500}), "Done.")
    with Server(lambda _: Response("paid")) as bank:
        pay = {"url": bank.url, "approval": OVER_100, "parameters": ANY_ORDER}

        perdure.run(perdure.agent(tools={"pay": pay}), "Go.", status=3)

        assert [json.loads(post.body)["order"]["total"] for post in bank.posts] == [5]
        perdure("approve", "job", *perdure.waiting())
        perdure.resume()
    assert [json.loads(post.body)["order"]["total"] for post in bank.posts] == [5, 500]


@pytest.mark.parametrize("for_one_tool", [False, True])
def test_a_condition_gates_an_mcp_tool(perdure, model, stdio_mcp, for_one_tool):
    stdio_mcp.offer(tool("act"))
    gate = {"approval": {"value": "{{mark}}", "const": "dear"}}
    keys = {"approval": True, "tools": {"act": gate}} if for_one_tool else gate
    model.replies(call("s__act", mark="cheap"), call("s__act", mark="dear"), "Done.")

    perdure.run(perdure.agent(mcp={"s": stdio_mcp.entry | keys}), "Go.", status=3)

    assert stdio_mcp.notes("marks") == ["cheap"]
    perdure("approve", "job", *perdure.waiting())
    perdure.resume()
    assert stdio_mcp.notes("marks") == ["cheap", "dear"]


def test_shell_runs_what_is_allowed_and_asks_about_the_rest(perdure, model):
    agent = perdure.agent(builtin=["shell"], tools={"shell": {"allow": ["echo *"]}})
    others = ["echo a; pwd", "echo $(pwd)", "echo a > b", "pwd"]
    model.replies(
        call("shell", command="echo 'a; b'"),
        sum(
            (call("shell", command=other) for other in others[1:]), call("shell", command=others[0])
        ),
    )

    perdure.run(agent, "Go.", status=3)

    assert model.requests[-1].last.strip() == "a; b"
    assert [held["arguments"]["command"] for held in perdure.show()["waiting"]] == others
