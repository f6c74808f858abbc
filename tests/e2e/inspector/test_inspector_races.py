"""The inspector, when another tab, the agent or the network gets in between."""

import re

import pytest
from playwright.sync_api import Locator, Page, expect

from harness import call, held_stream
from harness.clients.inspector import answer, listed, press, region, rows, say, status, tab, visit
from harness.models.chat_completions import chunk, stream
from harness.served import JOB, TOKEN, Served

PLACES = pytest.mark.parametrize("place", ["session=job", "view=waiting"])


def freeze(page: Page):
    """From now on the page learns nothing but the answers to its own actions."""
    page.route("**/v1/**", lambda r: r.fallback() if r.request.method == "POST" else r.abort())


def middle_of(button: Locator) -> tuple[float, float]:
    expect(button).to_be_enabled()
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@PLACES
def test_a_click_meant_for_a_decided_call_approves_no_other(
    page, other_page, model, marks, server, place
):
    model.replies(call("gated", name="5") + call("gated", name="90000"))
    server.start(wait=True)
    visit(page, server, place)
    visit(other_page, server)
    expect(region(page, "Approval")).to_have_count(2)
    small, large = (middle_of(each) for each in page.get_by_role("button", name="Approve").all())

    press(region(other_page, "Approval").first, "Approve")
    expect(region(page, "Approval, closed")).to_contain_text(
        "Already decided: approved by operator"
    )
    page.mouse.click(*small)

    assert middle_of(page.get_by_role("button", name="Approve")) == large
    expect(region(other_page, "Approval, closed")).to_contain_text("You approved it.")
    assert [each["arguments"] for each in server.await_stop()["waiting"]] == [{"name": "90000"}]
    assert marks.names == ["5"]


def test_a_card_that_has_just_moved_takes_no_click(page, model, server):
    model.replies(call("gated", name="5") + call("gated", name="90000"))
    server.start(wait=True)
    visit(page, server)
    press(region(page, "Approval").first, "Approve")
    expect(page.get_by_role("button", name="Dismiss")).to_be_visible()
    expect(page.get_by_role("button", name="Approve")).to_be_enabled()

    is_sent = page.evaluate("""() => {
        document.querySelector(".closed button").click();
        document.querySelector(".decision button.primary").click();
        return document.querySelector(".decision form").ariaBusy === "true";
    }""")

    assert not is_sent


def test_a_card_that_slides_as_the_page_shortens_takes_no_click(page, model, server):
    model.always(call("gated", name="5") + call("gated", name="90000"))
    server.start(wait=True)
    page.set_viewport_size({"width": 700, "height": 300})
    visit(page, server, "view=waiting")
    expect(page.get_by_role("button", name="Approve").last).to_be_enabled()

    is_sent = page.evaluate("""async () => {
        const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        const below = document.querySelector(".overview > .refusal");
        below.textContent = "A notice.";
        document.querySelector("main").scrollTop = 10000;
        await frame();
        below.textContent = "";
        await frame();
        document.querySelector(".decision button.primary").click();
        return document.querySelector(".decision form").ariaBusy === "true";
    }""")

    assert not is_sent


def test_the_second_click_of_a_double_click_decides_nothing(page, model, server):
    model.replies(call("gated", name="90000"))
    server.start(wait=True)
    visit(page, server)

    page.mouse.move(*middle_of(page.get_by_role("button", name="Approve")))
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)

    assert page.locator(".decision form").get_attribute("aria-busy") is None
    assert len(server.get(JOB)["waiting"]) == 1


def test_a_call_that_waits_again_can_be_decided(page, model, marks, server):
    model.replies(call("gated", name="5"), "Done.")
    shown = server.start(wait=True)
    visit(page, server, "view=waiting")
    expect(region(page, "Approval")).to_be_visible()
    page.route("**/v1/waiting*", lambda route: route.fulfill(json={"data": [], "next": None}))
    page.route(f"**{JOB}", lambda route: route.fulfill(json=shown | {"status": "moved"}))
    expect(region(page, "Approval, closed")).to_contain_text("the session was moved")

    page.unroute_all()
    press(page, "Approve")

    expect(region(page, "Approval, closed")).to_contain_text("You approved it.")
    server.await_stop()
    assert marks.names == ["5"]


@PLACES
def test_the_loser_of_two_verdicts_is_told(page, other_page, perdure, model, marks, place):
    server = Served(perdure, perdure.agent(tools={"pay": marks.tool(after="kill -9 $$")}))
    model.replies(call("pay", name="a"), "Perhaps paid.", "Noted.")
    server.start(wait=True)
    visit(page, server, place)
    visit(other_page, server)
    expect(region(page, "In doubt")).to_be_visible()
    freeze(page)

    press(other_page, "It happened")
    expect(region(other_page, "In doubt, closed")).to_contain_text("You settled it: it happened.")
    press(page, "It did not happen")

    expect(region(page, "In doubt, closed")).to_contain_text(
        re.compile("Your decision was not taken.*already settled as having happened by operator")
    )
    assert [each["happened"] for each in server.await_stop()["decisions"]] == [True]


def test_an_open_dialog_does_not_deny_what_another_tab_has_approved(
    page, other_page, model, server
):
    model.replies(call("gated", name="5"), call("gated", name="90000"))
    server.start(wait=True)
    visit(page, server)
    visit(other_page, server)
    press(page, "Deny")

    press(other_page, "Approve")
    expect(region(other_page, "Approval")).to_contain_text("90000")
    press(page.get_by_role("dialog"), "Deny")

    expect(region(page, "Approval, closed")).to_contain_text("Your decision was not taken.")
    assert len(server.get(JOB)["waiting"]) == 1


