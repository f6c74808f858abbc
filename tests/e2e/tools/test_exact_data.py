"""Bytes, characters and digits arrive unchanged, and large outputs are cut safely."""

import json
import re

import pytest

from harness import Response, Server, call, shell_tool, together
from harness.stores.bundles import unpack

CAP = 20_000  # The default of [limits] output.
NOTE = 200  # Room for the note that says what is left out.
CLEF = "\U0001d11e"  # Four bytes in UTF-8.


def recall_the_rest(request):
    """Follows the pointer in the last result, as a model would."""
    return call("recall", re.search(r'\{"ref": \d+, "offset": \d+\}', request.last)[0])


def test_bytes_that_are_not_text_are_stored_exactly_and_shown_as_text(perdure, elsewhere, model):
    model.replies(call("dump"), "Done.", "Still here.")
    perdure.run(perdure.agent(tools={"dump": shell_tool(r"printf 'a\000b\377c'")}), "Go.")

    elsewhere("import", perdure.export(), "--trust")
    elsewhere.resume("And now?")

    for machine in [perdure, elsewhere]:
        [finished] = machine.events("call_finished")
        assert finished["output"] == {"hex": "610062ff63"}
        assert machine("log", "job").out
    assert model.requests[1].results == model.requests[2].results == ["a\0b\ufffdc"]


@pytest.mark.parametrize("shift", range(4))
def test_no_cut_splits_a_character(perdure, model, shift):
    text = "x" * shift + CLEF * 1000 + "x" * shift
    agent = perdure.agent(tools={"echo": {"command": ["printf", text]}}, limits={"output": 600})
    model.replies(
        call("plan_steps", steps=[{"id": "s", "goal": text}]),
        call("echo", text=text),
        recall_the_rest,
        call("recall", query=CLEF),
        call("complete_step", id="s", result=text, variables={"v": text}),
        text,
    )

    perdure.run(agent, text)

    assert "left out here" in model.requests[2].last
    printed = [perdure(command, "job").out for command in ["show", "log"]] + [perdure("list").out]
    for seen in [request.text for request in model.requests] + printed:
        assert CLEF in seen
        assert "\ufffd" not in seen


@pytest.mark.parametrize("half", [r"\ud800", "\ud800"], ids=["in the arguments", "in the reply"])
def test_half_a_surrogate_pair_fails_the_call_and_not_the_session(perdure, model, marks, half):
    model.replies(call("mark", f'{{"name": "{half}"}}'), call("mark", name="b"), "Done.")

    perdure.run(perdure.agent(tools={"mark": marks.tool()}), "Go.")

    assert model.requests[1].last.startswith("Error: not run")
    assert marks.names == ["b"]


@pytest.mark.parametrize("digits", [str(2**53 + 1), str(2**64 + 1), "0.1000000000000000000001"])
def test_a_number_keeps_its_digits_at_every_hop(perdure, elsewhere, model, marks, digits):
    steps = [
        {"id": "choose", "goal": "Choose n."},
        {
            "id": "echo",
            "needs": ["choose"],
            "tool": "echo",
            "arguments": {"n": "{{n}}"},
            "save_as": "echoed",
        },
    ]
    agent = perdure.agent(tools={"mark": marks.tool(), "echo": {"command": ["cat"]}}, steps=steps)
    padding = [call("set_variables", variables={"turn": turn}) for turn in range(10)]
    model.replies(
        call("mark", f'{{"n": {digits}}}'),
        call("complete_step", f'{{"id": "choose", "variables": {{"n": {digits}}}}}'),
        *padding,
        "Done.",
    )
    perdure.run(agent, "Go.")
    elsewhere("import", perdure.export())

    assert marks.lines[0][1] == f'{{"n": {digits}}}'
    assert digits in model.requests[1].last
    assert f"n = {digits}" in model.requests[2].text
    assert digits.encode() in b"".join(unpack(perdure.export().read_bytes()).values())
    for machine in [perdure, elsewhere]:
        shown = json.loads(machine("show", "job", "--json").out, parse_int=str, parse_float=str)
        assert (shown["variables"]["n"], shown["variables"]["echoed"]) == (digits, {"n": digits})


@pytest.mark.parametrize("kind", ["command", "http", "shell"])
def test_ten_megabytes_on_one_line_are_cut_to_head_tail_and_a_way_to_the_rest(perdure, model, kind):
    text = "HEAD" + "a" * 15_000 + "FURTHER" + "z" * 10_000_000 + "TAIL"
    file = perdure.write("large", text)
    with Server(lambda _: Response(text)) as server:
        tools = {
            "command": {"command": ["cat", str(file)]},
            "http": {"url": server.url},
            "shell": {"approval": False},
        }
        model.replies(call(kind, command=f"cat {file}"), recall_the_rest, "Done.")
        perdure.run(perdure.agent(builtin=["shell"], tools=tools), "Go.")

    shown, recalled = model.requests[-1].results
    assert shown.startswith("HEAD")
    assert shown.endswith("TAIL")
    assert f"of {len(text)} bytes" in shown
    assert "FURTHER" not in shown
    assert "FURTHER" in recalled
    assert max(len(shown), len(recalled)) <= CAP + NOTE


def test_many_results_under_the_cap_share_one_for_the_turn(perdure, model):
    file = perdure.write("large", "x" * (CAP - 1))
    tools = {"read": {"command": ["cat", str(file)], "effect": "none"}}
    model.replies(together(call("read", n=n) for n in range(20)), "Done.")

    perdure.run(perdure.agent(tools=tools), "Go.")

    results = model.requests[-1].results
    assert len(results) == 20
    assert all("call recall" in result for result in results)
    assert sum(map(len, results)) <= 4 * CAP + 20 * NOTE


def test_following_the_pointers_reads_a_cut_output_whole(perdure, model):
    text = "".join(f"line {number} {CLEF}\n" for number in range(200))
    tools = {"read": {"command": ["printf", text]}}
    agent = perdure.agent(tools=tools, limits={"output": 1000}, context={"mode": "full"})
    model.replies(call("read"))
    model.always(lambda request: recall_the_rest(request) if '"ref"' in request.last else "Done.")

    perdure.run(agent, "Go.")

    assert "".join(page.split("\n[")[0] for page in model.requests[-1].results) == text
