"""examples/chat-page, in Chromium, from another origin than the server's."""

import threading
import tomllib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness import call, held_stream
from harness.clients.browser import chromium, find_chromium
from harness.gate import PATIENCE
from harness.served import Served

pytestmark = pytest.mark.skipif(not find_chromium(), reason="Chromium is not on PATH")

EXAMPLE = Path(__file__).parents[3] / "examples/chat-page"


@pytest.fixture
def agent(perdure, model):
    example = tomllib.loads((EXAMPLE / "agent.toml").read_text())
    return perdure.agent(**example | {"model": model.settings})


@pytest.fixture(autouse=True)
def patience():
    expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture
def origin():
    files = partial(SimpleHTTPRequestHandler, directory=EXAMPLE)
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as site:
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


def test_the_page_outlasts_a_reload_and_a_kill_in_the_middle_of_a_reply(
    perdure, model, agent, gate, origin
):
    model.replies(
        call("ask_user", question="Which order?"),
        call("refund", order="A1", amount=5),
        held_stream("Half ", gate, "lost."),
        held_stream("<b>Refunded</b>, ", gate, "once."),
    )

    with chromium() as browser:
        server = Served(perdure, agent, "--allow-origin", origin)
        token = server.post("/v1/tokens", user="ann", may_approve=True)["token"]
        page = browser.new_page()
        page.set_default_timeout(PATIENCE * 1000)
        replies = page.locator(".assistant")
        page.goto(f"{origin}/#server={server.url}&token={token}")
        page.get_by_label("Message").fill("Refund my order.")
        page.get_by_role("button", name="Send").click()
        page.get_by_label("Which order?").fill("A1")
        page.get_by_role("button", name="Answer").click()
        page.get_by_role("button", name="Approve").click()
        expect(replies).to_have_text(["Half "])

        page.reload()
        expect(replies).to_have_text(["Half "])
        server.process.crash()
        server = Served(perdure, agent, "--allow-origin", origin, port=server.port)
        expect(replies).to_have_text(["<b>Refunded</b>, "])
        page.reload()
        expect(replies).to_have_text(["<b>Refunded</b>, "])
        gate.open()

        expect(replies).to_have_text(["<b>Refunded</b>, once."])
        expect(page.locator(".user")).to_have_text(["Refund my order."])
        expect(page.get_by_role("button", name="Send")).to_be_enabled()
        [row] = server.get("/v1/sessions")["data"]
        workspace = Path(server.get(f"/v1/sessions/{row['id']}")["workspace"])
        assert len((workspace / "refunds.jsonl").read_text().splitlines()) == 1


def test_a_refused_decision_shows_what_has_happened(perdure, model, agent, origin):
    model.replies(call("refund", order="A1", amount=5), "Not refunded.")

    with chromium() as browser:
        server = Served(perdure, agent, "--allow-origin", origin)
        token = server.post("/v1/tokens", user="ann", may_approve=True)["token"]
        page = browser.new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.goto(origin)
        expect(page.get_by_role("status")).to_contain_text("#token=")
        page.goto(f"{origin}/#server={server.url}&token={token}")
        expect(page.get_by_role("button", name="Send")).to_be_enabled()
        page.get_by_label("Message").fill("Refund A1.")
        page.get_by_role("button", name="Send").click()
        approve = page.get_by_role("button", name="Approve")
        approve.wait_for()
        [row] = server.get("/v1/sessions")["data"]
        session = f"/v1/sessions/{row['id']}"
        server.post(f"{session}/calls/{server.get(session)['waiting'][0]['call']}/deny")

        approve.click()

        expect(page.get_by_role("status")).to_contain_text("the other way")
        expect(page.locator(".assistant")).to_have_text(["Not refunded."])
