"""Time travel: show --turn, diff and fork."""

from itertools import permutations
from pathlib import Path

import pytest

from harness import call
from harness.stores.lmdb import records
from harness.workspaces import SHELL, arrive, fill, shell, tree, work, work_on


def fork(perdure, turn, *arguments, parent="job", name="fork"):
    return perdure.json("fork", parent, "--turn", turn, "--id", name, *arguments)


def count(perdure, model, last, session="job"):
    """Each turn writes a file of its own, whose content no other turn has."""
    model.replies(*(call("write_file", path="n", content=f"{session} {n}") for n in range(last)))
    model.replies("Done.")
    if session == "job":
        perdure.run(perdure.agent(workspace="work", **SHELL), "Count.")
    else:
        perdure("resume", session)


def test_diff_tells_what_changed_in_the_plan_the_variables_and_the_files(perdure, model):
    fill(perdure.work, {"edited": "1", "gone": "1", "same": "1"})
    model.replies(call("set_variables", variables={"n": 1, "same": 1}))
    model.replies(shell("echo 2 > edited; rm gone; touch new same"))
    model.replies(call("complete_step", id="one", variables={"n": 2}), "Done.")
    perdure.run(perdure.agent(workspace="work", steps=[{"id": "one", "goal": "Go."}], **SHELL))

    diff = perdure.json("diff", "job", 1, 3)

    files = {each["path"]: each["change"] for each in diff["files"]}
    assert files == {"edited": "changed", "gone": "removed", "new": "added"}
    assert diff["variables"] == [{"name": "n", "change": "changed", "from": 1, "to": 2}]
    assert [(each["from"]["done"], each["to"]["done"]) for each in diff["steps"]] == [(False, True)]
    assert perdure.json("diff", "job", 0, 1)["files"] == []
    assert all(name in perdure("diff", "job", 3, 1).out for name in [*files, "one"])
    assert "no finished turn 9" in perdure("diff", "job", 1, 9, status=2).err
    assert [perdure.show("--turn", turn)["files"]["bytes"] for turn in [1, 2]] == [3, 3]


def test_a_fork_and_its_parent_go_their_own_ways(perdure, model):
    model.replies("A.", "B.", "C.", "Parent.", "Fork.")
    perdure.run(perdure.agent(), "a")
    perdure.resume("b")
    assert fork(perdure, 1)["parent"] == "job"
    perdure("resume", "fork", "c")

    perdure.resume("end")
    perdure("resume", "fork", "end")

    said = [request.conversation for request in model.requests[-2:]]
    assert said == [["a", "A.", "b", "B.", "end"], ["a", "A.", "c", "C.", "end"]]


def test_a_fork_gets_the_files_of_its_turn_on_either_side_of_a_snapshot(perdure, model):
    fill(perdure.work, {"n": "start"})
    count(perdure, model, 12)

    for turn, text in {0: "start", 9: "job 8", 10: "job 9", 11: "job 10"}.items():
        made = fork(perdure, turn, name=f"at{turn}")
        assert (made["turn"], made["workspace"]) == (turn, f"{perdure.work}-at{turn}")
        assert tree(perdure.home / f"work-at{turn}") == {"n": ("file", text.encode())}
    assert (perdure.work / "n").read_text() == "job 11"
    perdure("verify")


def test_a_fork_shares_its_history_and_still_moves_whole(perdure, elsewhere, model):
    count(perdure, model, 41)
    before = sum(map(len, records(perdure).values()))

    fork(perdure, 40)

    assert sum(map(len, records(perdure).values())) - before < before / 10
    request = ["--turn", 7, "--request"]
    assert perdure("explain", "fork", *request).data == model.requests[6].body
    arrive(elsewhere, "-", stdin=perdure("export", "fork", "-o", "-").data)
    assert elsewhere("explain", "fork", *request).data == model.requests[6].body
    assert (elsewhere.work / "n").read_text() == "job 39"


def test_a_fork_can_change_a_variable_the_model_and_the_role(perdure, model):
    work(perdure, model, "true", role={"template": "Serve {{who}}."}, variables={"who": "Ada"})
    role = perdure.write("other.md", "Advise {{who}}.")
    fork(perdure, 1, "--var", "who=Grace", "--model", "larger", name="one")
    fork(perdure, 1, "--role", role, name="two")
    model.always("Done.")

    for session in ["one", "two", "job"]:
        perdure("resume", session, "Go on.")

    sent = [(each.json["model"], each.text.partition(".")[0]) for each in model.requests[-3:]]
    assert sent == [
        ("larger", "Serve Grace"),
        ("scripted", "Advise Ada"),
        ("scripted", "Serve Ada"),
    ]


