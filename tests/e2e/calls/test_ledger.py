"""Each row of the effect ledger's table, over a session's whole family and past."""

import itertools
import json
import re

import pytest

from harness import call, shell_tool
from harness.gate import until
from harness.stores.lmdb import records
from harness.workspaces import arrive

PARAMETERS = {"type": "object", "properties": {"name": {"type": "string"}, "memo": {}}}
KEYED = {"key": ["name"], "parameters": PARAMETERS}

with_or_without_a_key = pytest.mark.parametrize("keys", [KEYED, {}], ids=["keyed", "unkeyed"])


def held(machine, session="job"):
    [waiting] = machine.json("show", session)["waiting"]
    return waiting


def test_the_same_call_twice_in_a_reply_is_made_once(perdure, model, marks):
    model.replies(call("mark", name="a") + call("mark", name="a", memo=None), "Done.")

    perdure.run(perdure.agent(tools={"mark": marks.tool(**KEYED)}), "Go.")

    first, second = model.requests[-1].results
    assert marks.names == ["a"]
    assert second.endswith(first)
    assert "made earlier" in second


@pytest.mark.parametrize(
    "names", [[100, "100"], ["1.1", "1.10"], [{"id": 17}, {"id": "17", "note": None}]]
)
def test_a_person_says_whether_two_spellings_are_one_key(perdure, model, marks, names):
    model.replies(*[call("mark", name=name) for name in names])
    tool = marks.tool(key=["name"], parameters={"type": "object", "properties": {"name": {}}})

    perdure.run(perdure.agent(tools={"mark": tool}), "Go.", status=3)

    assert marks.names == names[:1]


def test_an_argument_that_is_left_out_counts_as_its_default(perdure, model, marks):
    parameters = {"type": "object", "properties": {"name": {}, "currency": {"default": "EUR"}}}
    model.replies(call("mark", name="a"), call("mark", name="a", currency="EUR"), "Done.")
    tool = marks.tool(key=["name", "currency"], parameters=parameters)

    perdure.run(perdure.agent(tools={"mark": tool}), "Go.")

    assert marks.names == ["a"]


def test_a_call_in_doubt_holds_one_that_leaves_out_a_part_of_its_key(perdure, model, marks):
    model.replies(call("mark", name="a", memo="1"), call("mark", name="a"))
    tool = marks.tool(after="kill -9 $$", key=["name", "memo"], parameters=PARAMETERS)

    perdure.run(perdure.agent(tools={"mark": tool}), "Go.", status=3)

    assert marks.names == ["a"]


def test_an_earlier_result_is_given_only_when_the_calls_turn_has_come(perdure, model, marks):
    first = call("mark", name="a", memo="1")
    model.replies(first, call("mark", name="a", memo="2") + first)
    perdure.run(perdure.agent(tools={"mark": marks.tool(**KEYED, approval=True)}), "Go.", status=3)

    for _ in range(2):
        perdure("approve", "job", *perdure.waiting())
        perdure.resume(status=3)

    assert held(perdure)["arguments"] == {"name": "a", "memo": "1"}


def test_approving_two_equal_calls_at_once_makes_one(perdure, model, marks):
    model.replies(call("mark", name="a") + call("mark", name="a"), "Done.")
    perdure.run(perdure.agent(tools={"mark": marks.tool(**KEYED, approval=True)}), "Go.", status=3)

    for waiting in perdure.waiting():
        perdure("approve", "job", waiting)
    perdure.resume()

    assert marks.names == ["a"]


def test_a_model_that_insists_needs_a_person_each_time(perdure, model, marks):
    model.always(call("mark", name="a"))
    perdure.run(perdure.agent(tools={"mark": marks.tool(**KEYED)}), "Go.", status=3)
    assert (marks.names, len(model.requests)) == (["a"], 3)

    perdure("approve", "job", *perdure.waiting())
    perdure.resume(status=3)

    assert marks.names == ["a", "a"]


def test_the_same_key_in_other_words_waits_for_approval(perdure, model, marks):
    model.replies(call("mark", name="a"), call("mark", name="a", memo="again"), "Done.")

    perdure.run(perdure.agent(tools={"mark": marks.tool(**KEYED)}), "Go.", status=3)

    assert marks.names == ["a"]
    assert marks.ids[0] in held(perdure)["reason"]
    perdure("approve", "job", *perdure.waiting())
    perdure.resume()
    assert marks.names == ["a", "a"]


def test_without_a_key_the_same_call_is_a_new_one(perdure, model, marks):
    model.replies(call("mark", name="a"), call("mark", name="a"), "Done.")

    perdure.run(perdure.agent(tools={"mark": marks.tool()}), "Go.")

    assert marks.names == ["a", "a"]


