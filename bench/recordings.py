"""Recorded runs through the binary: cost against the full history, and the accuracy of counts."""

import json
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import counting
from counting import Counter
from measure import Bench, Figure
from scripted import harness, machine, stand_in_summary, transcripts

WINDOW = 128_000
SMALL_WINDOW = 16_000
ENDLESS_WINDOW = 10_000_000
CACHED_PRICE = 0.1
OUTPUT_PRICE = 4
LONG = range(40, 251)  # Calls.


@dataclass
class Bill:
    """Summed over runs. Costs are in uncached input tokens."""

    tokens: int = 0
    cost: float = 0
    cost_by_message: float = 0
    summaries: float = 0
    calls: int = 0
    blind: int = 0
    blind_with_names: int = 0
    blind_unguessable: int = 0
    largest: int = 0
    errors: list[float] = field(default_factory=list)  # Of the accounts, in percent.


@dataclass
class Replayer:
    bench: Bench
    counter: Counter
    runs: int = 0

    def play(self, file: Path, bill: Bill, context: dict[str, str], **model_keys: Any) -> None:
        recording = transcripts.read_recording(file)
        self.runs += 1
        with (
            harness.ScriptedModel() as model,
            harness.ScriptedModel() as writer,
            machine(self.bench, str(self.runs), model) as perdure,
        ):
            model.count = lambda request: self.counter.size(request.json)
            writer.always(stand_in_summary)
            keys = {"context": context, "model": model_keys, "summary_model": writer.settings}
            transcripts.replay(recording, perdure, model, None, **keys)
            sizes = self.add_costs(bill, model.requests)
            counts = [account["total"] for account in perdure.accounts()]
        errors = [100 * (ours / true - 1) for ours, true in zip(counts, sizes, strict=True)]
        bill.errors += errors[1:]  # The first request has no usage to go by.
        for request in writer.requests:
            output = len(self.counter.encode(stand_in_summary(request)))
            bill.summaries += self.counter.size(request.json) + OUTPUT_PRICE * output
        add_blind_calls(bill, recording, model.requests)

    def add_costs(self, bill: Bill, requests: list[Any]) -> list[int]:
        sizes = []
        last: list[counting.Tokens] = []
        for request in requests:
            parts = self.counter.parts(request.json)
            size = sum(map(len, parts))
            by_token, by_message = counting.shared_prefix(last, parts)
            bill.tokens += size
            bill.cost += size - (1 - CACHED_PRICE) * by_token
            bill.cost_by_message += size - (1 - CACHED_PRICE) * by_message
            bill.largest = max(bill.largest, size)
            sizes.append(size)
            last = parts
        return sizes

    def bill(self, files: list[Path], context: dict[str, str], **model_keys: Any) -> Bill:
        bill = Bill()
        for file in files:
            self.play(file, bill, context, **{"context_window": WINDOW} | model_keys)
        return bill


def add_blind_calls(bill: Bill, recording: Any, requests: list[Any]) -> None:
    """A call is blind if it uses a word that came up earlier, and that its request lacks."""
    earlier: set[str] = set()
    sent = iter(requests)
    for exchange in recording.exchanges:
        earlier |= counting.words_in(exchange.message)
        for reply in exchange.replies:
            request = next(sent)
            shown = "\n".join(map(counting.message_text, request.messages))
            shown += json.dumps(request.json["tools"])
            for call in reply.calls:
                used = counting.words_in(counting.argument_text(call)) & earlier
                unseen = [word for word in used if word not in shown]
                lacked = list(filter(counting.ID_PATH_OR_NUMBER.search, unseen))
                blind = bool(lacked)
                bill.calls += 1
                bill.blind += blind
                bill.blind_unguessable += not all(map(counting.GUESSABLE.search, lacked))
                bill.blind_with_names += blind or any(map(counting.CODE_NAME.search, unseen))
            results = [recording.results[call["id"]] for call in reply.calls]
            said = counting.message_text({"content": reply.text, "tool_calls": reply.calls})
            earlier |= counting.words_in("\n".join([said, *results]))


