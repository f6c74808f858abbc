"""What the inspector shows of a session's past, and of the whole store."""

import json
import re

from playwright.sync_api import expect

from harness import Reply, call, shell_tool
from harness.clients.inspector import answer, listed, press, region, rows, say, status, tab, visit
from harness.mcp.mcp_core import MODERN
from harness.mcp.oauth import Authority, GuardedMcp, log_in
from harness.models.chat_completions import together
from harness.moves import move
from harness.served import JOB, Served
from harness.workflows import only_for, pay_step, undoable_step


def calls_in(page):
    return tab(page, "Events").locator(".entry.call")


def test_each_result_is_under_its_call(page, perdure, model, marks, gate):
    slow = marks.tool(before=only_for("first", gate), effect="none")
    server = Served(perdure, perdure.agent(tools={"mark": slow}))
    model.replies(call("mark", name="first") + call("mark", name="second"), "Done.")
    server.start()
    visit(page, server, "session=job&turn=1")

    expect(calls_in(page).last).to_contain_text('marked {"name": "second"}')
    expect(calls_in(page).first).not_to_contain_text("marked")
    gate.open()

    expect(calls_in(page).first).to_contain_text('marked {"name": "first"}')


def test_only_a_crash_is_marked_as_one_and_at_once(page, perdure, model, marks, gate):
    other = perdure.agent("other.toml", tools={"mark": marks.tool(after=gate, check=marks.check)})
    model.replies(call("mark", name="a"), "Done.")
    perdure.run(other, "Go.", "--detach")
    server = Served(perdure, perdure.agent())
    visit(page, server)
    expect(status(page)).to_have_text("queued")
    expect(listed(page)).to_contain_text("queued")
    expect(rows(page)).not_to_contain_text("crash")

    perdure.spawn("resume", "job").crash_at(gate)

    expect(status(page)).to_have_text("interrupted")
    expect(rows(page)).to_contain_text("crash")
    perdure.resume()
    expect(answer(page)).to_be_visible()
    rows(page).first.click()
    expect(calls_in(page)).to_contain_text("a check found that it had happened")


def test_a_verdict_on_a_finished_session_and_its_cancellation_are_marked(page, perdure, model):
    other = perdure.agent("other.toml", tools={"pay": shell_tool("kill -9 $$")})
    model.replies(call("pay"), "Perhaps paid.")
    perdure.run(other, "Go.", status=3)
    visit(page, Served(perdure, perdure.agent()))

    press(page, "Cancel")
    press(page, "Cancel the session")
    expect(rows(page).last).to_contain_text("cancel")
    page.get_by_label("Its result").fill("Receipt 7")
    press(page, "It happened")

    verdict = "Settled by operator: it happened, with the result Receipt 7"
    expect(calls_in(page)).to_contain_text(re.compile(f"pay.*made in turn 1.*{verdict}"))


def test_a_workflow_without_a_workspace_has_changes_but_no_files(page, perdure, marks):
    steps = [pay_step(id="a"), pay_step(id="b", needs=["a"], save_as="receipt")]
    server = Served(perdure, perdure.workflow(tools={"mark": marks.tool()}, steps=steps))
    server.start("", wait=True)
    visit(page, server)

    changes = tab(page, "Changes")
    expect(changes).to_contain_text(re.compile("receipt.*Steps.*no files are kept", re.S))
    page.get_by_label("Since the end of turn").fill("7")
    expect(changes.get_by_role("alert")).to_have_text("Give a whole number from 0 to 1.")
    expect(changes).not_to_contain_text("receipt")
    press(page, "Fork")
    expect(page.get_by_role("dialog")).to_contain_text("no files are kept")


