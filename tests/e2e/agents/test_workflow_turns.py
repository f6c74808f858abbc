"""A session without a model makes a turn of each finished step."""

import pytest

from harness import shell_tool


@pytest.fixture
def counted(perdure, marks):
    """Has run a workflow that writes and saves the numbers up to 11, and then marks "a"."""
    steps = [
        {
            "id": f"s{n}",
            "tool": "count",
            "arguments": {"n": n},
            "save_as": "n",
            "needs": [f"s{n - 1}"],
        }
        for n in range(1, 12)
    ]
    steps[0]["needs"] = []
    steps += [{"id": "pay", "tool": "mark", "arguments": {"name": "a"}, "needs": ["s11"]}]
    tools = {
        "count": shell_tool("tr -dc 0-9 | tee count", effect="idempotent"),
        "mark": marks.tool(),
    }
    perdure.run(perdure.workflow(workspace="work", steps=steps, tools=tools))


@pytest.mark.usefixtures("counted")
def test_it_has_a_snapshot_after_every_tenth_step(perdure):
    assert perdure.show()["turn"] == 12
    assert [
        row["turn"] for row in perdure.json("checkpoints", "job") if row["kind"] == "snapshot"
    ] == [10]
    assert perdure.json("verify")[0]["last_good_turn"] == 12


@pytest.mark.usefixtures("counted")
def test_its_turns_can_be_shown_and_compared(perdure):
    assert perdure.show("--turn", 3)["variables"] == {"n": "3"}

    changes = perdure("diff", "job", 3, 4).out

    assert "s4" in changes
    assert "count" in changes


@pytest.mark.usefixtures("counted")
@pytest.mark.parametrize("turn", [0, 3, 10, 11])
def test_a_fork_has_that_steps_files_and_does_not_pay_again(perdure, marks, turn):
    files = perdure.home / "fork"
    perdure("fork", "job", "--turn", turn, "--id", "fork", "--workspace", files)
    assert [path.read_text() for path in files.iterdir()] == [str(turn)] * (turn > 0)

    perdure("resume", "fork", status=3)

    assert ((files / "count").read_text(), marks.names) == ("11", ["a"])
    perdure("verify")


def test_a_fork_does_not_share_a_call_that_was_open_at_its_turn(perdure, marks):
    steps = [{"id": name, "tool": "mark", "arguments": {"name": name}} for name in "abc"]
    perdure.run(perdure.workflow(steps=steps, tools={"mark": marks.tool()}))

    perdure("fork", "job", "--turn", 1, "--id", "fork")
    perdure("resume", "fork", status=3)

    assert marks.names == ["a", "b", "c"]
    assert len(perdure.json("show", "fork")["waiting"]) == 2
