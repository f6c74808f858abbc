"""A scripted MCP server in either era. Run as a program with its settings, it serves on stdio.

It uses only the standard library, so that it can travel with an agent.
"""

import json
import os
import queue
import signal
import subprocess
import sys
import threading

MODERN = "2026-07-28"
LEGACY = "2025-11-25"
VERSION = "io.modelcontextprotocol/protocolVersion"


def tool(name: str, **keys) -> dict:
    return {"name": name, "inputSchema": {"type": "object", "properties": {}}} | keys


def text(words: str) -> dict:
    return {"content": [{"type": "text", "text": words}]}


class RefusedError(Exception):
    def __init__(self, code: int, message: str, **data):
        self.error = {"code": code, "message": message, "data": data}


class Core:
    """Whatever a tool is called, its arguments say what it does, in this order:

    `mark` is appended to the marks; `shell` is run; `crash` ends the server without a reply; `late`
    holds the reply until the call is cancelled; `ask` is put to the client. The reply is `error`,
    `result`, `size` bytes, or the output of `shell`.
    """

    def __init__(self, settings: dict):
        self.settings = settings
        self.modern = settings["revision"] == MODERN
        self.initialized = False
        self.answers = queue.Queue()
        self.cancelled = threading.Event()

    def note(self, file: str, entry):
        with open(os.path.join(self.settings["folder"], file), "a") as notes:
            notes.write(json.dumps(entry) + "\n")

    def take(self, message: dict) -> bool:
        """Notes a message, and says whether it is a request."""
        self.note("messages", message)
        method = message.get("method")
        if method is None:
            self.answers.put(message)
        self.initialized |= method == "notifications/initialized"
        if method == "notifications/cancelled":
            self.cancelled.set()
        return method is not None and "id" in message

    def answer(self, request: dict, send, crash) -> dict:
        """`send` puts a request of the server's to the client."""
        try:
            outcome = {"result": self.result(request["method"], request["params"], send, crash)}
        except RefusedError as refusal:
            outcome = {"error": refusal.error}
        return {"jsonrpc": "2.0", "id": request["id"], **outcome}

    def result(self, method: str, params: dict, send, crash) -> dict:
        revision = self.settings["revision"]
        if self.modern and params.get("_meta", {}).get(VERSION) != MODERN:
            raise RefusedError(-32022, "Unsupported protocol version", supported=[MODERN])
        if method == "server/discover" and self.modern:
            return {"supportedVersions": [MODERN], "capabilities": {"tools": {}}}
        if method == "initialize":
            return {"protocolVersion": revision, "capabilities": {"tools": {}}}
        if not (self.modern or self.initialized):
            raise RefusedError(-32600, "not initialized")
        if method == "tools/list":
            return self.page(params.get("cursor"))
        if method == "tools/call":
            return self.call(params, send, crash)
        raise RefusedError(-32601, "Method not found")

    def page(self, cursor: str | None) -> dict:
        """Two tools a page. The first cursor is the empty string."""
        with open(os.path.join(self.settings["folder"], "tools")) as file:
            tools = json.load(file)
        start = 0 if cursor is None else len(cursor) + 2
        more = start + 2 < len(tools) or self.settings.get("endless")
        return {"tools": tools[start : start + 2]} | ({"nextCursor": "x" * start} if more else {})

    def call(self, params: dict, send, crash) -> dict:
        orders = params["arguments"]
        if "mark" in orders:
            self.note("marks", orders["mark"])
        output = f"{params['name']} ran"
        if "shell" in orders:
            output = subprocess.check_output(orders["shell"], shell=True, text=True)
        if orders.get("crash"):
            crash()
        if orders.get("late"):
            self.cancelled.wait()
            return text("the late reply")
        if "ask" in orders:
            return self.ask(orders["ask"], params, send)
        if "error" in orders:
            raise RefusedError(-32602, orders["error"])
        if "size" in orders:
            return text("head" + "x" * orders["size"] + "tail")
        return json.loads(orders["result"]) if "result" in orders else text(output)

    def ask(self, request: dict, params: dict, send) -> dict:
        if not self.modern:
            send({"jsonrpc": "2.0", "id": "ours", **request})
            response = self.answers.get()
            return text(json.dumps(response.get("result", response.get("error"))))
        if params.get("requestState") == "half way":
            return text(json.dumps(params["inputResponses"]["it"]))
        asked = {"inputRequests": {"it": request}, "requestState": "half way"}
        return {"resultType": "input_required", **asked}


def serve_stdio(settings: dict):
    core = Core(settings)
    core.note("processes", os.getpid())
    writing = threading.Lock()

    def send(message: dict):
        with writing:
            if settings.get("noisy"):
                print('a log line\n\n{"id": 3, "result": {}, "level": "info"}\n[1, 2]')
                sys.stderr.write("chatter\n" * 2**17)
            print(json.dumps(message), flush=True)

    def crash():
        print("out of luck", file=sys.stderr, flush=True)
        os._exit(7)

    def reply(request: dict):
        send(core.answer(request, send, crash))

    if settings.get("stubborn"):
        signal.signal(signal.SIGTERM, lambda *_: core.note("farewells", "SIGTERM"))
    if settings.get("noisy"):
        print("Welcome to the server!", flush=True)
    for number, line in enumerate(sys.stdin):
        message = json.loads(line)
        # What it does with the probe, if that comes first.
        probed = settings.get("probed") if number == 0 else None
        if probed and message["method"] == "server/discover":
            if probed == "exits":
                crash()
        elif core.take(message):
            threading.Thread(target=reply, args=[message], daemon=True).start()
    core.note("farewells", "end of input")
    while settings.get("stubborn"):
        signal.pause()
    os._exit(0)


if __name__ == "__main__":
    serve_stdio(json.loads(sys.argv[1]))
