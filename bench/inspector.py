"""How long the inspector takes to answer, in Chromium, on a session of 5,000 turns."""

import importlib
import json
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from measure import Bench, Figure
from scripted import harness, served

TURNS = 5000
TRIALS = 5

# From a key or a click to the frame after the panel has its content, by the page's own clock.
TIME_PANEL = """async (act) => {
    const panel = document.querySelector("[role=tabpanel]");
    const start = performance.now();
    await new Promise((done) => {
        const check = () => panel.ariaBusy === "false" && done();
        new MutationObserver(check).observe(panel, { attributeFilter: ["aria-busy"] });
        if (act.key) {
            const event = new KeyboardEvent("keydown", { key: act.key });
            document.querySelector("[role=listbox]").dispatchEvent(event);
        } else {
            document.getElementById(`tab-${act.tab}`).click();
        }
    });
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""

# Each frame jumps a hundredth of the list, so that all of its rows are new.
TIME_SCROLLING = """async () => {
    const list = document.querySelector("[role=listbox]");
    const start = performance.now();
    for (let frame = 0; frame < 100; frame++) {
        list.scrollTop = (list.scrollHeight * frame) / 100;
        await new Promise(requestAnimationFrame);
    }
    return (performance.now() - start) / 100;
}"""


def run_long_session(machine: Any) -> Path:
    replies: list[dict[str, Any]] = []
    for number in range(TURNS - 1):
        (machine.work / f"{number}.txt").write_text(f"Line of file {number}.\n" * 40)
        function = {"name": "read_file", "arguments": {"path": f"{number}.txt"}}
        replies.append({"tool_calls": [{"function": function}]})
    replies.append({"content": "I have read them all."})
    machine.write("replies.jsonl", "".join(json.dumps(reply) + "\n" for reply in replies))
    agent: Path = machine.workflow(
        builtin=["read_file"],
        model={"provider": "replay", "file": "replies.jsonl"},
        role={"template": "You read files."},
        limits={"turns": TURNS},
    )
    run = machine.start(agent, "Read every file.")
    run.wait()  # For longer than a test would.
    run.finish()
    return agent


def time_opening(page: Any, url: str) -> float:
    page.goto("about:blank")
    start = time.perf_counter()
    page.goto(url)
    page.wait_for_function(f"() => document.getElementById('turn-{TURNS}')")
    return 1000 * (time.perf_counter() - start)


def median_of(name: str, trial: Callable[[], float]) -> Figure:
    return Figure(name, statistics.median(trial() for _ in range(TRIALS)), "ms", digits=0)


def measure(bench: Bench) -> Iterator[Figure]:
    browser = importlib.import_module("harness.browser")  # Only this needs Playwright.
    if not browser.find_chromium():
        print("  not run: it needs Chromium or Chrome on PATH")
        return
    with harness.Machine(bench.folder / "here") as machine, browser.chromium() as chromium:
        machine.binary = bench.binary
        server = served.Served(machine, run_long_session(machine))
        page = chromium.new_page(viewport={"width": 1360, "height": 860})
        url = f"{server.url}/#session=job&token={served.TOKEN}"
        yield median_of("open, until the last turn is listed", partial(time_opening, page, url))
        yield median_of("a frame while scrolling", partial(page.evaluate, TIME_SCROLLING))
        step_up = partial(page.evaluate, TIME_PANEL, {"key": "ArrowUp"})
        for tab in ["prompt", "context", "changes", "state", "events"]:
            page.evaluate(TIME_PANEL, {"tab": tab})
            yield median_of(f"another turn, in {tab}", step_up)
