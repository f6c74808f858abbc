"""The inspector, in Chromium, against the real server."""

import difflib
import json
import random
import re

import pytest
from playwright.sync_api import expect

from harness import Machine, Reply, call, error, held_stream, shell_tool
from harness.clients.inspector import answer, press, region, rows, status, tab, visit
from harness.mcp.mcp_core import form
from harness.models.anthropic import AnthropicModel
from harness.models.chat_completions import ScriptedModel
from harness.models.responses import ResponsesModel
from harness.served import TOKEN, Served
from harness.stores.lmdb import damage, records
from harness.workflows import undoable_step

BIG = 2**64 + 1
HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>&lt;\u202e\x1b[2J"
HOSTILE_SHOWN = r"<img src=x onerror=alert(1)><script>alert(2)</script>&lt;\u202e\u001b[2J"


@pytest.fixture
def agent(perdure, marks):
    tools = {"mark": marks.tool(), "gated": marks.tool(approval=True)}
    return perdure.agent(workspace="work", builtin=["ask_user", "write_file"], tools=tools)


def test_an_empty_task_gets_advice_for_the_page(page, server):
    visit(page, server, "")

    press(page, "New session")
    press(page, "Start")

    expect(page.get_by_text("needs a task; type one under Task")).to_be_visible()


def test_an_answer_is_shown_beside_a_call_in_doubt(page, perdure, model, marks):
    server = Served(perdure, perdure.agent(tools={"pay": marks.tool(after="kill -9 $$")}))
    model.replies(call("pay", name="a"), "Perhaps paid.")
    server.start(wait=True)

    visit(page, server)

    expect(status(page)).to_have_text("waiting")
    expect(answer(page)).to_contain_text("Perhaps paid.")


def test_a_session_is_started_watched_and_talked_to(page, model, server, gate):
    model.replies(call("mark", name="a"), gate.before("Done."), "Again.")
    visit(page, server, "")
    expect(page.get_by_text("No sessions yet.")).to_be_visible()
    assert TOKEN not in page.url

    press(page, "New session")
    expect(page.get_by_role("dialog").get_by_label("Agent")).to_have_value("agent")
    page.get_by_role("textbox", name="Task").fill("Go.")
    page.get_by_label("Id (optional)").fill("job")
    page.get_by_label("Variables").fill("[1]")
    press(page, "Start")
    expect(page.get_by_text("The variables must be a JSON object.")).to_be_visible()
    page.get_by_label("Variables").fill(f'{{"n": {BIG}}}')
    press(page, "Start")

    expect(rows(page)).to_contain_text(["mark", "No reply yet"])
    expect(page.get_by_role("navigation").get_by_role("listitem")).to_contain_text("running")
    gate.open()
    expect(answer(page)).to_contain_text("Done.")
    page.get_by_label("Message", exact=True).fill("More.")
    page.keyboard.press("Enter")
    expect(answer(page)).to_contain_text("Again.")
    page.reload()
    expect(tab(page, "State")).to_contain_text(str(BIG))
    assert model.requests[-1].last == "More."


def test_a_reply_is_shown_while_it_is_written(page, model, server, gate, other_gate):
    model.replies(gate.before(held_stream("The first half", other_gate, " and the rest.")))
    server.start()
    with page.expect_response(lambda got: "event-stream" in got.headers["content-type"]):
        visit(page, server)
    gate.open()

    expect(region(page, "Timeline")).to_contain_text("The first half")
    other_gate.open()
    expect(answer(page)).to_contain_text("The first half and the rest.")


def test_what_is_approved_is_shown_and_sent_exactly(page, model, marks, server):
    name = "a\u202eb\u200bc\xa0d\U000e0041"
    raw = f'{{"name": {json.dumps(name)}, "n": {BIG}, "x": [1.10, 1e30]}}'
    model.replies(call("gated", raw), "Done.")
    server.start(wait=True)
    visit(page, server)
    card = region(page, "Approval")

    escaped = r"a\u202eb\u200bc\u00a0d\udb40\udc41"
    expect(card.get_by_role("definition")).to_have_text([escaped, str(BIG), "[ 1.10, 1e30 ]"])
    press(card, "Edit")
    editor = page.get_by_role("textbox", name="Arguments")
    text = editor.input_value()
    assert escaped in text
    editor.fill('{"name": 5}')
    press(page, "Approve as edited")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("name")
    editor.fill(text.replace('"a', '"edited'))
    press(page, "Approve as edited")

    expect(status(page)).to_have_text("done")
    sent = json.loads(marks.lines[0][1], parse_float=str)
    assert sent == {"name": "edited" + name[1:], "n": BIG, "x": ["1.10", "1e30"]}


def test_an_mcp_servers_question_is_shown_as_text_and_answered(page, perdure, model, stdio_mcp):
    model.replies(call("s__act", ask=form("<b>Which</b> day?", day={"type": "integer"})), "Done.")
    server = Served(perdure, perdure.agent(mcp={"s": stdio_mcp.entry}))
    server.start(wait=True)
    visit(page, server)

    expect(region(page, "Question")).to_contain_text("The MCP server s asks: <b>Which</b> day?")
    page.get_by_label("Your answer").fill("3")
    press(page, "Answer")

    expect(status(page)).to_contain_text("done")
    assert '{"day": 3}' in model.requests[1].last


def test_calls_are_approved_denied_and_answered(page, model, marks, server):
    calls = call("gated", name="a") + call("gated", name="b") + call("ask_user", question="Why?")
    model.replies(calls, "Done.")
    server.start(wait=True)
    visit(page, server)
    cards = region(page, "Approval")

    page.get_by_label("Your answer").fill("Because.")
    press(cards.first, "Approve")
    expect(cards).to_have_count(1)
    press(cards, "Deny")
    page.get_by_label("Reason, for the model").fill("Too dear.")
    press(page.get_by_role("dialog"), "Deny")
    expect(cards).to_have_count(0)
    press(page, "Answer")

    expect(status(page)).to_have_text("done")
    _, denied, answered = model.requests[-1].results
    assert (marks.names, "Too dear." in denied, answered) == (["a"], True, "Because.")


@pytest.mark.parametrize("token", [TOKEN, "another+token"])
def test_it_outlives_a_crash_and_settles_the_call(page, perdure, model, marks, gate, token):
    agent = perdure.agent(tools={"mark": marks.tool(after=gate)})
    model.replies(call("mark", name="a"), "It is unknown.", "Noted.")
    first = Served(perdure, agent)
    first.start()
    visit(page, first)
    page.get_by_label("Message", exact=True).fill("A draft")

    first.process.crash_at(gate)
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    Served(perdure, agent, port=first.port, env={"PERDURE_TOKEN": token})
    if token != TOKEN:
        expect(page.get_by_text("The server refused the token")).to_be_visible()
        page.get_by_label("Token", exact=True).fill(token)
        page.keyboard.press("Enter")

    expect(answer(page)).to_contain_text("It is unknown.")
    expect(rows(page).first).to_contain_text("crash")
    expect(page.get_by_text("Reconnecting")).to_be_hidden()
    expect(page.get_by_label("Message", exact=True)).to_have_value("A draft")
    happened = token == TOKEN
    page.get_by_label("Its result").fill("Receipt 7")
    press(page, "It happened" if happened else "It did not happen")
    expect(region(page, "In doubt")).to_be_hidden()
    expect(answer(page)).to_contain_text("Noted.")
    assert perdure.show()["unknown"] == []
    assert ("Receipt 7" in model.requests[-1].text) == happened


def test_text_from_a_session_is_only_ever_text(page, model, server):
    steps = [{"id": "one", "goal": HOSTILE}]
    calls = call("plan_steps", steps=steps) + call("set_variables", variables={"v": HOSTILE})
    calls += call("write_file", path="<i>.html", content=HOSTILE) + call("<svg onload=alert(3)>")
    model.replies(Reply(HOSTILE) + calls, call("gated", name=HOSTILE))
    server.start(HOSTILE, pins=[HOSTILE], wait=True)
    visit(page, server, "session=job&turn=1")

    for name in ["Plan", "Timeline", "Approval"]:
        expect(region(page, name)).to_contain_text(HOSTILE_SHOWN)
    for name in ["Events", "Prompt", "Changes", "State"]:
        expect(tab(page, name)).to_contain_text(HOSTILE_SHOWN)
        assert page.locator(".session :is(img, script, [onload])").count() == 0
        assert not re.search("[\u202e\x1b]", page.locator("body").text_content())


def test_the_plan_is_a_graph_and_a_completed_step_is_a_fold(page, model, server):
    needs = {"d": ["a", "b", "c"], "b": ["a"], "c": ["a"], "a": []}
    steps = [{"id": id, "goal": f"Do {id}.", "needs": needed} for id, needed in needs.items()]
    finish = call("complete_step", id="a", result="It is 42.")
    model.replies(call("plan_steps", steps=steps), call("mark", name="x"), finish, call("gated"))
    server.start(wait=True)
    visit(page, server)

    boxes = [page.get_by_role("button", name=f"Do {id}.") for id in "abcd"]
    states = ["done", "ready, needs a", "ready, needs a", "blocked, needs a and b and c"]
    for box, state in zip(boxes, states, strict=True):
        expect(box).to_have_accessible_description(state)
    a, b, c, d = (box.bounding_box() for box in boxes)
    assert a["x"] + a["width"] < b["x"] == c["x"] < d["x"] - d["width"]
    assert abs(b["y"] - c["y"]) > b["height"]
    boxes[0].click()
    expect(page.get_by_role("dialog")).to_contain_text("It is 42.")
    page.keyboard.press("Escape")

    expect(rows(page).last).to_contain_text("fold")
    account = tab(page, "Context")
    expect(account).to_contain_text("Turns 1–2")  # noqa: RUF001
    expect(account.get_by_role("row").last).to_contain_text("A step was completed.")


def test_the_plan_counts_items_and_follows_a_wait_and_an_undo(page, perdure, marks):
    pay = undoable_step(["a", "b", "c"], when={"value": "{{item}}", "enum": ["a", "b"]})
    wait = {"id": "confirmed", "needs": ["pay"], "wait_for": HOSTILE[:28], "deadline": "3d"}
    tools = {"mark": marks.tool(), "unmark": marks.tool()}
    server = Served(perdure, perdure.workflow(tools=tools, steps=[pay, wait]))
    server.start("", wait=True)
    visit(page, server)
    paying, waiting = (page.locator(f"[data-step={id}]") for id in ["pay", "confirmed"])

    expect(paying).to_contain_text("2 of 3 done, 1 skipped")
    expect(waiting).to_have_accessible_description("waiting, needs pay")
    expect(region(page, "Open")).to_contain_text(re.compile("confirmed.*until.*waiting"))
    expect(page.get_by_role("navigation")).to_contain_text(f"Waits for {HOSTILE[:28]} until")
    expect(region(page, "Tokens")).to_be_hidden()

    server.post("/v1/sessions/job/cancel", undo=True)

    expect(paying).to_have_accessible_description("undone")
    expect(paying).to_contain_text("2 undone")
    expect(region(page, "Open")).to_be_hidden()


def test_a_long_plan_comes_in_pages(page, perdure):
    steps = [{"id": f"s{n}", "goal": "Say.", "needs": [f"s{n - 1}"] * (n > 0)} for n in range(130)]
    steps = [step | {"tool": "say"} for step in steps]
    agent = perdure.workflow(tools={"say": shell_tool(":", approval=True)}, steps=steps)
    server = Served(perdure, agent)
    server.start("", wait=True)
    visit(page, server)
    boxes = region(page, "Plan").get_by_role("button", name="Say.")

    expect(boxes).to_have_count(100)
    press(page, "Later")
    expect(boxes).to_have_count(30)


def test_the_context_names_the_notes_from_memory(page, perdure, model):
    notes = perdure.write("office.txt", "The printer is on floor two.")
    perdure("memory", "add", notes, "--scope", "shared")
    server = Served(perdure, perdure.agent(memory={"read": ["shared"]}))
    model.replies("On floor two.")
    server.start("Where is the printer?", wait=True)

    visit(page, server, "session=job&tab=context")

    expect(page.get_by_role("row").last).to_contain_text(re.compile("shared.*office.txt.*now"))


def test_damage_to_early_turns_leaves_the_rest_of_the_page(page, perdure, model):
    model.replies(*[call("mark", name=str(n)) for n in range(24)], "Done.")
    agent = perdure.agent(
        tools={"mark": shell_tool(":")}, context={"mode": "sliding", "recent_turns": 1}
    )
    perdure.run(agent, "Go.")
    batches = [value for key, value in records(perdure).items() if key.startswith(b"s/job/e/")]
    damage(perdure, batches[1])

    visit(page, Served(perdure, agent))

    expect(region(page, "Timeline").get_by_role("alert").first).to_contain_text("damaged")
    expect(page.get_by_role("button", name="Fork")).to_be_visible()


@pytest.mark.parametrize("protocol", [ScriptedModel, AnthropicModel, ResponsesModel])
def test_a_prompt_reads_the_same_in_each_protocol(page, tmp_path, marks, protocol):
    with protocol() as model, Machine(tmp_path / "other", model.settings) as perdure:
        server = Served(perdure, perdure.agent(tools={"mark": marks.tool()}))
        model.replies(Reply("I will.") + call("mark", n=BIG), "Done.")
        server.start(wait=True)
        visit(page, server, "session=job&tab=prompt")
        panel = page.get_by_role("tabpanel")

        order = f"You are being tested.*Go.*I will.*Call.*mark.*{BIG}.*Result.*marked"
        expect(panel.get_by_role("list", name="Messages")).to_have_text(re.compile(order, re.S))
        press(panel, "Raw")
        with page.expect_download() as download:
            press(panel, "Download")

        sent = model.posts[-1].body
        assert panel.locator(".raw").text_content() == sent.decode()
        assert download.value.path().read_bytes() == sent


def test_changes_are_shown_line_by_line(page, model, server):
    def turn(word: str):
        text = "".join(f"{word if n == 10 else 'line'} {n}\n" for n in range(1, 21))
        write = call("write_file", path="a & b.txt", content=text)
        return write + call("set_variables", variables={"n": BIG + len(word)})

    model.replies(turn("old"), turn("newer"), "Done.")
    server.start(wait=True)
    visit(page, server, "session=job&turn=2&tab=changes")
    panel = page.get_by_role("tabpanel")

    changed = ["10-old 10", "10+newer 10", f"1-{BIG + 3}", f"1+{BIG + 5}"]
    expect(panel.locator("tr.added, tr.removed")).to_have_text(changed)
    expect(panel.get_by_role("table").first.get_by_role("row")).to_have_count(8)
    page.get_by_label("Since the end of turn").fill("0")
    expect(panel.locator("tr.added")).to_have_count(21)


def test_a_line_diff_is_right_and_no_longer_than_pythons(page, server):
    dice = random.Random(1)
    pairs = [[dice.choices("abc", k=dice.randrange(12)) for _ in "ab"] for _ in range(300)]
    pairs.append([[f"{side}{n}" for n in range(1500)] for side in "ab"])  # Too many edits.
    visit(page, server, "")

    diffs = page.evaluate(
        """async (pairs) => {
            const { hunks } = await import("/assets/line_diff.js");
            const text = (lines) => lines.map((line) => line + "\\n").join("");
            const diff = ([a, b]) => hunks(text(a), text(b)).flat();
            return JSON.stringify(JSON.parse(pairs).map(diff));
        }""",
        json.dumps(pairs),
    )

    for (before, after), lines in zip(pairs, json.loads(diffs), strict=True):
        removed = {line["before"] for line in lines if line["sign"] == "-"}
        added = {line["after"] for line in lines if line["sign"] == "+"}
        kept = [text for n, text in enumerate(before, 1) if n not in removed]
        assert kept == [text for n, text in enumerate(after, 1) if n not in added]
        blocks = difflib.SequenceMatcher(None, before, after).get_matching_blocks()
        assert len(kept) >= sum(block.size for block in blocks)


def test_a_session_is_forked_resumed_cancelled_and_exported(page, elsewhere, model, server):
    model.replies(call("mark", name="a"), call("mark", name="later"), "Done.", call("gated"))
    server.start(wait=True)
    visit(page, server, "session=job&turn=1")
    expect(rows(page)).to_have_count(3)

    press(page, "Fork")
    page.get_by_label("Id (optional)").fill("second")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog", name="may repeat effects")).to_contain_text("later")
    page.keyboard.press("Escape")
    expect(page.get_by_role("heading", level=1)).to_have_text("second")
    press(page, "Resume")
    expect(status(page)).to_have_text("waiting")
    press(page, "Cancel")
    press(page, "Cancel the session")
    expect(status(page)).to_have_text("cancelled")
    press(page, "Export")
    page.get_by_label("Move it").check()
    with page.expect_download() as download:
        press(page, "Download")

    expect(status(page)).to_have_text("moved")
    assert download.value.suggested_filename == "second.perdure"
    assert elsewhere.json("import", download.value.path())["turn"] == 2


def test_an_import_runs_only_with_a_served_agent(page, perdure, elsewhere, model, server):
    model.replies(error(400, "Not today."), "Done.")
    elsewhere.run(elsewhere.agent(), "Go.", status=1)
    perdure("import", elsewhere.export())
    visit(page, server)

    expect(page.get_by_role("group", name="Reason")).to_contain_text("Not today.")
    expect(page.get_by_role("group", name="Not trusted")).to_be_visible()
    press(page, "Resume")
    expect(page.get_by_role("dialog").get_by_label("Agent")).to_have_value("agent")
    press(page.get_by_role("dialog"), "Resume")

    expect(answer(page)).to_contain_text("Done.")


def test_the_list_is_paged_and_has_subagents_under_their_parent(page, perdure, model):
    perdure.agent("child.toml")
    server = Served(perdure, perdure.agent(tools={"child": {"agent": "child.toml"}}))
    model.always("Done.")
    for number in range(51):
        server.start(id=f"old{number}", wait=True)
    model.replies(call("child", task="Look into it."))
    server.start(wait=True)
    visit(page, server, "session=job&turn=1")
    items = page.get_by_role("navigation").get_by_role("listitem")

    expect(items).to_have_count(51)
    expect(items.nth(1)).to_have_attribute("aria-level", "2")
    press(page, "Show older sessions")
    expect(items).to_have_count(53)
    page.get_by_role("link", name="Open the subagent").click()
    expect(items.nth(1).get_by_role("link")).to_have_attribute("aria-current", "page")
    expect(rows(page)).to_contain_text(["Look into it."])
    expect(page.get_by_role("button", name="Fork")).to_be_hidden()


def test_a_long_session_is_drawn_in_part_and_walked_by_keyboard(page, perdure):
    messages = [
        {"role": role, "content": f"{role} says {number}."}
        for number in range(1, 1201)
        for role in ["user", "assistant"]
    ]
    perdure("import", perdure.write("long.json", json.dumps(messages)), "--id", "job")
    visit(page, Served(perdure, perdure.agent()))
    panel = page.get_by_role("tabpanel")
    expect(panel).to_contain_text("assistant says 1200.")
    assert rows(page).count() < 40

    page.get_by_role("listbox").focus()
    for key in ["Home", "PageDown", "ArrowUp"]:
        page.keyboard.press(key)
    expect(page.get_by_role("option", selected=True).last).to_contain_text("snapshot")
    expect(panel).to_contain_text("user says 10.")
    page.get_by_role("tab", name="Events").focus()
    page.keyboard.press("ArrowRight")
    expect(panel).to_have_text("This turn has made no request.")
    assert page.url.endswith("#session=job&turn=10&tab=prompt")
    page.get_by_label("Find in turns").fill("SAYS 777.")
    expect(rows(page)).to_contain_text(["user says 777."])
    page.get_by_label("Kind of turn").select_option("Crashes")
    expect(page.get_by_text("No turn matches.")).to_be_visible()


def test_the_chart_tells_a_turns_tokens_and_cache_hits(page, perdure, model, server):
    usage = {"prompt_tokens": 900, "prompt_tokens_details": {"cached_tokens": 768}}
    model.replies(call("mark", name="a"), call("mark", name="b").streamed(usage), "Done.")
    server.start(wait=True)
    visit(page, server)

    page.get_by_role("slider").press("ArrowLeft")

    tokens = perdure.explain("--turn", 2)["tokens"]
    zones = [f"{zone} {tokens[zone]:,}" for zone in ["role", "knowledge", "history"]]
    expect(region(page, "Tokens").get_by_role("listitem")).to_contain_text(
        [*zones, "cache hit 768"]
    )
    expect(region(page, "Turn").get_by_role("heading", level=2)).to_have_text("Turn 2")


def test_a_narrow_window_shows_one_thing_at_a_time(page, perdure):
    steps = [{"id": "only", "goal": "x" * 300, "tool": "say"}]
    server = Served(perdure, perdure.workflow(tools={"say": shell_tool("echo hi")}, steps=steps))
    server.start("", wait=True)
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(f"{server.url}/#session=gone")
    page.get_by_label("Token", exact=True).fill(TOKEN)
    press(page, "Open the inspector")

    expect(page.get_by_role("heading", name="This session cannot be shown")).to_be_visible()
    page.get_by_role("link", name="Sessions").click()
    page.get_by_role("link", name="job").click()

    expect(page.get_by_role("tabpanel")).to_contain_text("hi")
    expect(page.get_by_role("navigation")).to_be_hidden()
    expect(region(page, "Plan")).to_be_visible()
    assert page.get_by_role("main").evaluate("main => main.scrollWidth") == 320


def test_a_user_approves_with_their_own_token_and_is_named(page, model, server):
    model.replies(call("gated"), "Done.")
    server.start(variables={"user": "ann"}, wait=True)
    token = server.post("/v1/tokens", user="ann", may_approve=True)["token"]

    page.goto(f"{server.url}/#session=job&token={token}")
    press(page, "Approve")

    expect(answer(page)).to_contain_text("Done.")
    expect(page.get_by_text("for ann")).to_be_visible()
    page.reload()
    expect(tab(page, "State")).to_contain_text("approved gated by user:ann")


def test_a_page_of_another_origin_can_use_a_users_token(page, perdure, agent, model, server):
    model.replies("Done.")
    origin = server.url  # Another port is another origin.
    server = Served(perdure, agent, "--allow-origin", origin)
    token = server.post("/v1/tokens", user="ann")["token"]
    script = """async ([url, token, body]) => {
        const headers = {Authorization: `Bearer ${token}`, "Content-Type": "application/json"};
        const response = await fetch(url, {method: "POST", headers, body: JSON.stringify(body)});
        return [response.headers.get("X-Perdure-Session"), await response.json()];
    }"""
    body = {"model": "agent", "messages": [{"role": "user", "content": "Go."}]}
    page.goto(f"{origin}/healthz")

    session, reply = page.evaluate(script, [f"{server.url}/v1/chat/completions", token, body])

    assert reply["choices"][0]["message"]["content"] == "Done."
    assert server.get(f"/v1/sessions/{session}")["user"] == "ann"
