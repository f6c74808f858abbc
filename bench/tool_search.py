"""What a request's tools take, and what search_tools finds, among the tools of real MCP servers."""

import json
import re
import resource
import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mcp_servers
import minilm
from counting import Counter
from measure import BUILD, Bench, Figure, bytes_on_disk
from scripted import harness, machine, mcp

QUERIES = Path(__file__).with_name("tool_queries")
FOUND_NAME = re.compile(r'^(?:\{"name":")?([\w-]+__[\w-]+)', re.MULTILINE)
FURTHER_NAMES = re.compile(r"^If none fits.*: (.*)", re.MULTILINE)


def labelled_queries(file: Path) -> dict[str, set[str]]:
    lines = file.read_text().splitlines()
    rows = [line.split("\t") for line in lines if line[0] != "#"]
    return {query: set(tools.split()) for query, tools in rows}


def names_in(result: str) -> list[str]:
    further = FURTHER_NAMES.search(result)
    return FOUND_NAME.findall(result) + (further[1].split(", ") if further else [])


def definition(tool: dict[str, Any]) -> dict[str, Any]:
    """As a request would carry it."""
    function = {"name": tool["name"], "description": tool.get("description", "")}
    return {
        "type": "function",
        "function": function | {"parameters": json.loads(tool["parameters"])},
    }


def cost_of_run(bench: Bench, tools: int, turns: int) -> tuple[float, int]:
    """The processor time and the store's size for a session that calls one of its tools a turn."""
    with machine(bench, f"{tools}-{turns}") as perdure:
        server = mcp.Mcp(perdure.home / "server", page=1000)
        about = "Operate one of many gadgets. " * 30
        server.offer(*(mcp.tool(f"gadget_{n}", description=about) for n in range(tools)))
        calls = [
            harness.call("call_tool", name="s__gadget_199", arguments={"turn": turn})
            for turn in range(turns)
        ]
        agent = perdure.workflow(
            model=perdure.write_replies(*calls, harness.Reply("Done.")),
            mcp={"s": server.entry},
            limits={"turns": turns + 1},
        )
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        process = perdure.start(agent, "Go.")
        _, errors = process.communicate()
        assert process.returncode == 0, errors
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        return seconds, bytes_on_disk(perdure.store)


def growth(bench: Bench) -> Iterator[Figure]:
    """What a long run costs more than a short one, which leaves out the listing."""
    turns = bench.scope.turns
    for tools in [200, 2000]:
        short, long = (cost_of_run(bench, tools, count) for count in [10, 10 + turns])
        time, size = ((more - less) / turns for less, more in zip(short, long, strict=True))
        yield Figure(f"with {tools:,} tools: processor time a turn", 1000 * time, "ms")
        yield Figure("  store a turn", size, "bytes", digits=0)
        yield Figure("  the whole of a run of 10 turns", short[0], "s")


def search(
    bench: Bench, name: str, queries: list[str], **keys: Any
) -> tuple[Any, list[Any], dict[str, str]]:
    """A session's first request, the tools of the real servers, and each query's result."""
    installed = BUILD / "tool-search-servers"
    mcp_servers.install(installed)
    with harness.ScriptedModel() as model, machine(bench, name, model) as perdure:
        model.replies(*(harness.call("search_tools", query=query) for query in queries), "Done.")
        agent = perdure.agent(
            mcp=mcp_servers.entries(installed, perdure.home),
            limits={"turns": len(queries) + 1},
            context={"summarizer": "extract"},
            **keys,
        )
        _, errors = perdure.start(agent, "Find the tools.").communicate()
        assert b"without their vectors" not in errors, errors
        tools = [tool for event in perdure.events("tools_listed") for tool in event["tools"]]
        results = [event["output"] for event in perdure.events("call_finished")]
    return model.requests[0], tools, dict(zip(queries, results, strict=True))


def hits(
    ranking: str, sets: dict[str, dict[str, set[str]]], results: dict[str, str]
) -> Iterator[Figure]:
    found = {query: names_in(result) for query, result in results.items()}
    for name, labelled in sets.items():
        for top, least in [(1, None), (5, 0.9), (15, None)]:
            is_hit = [bool(right & set(found[query][:top])) for query, right in labelled.items()]
            label = f"{ranking}: right in the top {top}, of {len(labelled)} {name} queries"
            yield Figure(label, statistics.mean(is_hit), digits=3, least=least)
        for query, right in labelled.items():
            if not right & set(found[query][:5]):
                print(f"  missed: {query}")


def measure(bench: Bench) -> Iterator[Figure]:
    yield from growth(bench)
    if bench.vocabulary is None or not (shutil.which("bwrap") and shutil.which("npm")):
        print("  skipped the real servers: they need --vocabulary, bubblewrap and npm")
        return
    sets = {file.stem: labelled_queries(file) for file in sorted(QUERIES.glob("*.tsv"))}
    queries = [query for labelled in sets.values() for query in labelled]
    first, tools, results = search(bench, "keywords", queries)

    def tokens(value: Any) -> int:
        return len(counter.encode(json.dumps(value, ensure_ascii=False, separators=(",", ":"))))

    counter = Counter(bench.vocabulary)
    overview = re.search("<more_tools>.*</more_tools>", first.text, re.DOTALL)
    assert overview, "no tool was deferred"
    offered = tokens(first.json["tools"]) + tokens(overview[0])
    everything = tokens([definition(tool) for tool in tools])
    searched = statistics.mean(len(counter.encode(result)) for result in results.values())
    yield Figure("tools that the servers list", len(tools), digits=0, least=200)
    yield Figure("all of them in a request", everything, "tokens", digits=0)
    yield Figure("a request's tools, with the overview", offered, "tokens", digits=0)
    yield Figure("  as a share of all", offered / everything, digits=3, limit=0.15)
    yield Figure("the result of a search, on average", searched, "tokens", digits=0)
    yield from hits("keywords", sets, results)
    if bench.model_cache is None:
        print("  skipped the embedding model: pass --models FILE")
        return
    with minilm.serve(bench.model_cache) as url:
        embedder = {"name": minilm.EMBEDDER, "base_url": url, "timeout": 600}
        *_, results = search(bench, "vectors", queries, embedding_model=embedder)
    yield from hits("with vectors", sets, results)
