"""Kills an agent inside a payment, resumes it, moves it to another store, and audits the ledger."""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

EXAMPLE = Path(__file__).resolve().parent
BUILD = EXAMPLE.parents[1] / "build"
SESSION = "march"

# What a correct run pays. The agent never sees this.
DUE = {
    "MF-2041": 1284.00,
    "CD-0877": 642.60,
    "TP-5512": 318.50,
    "OR-1190": 455.00,
    "HE-7304": 890.00,
    "MF-2058": 372.00,
}


def say(text: str = "", *, style: int = 0) -> None:
    styled = style and sys.stdout.isatty() and "NO_COLOR" not in os.environ
    print(f"\x1b[{style}m{text}\x1b[0m" if styled else text, flush=True)


def heading(text: str) -> None:
    say()
    say(text, style=1)


def quote(text: str) -> None:
    if text.strip():
        say(textwrap.indent(text.rstrip(), "    "))


def note(text: str) -> None:
    say(textwrap.fill(text, 96, initial_indent="  ", subsequent_indent="  "))


@dataclass(frozen=True)
class Machine:
    """A folder with a store and a workspace of its own."""

    binary: Path
    folder: Path

    @property
    def office(self) -> Path:
        return self.folder / "office"

    def start(self, *words: str) -> "subprocess.Popen[bytes]":
        with (self.folder / "output.txt").open("wb") as output:
            return subprocess.Popen(
                [self.binary, *words, "--store", "store"],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def output(self) -> str:
        return (self.folder / "output.txt").read_text()

    def echo(self, *words: str) -> None:
        say(f"  {self.folder.name}$ perdure {' '.join(words)}", style=36)

    def read(self, *words: str) -> str:
        if self.start(*words).wait() != 0:
            sys.exit(f"demo: perdure {words[0]} failed:\n{self.output()}")
        return self.output()

    def perform(self, *words: str) -> None:
        self.echo(*words)
        report = re.split("To go on:|If the bundle is lost", self.read(*words))[0]
        quote(report.replace(f"{self.folder.parent}/", ""))

    def report(self, command: str) -> Any:
        return json.loads(self.read(command, SESSION, "--json"))

    def ledger(self) -> list[dict[str, Any]]:
        file = self.office / "ledger.jsonl"
        lines = file.read_text().splitlines() if file.exists() else []
        try:
            return [json.loads(line) for line in lines]
        except ValueError:
            sys.exit(f"demo: the model has overwritten {file}, so there is nothing to audit")

    def run(self, *words: str, until: str = "never", send: int = signal.SIGKILL) -> bool:
        """Runs the agent, and signals it if the bank gets to `until`. Returns whether it did."""
        hang_at, hanging = self.office / ".hang-at", self.office / ".hanging"
        hang_at.write_text(until)
        self.echo(*words)
        process = self.start(*words)
        try:
            while process.poll() is None and not hanging.exists():
                time.sleep(0.01)
            if reached := hanging.exists():
                process.send_signal(send)
            process.wait()
        finally:
            process.kill()
            hang_at.unlink()
            hanging.unlink(missing_ok=True)
        if not reached:
            quote(self.output())
        return reached


def lay_out(options: argparse.Namespace) -> tuple[Machine, Machine]:
    """Makes a fresh copy of the example, in place of the last one."""
    first, second = (
        Machine(options.binary, options.folder / name) for name in ("laptop", "server")
    )
    for machine in (first, second):
        shutil.rmtree(machine.folder, ignore_errors=True)
    left_out = shutil.ignore_patterns("demo.py", "ledger.jsonl", "report.md")
    shutil.copytree(EXAMPLE, first.folder, ignore=left_out)
    second.folder.mkdir()
    if options.api_key_env:
        agent = first.folder / "agent.toml"
        setting = f"[model]\napi_key_env = {json.dumps(options.api_key_env)}"
        agent.write_text(agent.read_text().replace("[model]", setting))
    return first, second


def tell_story(first: Machine, second: Machine, model: list[str]) -> Machine:
    """Returns the machine on which the session ended: the first, if the agent stopped early."""
    heading("1. Kill the agent inside a payment")
    if not first.run("run", "agent.toml", "--id", SESSION, *model, until="after transfer 1"):
        return first
    invoice = first.ledger()[0]["invoice"]
    note(f"SIGKILL. The bank has paid invoice {invoice}, and the agent has not heard.")
    first.perform("show", SESSION)

    heading("2. Resume it, and stop it inside another")
    if not first.run("resume", SESSION, until="before transfer 4", send=signal.SIGTERM):
        return first
    call = first.report("show")["interrupted"][0]["arguments"]
    note(f"The ledger now holds {', '.join(transfer['invoice'] for transfer in first.ledger())}.")
    note(f"SIGTERM. This time the call to pay {call['invoice']} has begun, but no money has moved.")

    heading("3. Move it and its files to another store, and finish there")
    bundle = f"../{SESSION}.perdure"
    first.perform("export", SESSION, "--move", "-o", bundle)
    shutil.rmtree(first.folder)
    note("The demo deletes laptop/. The agent, its bank and office/ are now only in the bundle.")
    second.perform("import", bundle, "--workspace", "office", "--trust")
    second.run("resume", SESSION)
    return second


def recoveries(machine: Machine) -> dict[str, str]:
    """How each interrupted call was settled, according to the session's log."""
    found = {}
    for entry in machine.report("log"):
        event = entry["event"]
        if event["type"] == "investigation_began":
            found[event["call"]] = "interrupted; check found it, so it did not run again"
        elif event["type"] == "call_cleared":
            found[event["call"]] = "interrupted; check found nothing, so it ran again"
    return found


def audit(machine: Machine, *, moved: bool) -> bool:
    heading(f"The bank's ledger: {os.path.relpath(machine.office / 'ledger.jsonl')}")
    ledger, remarks = machine.ledger(), recoveries(machine)
    for transfer in ledger:
        row = "  {number}  {invoice:<8} {amount:>8.2f}  {supplier:<23}  ".format_map(transfer)
        say((row + remarks.get(transfer["call"], "")).rstrip())
    say("" if ledger else "  No transfers.\n")

    session = machine.report("show")
    paid = [(transfer["invoice"], transfer["amount"]) for transfer in ledger]
    calls = Counter(transfer["call"] for transfer in ledger)
    invoices = Counter(invoice for invoice, _ in paid)
    verdicts = {
        "The session was killed, resumed and moved": moved,
        "No call moved money twice": all(count == 1 for count in calls.values()),
        "No invoice was paid twice": all(count == 1 for count in invoices.values()),
        "Every invoice that was due was paid": set(paid) >= set(DUE.items()),
        "Nothing else was paid": set(paid) <= set(DUE.items()),
        "report.md was written": (machine.office / "report.md").exists(),
        f"The session is done (turn {session['turn']})": session["status"] == "done",
    }
    for claim, holds in verdicts.items():
        say(f"  {'yes' if holds else 'NO ':<3}  {claim}", style=32 if holds else 31)
    return all(verdicts.values())


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument("--model", metavar="NAME", help="run this model, and not the script")
    parser.add_argument("--base-url", metavar="URL", help="its Chat Completions server")
    parser.add_argument("--api-key-env", metavar="NAME", help="the variable that holds its key")
    parser.add_argument("--binary", type=Path, default=BUILD / "release" / "perdure")
    parser.add_argument(
        "--folder",
        type=Path,
        default=BUILD / "demo",
        help="where to work; laptop/ and server/ in it are replaced",
    )
    options = parser.parse_args()
    if bool(options.model) != bool(options.base_url) or (options.api_key_env and not options.model):
        parser.error("a live run needs both --model and --base-url")
    if options.api_key_env and not os.environ.get(options.api_key_env):
        parser.error("--api-key-env takes the name of an environment variable that is set")
    options.binary, options.folder = options.binary.resolve(), options.folder.resolve()
    return options


def main() -> int:
    options = parse_options()
    first, second = lay_out(options)
    say("An agent pays a bakery's invoices, through a bank that would pay twice if asked twice.")
    if options.model:
        model = ["--model", options.model, "--base-url", options.base_url]
        say(f"The model is {options.model}, live. The audit reports whatever it does.")
    else:
        model = []
        say("No model runs: the replay provider plays a script of replies written for this demo.")
        say("The tools, files and signals are real. For a live model, add --model and --base-url.")

    last = tell_story(first, second, model)
    if last is first:
        note("The run ended before it got to that payment, so the demo stops here.")
    passed = audit(last, moved=last is second)
    store = os.path.relpath(last.folder / "store")
    say(f"\nEvery event: {os.path.relpath(options.binary)} log {SESSION} --store {store}")
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
