"""[notify], against a receiver that verifies with the makers' own package."""

import base64
import json

import pytest
from standardwebhooks import Webhook

from harness import Response, Server, call, error, shell_tool, until
from harness.served import Served
from harness.stores.lmdb import all_that_is_kept, damage, records
from harness.stores.workers import SharedMachine, await_status, start_worker

SECRET = "whsec_" + base64.b64encode(bytes(range(200, 232))).decode()


class Receiver(Server):
    def __init__(self):
        super().__init__(self.take)
        self.reply = lambda hook: Response(status=204)
        self.taken: list[tuple[str, str]] = []
        self.notify = {"url": self.url + "/hooks", "secret_env": "HOOK_SECRET"}

    def take(self, post):
        hook = Webhook(SECRET).verify(post.body, dict(post.headers))
        assert set(hook) == {"event", "session"}
        assert post.headers["Content-Type"] == "application/json"
        response = self.reply(hook)
        if response.status // 100 == 2:
            self.taken.append((hook["event"], hook["session"]))
        return response

    def go_down(self):
        self.reply = lambda hook: Response(status=503)

    def come_up(self):
        self.reply = lambda hook: Response()

    def await_taken(self, count: int) -> list[tuple[str, str]]:
        until(lambda: len(self.taken) >= count, f"{count} webhooks")
        return self.taken

    @property
    def ids(self) -> list[str]:
        return [post.headers["webhook-id"] for post in self.posts]


@pytest.fixture
def receiver(perdure):
    perdure.env["HOOK_SECRET"] = SECRET
    with Receiver() as made:
        yield made


def notifying(perdure, notify: dict, file: str = "agent.toml"):
    steps = [{"id": "only", "tool": "work"}]
    return perdure.workflow(file, tools={"work": shell_tool("true")}, steps=steps, notify=notify)


def undelivered(perdure) -> list[dict]:
    return perdure.json("webhooks")["data"]


def test_a_foreground_run_tells_when_it_waits_fails_and_is_done(perdure, model, marks, receiver):
    agent = perdure.agent(tools={"mark": marks.tool(approval=True)}, notify=receiver.notify)
    model.replies(call("mark", name="a"), error(400, "Refused."), "Done.")

    perdure.run(agent, "Go.", status=3)
    perdure("approve", "job", *perdure.waiting())
    perdure.resume(status=1)
    perdure.resume()
    perdure.resume()

    assert receiver.taken == [("waiting", "job"), ("failed", "job"), ("done", "job")]
    assert len(set(receiver.ids)) == 3
    assert undelivered(perdure) == []


def test_only_the_chosen_events_are_sent(perdure, model, marks, receiver):
    notify = receiver.notify | {"on": ["done"]}
    agent = perdure.agent(tools={"mark": marks.tool(approval=True)}, notify=notify)
    model.replies(call("mark", name="a"), "Done.")
    server = Served(perdure, agent)
    server.start()
    await_status(perdure, "waiting")

    perdure("approve", "job", *perdure.waiting())

    assert receiver.await_taken(1) == [("done", "job")]


def test_one_that_a_killed_run_was_sending_is_sent_again_by_any_worker(perdure, receiver, gate):
    receiver.reply = gate.before(Response(status=503))
    running = perdure.start(notifying(perdure, receiver.notify))
    running.crash_at(gate)
    receiver.come_up()

    other = perdure.agent("other.toml")
    for _ in range(3):
        start_worker(perdure, other)

    assert receiver.await_taken(1) == [("done", "job")]
    until(lambda: undelivered(perdure) == [], "the outbox to be empty")
    assert receiver.ids == [receiver.ids[0]] * 2


def test_a_receiver_that_is_down_gets_each_in_the_end_across_kills(perdure, receiver):
    agent = notifying(perdure, receiver.notify)
    receiver.go_down()
    server = Served(perdure, agent)
    for session in "abc":
        server.post("/v1/sessions", agent="agent", id=session, wait=True)

    def tried() -> list[dict]:
        return [hook for hook in server.get("/v1/webhooks")["data"] if hook["attempts"]]

    until(lambda: len(tried()) == 3, "a first attempt at each")
    assert {hook["problem"] for hook in tried()} == {"HTTP 503"}
    assert "HTTP 503" in perdure("webhooks").out

    server.process.crash()
    receiver.come_up()
    start_worker(perdure, agent)

    assert sorted(receiver.await_taken(3)) == [("done", session) for session in "abc"]
    assert len(set(receiver.ids)) == 3


def test_the_next_run_delivers_what_one_left(perdure, receiver):
    agent = notifying(perdure, receiver.notify)
    receiver.go_down()
    assert "not delivered yet: HTTP 503" in perdure.run(agent).err
    receiver.come_up()

    perdure("run", agent, "--id", "next")

    assert sorted(receiver.taken) == [("done", "job"), ("done", "next")]


