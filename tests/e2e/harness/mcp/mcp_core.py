"""A scripted MCP server in either era. Run as a program with its settings, it serves on stdio.

It uses only the standard library, so that it can travel with an agent.
"""

import itertools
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


def form(message: str, required: tuple = (), **fields) -> dict:
    schema = {"type": "object", "properties": fields, "required": list(required)}
    return {
        "method": "elicitation/create",
        "params": {"message": message, "requestedSchema": schema},
    }


class RefusedError(Exception):
    def __init__(self, code: int, message: str, **data):
        self.error = {"code": code, "message": message, "data": data}


class Core:
    """Whatever a tool is called, its arguments say what it does, in this order:

    `mark` is appended to the marks; `shell` is run; `crash` ends the server without a reply; `late`
    holds the reply until the call is cancelled; `ask` is put to the client, and `then_mark` is
    appended if that accepts. The reply is `error`, `result`, `size` bytes, or the output of
    `shell`.

    `link` refuses the call until the file `opened` exists. `impatient` asks a question, and then
    takes its output from that pipe without waiting for the answer.

    With the setting `forgetful`, a request's state holds only in the process that gave it.
    """

    def __init__(self, settings: dict):
        self.settings = settings
        self.modern = settings["revision"] == MODERN
        self.initialized = False
        self.answers: dict[str, queue.Queue] = {}
        self.numbers = itertools.count()
        self.cancelled = threading.Event()

    def note(self, file: str, entry):
        with open(os.path.join(self.settings["folder"], file), "a") as notes:
            notes.write(json.dumps(entry) + "\n")

    def take(self, message: dict) -> bool:
        """Notes a message, and says whether it is a request."""
        self.note("messages", message)
        method = message.get("method")
        if method is None:
            self.answers.setdefault(message["id"], queue.Queue()).put(message)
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
        about = {"capabilities": {"tools": {}}}
        if os.path.exists(path := os.path.join(self.settings["folder"], "instructions")):
            with open(path) as file:
                about["instructions"] = file.read()
        if method == "server/discover" and self.modern:
            return {"supportedVersions": [MODERN]} | about
        if method == "initialize":
            return {"protocolVersion": revision} | about
        if not (self.modern or self.initialized):
            raise RefusedError(-32600, "not initialized")
        if method == "tools/list":
            return self.page(params.get("cursor"))
        if method == "tools/call":
            return self.call(params, send, crash)
        raise RefusedError(-32601, "Method not found")

    def page(self, cursor: str | None) -> dict:
        """The setting `page` is how many tools one has. The first cursor is the empty string."""
        with open(os.path.join(self.settings["folder"], "tools")) as file:
            tools = json.load(file)
        size = self.settings.get("page", 2)
        start = 0 if cursor is None else len(cursor) + size
        more = start + size < len(tools) or self.settings.get("endless")
        return {"tools": tools[start : start + size]} | (
            {"nextCursor": "x" * start} if more else {}
        )

    def call(self, params: dict, send, crash) -> dict:
        orders = params["arguments"]
        if "mark" in orders and "requestState" not in params:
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
            return self.ask(orders, params, send, crash)
        if "link" in orders and not os.path.exists(os.path.join(self.settings["folder"], "opened")):
            link = {"mode": "url", "url": orders["link"], "message": "Connect your bank."}
            raise RefusedError(-32042, "A link has to be opened", elicitations=[link])
        if "impatient" in orders:
            send({"jsonrpc": "2.0", "id": "unheeded", **form("Sure?")})
            with open(orders["impatient"]) as pipe:
                output = pipe.read()
        if "error" in orders:
            raise RefusedError(-32602, orders["error"])
        if "size" in orders:
            return text("head" + "x" * orders["size"] + "tail")
        return json.loads(orders["result"]) if "result" in orders else text(output)

    def ask(self, orders: dict, params: dict, send, crash) -> dict:
        """`ask` is one request or several. A `$` in them stands for the file `price`."""
        asked = json.dumps(orders["ask"] if isinstance(orders["ask"], list) else [orders["ask"]])
        if "$" in asked:
            with open(os.path.join(self.settings["folder"], "price")) as file:
                asked = asked.replace("$", file.read())
        requests = {str(number): request for number, request in enumerate(json.loads(asked))}
        state = f"half way in {os.getpid()}" if self.settings.get("forgetful") else "half way"
        if not self.modern:
            results = [self.put(request, send) for request in requests.values()]
        elif "requestState" not in params:
            return {
                "resultType": "input_required",
                "inputRequests": requests,
                "requestState": state,
            }
        elif params["requestState"] != state:
            raise RefusedError(-32602, "Invalid or expired requestState")
        else:
            results = [params["inputResponses"][name] for name in requests]
        if "then_mark" in orders and all(result.get("action") == "accept" for result in results):
            self.note("marks", orders["then_mark"])
        if orders.get("then_crash"):
            crash()
        return text("\n".join(map(json.dumps, results)))

    def put(self, request: dict, send) -> dict:
        name = f"ours-{next(self.numbers)}"
        self.answers[name] = queue.Queue()
        send({"jsonrpc": "2.0", "id": name, **request})
        response = self.answers[name].get()
        return response.get("result", response.get("error"))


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
