"""Sessions that run: turns of each kind of tool, plans, steps, decisions and crowds."""

import base64
import itertools
import sys
from pathlib import Path
from typing import Any

from replay_file import REPLIES, calling, saying, write_replies
from scripted import harness, mcp

from features import inputs
from features.trial import Trial, feature

GO = "Go through the files."


def reader(trial: Trial, **keys: Any) -> None:
    workspace = trial.lab.made(inputs.sources, inputs.SOURCE_FILES)
    trial.agent(builtin=["read_file"], workspace=str(workspace), share_workspace=True, **keys)


def run_reads(trial: Trial, count: int) -> None:
    trial("run", message="Hello.")  # The first checkpoint has a row of its own.
    trial.script(inputs.reads(count))
    with trial.timed():
        trial("resume", message=GO)


def run_calls(trial: Trial, tool: str, count: int) -> None:
    trial.script(harness.call(tool, number=number) for number in range(count))
    with trial.timed():
        trial("run", message=GO)


def run_all(trial: Trial, count: int) -> None:
    ids = [f"session-{number}" for number in range(count)]
    if trial("run_all", ids=ids, message=GO) != ["done"] * count:
        sys.exit("bench: not every session is done")


def vocabulary(folder: Path, count: int) -> None:
    """A tokenizer's file: all single bytes, and then longer and longer words."""
    words = (itertools.product(b"etaoinshrdlucmfwyp _", repeat=size) for size in range(2, 9))
    tokens = itertools.chain(([byte] for byte in range(256)), *words)
    lines = (
        b"%b %d\n" % (base64.b64encode(bytes(token)), rank)
        for rank, token in zip(range(count), tokens, strict=False)
    )
    (folder / "words.tiktoken").write_bytes(b"".join(lines))


def counting_agent(trial: Trial) -> None:
    file = trial.lab.made(vocabulary, 200_000) / "words.tiktoken"
    trial.agent(model={"tokenizer": str(file)})


@feature(100)
def reads(trial: Trial, count: int) -> None:
    """{} turns that read a file."""
    reader(trial)
    run_reads(trial, count)


@feature(100)
def folds(trial: Trial, count: int) -> None:
    """The same in a window of 8,000 tokens."""
    reader(trial, model={"context_window": 8000})
    run_reads(trial, count)


@feature(50)
def commands(trial: Trial, count: int) -> None:
    """{} turns with a command."""
    trial.agent(tools={"act": {"command": ["true"]}})
    run_calls(trial, "act", count)


@feature(50)
def http_calls(trial: Trial, count: int) -> None:
    """{} turns with an HTTP tool."""
    trial.agent(tools={"act": {"url": f"{trial.lab.server.url}/act"}})
    run_calls(trial, "act", count)


@feature(50)
def mcp_calls(trial: Trial, count: int) -> None:
    """{} turns with an MCP tool."""
    trial.agent(mcp={"desk": mcp.Mcp(trial.home / "desk").entry})
    run_calls(trial, "desk__act", count)


@feature(100, "python", "cpp")
def functions(trial: Trial, count: int) -> None:
    """{} turns with a function."""
    trial.interface.brings = "act"
    run_calls(trial, "act", count)


@feature(100, "python")
def workflow(trial: Trial, count: int) -> None:
    """A Python workflow of {} calls."""
    trial.interface.brings = "workflow"
    with trial.timed():
        if trial("workflow", count=count)["status"] != "done":
            sys.exit("bench: the workflow is not done")


@feature(100)
def many_tools(trial: Trial, count: int) -> None:
    """A search among {} tools."""
    url = f"{trial.lab.server.url}/act"
    tools = {f"tool_{n}": {"url": url, "description": inputs.text(600, n)} for n in range(count)}
    trial.agent(tools=tools)
    trial.script([harness.call("search_tools", query=inputs.QUERY)])
    with trial.timed():
        trial("run", message=GO)


@feature(20)
def skills(trial: Trial, count: int) -> None:
    """An agent with {} skills."""
    for number in range(count):
        head = f"---\nname: skill-{number}\ndescription: Use for case {number}.\n---\n"
        trial.machine.write(f"skills/skill-{number}/SKILL.md", head + inputs.text(4000, number))
    trial.agent(skills=["skills"])
    trial.script([harness.call("read_skill", name="skill-0")])
    with trial.timed():
        trial("run", message=GO)


