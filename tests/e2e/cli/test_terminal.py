"""What a person sees and is asked at a terminal."""

import signal
import subprocess

import pytest

from harness import Reply, call, held_stream, shell_tool
from harness.terminal import Terminal

# Clears the screen, sets the title, and overwrites the line: in 7-bit and 8-bit forms.
ESCAPES = "\x1b[2J\x1b]0;title\x07\x9b2J\rover"


def run_at_terminal(perdure, agent, **options):
    return Terminal(perdure, "run", agent, "Go.", "--id", "job", **options)


def test_a_run_shows_each_call_and_the_plan_being_ticked_off(perdure, model, marks):
    model.replies(
        call("plan_steps", steps=[{"id": "s", "goal": "Make a mark."}]),
        Reply("Marking now.") + call("mark", name="a"),
        call("complete_step", id="s"),
        "The mark is made.",
    )
    terminal = run_at_terminal(perdure, perdure.agent(tools={"mark": marks.tool()}))

    terminal.expect("session job")
    terminal.expect("[ ] s  Make a mark.")
    terminal.expect("Marking now.")
    terminal.expect('> mark {"name": "a"}')
    terminal.expect("mark done: marked")
    terminal.expect("[x] s  Make a mark.")
    assert terminal.finish().count("The mark is made.") == 1


def test_text_appears_while_the_model_is_still_writing(perdure, model, gate):
    model.replies(held_stream("So far, ", gate, "so good."))
    terminal = run_at_terminal(perdure, perdure.agent())

    terminal.expect("So far, ")
    gate.open()
    assert "So far, so good.\n" in terminal.finish()


def test_with_its_output_piped_a_run_shows_progress_and_pipes_the_answer(perdure, model, marks):
    model.replies(call("mark", name="a"), "Done.")
    agent = perdure.agent(tools={"mark": marks.tool()})

    terminal = run_at_terminal(perdure, agent, stdout=subprocess.PIPE)

    terminal.expect("> mark")
    assert terminal.process.finish().out == "Done.\n"


def test_colour_is_for_terminals_that_want_it(perdure, model, marks):
    model.always(call("mark", name="a"))
    agent = perdure.agent(tools={"mark": marks.tool()}, limits={"turns": 1})

    assert "\x1b[" in run_at_terminal(perdure, agent).finish(3)
    assert "\x1b" not in perdure.resume(status=3).err
    perdure.env["NO_COLOR"] = "1"
    assert "\x1b" not in run_at_terminal(perdure, agent).finish(3)


def test_no_text_from_a_model_or_a_tool_can_control_the_terminal(perdure, model):
    perdure.env["NO_COLOR"] = "1"
    model.replies(
        call("plan_steps", steps=[{"id": ESCAPES, "goal": ESCAPES}]) + call("pin", text=ESCAPES),
        Reply(ESCAPES) + call("print", text=ESCAPES) + call(ESCAPES),
        call("complete_step", id=ESCAPES, result=ESCAPES, variables={"v": ESCAPES}),
        ESCAPES,
    )
    agent = perdure.agent(tools={"print": {"command": ["printf", ESCAPES]}})
    commands = [["run", agent, ESCAPES, "--id", "job"], ["list"], ["explain", "job", "--request"]]
    commands += [[name, "job"] for name in ["resume", "show", "log"]] + [["show", "job", "--json"]]
    commands += [["export", "job", "--format", "replay", "-o", "-"]]

    for command in commands:
        screen = Terminal(perdure, *command).finish()
        assert "title" in screen
        assert not set(screen) & set("\x1b\x07\x9b\r"), command
    assert perdure.resume().out == ESCAPES + "\n"


@pytest.mark.parametrize(
    ("keys", "status", "names"), [("y\n", 0, ["a"]), ("n\n", 0, []), ("\n", 3, [])]
)
def test_a_person_at_the_terminal_is_asked_for_approval(perdure, model, marks, keys, status, names):
    model.replies(call("mark", name="a"), "Done.")
    terminal = run_at_terminal(perdure, perdure.agent(tools={"mark": marks.tool(approval=True)}))

    terminal.expect('mark {"name":"a"}')
    terminal.expect("Run it?")
    terminal.type(keys)

    terminal.finish(status)
    assert marks.names == names


def test_the_question_shows_all_of_the_arguments_with_nothing_hidden(perdure, model):
    command = "echo " + "harmless " * 300 + "\r\u202e; echo the end"
    model.replies(call("shell", command=command))
    terminal = run_at_terminal(perdure, perdure.agent(builtin=["shell"]))

    terminal.expect("echo " + "harmless " * 300 + r"\r\u202e; echo the end")
    terminal.expect("Run it?")


def test_a_yes_that_was_typed_before_the_question_approves_nothing(perdure, model, marks, gate):
    model.replies(gate.before(call("mark", name="a")), "Done.")
    terminal = run_at_terminal(perdure, perdure.agent(tools={"mark": marks.tool(approval=True)}))
    gate.wait()
    terminal.type("y\n")
    terminal.expect("y\n")

    gate.open()
    terminal.expect("Run it?")
    terminal.type("n\n")

    terminal.finish()
    assert marks.names == []


def test_ctrl_c_at_the_question_leaves_the_call_waiting_and_says_how_to_go_on(perdure, model):
    model.replies(call("pay"))
    agent = perdure.agent(tools={"pay": shell_tool(":", approval=True)})
    terminal = run_at_terminal(perdure, agent)
    terminal.expect("Run it?")

    terminal.process.send_signal(signal.SIGINT)

    assert "perdure resume job" in terminal.finish(128 + signal.SIGINT)
    assert len(perdure.waiting()) == 1


@pytest.mark.parametrize(("keys", "trusted"), [("y\n", True), ("\n", False)])
def test_an_import_at_the_terminal_asks_for_trust(perdure, elsewhere, model, keys, trusted):
    model.replies("Done.")
    perdure.run(perdure.agent(), "Go.")
    terminal = Terminal(elsewhere, "import", perdure.export())

    terminal.expect(model.url)
    terminal.expect("Trust it")
    terminal.type(keys)

    terminal.finish()
    assert elsewhere.show()["trusted"] is trusted


def test_a_chat_prompts_answers_and_ends_at_ctrl_d(perdure, model):
    model.replies("Hello yourself.")
    terminal = Terminal(perdure, "chat", perdure.agent())

    terminal.expect("you> ")
    terminal.type("Hello.\n")
    terminal.expect("Hello yourself.")
    terminal.expect("you> ")
    terminal.type("\x04")

    assert terminal.finish().count("Hello yourself.") == 1


def test_a_bundle_is_not_poured_onto_the_screen(perdure, model):
    model.replies("Done.")
    perdure.run(perdure.agent(), "Go.")

    assert "not text" in Terminal(perdure, "export", "job", "-o", "-").finish(2)