def test_going_back_closes_a_dialog(page, model, server):
    model.always(call("gated", name="a"))
    server.start(id="first", wait=True)
    [waiting] = server.start(wait=True)["waiting"]
    visit(page, server, "session=first")
    listed(page).filter(has_text="job").get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("job")
    press(page, "Deny")
    expect(page.get_by_role("dialog")).to_contain_text(f"{waiting['call']} of session job")

    page.go_back()

    expect(page.get_by_role("heading", level=1)).to_have_text("first")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_message_is_not_the_answer_to_a_question_that_came_meanwhile(page, model, server, gate):
    model.replies(gate.before(call("ask_user", question="Delete it all?")), "Done.")
    server.start()
    visit(page, server)
    expect(status(page)).to_have_text("running")
    freeze(page)
    gate.open()
    server.await_stop()
    expect(page.get_by_text("The server does not answer")).to_be_visible()

    say(page, "Yes, be quick.")
    expect(page.get_by_label("Message", exact=True)).to_have_value("")
    page.unroute_all()

    expect(page.get_by_role("list", name="Queued messages")).to_contain_text("Yes, be quick.")
    page.get_by_label("Your answer").fill("No.")
    press(page, "Answer")
    expect(answer(page)).to_contain_text("Done.")
    assert (model.requests[-1].messages[-2]["content"], model.requests[-1].last) == (
        "No.",
        "Yes, be quick.",
    )


@pytest.mark.parametrize("reloads", [False, True])
def test_a_message_whose_response_was_lost_is_sent_once(page, perdure, model, server, reloads):
    model.replies(call("gated"))
    model.always("Done.")
    server.start(wait=True)
    visit(page, server)
    page.route("**/messages", lambda route: (route.fetch(), route.abort()), times=1)

    say(page, "And hurry.")
    expect(page.get_by_text("The server cannot be reached.")).to_be_visible()
    press(page, "Approve")
    expect(answer(page)).to_be_visible()
    if reloads:
        page.reload()
    press(page, "Send")

    expect(page.get_by_label("Message", exact=True)).to_have_value("")
    server.await_stop()
    assert len(perdure.events("queued")) == 1


def test_a_queued_message_is_read_and_withdrawn(page, other_page, model, server):
    model.replies(call("gated"), "Done.")
    server.start(wait=True)
    visit(page, server)
    visit(other_page, server)
    for message in ["Pay twice.", "Be brief."]:
        say(page, message)
        expect(page.get_by_label("Message", exact=True)).to_have_value("")
    queued, seen_there = (
        each.get_by_role("list", name="Queued messages").get_by_role("listitem")
        for each in [page, other_page]
    )
    expect(seen_there).to_contain_text(["Pay twice.", "Be brief."])
    freeze(other_page)

    press(queued.first, "Withdraw")
    expect(queued).to_have_count(1)
    press(seen_there.first, "Withdraw")
    expect(seen_there.first).to_contain_text("That message is not queued")
    press(page, "Approve")

    expect(answer(page)).to_contain_text("Done.")
    assert model.requests[-1].last == "Be brief."


def test_a_reply_is_whole_after_a_retry_and_a_reload(page, model, server, gate, other_gate):
    broken = stream(chunk(content="A first try"), cut=True)
    model.replies(gate.before(broken), held_stream("The second try", other_gate, " ends."))
    server.start()
    with page.expect_response(lambda got: "event-stream" in got.headers["content-type"]):
        visit(page, server)
    draft = page.get_by_role("group", name="Reply so far")

    gate.open()
    expect(draft).to_have_text("The second try")
    page.reload()
    expect(draft).to_have_text("The second try")
    other_gate.open()

    expect(answer(page)).to_contain_text("The second try ends.")
    expect(draft).to_be_empty()


def test_a_link_to_the_newest_turn_stays_with_it(page, other_page, model, server):
    model.replies("One.", "Two.")
    server.start(wait=True)
    visit(page, server)
    rows(page).last.click()

    server.post(f"{JOB}/messages", message="More.", wait=True)
    other_page.goto(f"{page.url}&token={TOKEN}")

    expect(rows(other_page)).to_have_count(2)
    expect(tab(other_page, "Events")).to_contain_text("One.")
    press(other_page, "Follow")
    expect(tab(other_page, "Events")).to_contain_text("Two.")


def test_a_form_outlives_a_restart_with_another_token(page, perdure, agent, server):
    visit(page, server, "")
    press(page, "New session")
    task = page.get_by_role("textbox", name="Task")
    task.fill("Half a tas")
    page.get_by_label("Id (optional)").fill("job")

    server.process.crash()
    Served(perdure, agent, port=server.port, env={"PERDURE_TOKEN": "another"})
    page.get_by_label("Token", exact=True).fill("another")
    page.keyboard.press("Enter")

    expect(task).to_have_value("Half a tas")
    expect(page.get_by_label("Id (optional)")).to_have_value("job")
    page.reload()
    press(page, "New session")
    expect(task).to_have_value("Half a tas")


def test_a_frozen_server_is_noticed(page, server):
    visit(page, server, "")
    expect(page.get_by_text("No sessions yet.")).to_be_visible()

    server.process.freeze()
    expect(page.get_by_text("The server does not answer.")).to_be_visible()
    server.process.thaw()

    expect(page.get_by_text("The server does not answer.")).to_be_hidden()