def test_a_key_is_known_however_long_ago_it_was_used(perdure, marks):
    batches = [[call("mark", name=f"{n}/{m}") for m in range(20)] for n in range(11)]
    replies = [sum(batch[1:], batch[0]) for batch in batches] + [call("mark", name="0/0")]
    script = perdure.write_replies(*replies, call("mark", name="new"))
    agent = perdure.workflow(
        model=script, role={"template": "Mark."}, tools={"mark": marks.tool(**KEYED)}
    )

    perdure.run(agent, "Go.", status=None)

    assert (len(marks.names), marks.names.count("0/0"), marks.names[-1]) == (221, 1, "new")


def test_two_steps_with_one_key_share_one_call(perdure, marks):
    steps = [{"id": name, "tool": "mark", "arguments": {"name": "a"}} for name in ["one", "two"]]

    result = perdure.run(perdure.workflow(steps=steps, tools={"mark": marks.tool(**KEYED)}))

    assert (marks.names, result.out) == (["a"], 'marked {"name":"a"}\n')


def test_a_step_is_not_renamed_however_long_ago_it_was_done(perdure, marks):
    def workflow(first):
        ids = [first, *map(str, range(25))]
        steps = [{"id": first, "tool": "mark"}]
        steps += [{"id": b, "tool": "look", "needs": [a]} for a, b in itertools.pairwise(ids)]
        steps += [{"id": "last", "tool": "fail", "needs": ids[-1:]}]
        readers = {"look": shell_tool("true", effect="none"), "fail": shell_tool("false")}
        return perdure.workflow(steps=steps, tools={"mark": marks.tool()} | readers)

    perdure.run(workflow("pay"), status=3)

    assert "would repeat the call of 'pay'" in perdure.run(workflow("pay_acme"), status=2).err
    assert len(marks.ids) == 1


def test_an_excluded_result_does_not_come_back_with_a_repeat(perdure, model, marks):
    model.replies(call("mark", name="a"), "Done.", call("mark", name="a"), "Done.")
    perdure.run(perdure.agent(tools={"mark": marks.tool(**KEYED)}), "Go.")
    [ref] = [e["seq"] for e in perdure.json("log", "job") if e["event"]["type"] == "call_finished"]

    perdure("exclude", "job", ref)
    perdure.resume("Again.")

    assert marks.names == ["a"]
    assert "marked" not in model.requests[-1].text


class TestAfterAFailure:
    @pytest.fixture
    def retry(self, perdure, model, marks):
        def run(first, status=0, again=None, **keys):
            """The tool does `first` at its first attempt, and succeeds at any other."""
            once = f"mkdir {perdure.home}/tried 2>/dev/null && {{ {first}; exit 28; }}"
            when = "after" if first == "acted=1" else "before"
            model.replies(call("mark", name="a"), again or call("mark", name="a"))
            model.always("Done.")
            tool = marks.tool(**{when: once}, **keys)
            perdure.run(perdure.agent(tools={"mark": tool}), "Go.", status=status)

        return run

    @with_or_without_a_key
    def test_a_call_that_acted_first_is_not_made_again(self, retry, model, marks, keys):
        retry("acted=1", check=marks.check, **keys)

        assert marks.names == ["a"]
        assert model.requests[-1].last.endswith("found the mark")

    def test_one_that_did_not_act_is(self, retry, marks):
        retry(":", check=marks.check, **KEYED)

        assert marks.names == ["a"]

    def test_one_that_acted_holds_its_key_in_other_words(self, retry, marks):
        retry("acted=1", 3, call("mark", name="a", memo="again"), check=marks.check, **KEYED)

        assert marks.names == ["a"]

    def test_a_check_that_cannot_tell_leaves_it_to_a_person(self, retry, perdure, marks):
        retry(":", 3, check=["false"], **KEYED)

        assert "cannot tell" in held(perdure)["reason"]
        perdure("approve", "job", *perdure.waiting())
        perdure.resume()
        assert marks.names == ["a"]

    def test_without_a_check_the_tool_is_believed(self, retry, marks):
        retry("acted=1", **KEYED)

        assert marks.names == ["a", "a"]


def test_a_check_is_not_believed_in_a_workspace_that_a_fork_has_rewound(perdure, model, marks):
    check = ["sh", "-c", "test -e paid || exit 10"]
    tool = marks.tool(after="touch paid; exit 28", check=check, **KEYED)
    model.replies(call("mark", name="a"), "It failed.", call("mark", name="a"))
    perdure.run(perdure.agent(workspace="work", tools={"mark": tool}), "Go.")

    perdure("fork", "job", "--turn", 0, "--id", "fork")
    perdure("resume", "fork", status=3)

    assert marks.names == ["a"]


