"""200 served sessions meet two minutes of 429, and their server is killed in the middle."""

import json
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from measure import Bench, Figure
from scripted import harness, machine, served

SESSIONS = 200
OUTAGE_SECONDS = 120
MOST_SECONDS_AFTER = 120


def measure(bench: Bench) -> Iterator[Figure]:
    arrivals: list[float] = []  # In seconds since the service came back.
    back_at = time.monotonic() + OUTAGE_SECONDS

    def reply(_: Any) -> Any:
        arrivals.append(time.monotonic() - back_at)
        limited = json.dumps({"error": {"message": "Rate limit reached."}})
        return "Done." if arrivals[-1] >= 0 else harness.Response(limited, 429)

    with harness.ScriptedModel() as model, machine(bench, model=model) as perdure:
        model.always(reply)
        agent = perdure.agent()
        server = served.Served(perdure, agent)
        for number in range(SESSIONS):
            server.start(id=f"s{number}")
        time.sleep(max(back_at - OUTAGE_SECONDS / 2 - time.monotonic(), 0))
        server.process.crash()
        server = served.Served(perdure, agent)

        done = 0
        while done < SESSIONS and time.monotonic() < back_at + MOST_SECONDS_AFTER:
            time.sleep(1)
            done = sum(row["status"] == "done" for row in server.all_pages("/v1/sessions", 100))

    by_second = Counter(int(arrival) for arrival in arrivals if arrival >= 0)
    yield Figure("Sessions that finished unattended", done, least=SESSIONS, digits=0)
    yield Figure("Requests during the outage", len(arrivals) - by_second.total(), digits=0)
    yield Figure(
        "Most requests in one second after it", max(by_second.values(), default=0), digits=0
    )
    yield Figure("From its end to the last request", max(arrivals), "s", digits=0)
