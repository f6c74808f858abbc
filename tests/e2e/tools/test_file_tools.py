"""The built-in tools that work on files."""

import pytest

from harness import call
from harness.workspaces import fill


def test_file_tools_work_in_the_named_workspace_and_nowhere_else(perdure, model):
    outside = perdure.write("outside.txt", "not for the model")
    agent = perdure.agent(workspace="files", builtin=["read_file", "write_file", "edit_file"])
    model.replies(
        call("write_file", path="notes/a.txt", content="one two")
        + call("edit_file", path="notes/a.txt", old_text="two", new_text="three")
        + call("read_file", path="notes/a.txt")
        + call("read_file", path=f"../{outside.name}"),
        "Done.",
    )

    perdure.run(agent, "Go.")

    assert (perdure.home / "files/notes/a.txt").read_text() == "one three"
    *_, inside, refused = model.requests[-1].results
    assert "one three" in inside
    assert "workspace" in refused
    assert "not for the model" not in perdure("log", "job", "--json").out


@pytest.mark.parametrize(
    ("glob", "found"),
    [
        ("**/tests/*.py", ["pkg/tests/b.py", "tests/a.py"]),
        ("src/**/test_*.py", ["src/test_2.py", "src/x/y/test_3.py"]),
    ],
)
def test_two_stars_in_a_glob_stand_for_any_number_of_whole_folders(perdure, model, glob, found):
    fill(perdure.work, dict.fromkeys([*found, "contests/c.py", "src/contest_1.py"], ""))
    model.replies(call("list_files", glob=glob), "Done.")

    perdure.run(perdure.agent(builtin=["list_files"]), "Go.")

    assert sorted(model.requests[-1].last.splitlines()) == found