class TestBranches:
    @pytest.fixture
    def forked(self, perdure, model, marks):
        """Runs "job", which marks "a" and "b", and forks it between the two."""

        def fork(**keys):
            model.replies(call("mark", name="a"), call("mark", name="b"), "Done.")
            perdure.run(perdure.agent(tools={"mark": marks.tool(**keys)}), "Go.")
            perdure("fork", "job", "--turn", 1, "--id", "fork")

        return fork

    @with_or_without_a_key
    def test_a_fork_needs_approval_for_what_its_parent_did_later(
        self, perdure, model, marks, forked, keys
    ):
        forked(**keys)
        model.replies(call("mark", name="c"), call("mark", name="b"), "Done.")

        perdure("resume", "fork", status=3)

        assert marks.names == ["a", "b", "c"]
        assert "another branch" in held(perdure, "fork")["reason"]
        perdure("approve", "fork", held(perdure, "fork")["call"])
        perdure("resume", "fork")
        assert marks.names == ["a", "b", "c", "b"]

    def test_and_so_does_the_parent_for_what_its_fork_did(self, perdure, model, marks, forked):
        forked()
        model.replies(call("mark", name="c"), "Done.", call("mark", name="c"))
        perdure("resume", "fork")

        perdure.resume("Go on.", status=3)

        assert marks.names == ["a", "b", "c"]

    def test_a_fork_has_the_results_of_its_own_past(self, perdure, model, marks, forked):
        forked(**KEYED)
        perdure("delete", "job")
        model.replies(call("mark", name="a"), "Done.")

        perdure("resume", "fork")

        assert marks.names == ["a", "b"]
        assert model.requests[-1].last.endswith('marked {"name": "a"}')

    def test_deleting_the_parent_does_not_undo_what_it_did(self, perdure, model, marks, forked):
        forked()
        perdure("delete", "job")
        model.replies(call("mark", name="b"))

        perdure("resume", "fork", status=3)

        assert marks.names == ["a", "b"]

    def test_nor_does_moving_the_fork(self, perdure, elsewhere, model, marks, forked):
        forked()
        perdure("export", "fork", "--move", "-o", perdure.home / "fork.perdure")
        arrive(elsewhere, perdure.home / "fork.perdure")
        model.replies(call("mark", name="b"))

        elsewhere("resume", "fork", status=3)

        assert marks.names == ["a", "b"]

    def test_a_new_session_starts_with_a_clean_ledger(self, perdure, model, marks, forked):
        forked(**KEYED)
        perdure("delete", "job")
        model.replies(call("mark", name="b"), "Done.")

        perdure.run(perdure.home / "agent.toml", "Go.")

        assert marks.names == ["a", "b", "b"]

    def test_the_ledger_goes_with_the_last_of_a_family(self, perdure, forked):
        forked()

        perdure("delete", "job")
        assert [key for key in records(perdure) if re.match(rb"l/\w+/d", key)]
        perdure("delete", "fork")
        assert not [key for key in records(perdure) if re.search(rb"l/\w+/", key)]

    @pytest.mark.parametrize(("verdict", "status"), [("--happened", 3), ("--not-happened", 0)])
    def test_a_fork_waits_until_its_parents_doubt_is_settled(
        self, perdure, model, marks, gate, verdict, status
    ):
        model.replies(call("mark", name="a"), call("mark", name="a"))
        model.always("Done.")
        perdure.start(perdure.agent(tools={"mark": marks.tool(after=gate)}), "Go.").crash_at(gate)
        perdure("fork", "job", "--turn", 0, "--id", "fork")
        perdure("resume", "fork", status=3)
        assert marks.ids[0] in held(perdure, "fork")["reason"]

        perdure("settle", "job", marks.ids[0], verdict)
        perdure("resume", "fork", status=status)

        assert len(marks.ids) == (1 if status else 2)

    def test_a_fork_waits_for_a_call_that_its_parent_is_making(self, perdure, model, marks, gate):
        model.replies(call("mark", name="a"), call("mark", name="a"), "Done.")
        parent = perdure.start(perdure.agent(tools={"mark": marks.tool(before=gate)}), "Go.")
        gate.wait()
        perdure("fork", "job", "--turn", 0, "--id", "fork")
        fork = perdure.spawn("resume", "fork")
        until(lambda: perdure.json("show", "fork")["turn"] == 1, "the fork's reply")

        gate.open()

        parent.finish()
        fork.finish(3)
        assert marks.names == ["a"]

    def test_of_forks_that_run_at_once_only_one_makes_the_call(self, perdure, model, marks):
        model.replies("Not yet.")
        model.always(lambda request: "Done." if request.results else call("mark", name="a"))
        perdure.run(perdure.agent(tools={"mark": marks.tool(**KEYED)}), "Go.")
        for n in range(6):
            perdure("fork", "job", "--turn", 0, "--id", f"fork{n}")

        running = [perdure.spawn("resume", f"fork{n}") for n in range(6)]

        assert sorted(process.finish(None).status for process in running) == [0, 3, 3, 3, 3, 3]
        assert marks.names == ["a"]