def test_another_agent_is_chosen_for_a_session_that_has_none_here(page, perdure, model, marks):
    tools = {"mark": marks.tool()}
    made = {"id": "1", "type": "function", "function": {"name": "mark", "arguments": "{}"}}
    transcript = [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "1", "content": "marked"},
        {"role": "assistant", "content": "Marked."},
    ]
    perdure("import", perdure.write("old.json", json.dumps(transcript)), "--id", "job")
    perdure("run", perdure.agent("old/zeta.toml"), "Go.", "--id", "foreign", "--detach")
    files = [perdure.agent(), perdure.agent("marker.toml", tools=tools), perdure.agent("zeta.toml")]
    server = Served(perdure, *files)
    model.always("Done.")
    dialog = page.get_by_role("dialog")

    visit(page, server)
    say(page, "And now?")
    expect(dialog.get_by_role("option")).to_have_text(["marker", "agent", "zeta"])
    press(dialog, "Send")
    expect(answer(page)).to_contain_text("Done.")

    visit(page, server, "session=foreign")
    expect(status(page)).to_have_text("queued")
    press(page, "Resume")
    expect(dialog.get_by_label("Agent")).to_have_value("zeta")
    press(dialog, "Resume")
    expect(status(page)).to_have_text("done")


def test_find_reads_whole_texts_and_failures_include_calls_that_never_ran(page, model, server):
    long = call("mark", name="x" * 300 + " Needle")
    turns = [long, call("mark", name="发票"), call("nope"), call("mark", "{broken"), call("gated")]
    model.replies(*turns, "Done.")
    [waiting] = server.start(wait=True)["waiting"]
    server.post(f"{JOB}/calls/{waiting['call']}/deny", wait=True)
    visit(page, server)
    numbers = rows(page).locator(".number")

    page.get_by_label("Find in turns").fill("needle")
    expect(numbers).to_have_text(["1"])
    page.get_by_label("Find in turns").fill("发票")
    expect(numbers).to_have_text(["2"])
    expect(rows(page)).to_contain_text("发票")
    page.get_by_label("Find in turns").fill("")
    page.get_by_label("Kind of turn").select_option("Failures")
    expect(numbers).to_have_text(["3", "4"])


def test_small_things_fit_and_agree(page, perdure, model, marks):
    step = pay_step(id="WWWWmmmm", needs=["d"], tool="gated")
    steps = [pay_step(id=id, needs=needs) for id, needs in [("c", []), ("d", ["c"])]]
    tools = {"mark": marks.tool(), "gated": marks.tool(approval=True)}
    flow = perdure.workflow("flow.toml", tools=tools, steps=[*steps, step])
    server = Served(perdure, perdure.agent(tools=tools), flow)
    model.replies("Hello.", together(call("mark", name=str(n)) for n in range(12)), "Done.")
    server.start(wait=True)
    server.post(f"{JOB}/messages", message="word " * 2000, wait=True)
    server.start("", id="flow", agent="flow", wait=True)
    page.set_viewport_size({"width": 360, "height": 640})

    visit(page, server, "session=flow")
    name = page.locator("[data-step=WWWWmmmm] b")
    assert name.evaluate("name => name.scrollWidth <= name.clientWidth")

    visit(page, server, "session=job&turn=1")
    expect(region(page, "Tokens")).to_contain_text("budget")
    page.get_by_role("slider").press("PageDown")
    expect(page.get_by_role("link", name="Turn 3")).to_be_visible()
    tab(page, "Context").get_by_text("kept word for word").click()
    figure = page.locator("details td:nth-child(2)").last
    expect(figure).to_have_text(re.compile(r"^[\d,]{3,}$"))
    count_lines = """cell => {
        const range = document.createRange();
        range.selectNodeContents(cell);
        return range.getClientRects().length;
    }"""
    assert figure.evaluate(count_lines) == 1
    press(page, "Fork")
    page.get_by_label("After turn").fill("1")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="may repeat effects")).to_be_in_viewport()