def cost_figures(replayer: Replayer, files: list[Path], ours: Bill, long: bool) -> Iterator[Figure]:
    whole = replayer.bill(files, {"mode": "full"}, context_window=ENDLESS_WINDOW)
    written = replayer.bill(files, {})
    cost_limit = 0.55 if long else 1.05

    def share(name: str, part: float, of: float, limit: float | None = None) -> Figure:
        return Figure(f"  {name}", part / of, "x full", limit=limit, digits=3)

    def percent(name: str, calls: int, limit: float | None = None) -> Figure:
        return Figure(f"  {name}", 100 * calls / ours.calls, "%", limit=limit)

    yield Figure("runs of 40 to 250 calls" if long else "shorter runs", len(files), digits=0)
    yield Figure("  calls", ours.calls, digits=0)
    yield share("input tokens", ours.tokens, whole.tokens, 0.42 if long else None)
    yield share("cost, prefix by token", ours.cost, whole.cost, cost_limit)
    yield share("cost, prefix by message", ours.cost_by_message, whole.cost_by_message, cost_limit)
    yield share("cost with model summaries", written.cost + written.summaries, whole.cost)
    yield percent("blind calls", ours.blind, 0.5 if long else None)
    yield percent("  without short numbers and f.read", ours.blind_unguessable)
    yield percent("  with names from code", ours.blind_with_names)
    yield percent("  under full", whole.blind)


def error_figures(name: str, errors: list[float]) -> Iterator[Figure]:
    sizes = sorted(map(abs, errors))
    yield Figure(f"count {name}: requests", len(sizes), digits=0)
    yield Figure("  median error", statistics.median(sizes), "%")
    yield Figure("  99th percentile", sizes[len(sizes) * 99 // 100], "%")
    yield Figure("  worst", sizes[-1], "%", limit=5)
    yield Figure("  worst undercount", -min(errors), "%")
    yield Figure("  within 5%", 100 * sum(size <= 5 for size in sizes) / len(sizes), "%")


def disagreements(replayer: Replayer, files: list[Path], vocabulary: Path) -> Iterator[Figure]:
    """Plays each recording with the vocabulary, then with tiktoken behind a tokenize endpoint."""

    def tokenize(post: Any) -> Any:
        tokens = replayer.counter.encode(json.loads(post.body)["content"])
        return harness.Response(json.dumps({"tokens": tokens}))

    def counts(file: Path, **model_keys: str) -> list[Any]:
        replayer.bill([file], {"summarizer": "extract"}, **model_keys)
        store = Bench(replayer.bench.binary, replayer.bench.folder / str(replayer.runs))
        events = [entry["event"] for entry in store.report("log", "job")]
        return [event for event in events if event["type"] == "counted"]

    with harness.Server(tokenize) as server:
        ours = [count for file in files for count in counts(file, tokenizer=str(vocabulary))]
        theirs = [count for file in files for count in counts(file, tokenize_url=server.url)]
    differing = sum(a != b for a, b in zip(ours, theirs, strict=False))
    yield Figure("texts counted by both tokenizers", len(theirs), digits=0)
    yield Figure("  that differ", differing + abs(len(ours) - len(theirs)), limit=0, digits=0)


def measure(bench: Bench) -> Iterator[Figure]:
    if not bench.recordings or not bench.vocabulary:
        print("  not run: it needs --recordings and --vocabulary")
        return
    vocabulary = bench.vocabulary.resolve()
    replayer = Replayer(bench, Counter(vocabulary))
    files = sorted(bench.recordings.glob("*.json"))
    calls = {file: len(transcripts.read_recording(file).calls) for file in files}
    long = [file for file in files if calls[file] in LONG]
    short = [file for file in files if calls[file] < LONG.start]
    longer = [file for file in files if calls[file] >= LONG.stop]

    extract = {"summarizer": "extract"}
    bills = []
    for group in (long, short, longer):
        bills.append(replayer.bill(group, extract))
        if group and group is not longer:
            yield from cost_figures(replayer, group, bills[-1], group is long)
    yield from error_figures("by estimate", [error for bill in bills for error in bill.errors])
    exact = replayer.bill(files, extract, tokenizer=str(vocabulary))
    yield from error_figures("by vocabulary", exact.errors)

    largest = max(bill.largest for bill in [*bills, exact])
    yield Figure(f"largest request in {WINDOW:,}", largest / WINDOW, "x window", limit=1)
    largest = replayer.bill(files, extract, context_window=SMALL_WINDOW).largest
    yield Figure(
        f"largest request in {SMALL_WINDOW:,}", largest / SMALL_WINDOW, "x window", limit=1
    )
    yield from disagreements(replayer, short, vocabulary)