def test_a_slow_receiver_holds_up_neither_sessions_nor_another(perdure, receiver, gate):
    with Receiver() as slow:
        slow.reply = gate.before(Response())
        agents = [notifying(perdure, slow.notify, "slow.toml"), notifying(perdure, receiver.notify)]
        server = Served(perdure, *agents)
        server.post("/v1/sessions", agent="slow", id="first")
        gate.wait()

        assert server.post("/v1/sessions", agent="slow", id="second", wait=True)["status"] == "done"
        server.post("/v1/sessions", agent="agent", id="third")

        assert receiver.await_taken(1) == [("done", "third")]
        assert slow.taken == []
        gate.open()
        slow.await_taken(2)


def test_a_mended_url_gets_the_webhooks_that_wait(perdure, receiver):
    with Receiver() as wrong:
        wrong.go_down()
        perdure.run(notifying(perdure, wrong.notify))

        start_worker(perdure, notifying(perdure, receiver.notify))

        assert receiver.await_taken(1) == [("done", "job")]


def test_a_fork_tells_of_itself_and_a_subagent_does_not(perdure, model, helper, family, receiver):
    agent = family(child={"notify": receiver.notify}, notify=receiver.notify)
    model.replies(call("child", task="Help."), "Done.", "Done again.")
    helper.replies("Helped.")
    perdure.run(agent, "Go.")

    perdure("fork", "job", "--turn", 1, "--id", "other")
    assert undelivered(perdure) == []
    perdure("resume", "other")

    assert receiver.taken == [("done", "job"), ("done", "other")]


def test_a_bundles_url_is_shown_and_gets_nothing_without_trust(perdure, elsewhere, model, receiver):
    model.replies("Done.", "Done there.")
    perdure.run(perdure.agent(notify=receiver.notify), "Go.")
    elsewhere.env["HOOK_SECRET"] = SECRET

    imported = elsewhere("import", perdure.export())
    elsewhere("resume", "job", "More.", "--agent", elsewhere.agent())

    assert receiver.notify["url"] in imported.out + imported.err
    assert undelivered(elsewhere) == []
    assert len(receiver.posts) == 1


@pytest.mark.parametrize("command", ["delete job", "erase --user ann", "webhooks --drop URL"])
def test_undelivered_webhooks_can_be_removed(perdure, receiver, command):
    receiver.go_down()
    perdure.run(notifying(perdure, receiver.notify), "--var", "user=ann")
    assert len(undelivered(perdure)) == 1

    perdure(*command.replace("URL", receiver.notify["url"]).split())

    assert undelivered(perdure) == []
    if not isinstance(perdure, SharedMachine):
        assert [key for key in records(perdure) if b"hook/" in key] == []


@pytest.mark.parametrize("is_rescue", [False, True])
def test_a_backup_has_the_webhooks_under_their_ids(perdure, receiver, is_rescue):
    receiver.go_down()
    agent = notifying(perdure, receiver.notify)
    perdure.run(agent)
    copy = perdure.store.with_name("copy")
    if is_rescue:
        damage(perdure, records(perdure)[b"s/job/w"])
    perdure("backup", copy, status=int(is_rescue))
    receiver.come_up()

    perdure.run(agent, "--store", copy)

    assert receiver.taken == [("done", "job")]
    assert len(set(receiver.ids)) == 1
    perdure("gc", "--store", copy)


def test_the_secret_is_never_kept_and_is_redacted(perdure, model, receiver):
    leak = perdure.write("leak.txt", SECRET)
    agent = perdure.agent(tools={"read": shell_tool(f"cat {leak}")}, notify=receiver.notify)
    model.replies(call("read"), "Done.")
    receiver.go_down()

    perdure.run(agent, "Go.")

    kept = all_that_is_kept(perdure, model) + json.dumps(undelivered(perdure))
    assert SECRET.removeprefix("whsec_") not in kept
    assert "[secret HOOK_SECRET]" in kept


@pytest.mark.parametrize(("secret", "complaint"), [("", "not set"), ("not base64!", "Base64")])
def test_without_a_usable_secret_nothing_is_sent_or_lost(perdure, receiver, secret, complaint):
    agent = notifying(perdure, receiver.notify)
    lacking = perdure.env | {"HOOK_SECRET": secret}

    assert complaint in perdure("check", agent, env=lacking, status=1).out
    assert complaint in perdure.run(agent, env=lacking).err

    assert receiver.posts == []
    perdure.resume()
    assert receiver.taken == [("done", "job")]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"url": "ftp://127.0.0.1/hooks"}, "'url'"),
        ({"on": ["finished"]}, "waiting"),
        ({"secret_env": SECRET}, "never a value"),
        ({"secret_env": SECRET[:14]}, "never a value"),
    ],
)
def test_a_bad_notify_is_refused(perdure, receiver, change, complaint):
    error = perdure("check", notifying(perdure, receiver.notify | change), status=2).err

    assert complaint in error
    assert "whsec_" not in error
