"""Asks a server for /healthz, and for sessions of one turn, until standard input ends.

It is a process of its own, so that the benchmark's work cannot hold it up. It prints a line when it
has begun, and at the end the longest wait for each.
"""

import http.client
import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

PORT, TOKEN = sys.argv[1:]
SESSION = json.dumps({"agent": "neighbour", "message": "Hello.", "wait": True})
REQUESTS = {
    "/healthz": ("GET", "/healthz", None),
    "another session": ("POST", "/v1/sessions", SESSION),
}
PAUSE_SECONDS = 0.01

begun = threading.Barrier(len(REQUESTS) + 1, timeout=60)
ended = threading.Event()


def longest_wait(method: str, path: str, body: str | None) -> float:
    connection = http.client.HTTPConnection("127.0.0.1", int(PORT))

    def ask() -> float:
        start = time.perf_counter()
        connection.request(method, path, body, {"Authorization": f"Bearer {TOKEN}"})
        response = connection.getresponse()
        text = response.read()
        if response.status not in (200, 201):
            raise ConnectionError(text)
        return time.perf_counter() - start

    ask()
    begun.wait()
    longest = ask()
    while not ended.wait(PAUSE_SECONDS):
        longest = max(longest, ask())
    return longest


with ThreadPoolExecutor() as pool:
    waits = {who: pool.submit(longest_wait, *request) for who, request in REQUESTS.items()}
    begun.wait()
    print(flush=True)
    sys.stdin.read()
    ended.set()
    print(json.dumps({who: wait.result() for who, wait in waits.items()}))
