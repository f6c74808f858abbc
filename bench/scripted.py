"""The scripted servers of the end-to-end tests, for benchmarks that need to see each request."""

import importlib
import sys
from pathlib import Path
from typing import Any

from measure import Bench

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "e2e"))

# Tests carry no types, so these are imported in a way that leaves them unchecked.
harness = importlib.import_module("harness")
clock = importlib.import_module("harness.clock")
context = importlib.import_module("harness.context")
mcp = importlib.import_module("harness.mcp.servers")
postgres = importlib.import_module("harness.stores.postgres")
served = importlib.import_module("harness.served")
transcripts = importlib.import_module("harness.recordings")

SUMMARY_WORDS = 330  # With its identifiers and its JSON, about the 400 tokens that are asked for.


def machine(bench: Bench, name: str = ".", model: Any = None) -> Any:
    """Runs the benchmark's binary, with its home in the folder `name`."""
    made = harness.Machine(bench.folder / name, model.settings if model else None)
    made.binary = bench.binary
    return made


def stand_in_summary(request: Any) -> str:
    """Has a summary's size and form, and passes its check. Each differs from the last."""
    facts = f"Summary of {len(request.body)} bytes: {context.filler(SUMMARY_WORDS)}"
    return str(context.summary(facts)(request))
