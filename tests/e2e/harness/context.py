"""Long histories, and the servers' side of counting and summarizing them."""

import json
import re
from pathlib import Path

from harness.machine import Machine
from harness.models.chat_completions import Reply, Request, call

TASK = "Read the pages."
SHORT = {"mode": "sliding", "recent_turns": 1}  # A context that folds after every turn.
TOKEN = re.compile(r"[A-Za-z]{1,8}|[0-9]{1,3}|\S")
PROSE = "the clerk read each line of it with care and then put it back on the shelf"


def tokens(text: str) -> int:
    """A tokenizer that owes nothing to the runtime's estimate."""
    return len(TOKEN.findall(text))


def size(request: Request) -> int:
    calls = [made["function"] for each in request.messages for made in each.get("tool_calls", [])]
    tools = [tool["function"] for tool in request.json.get("tools", [])]
    around = re.sub(r'[{}\[\]",:\\]+', " ", json.dumps([calls, tools], ensure_ascii=False))
    return tokens(request.text) + tokens(around) + 4 * len(request.messages)


def filler(words: int) -> str:
    """Text with no identifier and no rule in it. Each word is a token."""
    return " ".join((PROSE.split() * words)[:words])


def code(number: int) -> str:
    return f"DOC-{7000 + number}"


def page(number: int, words: int) -> str:
    """Extracts keep its start, and the ledger its code. Only the whole of it has its end."""
    return f"{code(number)} says that {filler(words)}. Here ends page {number}."


def reads(perdure: Machine, count: int, words: int = 200, first: int = 1) -> list[Reply]:
    """Writes pages, and returns the replies that read one each."""
    numbers = range(first, first + count)
    for number in numbers:
        (perdure.work / f"p{number}").write_text(page(number, words))
    return [call("read_file", path=f"p{number}") for number in numbers]


def pages_in(request: Request) -> list[int]:
    """The pages that the request holds word for word."""
    return [int(n) for n in re.findall(r"Here ends page (\d+)\.", "\n".join(request.results))]


def reader(perdure: Machine, window: int | None = None, writer=None, **keys) -> Path:
    """An agent that reads files. Its summaries are extracts, unless it has a `writer`."""
    model = keys.pop("model", {}) | ({"context_window": window} if window else {})
    context = {"summarizer": "model" if writer else "extract"} | keys.pop("context", {})
    if writer:
        keys["summary_model"] = writer.settings | keys.get("summary_model", {})
    defaults = {"builtin": ["read_file"], "runtime_tools": ["recall"]}
    return perdure.agent(model=model, context=context, **defaults | keys)


def block(request: Request, tag: str) -> str:
    """The text of the request's blocks with this tag."""
    return "\n".join(re.findall(rf"<{tag}>\n(.*?)</{tag}>", request.text, re.DOTALL))


def asks_for_summary(request: Request) -> bool:
    return request.last.endswith("Write the new summary.")


def required(request: Request) -> str:
    """The identifiers that a request for a summary asks to be kept."""
    return "".join(re.findall(r"^It must hold these, exactly: (.*)$", request.last, re.MULTILINE))


def summary(facts="The pages were read.", name="Reading", ended=False, **members):
    """A scripted summary that keeps the identifiers that it is asked to keep."""

    def write(request: Request) -> str:
        topic = {"name": name, "facts": f"{facts} {required(request)}", "ended": ended}
        return json.dumps({"topics": [topic], "recent": "All is going well."} | members)

    return write


def ref_of(perdure: Machine, text: str, kind: str = "call_finished") -> int:
    """The ref of the first event of this kind that holds `text`."""
    entries = [entry for entry in perdure.json("log", "job") if entry["event"]["type"] == kind]
    return next(entry["seq"] for entry in entries if text in json.dumps(entry["event"]))


def without_refs(text: str) -> str:
    """For comparing two runs. A ref is an event's number, and each restart adds events."""
    return re.sub(r"ref \d+", "ref", text)


def recall_the_match(request: Request) -> Reply:
    """A scripted reply that reads the first item that a search has found."""
    return call("recall", ref=int(re.search(r"\[ref (\d+)", request.last)[1]))
