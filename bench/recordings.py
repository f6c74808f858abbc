"""Recorded runs through the binary: their bill, and the accuracy of counts."""

import itertools
import json
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import counting
from counting import Counter
from measure import Bench, Figure
from scripted import clock as clocks
from scripted import context as contexts
from scripted import harness, machine, stand_in_summary, transcripts

WINDOW = 128_000
SMALL_WINDOW = 16_000
ENDLESS_WINDOW = 10_000_000
LONG = range(40, 251)  # Calls.
# In plain input tokens.
READ_PRICE = 0.1
LOW_READ_PRICE = 0.05
WRITE_PRICE = 1.25
OUTPUT_PRICE = 5
PAUSE_SECONDS = 600  # Longer than the cache lasts.
CALLS_A_PAUSE = 20


@dataclass
class Bill:
    """Summed over runs. Costs are in plain input tokens, and include output and summaries."""

    tokens: int = 0
    cost: float = 0
    cost_by_message: float = 0
    summaries: int = 0
    calls: int = 0
    blind: int = 0
    blind_with_names: int = 0
    blind_unguessable: int = 0
    largest: int = 0
    errors: list[float] = field(default_factory=list)  # Of the accounts, in percent.


@dataclass(frozen=True)
class Terms:
    """What differs from the usual prices, and from a run without pauses."""

    read_price: float | None = None  # The agent file then gives the prices.
    pauses: bool = False  # Before each later message, and in every twentieth call.


@dataclass
class Replayer:
    bench: Bench
    counter: Counter
    runs: int = 0

    def play(
        self, file: Path, bill: Bill, context: dict[str, str], terms: Terms, **model_keys: Any
    ) -> None:
        recording = transcripts.read_recording(file)
        self.runs += 1
        if terms.read_price:
            prices = {
                "cached": terms.read_price,
                "cache_write": WRITE_PRICE,
                "output": OUTPUT_PRICE,
            }
            model_keys["prices"] = {"input": 1} | prices
        cold: set[int] = set()  # The numbers of the turns that come after a pause.
        calls = itertools.count(1)

        def turns() -> list[Any]:
            return [each for each in model.requests if not contexts.asks_for_summary(each)]

        def pause(is_message: bool) -> None:
            if clock and (is_message or next(calls) % CALLS_A_PAUSE == 0):
                cold.add(len(turns()))
                clock.jump(PAUSE_SECONDS)

        with (
            harness.ScriptedModel() as model,
            machine(self.bench, str(self.runs), model) as perdure,
        ):
            clock = clocks.Clock(perdure) if terms.pauses else None
            model.count = lambda request: self.counter.size(request.json)
            model.whenever(contexts.asks_for_summary, stand_in_summary)
            keys = {"context": context, "model": model_keys, "before_input": pause}
            transcripts.replay(recording, perdure, model, None, **keys)
            counts = [account["total"] for account in perdure.accounts()]
        self.add_costs(bill, recording, model.requests, cold, terms.read_price or READ_PRICE)
        sizes = [self.counter.size(request.json) for request in turns()]
        errors = [100 * (ours / true - 1) for ours, true in zip(counts, sizes, strict=True)]
        bill.errors += errors[1:]  # The first request has no usage to go by.
        add_blind_calls(bill, recording, turns())

    def add_costs(
        self, bill: Bill, recording: Any, requests: list[Any], cold: set[int], read_price: float
    ) -> None:
        """A turn reads from the cache what it shares with the turn before it, and writes the rest.

        A summary is asked for beside a turn, so neither can read what the other writes.
        """
        replies = recording.replies
        cache: list[list[counting.Tokens]] = [[], []]  # The last two turns.
        turn = 0
        for request in requests:
            parts = self.counter.parts(request.json)
            if contexts.asks_for_summary(request):
                shared = min(counting.shared_prefix(earlier, parts) for earlier in cache)
                output = len(self.counter.encode(stand_in_summary(request)))
                bill.summaries += 1
            else:
                shared = (0, 0) if turn in cold else counting.shared_prefix(cache[-1], parts)
                output = self.counter.output(replies[turn].text, replies[turn].calls)
                cache = [[] if turn in cold else cache[-1], parts]
                turn += 1
            size = sum(map(len, parts))
            by_token, by_message = (
                read_price * read + WRITE_PRICE * (size - read) + OUTPUT_PRICE * output
                for read in shared
            )
            bill.tokens += size
            bill.cost += by_token
            bill.cost_by_message += by_message
            bill.largest = max(bill.largest, size)

    def bill(
        self, files: list[Path], context: dict[str, str], terms: Terms = Terms(), **model_keys: Any
    ) -> Bill:
        bill = Bill()
        for file in files:
            self.play(file, bill, context, terms, **{"context_window": WINDOW} | model_keys)
        return bill

    def full_bill(self, files: list[Path], terms: Terms = Terms()) -> Bill:
        return self.bill(files, {"mode": "full"}, terms, context_window=ENDLESS_WINDOW)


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


def cost_figures(
    replayer: Replayer,
    files: list[Path],
    ours: Bill,
    limit: float | None,
    blind_limit: float | None,
) -> Iterator[Figure]:
    whole = replayer.full_bill(files)

    def share(name: str, part: float, of: float, limit: float | None = None) -> Figure:
        return Figure(f"  {name}", part / of, "x full", limit=limit, digits=3)

    def percent(name: str, calls: int, limit: float | None = None) -> Figure:
        return Figure(f"  {name}", 100 * calls / ours.calls, "%", limit=limit)

    yield Figure("  calls", ours.calls, digits=0)
    yield Figure("  summaries", ours.summaries, digits=0)
    yield share("input tokens", ours.tokens, whole.tokens)
    yield share("whole bill", ours.cost, whole.cost, limit)
    yield share("  cached in whole messages", ours.cost_by_message, whole.cost_by_message)
    for name, terms in [
        ("with pauses of ten minutes", Terms(pauses=True)),
        (f"at a read price of {LOW_READ_PRICE}", Terms(LOW_READ_PRICE)),
    ]:
        costs = replayer.bill(files, {}, terms).cost, replayer.full_bill(files, terms).cost
        yield share(f"  {name}", *costs)
    yield percent("blind calls", ours.blind, blind_limit)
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
        replayer.bill([file], {"summarizer": "extract"}, Terms(), **model_keys)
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

    bills = []
    for name, group, limit, blind_limit in [
        ("runs of 40 to 250 calls", long, 0.66, 0.5),
        ("shorter runs", short, 1.02, None),
        ("longer runs", longer, None, None),
    ]:
        if group:
            yield Figure(name, len(group), digits=0)
            bills.append(replayer.bill(group, {}))
            yield from cost_figures(replayer, group, bills[-1], limit, blind_limit)
    yield from error_figures("by estimate", [error for bill in bills for error in bill.errors])
    exact = replayer.bill(files, {}, tokenizer=str(vocabulary))
    yield from error_figures("by vocabulary", exact.errors)

    largest = max(bill.largest for bill in [*bills, exact])
    yield Figure(f"largest request in {WINDOW:,}", largest / WINDOW, "x window", limit=1)
    largest = replayer.bill(files, {}, context_window=SMALL_WINDOW).largest
    yield Figure(
        f"largest request in {SMALL_WINDOW:,}", largest / SMALL_WINDOW, "x window", limit=1
    )
    yield from disagreements(replayer, short, vocabulary)
