"""Kills the examples of examples/frameworks at random, and runs them again.

PERDURE_KILLS is how often each is killed, and PERDURE_SEED chooses where.
"""

import json
import os
import random
import secrets
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from harness.gate import PATIENCE
from harness.models.chat_completions import Reply, call
from harness.server import Post, Response, Server

KILLS = int(os.environ.get("PERDURE_KILLS", "3"))
SEED = int(os.environ.get("PERDURE_SEED", "1"))
EXAMPLES = sorted((Path(__file__).parents[2] / "examples/frameworks").glob("with_*.py"))


class World:
    """A model and a bank. Either can kill the example as it is asked, or a moment later."""

    def __init__(self, invoices: int):
        self.invoices = invoices
        self.random = random.Random(SEED)
        self.ledger = []  # The bank pays whatever it is told to.
        self.acted_on = 0  # How many of the model's replies are known to have been stored.
        self.asked_again = []
        self.process = None
        self.countdown = 0
        self.timer = None

    def reply(self, request) -> Reply:
        done = len(request.results)
        if done < self.acted_on:
            self.asked_again.append(done)
        self.may_kill()
        if done == self.invoices:
            self.acted_on = max(self.acted_on, done)
            return Reply("All paid.")
        reply = call("pay", invoice=done + 1)
        reply.calls[0]["id"] = secrets.token_hex(5)[:9]  # As a real model would, if asked again.
        return reply

    def bank(self, post: Post) -> Response:
        invoice = json.loads(post.body)["invoice"]
        self.acted_on = max(self.acted_on, invoice)
        if post.path == "/paid":
            self.may_kill()
            return Response(json.dumps({"paid": invoice in self.ledger}))
        assert post.path == "/pay"
        if not self.may_kill():  # Otherwise the request was lost with its sender.
            self.ledger.append(invoice)
            self.may_kill()
        return Response("{}")

    def may_kill(self) -> bool:
        self.countdown -= 1
        if self.countdown != 0:
            return False
        victims = [self.process.pid]
        if self.random.random() < 0.5:  # Its private server dies too.
            lists = Path(f"/proc/{self.process.pid}/task").glob("*/children")
            for each in lists:
                with suppress(OSError):  # That thread has ended.
                    victims += map(int, each.read_text().split())
            assert len(victims) == 2
        delay = self.random.choice([0, self.random.uniform(0, 0.02)])
        self.timer = threading.Timer(delay, lambda: [os.kill(v, signal.SIGKILL) for v in victims])
        self.timer.start()
        if delay == 0:
            self.timer.join()
        return delay == 0

    def run(self, command: list, *, kill: bool) -> tuple[int, str]:
        self.countdown = self.random.randint(1, 5) if kill else 0
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as self.process:
            try:
                output, _ = self.process.communicate(timeout=PATIENCE)
            finally:
                self.process.kill()
                if self.timer:
                    self.timer.cancel()
        return self.process.returncode, output


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_that_is_killed_pays_each_invoice_once_and_no_reply_twice(example, model):
    world = World(invoices=3 * KILLS + 3)  # More than the runs that are killed can get through.
    model.always(world.reply)
    with Server(world.bank) as bank:
        command = [sys.executable, example, "--base-url", model.settings["base_url"]]
        command += ["--bank", bank.url, "--id", "march"]

        for _ in range(KILLS):
            assert world.run(command, kill=True) == (-signal.SIGKILL, "")
        assert world.run(command, kill=False) == (0, "All paid.\n")
        assert world.ledger == list(range(1, world.invoices + 1))
        assert world.asked_again == []

        requests = len(model.requests), len(bank.posts)
        assert world.run(command, kill=False) == (0, "All paid.\n")
        assert (len(model.requests), len(bank.posts)) == requests
