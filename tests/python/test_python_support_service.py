"""The example service under uvicorn, from a first message to an erasure."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from harness import call
from harness.gate import PATIENCE, until
from harness.models.chat_completions import held_stream
from harness.server import Response, Server

EXAMPLE = Path(__file__).parents[2] / "examples/support/service.py"
ANN, BOB, STAFF = {"X-User": "ann"}, {"X-User": "bob"}, {"Authorization": "Bearer staff"}


class Bank(Server):
    """It hangs once it has made a large refund, so that the service can be killed there."""

    def __init__(self, gate):
        super().__init__(self.serve)
        self.gate = gate
        self.refunds = {}

    def serve(self, post):
        path, _, user = post.path.partition("?user=")
        sent = json.loads(post.body)
        if path == "/refunded":
            return Response(json.dumps({"refunded": sent["reference"] in self.refunds}))
        assert sent["reference"] not in self.refunds
        self.refunds[sent["reference"]] = (user, sent["order"], sent["amount"])
        if sent["amount"] > 100:
            self.gate.hold()
        return Response("{}")


class Service:
    """Each deploy takes over one socket, on which requests wait meanwhile."""

    def __init__(self, machine, model, bank):
        self.machine = machine
        self.socket = machine.enter_context(socket.create_server(("127.0.0.1", 0)))
        url = f"http://127.0.0.1:{self.socket.getsockname()[1]}"
        options = {"timeout": PATIENCE, "trust_env": False, "headers": {"Connection": "close"}}
        self.http = machine.enter_context(httpx2.Client(base_url=url, **options))
        machine.env |= {"MODEL": "scripted", "MODEL_URL": model.settings["base_url"]}
        machine.env |= {"BANK_URL": bank.url, "STAFF_TOKEN": "staff"}

    def deploy(self) -> subprocess.Popen:
        command = [sys.executable, "-B", "-m", "uvicorn", "service:app", "--log-level=warning"]
        command += [f"--app-dir={EXAMPLE.parent}", f"--fd={self.socket.fileno()}"]
        process = subprocess.Popen(command, env=self.machine.env, pass_fds=[self.socket.fileno()])
        self.machine.enter_context(process)
        self.machine.callback(process.kill)
        return process

    def say(self, user: dict, text: str) -> httpx2.Response:
        return self.http.post("/tickets", json={"text": text}, headers=user).raise_for_status()


def test_it_is_short():
    assert len(EXAMPLE.read_text().splitlines()) < 100


@pytest.mark.both_stores
def test_the_service_from_a_first_message_to_an_erasure(machine, model, gate, tmp_path):
    refund_gate = machine.enter_context(type(gate)(tmp_path / "refund"))
    bank = machine.enter_context(Bank(refund_gate))
    service = Service(machine, model, bank)
    http, first = service.http, service.deploy()

    # A reply arrives while the model is still writing it.
    note = call("write_file", path="notes.txt", content="Ann lives at 7 Quince Lane.")
    model.replies(note, held_stream("Noted, ", gate, "Ann."))
    with http.stream("POST", "/tickets", json={"text": "I have moved."}, headers=ANN) as reply:
        words = reply.iter_text()
        assert next(words).startswith("Noted")
        gate.open()
        assert "".join(words).endswith("Ann.")

    # Her files and tickets are hers alone.
    reads = call("read_file", path="notes.txt") + call("read_file", path="../ann/notes.txt")
    model.replies(reads, lambda request: str(request.results), reads, "Yes.")
    assert "Quince" not in service.say(BOB, "Where does Ann live?").text
    service.say(ANN, "Do you know my address?")
    assert "Quince" in model.requests[-1].results[0]
    assert http.get(f"/tickets/{reply.headers['X-Ticket']}", headers=BOB).status_code == 404

    # A refund of 100 needs nobody, and a larger one waits through a deploy.
    model.replies(call("refund", order="B1", amount=100), "Sent.")
    kept = service.say(BOB, "Refund B1.").headers["X-Ticket"]
    model.replies(call("refund", order="A1", amount=250), "You have your 250.")
    ticket = service.say(ANN, "Refund A1.").headers["X-Ticket"]
    first.terminate()
    first.wait()
    second = service.deploy()
    [waiting] = http.get("/approvals", headers=STAFF).json()[ticket]
    approval = f"/approvals/{ticket}/{waiting['call']}"
    assert http.post(approval, headers=ANN).status_code == 401
    assert list(bank.refunds.values()) == [("bob", "B1", 100)]

    # The service is killed inside that refund. The next one finishes the ticket unasked.
    http.post(approval, headers=STAFF).raise_for_status()
    refund_gate.wait()
    second.kill()
    second.wait()
    service.deploy()
    done = {"status": "done", "reply": "You have your 250."}
    until(lambda: not model.script, "the model's last reply")
    until(lambda: http.get(f"/tickets/{ticket}", headers=ANN).json() == done, "the ticket's end")
    assert list(bank.refunds.values()) == [("bob", "B1", 100), ("ann", "A1", 250)]

    assert http.delete("/users/ann", headers=ANN).status_code == 401
    assert len(http.delete("/users/ann", headers=STAFF).json()["sessions"]) == 3
    assert http.get(f"/tickets/{ticket}", headers=ANN).status_code == 404
    assert http.get(f"/tickets/{kept}", headers=BOB).json()["reply"] == "Sent."
    files = [path for path in machine.home.rglob("*") if path.is_file()]
    assert [path for path in files if b"Quince" in path.read_bytes()] == []