def test_search_and_filters_reach_past_the_first_page(page, perdure, model, agent):
    server = Served(perdure, agent, perdure.agent("other.toml"))
    model.replies(call("gated"))
    model.always("Done.")
    server.start("Refund the parcel.", id="oldest", variables={"user": "ann"}, wait=True)
    server.start("Refund the lamp.", id="lamp", agent="other", wait=True)
    for number in range(50):
        server.start(id=f"new{number}", wait=True)
    visit(page, server, "")
    names = listed(page).locator("b")
    expect(names).to_have_count(50)

    for words, found in [("REFUND", ["lamp", "oldest"]), ("oldest", ["oldest"])]:
        page.get_by_label("Search sessions").fill(words)
        expect(names).to_have_text(found)
    page.get_by_label("Search sessions").fill("")
    page.get_by_text("Filters").click()
    page.get_by_label("Only this agent").fill("other")
    expect(names).to_have_text(["lamp"])
    page.get_by_label("Only this status").select_option("waiting")
    expect(page.get_by_text("No session matches.")).to_be_visible()
    page.get_by_label("Only this agent").fill("")
    page.get_by_label("Only this user").fill("ann")
    expect(listed(page)).to_contain_text(["Needs an approval"])


def test_one_page_has_all_that_waits_for_a_person(page, perdure, model, marks):
    tools = {"gated": marks.tool(approval=True), "pay": shell_tool("kill -9 $$")}
    perdure.agent("child.toml", tools=tools)
    agent = perdure.agent(builtin=["ask_user"], tools=tools | {"child": {"agent": "child.toml"}})
    stuck = perdure.workflow("flow.toml", tools={"mark": shell_tool("exit 1")}, steps=[pay_step()])
    server = Served(perdure, agent, stuck)
    model.replies(call("child", task="Pay."), call("gated", name="a"))
    model.replies(call("ask_user", question="Which?"), call("pay"), "Perhaps.", "Fine.")
    model.always("Done.")
    for id in ["delegates", "asks", "doubts", "finished"]:
        server.start(id=id, variables={"user": "ann"}, wait=True)
    server.post("/v1/sessions/doubts/cancel")
    server.start("", id="stuck", agent="flow", wait=True)
    visit(page, server, "")

    page.get_by_role("link", name="Waiting 4").click()

    expect(region(page, "Question")).to_contain_text(re.compile("asks.*for ann.*Which?"))
    expect(region(page, "In doubt")).to_contain_text("doubts")
    expect(region(page, "Stopped")).to_contain_text("Step 'pay' failed")
    expect(region(page, "Approval")).to_contain_text("From a subagent")
    press(page, "Approve")
    expect(page.get_by_role("link", name="Waiting 3")).to_be_visible()
    assert server.await_stop("delegates")["status"] == "done"


def test_usage_is_added_up_by_agent_user_and_day(page, perdure, model):
    server = Served(perdure, perdure.agent(), perdure.agent("other.toml"))
    for id, agent, user, tokens in [("a", "agent", "ann", 1000), ("b", "other", "ann", 234)]:
        model.replies(Reply("Done.").streamed({"prompt_tokens": tokens, "completion_tokens": 5}))
        server.start(id=id, agent=agent, variables={"user": user}, wait=True)

    visit(page, server, "view=usage")

    def column(by: str, number: int):
        return region(page, f"By {by}").locator(f"td:nth-child({number})")

    expect(column("agent", 1)).to_have_text(["agent", "other", "Total"])
    expect(column("agent", 2)).to_have_text(["1,000", "234", "1,234"])
    expect(column("user", 1)).to_have_text(["ann", "Total"])
    expect(column("day", 4).last).to_have_text("10")


def test_sleepers_and_schedules_are_listed(page, perdure):
    schedule = {"cron": "0 2 1 1 *", "timezone": "Europe/Oslo", "task": "Pay what is due."}
    steps = [{"id": "pause", "sleep": "3d"}]
    server = Served(perdure, perdure.workflow(steps=steps, schedules=[schedule]))
    server.start("", wait=True)

    visit(page, server, "view=timers")

    expect(region(page, "Schedules")).to_contain_text(re.compile("Europe/Oslo.*Pay what is due"))
    region(page, "Sleeping sessions").get_by_role("link", name="job").click()
    expect(status(page)).to_have_text("sleeping")
    expect(rows(page)).to_contain_text("wait")


