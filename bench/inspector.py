"""How long the inspector takes to answer, in Chromium, on a session of 5,000 turns."""

import importlib
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from measure import Bench, Figure
from replay_file import REPLIES, calling, saying, write_replies
from scripted import machine, served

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


def run_long_session(perdure: Any) -> Path:
    names = [f"{number}.txt" for number in range(TURNS - 1)]
    for number, name in enumerate(names):
        (perdure.work / name).write_text(f"Line of file {number}.\n" * 40)
    reads = [calling("read_file", path=name) for name in names]
    write_replies(perdure.home, [*reads, saying("I have read them all.")])
    agent: Path = perdure.workflow(
        builtin=["read_file"],
        model={"provider": "replay", "file": REPLIES},
        role={"template": "You read files."},
        limits={"turns": TURNS},
    )
    run = perdure.start(agent, "Read every file.")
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
    browser = importlib.import_module("harness.clients.browser")  # Only this needs Playwright.
    if not browser.find_chromium():
        print("  not run: it needs Chromium or Chrome on PATH")
        return
    with machine(bench) as perdure, browser.chromium() as chromium:
        server = served.Served(perdure, run_long_session(perdure))
        page = chromium.new_page(viewport={"width": 1360, "height": 860})
        url = f"{server.url}/#session=job&token={served.TOKEN}"
        yield median_of("open, until the last turn is listed", partial(time_opening, page, url))
        yield median_of("a frame while scrolling", partial(page.evaluate, TIME_SCROLLING))
        step_up = partial(page.evaluate, TIME_PANEL, {"key": "ArrowUp"})
        for tab in ["prompt", "context", "changes", "state", "events"]:
            page.evaluate(TIME_PANEL, {"tab": tab})
            yield median_of(f"another turn, in {tab}", step_up)
