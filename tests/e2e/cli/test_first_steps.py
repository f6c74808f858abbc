"""`init` and `check`."""

import re

from harness import error


def test_the_file_that_init_writes_passes_check_and_runs(perdure, model):
    model.replies("OK", "Just the agent.")
    perdure("init", *model.options())

    assert "model scripted: it replies" in perdure("check", "agent.toml").out
    assert "read_file" in model.requests[0].tools
    assert not perdure.store.exists()
    assert perdure("run", "agent.toml", "What is here?").out == "Just the agent.\n"


def test_each_setting_that_init_suggests_is_one(perdure, model):
    perdure("init", *model.options())
    path = perdure.work / "agent.toml"
    path.write_text(re.sub(r"(?m)^# (?=\w+ = |\[)", "", path.read_text()))
    for name in ["pay.sh", "was-paid.sh"]:
        perdure.write(f"work/{name}", "#!/bin/sh\n")
    perdure.workflow("work/researcher.toml")

    findings = perdure.json("check", path, status=1)

    assert findings[0]["ok"]
    assert {"what": "variable MODEL_API_KEY", "ok": False, "detail": "it is not set"} in findings


def test_init_overwrites_nothing(perdure):
    perdure.write("work/agent.toml", "mine")

    assert "exists" in perdure("init", status=2).err
    assert (perdure.work / "agent.toml").read_text() == "mine"


def test_check_names_all_that_is_wrong(perdure, model):
    model.replies(error(401, "Bad key."))
    agent = perdure.agent(tools={"pay": {"command": ["no-such-program"], "env": ["BANK"]}})

    failed = [each for each in perdure.json("check", agent, status=1) if not each["ok"]]

    assert [each["what"] for each in failed] == [
        "variable BANK",
        "program no-such-program",
        "model scripted",
    ]
    assert "Bad key." in failed[-1]["detail"]