def test_a_subagent_shares_its_parents_ledger(perdure, model, helper, marks):
    tools = {"mark": marks.tool(**KEYED)}
    perdure.agent("child.toml", model=helper.settings, tools=tools)
    agent = perdure.agent(tools=tools | {"child": {"agent": "child.toml"}})
    model.replies(call("mark", name="a"), *[call("child", task="Go.")] * 2, call("mark", name="b"))
    model.always("Done.")
    helper.replies(
        call("mark", name="a"), call("mark", name="b"), "Ok.", call("mark", name="b"), "Ok."
    )

    perdure.run(agent, "Go.")

    assert marks.names == ["a", "b"]


def test_one_agents_result_is_not_given_for_anothers_tool_of_that_name(
    perdure, model, helper, marks
):
    perdure.agent(
        "child.toml", model=helper.settings, tools={"mark": shell_tool("echo sent", **KEYED)}
    )
    agent = perdure.agent(tools={"mark": marks.tool(**KEYED), "child": {"agent": "child.toml"}})
    model.replies(call("child", task="Go."), call("mark", name="a"))
    helper.replies(call("mark", name="a"), "Ok.")

    perdure.run(agent, "Go.", status=3)

    assert "another agent" in held(perdure)["reason"]


def test_a_call_that_was_denied_is_no_success_after_a_trip_as_messages(
    perdure, elsewhere, model, marks
):
    agent = perdure.agent(tools={"mark": marks.tool(**KEYED, approval=True)})
    model.replies(call("mark", name="a"), "Denied.", call("mark", name="a"))
    perdure.run(agent, "Go.", status=3)
    perdure("deny", "job", *perdure.waiting())
    perdure.resume()
    elsewhere("import", perdure.export("--format", "messages"), "--id", "job")

    elsewhere.resume("Now do it.", "--agent", agent, status=3)

    assert held(elsewhere)["reason"] == "mark needs approval"


def test_the_calls_of_an_imported_transcript_count(perdure, model, marks):
    made = {
        "id": "1",
        "type": "function",
        "function": {"name": "mark", "arguments": '{"name": "a"}'},
    }
    messages = [
        {"role": "user", "content": "Mark."},
        {"role": "assistant", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "1", "content": "receipt 7"},
        {"role": "assistant", "content": "Done."},
    ]
    perdure("import", perdure.write("chat.json", json.dumps(messages)), "--id", "job")
    model.replies(call("mark", name="a"), "Done.")

    perdure.resume("Again.", "--agent", perdure.agent(tools={"mark": marks.tool(**KEYED)}))

    assert marks.names == []
    assert model.requests[-1].last.endswith("receipt 7")


def test_a_session_with_a_call_in_doubt_answers_and_waits(perdure, model):
    model.replies(call("pay"), "Paid.", "Paid, as you say.")

    result = perdure.run(perdure.agent(tools={"pay": shell_tool("kill -9 $$")}), "Go.", status=3)

    shown = perdure.show()
    assert (result.out, shown["status"], shown["answer"]) == ("Paid.\n", "waiting", "Paid.")
    perdure("settle", "job", shown["unknown"][0]["call"], "--happened")
    assert perdure.resume().out == "Paid, as you say.\n"


def test_built_in_tools_may_repeat_and_leave_no_session_waiting(perdure, model):
    agent = perdure.agent(builtin=["shell"], tools={"shell": {"approval": False}})
    test = call("shell", command="echo tested >>log")
    model.replies(test, test, call("shell", command="kill -9 $$"), "Done.", test, "Done.")
    perdure.run(agent, "Go.")

    perdure("fork", "job", "--turn", 0, "--id", "fork")
    perdure("resume", "fork")

    assert (perdure.work / "log").read_text() == "tested\n" * 3


def test_a_waiting_call_survives_a_change_of_its_tool_that_it_still_fits(perdure, model, marks):
    def agent(**schema):
        return perdure.agent(
            tools={"mark": marks.tool(approval=True, parameters=PARAMETERS | schema)}
        )

    model.replies(call("mark", name="a"), "Done.")
    perdure.run(agent(properties={"name": {"type": "string"}}), "Go.", status=3)
    perdure("approve", "job", *perdure.waiting())

    assert "no longer fits" in perdure.resume("--agent", agent(required=["memo"]), status=2).err
    perdure.resume("--agent", agent())

    assert marks.names == ["a"]
