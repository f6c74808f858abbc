"""Starting, repeating and continuing sessions from the command line."""

import pytest

from harness import call
from harness.served import Served


def test_piped_a_run_prints_only_the_answer(perdure, model, marks):
    model.replies(call("mark", name="a"), "Done.")

    result = perdure("run", perdure.agent(tools={"mark": marks.tool()}), "Go.")

    assert (result.out, result.err) == ("Done.\n", "")


def test_with_json_a_run_prints_what_show_does(perdure, model):
    model.replies("Done.")

    printed = perdure.json("run", perdure.agent(), "Go.", "--id", "job", "--var", "a=b=c")

    assert printed == perdure.show()
    expected = {"id": "job", "status": "done", "turn": 1, "answer": "Done."}
    expected |= {"variables": {"a": "b=c"}, "steps": [], "waiting": []}
    assert {key: printed[key] for key in expected} == expected


def test_a_task_can_come_from_standard_input(perdure, model):
    model.replies("Done.")

    perdure.run(perdure.agent(), "-", stdin=b"Line one.\nLine two.\n")

    assert model.requests[0].last == "Line one.\nLine two."


def test_the_same_run_again_resumes_and_then_only_prints_the_answer(perdure, model, marks, gate):
    agent = perdure.agent(tools={"mark": marks.tool()})
    model.replies(call("mark", name="a"), gate.before("Unheard."), "Done.")
    perdure.start(agent, "Go.").crash_at(gate)

    assert perdure.run(agent, "Go.").out == "Done.\n"
    log = perdure.json("log", "job")
    assert perdure.run(agent, "Go.").out == perdure.resume().out == "Done.\n"

    assert perdure.json("log", "job") == log
    assert marks.names == ["a"]


@pytest.mark.parametrize("other", [["Stop.", "--var", "n=1"], ["Go.", "--var", "n=2"]])
def test_an_id_cannot_be_reused_for_other_work(perdure, model, other):
    model.replies("Done.")
    perdure.run(perdure.agent(), "Go.", "--var", "n=1")

    assert "choose another --id" in perdure.run(perdure.agent(), *other, status=2).err


def test_a_message_continues_a_finished_session_without_its_agent_file(perdure, model):
    model.replies("One.", "Two.")
    agent = perdure.agent()
    perdure.run(agent, "First.")
    agent.unlink()

    assert perdure.resume("Second.").out == "Two.\n"
    assert model.requests[-1].conversation == ["First.", "One.", "Second."]


def test_chat_answers_line_by_line_and_can_be_picked_up_later(perdure, model):
    model.replies("One.", "Two.", "Three.")
    chat = ["chat", perdure.agent(), "--id", "job"]

    assert perdure(*chat, stdin=b"First.\n\nSecond.\n").out == "One.\nTwo.\n"
    assert perdure(*chat, stdin=b"Third.").out == "Three.\n"

    assert model.requests[-1].conversation == ["First.", "One.", "Second.", "Two.", "Third."]


def test_a_chat_can_pin_a_rule(perdure, model):
    model.replies("One.", "Two.")

    perdure("chat", perdure.agent(), "--id", "job", stdin=b"First.\n/pin Be kind.\nSecond.\n")

    assert perdure.show()["pins"] == ["Be kind."]
    assert "Be kind." in model.requests[-1].last


def test_a_pin_on_the_last_line_of_a_chat_is_kept(perdure, model):
    model.replies("One.")

    perdure("chat", perdure.agent(), "--id", "job", stdin=b"First.\n/pin Be kind.\n")

    assert perdure.show()["pins"] == ["Be kind."]


def test_list_shows_the_latest_session_first(perdure, model):
    model.always("Done.")
    for name in ["b", "c", "a"]:
        perdure("run", perdure.agent(name="clerk"), f"Task {name}.", "--id", name)

    heading, *rows = (line.split() for line in perdure("list").out.splitlines())

    assert heading[:3] == ["id", "status", "turn"]
    assert [row[:3] for row in rows] == [[name, "done", "1"] for name in "acb"]
    assert rows[0][-3:] == ["clerk", "Task", "a."]


def test_a_misspelt_session_suggests_the_nearest(perdure, model):
    model.replies("Done.")
    perdure("run", perdure.agent(), "Go.", "--id", "invoices")

    assert "did you mean 'invoices'" in perdure("resume", "invoces", status=2).err


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "needs a task"),
        (["-"], "standard input holds no message"),
        (["Go.", "--var", "novalue"], "NAME=VALUE"),
        (["Go.", "--id", "../up"], "not a session id"),
        (["Go.", "--pin", " "], "cannot be empty"),
        (["Go.", "--base-url", "localhost"], "--base-url"),
        (["Go.", "--frobnicate"], "perdure run --help"),
        (["\udcff"], "UTF-8"),
        (["Go.", "--pin", "\udcff"], "a pin must be UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_usage_is_named_and_leaves_no_session(perdure, arguments, complaint):
    assert complaint in perdure("run", perdure.agent(), *arguments, status=2).err
    assert perdure.json("list") == []


def test_a_misspelt_command_suggests_the_nearest(perdure):
    assert "did you mean 'resume'" in perdure("resum", "job", status=2).err


def test_list_comes_in_pages_with_the_latest_first(perdure, model):
    model.always("Done.")
    agent = perdure.agent()
    for name in "cba":
        perdure("run", agent, "Go.", "--id", name)
    perdure("resume", "b", "Again.")

    first = perdure.json("list", "--limit", 2)
    rest = perdure.json("list", "--after", first[-1]["cursor"])

    assert [each["id"] for each in first + rest] == ["b", "a", "c"]
    perdure("list", "--after", "nonsense", status=2)


def test_the_table_of_sessions_is_one_page_and_says_how_to_go_on(perdure, model):
    model.always("Done.")
    server = Served(perdure, perdure.agent())
    for number in range(101):
        server.start(id=f"s{number}", wait=True)

    first = perdure("list")
    rest = perdure("list", "--after", first.err.split()[-1])

    shown = [row.split()[0] for page in (first, rest) for row in page.out.splitlines()[1:]]
    assert (len(first.out.splitlines()), rest.err) == (1 + 100, "")
    assert shown == [each["id"] for each in perdure.json("list")]


@pytest.mark.parametrize(
    "command", [["deny", "--reason"], ["approve", "--arguments"]], ids=lambda words: words[0]
)
def test_a_decision_that_is_not_utf8_is_refused(perdure, model, marks, command):
    model.replies(call("mark", name="a"))
    perdure.run(perdure.agent(tools={"mark": marks.tool(approval=True)}), "Go.", status=3)
    [waiting] = perdure.waiting()
    verb, option = command

    assert "must be UTF-8" in perdure(verb, "job", waiting, option, "\udcff", status=2).err
    assert perdure.waiting() == [waiting]


@pytest.mark.parametrize(("level", "shown"), [("WARN", True), ("dbug", True), ("off", False)])
def test_only_off_hides_warnings(perdure, model, level, shown):
    model.replies("Done.")
    perdure.env["PERDURE_LOG"] = level
    agent = perdure.agent(tools={"pay": {"command": ["true"], "env": ["ABSENT_TOKEN"]}})

    assert ("ABSENT_TOKEN is not set" in perdure.run(agent, "Go.").err) == shown
