"""Requests as frames of one WebSocket."""

import json

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from harness import call, until
from harness.gate import PATIENCE
from harness.served import JOB, TOKEN, Served

RUN = {"agent": "agent", "id": "job", "message": "Go.", "tools": [{"name": "pay"}], "quiet": True}


class Frames:
    def __init__(self, machine, server: Served, token: str = TOKEN, **options):
        address = f"ws://127.0.0.1:{server.port}/v1/connection"
        headers = {"Authorization": f"Bearer {token}"}
        self.socket = machine.enter_context(
            connect(address, additional_headers=headers, proxy=None, **options)
        )

    def send(self, id, method: str, path: str, body=None, **more):
        head = json.dumps({"id": id, "method": method, "path": path, **more})
        self.socket.send(head if body is None else f"{head}\n{json.dumps(body)}")

    def receive(self) -> tuple[dict, dict | None]:
        head, _, body = self.socket.recv(PATIENCE).partition(b"\n")
        return json.loads(head), json.loads(body or "null")

    def status(self, method: str, path: str, body=None, **more) -> int:
        self.send(99, method, path, body, **more)
        return self.receive()[0]["status"]


@pytest.fixture
def server(perdure):
    return Served(perdure, perdure.agent())


def test_a_call_is_one_frame_each_way_beside_other_requests(perdure, server, model):
    model.replies(call("pay"), "Done.")
    frames = Frames(perdure, server)
    frames.send(1, "POST", "/v1/runs", RUN)
    assert frames.receive() == ({"id": 1, "event": "start"}, {"id": "job"})
    head, order = frames.receive()
    assert frames.status("GET", JOB) == 200

    result = {"outcome": "succeeded", "output": "Paid."}
    frames.send(None, "POST", f"/v1/runs/results/{order['ticket']}", result)

    (stop, session), end = frames.receive(), frames.receive()
    assert (head["event"], order["session"], stop["event"]) == ("run", "job", "stop")
    assert (session["answer"], end) == ("Done.", ({"id": 1, "status": 200}, None))
    assert model.requests[-1].last == "Paid."


@pytest.mark.parametrize("how", ["cancel", "close"])
def test_leaving_a_run_is_a_crash(perdure, server, model, how):
    model.replies(call("pay"))
    frames = Frames(perdure, server)
    frames.send(1, "POST", "/v1/runs", RUN)
    assert [frames.receive()[0]["event"] for _ in "ab"] == ["start", "run"]

    frames.socket.send('{"id": 1, "cancel": true}') if how == "cancel" else frames.socket.close()

    until(lambda: server.get(JOB)["interrupted"], "the crash")


def test_each_frame_has_only_the_rights_of_the_handshakes_token(perdure, server, model):
    model.always("Done.")
    server.start(variables={"user": "bob"}, wait=True)
    frames = Frames(perdure, server, server.post("/v1/tokens", user="ann")["token"])
    operator = {"Authorization": f"Bearer {TOKEN}"}

    assert frames.status("GET", "/v1/sessions") == 200
    assert frames.status("GET", JOB, headers=operator) == 404
    assert frames.status("POST", "/v1/workers", {"agents": [{"name": "agent"}]}) == 403
    server.request("DELETE", "/v1/users/ann")
    assert frames.status("GET", "/v1/sessions") == 401


def test_the_handshake_is_guarded_as_any_request(perdure, server):
    for options, status in [({"token": "wrong"}, 401), ({"origin": "http://other.test"}, 403)]:
        with pytest.raises(InvalidStatus) as refusal:
            Frames(perdure, server, **options)
        assert refusal.value.response.status_code == status
    assert server.request("GET", "/v1/connection").status == 400


def test_a_bad_frame_is_refused_and_the_connection_goes_on(perdure, server, model):
    model.always("Done.")
    server.start(wait=True)
    frames = Frames(perdure, server)
    for frame in ["", "nonsense", "[]", '{"id": -1}', '{"id": "one"}', b"\xff\n"]:
        frames.socket.send(frame)
        assert frames.receive()[0] == {"id": None, "status": 400}

    assert frames.status("GET", "/absent") == 404
    assert frames.status("GET", "/v1/connection", headers={"Upgrade": "websocket"}) == 400
    assert frames.status("POST", f"{JOB}/export", {"move": True}) == 400
    assert server.get(JOB)["status"] == "done"


def test_a_frame_beyond_the_limit_ends_only_its_connection(perdure, server):
    frames = Frames(perdure, server)

    def send_too_much():
        frames.socket.send(b" " * (33 << 20))
        frames.receive()

    with pytest.raises(ConnectionClosed):
        send_too_much()
    assert Frames(perdure, server).status("GET", "/healthz") == 200
