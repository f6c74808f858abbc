"""Chats that were stored with format 1 go on. make_chat_fixture.py wrote them."""

import json
from pathlib import Path

import pytest

from harness.clients.chat import WEATHER, ids, result_for
from harness.served import Served
from harness.stores.bundles import zstd
from harness.workspaces import fill

FOLDER = Path(__file__).parents[1] / "fixtures/format-1"
HISTORIES = json.loads((FOLDER / "chats.json").read_text())


@pytest.fixture
def server(perdure, agent):
    fill(perdure.store, {"data.mdb": zstd((FOLDER / "chats.mdb.zst").read_bytes(), "-d")})
    return Served(perdure, agent)


def test_a_chat_is_repeated_begun_again_and_extended(ask, model, server):
    history = HISTORIES["answered"]
    model.replies("Welcome.")

    said = [
        ask(*messages, tools=[WEATHER], session="answered")["content"]
        for messages in (history[:3], history[:1], [*history, "Thanks."])
    ]

    assert (said, ids(server)) == (["Fine.", "Fine.", "Welcome."], ["answered", "waiting"])


@pytest.mark.parametrize("has_result", [True, False])
def test_a_call_that_was_handed_out_is_not_handed_out_again(ask, model, has_result):
    question, reply = HISTORIES["waiting"]
    rest = [reply, result_for(reply, "rain")] if has_result else []
    model.replies("Done.")

    assert ask(question, *rest, tools=[WEATHER], session="waiting")["content"] == "Done."
    assert model.requests[-1].last.startswith("rain" if has_result else "Outcome unknown")