def test_a_workflow_is_retried_signalled_and_undone(page, perdure, marks, tmp_path):
    once_broken = f"test -e {tmp_path}/mended || {{ touch {tmp_path}/mended; exit 1; }}"
    tools = {"mark": marks.tool(before=once_broken), "unmark": marks.tool()}
    pay = undoable_step(["a"], retry={"attempts": 2, "delay": "0.01s"})
    wait = {"id": "confirm", "needs": ["pay"], "wait_for": "confirmed", "save_as": "word"}
    server = Served(perdure, perdure.workflow(tools=tools, steps=[pay, wait]))
    server.start("", wait=True)
    visit(page, server)
    expect(rows(page).first).to_contain_text("retry")
    expect(page.get_by_role("button", name="Resume")).to_have_count(0)

    press(page, "Signal")
    expect(page.get_by_label("Name")).to_have_value("confirmed")
    page.get_by_label("Value").fill("yes")
    press(page, "Send the event")
    expect(page.get_by_role("dialog")).to_contain_text("a text needs double quotes")
    page.get_by_label("Value").fill('{"amount": 1.10}')
    press(page, "Send the event")
    expect(status(page)).to_have_text("done")
    expect(tab(page, "State")).to_contain_text('"amount": 1.10')
    press(page, "Undo")
    press(page, "Undo its steps")

    expect(status(page)).to_have_text("cancelled")
    expect(rows(page).last).to_contain_text("undo")
    assert marks.names == ["a", "a"]


def test_skills_and_instructions_are_shown_and_a_patch_is_saved(page, perdure, model):
    for name in ["refunds", "returns"]:
        perdure.write(f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: It.\n---\nDo.")
    workspace = perdure.write("files/AGENTS.md", "Be brief.\n").parent
    agent = perdure.agent(skills=["skills"], builtin=["read_file", "write_file"])
    write = call("write_file", path="note.txt", content="Paid.\n")
    model.replies(call("read_skill", name="refunds"), write, "Done.")
    perdure.run(agent, "Go.", "--workspace", workspace)

    visit(page, Served(perdure, agent), "session=job&turn=2")

    expected = "Skills read.?refunds.*Skills listed.?returns.*AGENTS.md.?9 bytes"
    expect(tab(page, "Context")).to_contain_text(re.compile(expected))
    with page.expect_download() as saved:
        press(tab(page, "Changes"), "Download, for git apply")
    assert "+Paid.\n" in saved.value.path().read_text()


def test_a_moved_session_says_where_it_is_and_takes_decisions_only_there(
    page, perdure, elsewhere, model, marks, agent
):
    model.replies(call("gated"))
    perdure.run(agent, "Go.", status=3)
    target = Served(elsewhere, elsewhere.agent(tools={"gated": marks.tool(approval=True)}))
    visit(page, Served(perdure, agent))
    expect(region(page, "Approval")).to_be_visible()

    move(perdure, target)

    expect(region(page, "Approval, closed")).to_contain_text("the session was moved")
    expect(page.get_by_role("group", name="Reason")).to_contain_text(f"gone to {target.url}")
    visit(page, target)
    expect(calls_in(page)).to_contain_text("gated")
    expect(tab(page, "Events")).to_contain_text("Moved here")
    expect(region(page, "Approval")).to_be_visible()


def test_a_call_that_lacks_a_login_says_how_to_give_it(page, perdure, model, tmp_path):
    with Authority() as authority, GuardedMcp(tmp_path / "guarded", authority, MODERN) as mcp:
        agent = perdure.agent(mcp={"s": mcp.entry})
        log_in(perdure, agent, authority)

        def revoke(_):
            authority.access.clear()
            authority.refresh.clear()
            return call("s__act")

        model.replies(revoke, "Done.")
        server = Served(perdure, agent)
        server.start(wait=True)
        visit(page, server)

        expect(region(page, "Login")).to_contain_text("perdure mcp login")
        log_in(perdure, agent, authority)
        press(page, "Try again")
        expect(answer(page)).to_contain_text("Done.")
