"""`perdure serve` on a free port, and a plain client for it."""

import http.client
import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from email.message import Message

from harness.gate import PATIENCE, await_readable
from harness.machine import Machine

TOKEN = "the-token-of-this-test"
JOB = "/v1/sessions/job"


@dataclass
class Answer:
    status: int
    headers: Message
    data: bytes

    @property
    def json(self):
        return json.loads(self.data)

    @property
    def error(self) -> str:
        return self.json["error"]["message"]


class Served:
    def __init__(self, machine: Machine, *arguments, port: int = 0, env: dict | None = None):
        env = machine.env | {"PERDURE_TOKEN": TOKEN} | (env or {})
        self.log = machine.home / "server.log"
        with self.log.open("ab") as log:
            self.process = machine.spawn(
                "serve", *arguments, "--port", port, "--json", env=env, stderr=log
            )
        await_readable(self.process.stdout, "the server's address")
        line = self.process.stdout.readline()
        assert line, self.log.read_text()
        self.url = json.loads(line)["url"]
        self.port = int(self.url.rpartition(":")[2])

    def connect(self, method: str, path: str, body=None, headers: dict | None = None):
        """Sends a request, and returns the connection. A body that is not bytes is sent as JSON."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {TOKEN}"} | (headers or {})
        connection.request(method, path, data, {k: v for k, v in headers.items() if v is not None})
        return connection

    def request(self, method: str, path: str, body=None, headers: dict | None = None) -> Answer:
        with closing(self.connect(method, path, body, headers)) as connection:
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def get(self, path: str):
        answer = self.request("GET", path)
        assert answer.status == 200, answer.data
        return answer.json

    def all_pages(self, path: str, limit: int) -> list:
        page = self.get(f"{path}?limit={limit}")
        items = page["data"]
        while page["next"] is not None:
            page = self.get(f"{path}?limit={limit}&after={page['next']}")
            items += page["data"]
        return items

    def post(self, path: str, /, **body):
        answer = self.request("POST", path, body)
        assert answer.status in (200, 201), answer.data
        return answer.json

    def start(self, message: str = "Go.", **body) -> dict:
        """Starts the session "job"."""
        return self.post(
            "/v1/sessions", **{"agent": "agent", "id": "job", "message": message} | body
        )

    @contextmanager
    def attend(self, *tools: dict) -> Iterator[Iterator[dict]]:
        """Runs "job" as a client with these functions, and yields the events that it is sent."""
        body = {"agent": "agent", "id": "job", "message": "Go.", "tools": tools}
        connection = self.connect("POST", "/v1/runs", body)
        with closing(connection), connection.getresponse() as response:
            yield server_events(response)

    def events(self, session: str = "job", after: int | None = None) -> Iterator[dict]:
        """The session's entries, as they come."""
        headers = {"Accept": "text/event-stream", "Last-Event-ID": after}
        with closing(
            self.connect("GET", f"/v1/sessions/{session}/events", None, headers)
        ) as stream:
            for event in server_events(stream.getresponse()):
                if "id" in event:
                    assert int(event["id"]) == event["data"]["seq"]
                    yield event["data"]

    def await_stop(self, session: str = "job") -> dict:
        """Waits until the session is neither running nor about to be resumed."""
        shown = self.get(f"/v1/sessions/{session}")
        events = self.events(session, max(shown["seq"] - 3, 0))
        while shown["status"] in ("running", "interrupted"):
            if next(events)["event"]["type"] in ("stopped", "cancelled"):
                shown = self.get(f"/v1/sessions/{session}")
        return shown


def server_events(response) -> Iterator[dict]:
    assert response.status == 200, response.read()
    event = {}
    for line in response:
        name, _, value = line.decode().rstrip("\n").partition(": ")
        if value:
            event[name] = json.loads(value) if name == "data" else value
        elif event:
            yield event
            event = {}


def next_data(events: Iterator[dict], name: str):
    """The data of the next event with this name."""
    return next(event["data"] for event in events if event["event"] == name)
