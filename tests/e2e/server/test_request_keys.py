"""An Idempotency-Key lasts as long as its session, whatever becomes of the server."""

import json

from harness.served import JOB, Served

TRANSCRIPT = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hi."}]


def keyed(key: object) -> dict:
    return {"Idempotency-Key": str(key)}


def test_a_message_is_taken_once_however_many_came_after_it(perdure, model, agent):
    def send(number: int, path: str = JOB):
        body = {"message": f"Message {number}.", "wait": True}
        assert server.request("POST", f"{path}/messages", body, keyed(number)).status == 200

    model.always("Done.")
    server = Served(perdure, agent)
    server.start(wait=True)
    for number in range(66):
        send(number)
    server.post(f"{JOB}/fork", turn=2, id="fork")
    server.process.crash()
    server = Served(perdure, agent)

    send(0)
    assert len(model.requests) == 67

    # The fork's history has the first message, and not the second.
    server.process.crash()
    server = Served(perdure, agent)
    send(0, "/v1/sessions/fork")
    assert len(model.requests) == 67
    send(1, "/v1/sessions/fork")
    assert model.requests[-1].last == "Message 1."


def test_an_import_is_made_once(perdure, agent):
    def upload(key: str, query: str = "", messages=TRANSCRIPT):
        data = json.dumps(messages).encode()
        return server.request("POST", f"/v1/imports{query}", data, keyed(key))

    ids = set()
    for _life in range(2):
        server = Served(perdure, agent)
        ids |= {upload("one").json["id"], upload("two", "?id=named").json["id"]}
        assert upload("one", messages=TRANSCRIPT[:1]).status == 400
        assert upload("three", "?id=named").status == 400
        server.process.crash()

    assert len(ids) == len(perdure.json("list")) == 2