@feature(1000)
def streaming(trial: Trial, count: int) -> None:
    """A reply streamed in {} pieces."""
    trial.agent(model={"stream": True})
    pieces = [harness.chunk(content=f"word {number} ") for number in range(count)]
    trial.script([harness.stream(*pieces, harness.chunk("stop"), "data: [DONE]\n\n")])
    with trial.timed():
        trial("run", message=GO)


@feature(1500)
def large_message(trial: Trial, kilobytes: int) -> None:
    """A message of {} kB."""
    trial.agent(model={"context_window": 10_000_000})
    message = inputs.text(kilobytes * 1000)
    with trial.timed():
        trial("run", message=message)


@feature(3)
def large_result(trial: Trial, megabytes: int) -> None:
    """A command that prints {} MB."""
    file = trial.machine.write("output", inputs.text(megabytes * 1_000_000))
    trial.agent(tools={"act": {"command": ["cat", str(file)]}})
    run_calls(trial, "act", 1)


@feature(100)
def plan(trial: Trial, count: int) -> None:
    """A plan of {} steps, done by a model."""
    steps = [
        {"id": f"s{n}", "goal": f"Do part {n}.", "needs": [f"s{n - 1}"] if n else []}
        for n in range(count)
    ]
    trial.agent(steps=steps)
    trial.script(harness.call("complete_step", id=step["id"], result="Done.") for step in steps)
    with trial.timed():
        trial("run", message=GO)


@feature(100)
def items(trial: Trial, count: int) -> None:
    """A step over {} items."""
    step = {"id": "act", "tool": "act", "for_each": "{{items}}", "at_once": 5}
    trial.agent(
        model=None,
        variables={"items": list(range(count))},
        tools={"act": {"url": f"{trial.lab.server.url}/act"}},
        steps=[step | {"arguments": {"number": "{{item}}"}}],
    )
    with trial.timed():
        trial("run")


@feature(20)
def subagents(trial: Trial, count: int) -> None:
    """{} subagents."""
    trial.agent("child.toml")
    trial.agent(tools={"child": {"agent": "child.toml"}})
    for number in range(count):
        trial.script([harness.call("child", task=f"Part {number}."), harness.Reply("Done.")])
    with trial.timed():
        trial("run", message=GO)


@feature(5)
def approvals(trial: Trial, count: int) -> None:
    """{} approvals."""
    trial.agent(tools={"act": {"url": f"{trial.lab.server.url}/act", "approval": True}})
    trial.script(harness.call("act", number=number) for number in range(count))
    shown = trial("run", "waiting", message=GO)
    with trial.timed():
        for left in reversed(range(count)):
            shown = trial("approve", call=shown["waiting"][0]["call"])
            if not trial.interface.goes_on:
                shown = trial("resume", "waiting" if left else "done")


@feature(5)
def signals(trial: Trial, count: int) -> None:
    """{} signals."""
    trial.agent(builtin=["wait_for_event"], limits={"waits": count})
    trial.script(harness.call("wait_for_event", name=f"event-{n}") for n in range(count))
    trial("run", "waiting", message=GO)
    with trial.timed():
        for number in range(count):
            trial("signal", name=f"event-{number}")
            if not trial.interface.goes_on:
                trial("resume", "waiting" if number < count - 1 else "done")


@feature(100)
def crowd(trial: Trial, count: int) -> None:
    """{} sessions at once, each with five calls."""
    trial.interface.brings = "act"
    tools = {"look": {"url": f"{trial.lab.server.url}/act"}} if trial.interface.goes_on else {}
    calls = [calling("look" if tools else "act", number=number) for number in range(5)]
    trial.machine.write("crowd/.keep", "")
    write_replies(trial.home / "crowd", [*calls, saying("Done.")])
    trial.machine.workflow(model={"provider": "replay", "file": f"crowd/{REPLIES}"}, tools=tools)
    with trial.timed():
        run_all(trial, count)


@feature(10)
def tokenizers(trial: Trial, count: int) -> None:
    """{} sessions with a tokenizer."""
    counting_agent(trial)
    with trial.timed():
        run_all(trial, count)


@feature(20)
def mcp_servers(trial: Trial, count: int) -> None:
    """{} sessions that each start an MCP server."""
    trial.agent(mcp={"desk": mcp.Mcp(trial.home / "desk").entry})
    with trial.timed():
        run_all(trial, count)


@feature(5, "rest")
def lingering(trial: Trial, count: int) -> None:
    """{} sessions whose MCP servers linger."""
    trial.agent(mcp={"desk": mcp.Mcp(trial.home / "desk", stubborn=True).entry})
    with trial.timed():
        run_all(trial, count)
