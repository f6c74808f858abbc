"""Many sessions in one server."""

import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import call, until
from harness.gate import PATIENCE
from harness.served import Served

LATENCY = 0.2  # Of the model, in seconds.


def start_all(server: Served, names: list[str], **body):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: server.start(name, id=name, **body), names))


def statuses(server: Served) -> Counter:
    return Counter(each["status"] for each in server.all_pages("/v1/sessions", limit=1000))


def test_a_thousand_sessions_outlive_three_kills_and_pay_once_each(perdure, model, marks):
    names = [f"s{number}" for number in range(1000)]
    all_begun = threading.Event()

    def reply(request):
        all_begun.wait(PATIENCE)
        time.sleep(LATENCY)
        if request.results and "unknown" not in request.last:
            return "Done."
        return call("pay", name=request.messages[1]["content"])

    model.always(reply)
    model.socket.listen(2048)
    agent = perdure.agent(tools={"pay": marks.tool(check=marks.check)}, runtime_tools=[])
    server = Served(perdure, agent)
    start_all(server, names)
    assert statuses(server) == {"running": 1000}
    all_begun.set()

    for paid in [100, 400, 700]:
        until(lambda paid=paid: len(marks.lines) >= paid, f"{paid} payments", interval=0.01)
        server.process.crash()
        server = Served(perdure, agent)

    assert {server.await_stop(name)["status"] for name in names} == {"done"}
    assert sorted(marks.names) == sorted(names)


def test_waiting_sessions_hold_nothing_in_the_server(perdure, model, marks):
    def held() -> int:
        return len(list(Path(f"/proc/{server.process.pid}/fd").iterdir()))

    model.always(call("pay"))
    server = Served(perdure, perdure.agent(tools={"pay": marks.tool(approval=True)}))

    start_all(server, [f"s{number}" for number in range(200)], wait=True)

    assert statuses(server) == {"waiting": 200}
    assert held() < 100
    assert re.search(rb"(?m)^perdure_sessions_running 0$", server.request("GET", "/metrics").data)
