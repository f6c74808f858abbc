"""The replay provider, and recording a real run for it."""

from harness import Reply, call

REPLAY = {"provider": "replay", "file": "replies.jsonl"}


def test_a_recorded_run_plays_again_without_a_server(perdure, elsewhere, model, marks):
    tools = {"mark": marks.tool()}
    cut_off = call("mark", name="cut") + Reply(finish="length")
    model.replies(
        Reply("Both.") + call("mark", name="a") + call("mark", name="b"), cut_off, "Done."
    )
    perdure.run(perdure.agent(tools=tools), "Go.")

    perdure("export", "job", "--format", "replay", "-o", elsewhere.home / "replies.jsonl")
    result = elsewhere.run(elsewhere.workflow(model=REPLAY, tools=tools), "Go.")

    assert result.out == "Done.\n"
    assert marks.names == ["a", "b", "a", "b"]
    assert len(model.requests) == 3


def test_a_replay_keeps_its_place_across_a_crash_and_a_move(perdure, elsewhere, marks, gate):
    perdure.write_replies(call("mark", name="a"), call("mark", name="b"), Reply("Done."))
    tools = {"mark": marks.tool(after=gate, check=marks.check)}
    perdure.start(perdure.workflow(model=REPLAY, tools=tools), "Go.").crash_at(gate)
    (perdure.home / "replies.jsonl").unlink()

    elsewhere("import", perdure.export(), "--trust")

    assert elsewhere.resume().out == "Done.\n"
    assert marks.names == ["a", "b"]


def test_a_live_model_takes_over_where_the_recording_ends(perdure, model, marks):
    perdure.write_replies(call("mark", name="a"))
    agent = perdure.workflow(model=REPLAY, tools={"mark": marks.tool()})
    assert "--model NAME --base-url URL" in perdure.run(agent, "Go.", status=1).err
    model.replies("Done.")

    perdure.resume("--model", "live", "--base-url", model.settings["base_url"])

    assert model.requests[0].results == ['marked {"name": "a"}']


def test_a_bad_line_in_a_recording_is_named_before_anything_runs(perdure):
    perdure.write("replies.jsonl", '{"content": "Fine."}\n\n{"contents": "Not fine."}\n')

    assert "replies.jsonl:3:" in perdure.run(perdure.workflow(model=REPLAY), "Go.", status=2).err
    assert perdure.json("list") == []
