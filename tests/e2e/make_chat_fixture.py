"""Writes the chats that chat/test_chat_formats.py carries on, with the binary of format 1."""

import json
import shutil
from pathlib import Path

from harness import Machine, ScriptedModel, call
from harness.clients.chat import WEATHER, post_chat, reply_in, result_for, user
from harness.served import Served
from harness.stores.bundles import zstd
from harness.stores.lmdb import data_of

FOLDER = Path(__file__).parent / "fixtures/format-1"
HOME = Path("/tmp/perdure-chat-fixture")  # A session records its paths, so they are nobody's own.


def make(machine: Machine, model: ScriptedModel):
    model.always(lambda request: call("weather") if request.last == "Weather?" else "Fine.")
    machine.work = Path("/")  # Its sessions work there, and every machine has that.
    server = Served(machine, machine.agent())
    histories = {}
    for name, requests in [("answered", 2), ("waiting", 1)]:
        history = histories[name] = [user("Weather?")]
        for _ in range(requests):
            if len(history) == 2:
                history.append(result_for(history[1], "sun"))
            headers = {"X-Perdure-Session": name}
            history.append(reply_in(post_chat(server, *history, headers=headers, tools=[WEATHER])))
    server.process.terminate()
    server.process.finish()
    (FOLDER / "chats.mdb.zst").write_bytes(zstd(data_of(machine), "-19"))
    (FOLDER / "chats.json").write_text(json.dumps(histories, indent=1) + "\n")


if __name__ == "__main__":
    try:
        with ScriptedModel() as model, Machine(HOME, model.settings) as machine:
            make(machine, model)
    finally:
        shutil.rmtree(HOME)