def test_a_fork_names_later_effects_and_gives_its_calls_new_ids(perdure, model, marks):
    tools = {"mark": marks.tool(), "look": marks.tool(effect="none")}
    model.replies(call("mark", name="early"), call("mark", name="late"), call("look", name="look"))
    model.replies(call("write_file", path="n", content="1"), "Done.")
    perdure.run(perdure.agent(workspace="work", builtin=["write_file"], tools=tools), "Go.")

    effects = fork(perdure, 1)["later_effects"]
    told = perdure("fork", "job", "--turn", 1).err

    assert [(each["call"], each["outcome"]) for each in effects] == [(marks.ids[1], "succeeded")]
    assert "cannot be undone" in told
    assert '"late"' in told
    model.replies(call("mark", name="late"), "Done.")
    perdure("resume", "fork", status=3)
    perdure("approve", "fork", perdure.json("show", "fork")["waiting"][0]["call"])
    perdure("resume", "fork")
    assert len(set(marks.ids)) == len(marks.ids) == 4


def test_a_fork_that_is_refused_leaves_nothing(perdure, model):
    work(perdure, model, "echo 1 > note")
    fill(perdure.home, {"taken/note": "mine"})
    before = records(perdure), set(perdure.home.iterdir())

    for arguments, reason in [
        (["--turn", 9], "no finished turn 9"),
        (["--turn", 1, "--id", "job"], "already in this store"),
        (["--turn", 1, "--workspace", perdure.work], "workspace of its own"),
        (["--turn", 1, "--workspace", perdure.home / "taken"], "none is overwritten"),
        (["--turn", 1, "--role", "absent.md"], "absent.md"),
    ]:
        assert reason in perdure("fork", "job", *arguments, status=2).err
    assert (records(perdure), set(perdure.home.iterdir())) == before


def test_a_fork_of_an_untrusted_session_is_untrusted(perdure, elsewhere, model):
    work(perdure, model, "true")
    elsewhere("import", perdure.export())

    fork(elsewhere, 1)

    assert "--trust" in elsewhere("resume", "fork", status=2).err


@pytest.mark.parametrize("keys", [{}, {"workspace": "own"}], ids=["unnamed", "named"])
def test_a_fork_with_ones_own_agent_leaves_the_directory_that_a_bundle_names(
    perdure, elsewhere, model, keys
):
    model.replies("Done.")
    perdure.run(perdure.agent(), "Go.")
    elsewhere("import", perdure.export())

    made = fork(elsewhere, 1, "--agent", elsewhere.agent(**keys))

    assert made["workspace"] == str(elsewhere.home / keys.get("workspace", "work"))


def test_a_fork_with_ones_own_agent_gets_the_files_of_a_turn_between_two_imports(
    perdure, elsewhere, model
):
    work(perdure, model, "echo text > note")
    bundle = perdure.export("--move")
    perdure("delete", "job")
    perdure("import", bundle, "--trust")
    work_on(perdure, model)
    elsewhere("import", perdure.export())

    made = fork(elsewhere, 3, "--agent", elsewhere.agent(workspace="own"))

    assert tree(Path(made["workspace"])) == {"note": ("file", b"text\n")}


def test_a_fork_survives_its_parents_journey(perdure, elsewhere, model):
    count(perdure, model, 12)
    fork(perdure, 11)
    arrive(elsewhere, perdure.export("--move"))
    work_on(elsewhere, model, "echo away > n")

    perdure("import", elsewhere.export("--move"))

    perdure("verify")
    work_on(perdure, model, "cat n", session="fork")
    assert model.requests[-1].last == "job 10"


@pytest.mark.parametrize("order", [*permutations(["job", "child", "grandchild"])], ids="-".join)
def test_forks_of_forks_outlive_their_parents_in_any_order(perdure, model, order):
    count(perdure, model, 22)
    fork(perdure, 12, name="child")
    fork(perdure, 21, name="sibling")
    count(perdure, model, 10, "child")
    fork(perdure, 21, parent="child", name="grandchild")
    fork(perdure, 11, parent="child", name="early")
    names = [*order, "sibling", "early"]
    bundles = {name: perdure("export", name, "-o", "-").data for name in names}

    for deleted in names:
        perdure("delete", deleted)
        del bundles[deleted]
        perdure("verify")
        assert {name: perdure("export", name, "-o", "-").data for name in bundles} == bundles

    assert list(records(perdure)) == [b"format"]
