"""Runs of real models with real tool outputs, from the folder that PERDURE_TRAJECTORIES names."""

from itertools import pairwise

from harness.recordings import read_recording, replay


def test_a_recorded_run_replays_through_the_loop(perdure, model, recording_file):
    recording = read_recording(recording_file)

    perdure.model_settings["context_window"] = 1_000_000
    replay(recording, perdure, model, "full")

    results = [recording.results[call["id"]] for call in recording.calls]
    assert [event.get("output", "") for event in perdure.events("call_finished")] == results
    shown = perdure.show()
    assert (shown["status"], shown["turn"]) == ("done", len(recording.replies))
    assert shown["answer"] == recording.replies[-1].text

    last = model.requests[-1]
    sent = [call["function"] for message in last.messages for call in message.get("tool_calls", [])]
    assert sent == [call["function"] for call in recording.calls]
    for seen, result in zip(last.results, results, strict=True):
        was_cut = "bytes are left out here" in seen and seen[:100] == result[:100]
        assert seen == (result or "(no output)") or was_cut
    assert all(later.extends(earlier) for earlier, later in pairwise(model.requests))
