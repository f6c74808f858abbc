"""The examples do what their comments and the manual say."""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from harness import Reply, call
from harness.gate import PATIENCE
from harness.machine import BINARY

EXAMPLES = Path(__file__).parents[3] / "examples"


def demo(folder: Path, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, EXAMPLES / "invoices" / "demo.py", "--binary", BINARY]
    command += ["--folder", folder, *arguments]
    return subprocess.run(
        command,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )


def scripted_replies() -> list[Reply]:
    replies = []
    for line in (EXAMPLES / "invoices" / "replies.jsonl").read_text().splitlines():
        message = json.loads(line)
        reply = Reply(message.get("content"))
        for made in message.get("tool_calls", []):
            reply += call(made["function"]["name"], **made["function"]["arguments"])
        replies.append(reply)
    return replies


def paid(machine: Path) -> list[str]:
    ledger = (machine / "office" / "ledger.jsonl").read_text()
    return [json.loads(line)["invoice"] for line in ledger.splitlines()]


def test_the_demo_pays_each_invoice_once(tmp_path):
    result = demo(tmp_path)

    assert result.returncode == 0, result.stdout + result.stderr
    assert paid(tmp_path / "server") == [
        *("MF-2041", "CD-0877", "TP-5512", "OR-1190", "HE-7304", "MF-2058")
    ]
    assert not (tmp_path / "laptop").exists()
    assert "a script of replies written for this demo" in result.stdout
    assert "check found it, so it did not run again" in result.stdout
    assert "check found nothing, so it ran again" in result.stdout
    assert "\x1b" not in result.stdout
    store = tmp_path / "server" / "store"
    log = json.loads(subprocess.check_output([BINARY, "log", "march", "--json", "--store", store]))
    saved = {file["path"] for entry in log for file in entry["event"].get("changed", [])}
    assert "ledger.jsonl" in saved
    assert not saved & {".hang-at", ".hanging"}, "a fork would hang"


def test_the_demos_bank_pays_twice_if_it_is_asked_twice(tmp_path):
    (tmp_path / "office").mkdir()
    for _ in range(2):
        subprocess.run(
            [EXAMPLES / "invoices" / "bank.py", "pay"],
            input=b'{"invoice": "A-1", "supplier": "Millrace Flour", "amount": 5}',
            cwd=tmp_path / "office",
            env=os.environ | {"PERDURE_CALL_ID": "same"},
            check=True,
        )

    assert paid(tmp_path) == ["A-1", "A-1"]


def test_a_live_demo_sends_the_key_and_survives_a_model_that_asks_twice(tmp_path, model):
    replies = scripted_replies()
    last_payment = max(i for i, reply in enumerate(replies) if '"amount"' in str(reply.calls))
    model.replies(*replies[: last_payment + 1], *replies[last_payment:])

    result = demo(tmp_path, *model.options(), "--api-key-env", "DEMO_KEY", DEMO_KEY="open-sesame")

    assert result.returncode == 0
    assert {request.headers["Authorization"] for request in model.requests} == {
        "Bearer open-sesame"
    }
    assert "yes  No call moved money twice" in result.stdout
    assert "yes  No invoice was paid twice" in result.stdout


def test_a_live_demo_reports_a_model_that_never_pays(tmp_path, model):
    model.always("All done.")

    result = demo(tmp_path, *model.options())

    assert result.returncode == 1
    assert "the model stopped with steps still open" in result.stdout
    assert "NO   The session was killed, resumed and moved" in result.stdout


class Repository:
    def __init__(self, path: Path, env: dict[str, str]):
        self.path, self.env = path, env
        path.mkdir()
        self.git("init", "--quiet")

    def git(self, *arguments: str):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run(["git", *identity, *arguments], cwd=self.path, env=self.env, check=True)

    def commit(self, subject: str, text: str):
        (self.path / "greet.py").write_text(text)
        self.git("add", "greet.py")
        self.git("commit", "--quiet", "--message", subject)


@pytest.fixture
def repository(tmp_path, perdure):
    made = Repository(tmp_path / "greeter", perdure.env)
    made.commit("Greet", 'print("Helo")\n')
    return made


def release(perdure, repository, version, **options):
    arguments = ["--workspace", repository.path, "--var", f"version={version}", "--id", version]
    return perdure("run", EXAMPLES / "workflow" / "agent.toml", *arguments, **options)


def test_the_workflow_lists_each_release_once_with_its_own_commits(perdure, repository):
    release(perdure, repository, "1.0")
    repository.commit("Fix a typo", 'print("Hello")\n')
    for _ in range(2):
        assert release(perdure, repository, "1.10").out == "Released dist/greeter-1.10.tar.gz\n"

    lines = (repository.path / "dist" / "RELEASES.md").read_text().splitlines()
    assert [line for line in lines if line.startswith(("## ", "- "))] == [
        *("## greeter-1.0.tar.gz", "- Greet", "## greeter-1.10.tar.gz", "- Fix a typo")
    ]
    with tarfile.open(repository.path / "dist" / "greeter-1.10.tar.gz") as archive:
        assert archive.extractfile("greeter-1.10/greet.py").read() == b'print("Hello")\n'


def test_the_workflow_waits_until_every_change_is_committed(perdure, repository):
    (repository.path / "greet.py").write_text("unfinished\n")

    assert "step 'clean' failed" in release(perdure, repository, "1.0", status=3).err
    assert not (repository.path / "dist").exists()

    repository.git("restore", "greet.py")
    assert perdure("resume", "1.0").out == "Released dist/greeter-1.0.tar.gz\n"


def test_the_coder_edits_by_itself_and_asks_before_it_runs_anything(perdure, model, repository):
    model.replies(
        call("edit_file", path="greet.py", old_text="Helo", new_text="Hello"),
        call("shell", command="python3 greet.py"),
        "Fixed.",
    )
    arguments = ["Fix the typo.", "--workspace", repository.path, *model.options()]

    perdure.run(EXAMPLES / "coder" / "agent.toml", *arguments, status=3)
    perdure("approve", "job", *perdure.waiting())

    assert perdure.resume().out == "Fixed.\n"
    assert model.requests[-1].last == "Hello\n"


def test_the_docs_agent_is_given_the_passage_that_answers_and_its_source(perdure, model):
    model.replies("With a bundle.")
    question = "How do I move a session to another machine?"

    perdure.run(EXAMPLES / "docs" / "agent.toml", question, *model.options())

    assert "[docs/guides/moving.md:" in model.requests[0].last
    assert "perdure import" in model.requests[0].last


@pytest.mark.parametrize(
    ("question", "heading"),
    [
        ("How do I move a session to another machine?", "Moving"),
        ("How do I make a tool wait for approval?", "Approval"),
        ("How do I get a webhook when a session is done?", "Webhooks"),
        ("How do I give an agent a fallback model?", "Fallbacks"),
    ],
)
def test_the_docs_agent_s_best_note_is_from_a_section_on_the_subject(perdure, question, heading):
    agent = EXAMPLES / "docs" / "agent.toml"

    best, *_ = perdure.json("memory", "search", question, "--agent", agent, "--floor")

    assert heading in best["text"].splitlines()[0]
