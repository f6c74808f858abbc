"""SIGKILL at random moments, against a model that retries whatever it is told is unknown.

The seed fixes the delays. Where each kill lands still depends on the machine, so the tests count
that, and `pytest -s` prints the counts.
"""

import json
import random
import signal
import threading
import time
from collections import Counter

from harness import call
from harness.gate import PATIENCE

KILLS = 200
MARKS_PER_SESSION = 25
WORK = "sleep 0.004"  # Widens the time on either side of the effect.


class Worker:
    """The model: told a name, it marks NAME/0, NAME/1 and so on."""

    def __init__(self):
        self.asked = threading.Event()

    def __call__(self, request):
        self.asked.set()
        if not request.results:
            return call("mark", name=f"{request.last}/0")
        [last_call] = [each for each in request.messages if "tool_calls" in each][-1]["tool_calls"]
        name = json.loads(last_call["function"]["arguments"])["name"]
        if request.results[-1].startswith("Outcome unknown"):
            return call("mark", note="in other words", name=name)
        session, number = name.split("/")
        following = int(number) + 1
        if following == MARKS_PER_SESSION:
            return "Done."
        return call("mark", name=f"{session}/{following}")


class Ordeal:
    """Runs one session after another, killing and resuming until the kills are used up."""

    def __init__(self, perdure, model, marks, **tool_keys):
        self.perdure, self.marks = perdure, marks
        self.worker = Worker()
        model.always(self.worker)
        tools = {"mark": marks.tool(before=WORK, after=WORK, **tool_keys)}
        self.agent = perdure.agent(tools=tools, context={"mode": "full"}, runtime_tools=[])
        self.random = random.Random(20)
        self.kills = Counter()
        self.settlements = Counter()
        self.sessions = ["calm"]
        began = time.monotonic()
        perdure("run", self.agent, "calm", "--id", "calm")
        self.turn_seconds = (time.monotonic() - began) / MARKS_PER_SESSION

    def run(self):
        while self.kills.total() < KILLS:
            self.sessions.append(f"s{len(self.sessions)}")
            self.finish(self.sessions[-1])
        print(f"\nkills: {dict(self.kills)}\nsettled by hand: {dict(self.settlements)}")
        print(f"{len(self.marks.names)} effects in {len(self.sessions)} sessions")

    def finish(self, session):
        state = None
        while not state or state["status"] != "done":
            if state and state["waiting"]:
                self.settle_truthfully(state)
            command = (
                ["resume", session] if state else ["run", self.agent, session, "--id", session]
            )
            killed = self.attempt(command)
            before, state = state, self.state_of(session)
            if killed:
                self.kills[self.landing(before, state)] += 1

    def attempt(self, command) -> bool:
        self.worker.asked.clear()
        process = self.perdure.spawn(*command)
        if self.kills.total() < KILLS:
            # One delay in four counts from the process's start, to hit loading and recovery too.
            if self.random.random() > 0.25:
                assert self.worker.asked.wait(PATIENCE)
            time.sleep(self.random.uniform(0, 2 * self.turn_seconds))
            process.kill()
        result = process.finish(status=None)
        assert result.status in (0, 3, -signal.SIGKILL), result.err
        return result.status == -signal.SIGKILL

    def state_of(self, session):
        result = self.perdure("show", session, "--json", status=None)
        assert result.status == 0 or "there is no session" in result.err
        return json.loads(result.out) if result.status == 0 else None

    def settle_truthfully(self, state):
        [unknown] = state["unknown"]
        verdict = "--happened" if unknown["call"] in self.marks.ids else "--not-happened"
        self.perdure("settle", state["id"], unknown["call"], verdict)
        self.settlements[verdict] += 1

    def landing(self, before, after) -> str:
        if not after or not after["interrupted"]:
            return "outside a call"
        if before and before["interrupted"] == after["interrupted"]:
            return "in recovery"
        happened = after["interrupted"][0]["call"] in self.marks.ids
        return "in a call, after its effect" if happened else "in a call, before its effect"

    def require_each_effect_once(self):
        assert self.kills.total() == KILLS
        assert self.kills["in a call, before its effect"] >= KILLS // 20
        assert self.kills["in a call, after its effect"] >= KILLS // 20
        expected = [f"{name}/{n}" for name in self.sessions for n in range(MARKS_PER_SESSION)]
        assert self.marks.names == expected


def test_no_effect_is_repeated_in_200_kills(perdure, model, marks):
    ordeal = Ordeal(perdure, model, marks)
    ordeal.run()
    ordeal.require_each_effect_once()
    assert ordeal.settlements.keys() == {"--happened", "--not-happened"}


def test_with_a_check_each_effect_happens_once_in_200_kills_and_nobody_is_asked(
    perdure, model, marks
):
    ordeal = Ordeal(perdure, model, marks, check=marks.check)
    ordeal.run()
    ordeal.require_each_effect_once()
    assert not ordeal.settlements
