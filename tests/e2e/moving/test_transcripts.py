"""Chat transcripts in and out, and ATIF out."""

import json

import pytest

from harness import Reply, call


def calls(*ids):
    function = {"name": "mark", "arguments": '{"name": "a"}'}
    made = [{"id": each, "type": "function", "function": function} for each in ids]
    return {"role": "assistant", "content": None, "tool_calls": made}


def result(call_id):
    return {"role": "tool", "tool_call_id": call_id, "content": f"Result {call_id}."}


ASK = {"role": "user", "content": "Mark it, Zoë."}
ANSWER = {"role": "assistant", "content": "Marked."}
MESSAGES = [{"role": "system", "content": "An old role."}, ASK, calls("1"), result("1"), ANSWER]
SHAPES = {
    "array": json.dumps(MESSAGES, indent=2),
    "object": json.dumps({"model": "any", "messages": MESSAGES}),
    "lines": "".join(json.dumps(message) + "\n" for message in MESSAGES),
    "from Windows": "\ufeff" + "\r\n\r\n".join(map(json.dumps, MESSAGES)),
}


def take(perdure, text, **options):
    text = text if isinstance(text, str) else json.dumps(text)
    return perdure("import", "-", "--id", "job", stdin=text.encode(), **options)


def exported(perdure, form="messages"):
    return json.loads(perdure("export", "job", "--format", form, "-o", "-").data)


@pytest.mark.parametrize("text", SHAPES.values(), ids=SHAPES)
def test_a_transcript_of_any_shape_goes_on_with_a_local_agent(perdure, model, text):
    take(perdure, text)
    assert exported(perdure)["messages"] == MESSAGES
    assert "--agent" in perdure.resume("Again.", status=2).err

    model.replies("Done.")
    perdure.resume("Again.", "--agent", perdure.agent())

    said = [message["content"] for message in model.requests[0].messages]
    assert said == ["You are being tested.", ASK["content"], None, "Result 1.", "Marked.", "Again."]


UNUSUAL = {
    "parts and names": [ASK | {"name": "z", "content": [{"type": "text", "text": "Hi."}]}, ANSWER],
    "the assistant first": [ANSWER, ASK, ANSWER],
    "two of each": [ASK, ASK, ANSWER, ANSWER],
    "nothing said": [ASK | {"content": ""}, ANSWER | {"content": ""}, ASK],
    "a late instruction": [ASK, ANSWER, {"role": "developer", "content": "Be brief."}, ANSWER],
    "results out of order": [ASK, calls("1", "2"), result("2"), result("1"), ANSWER],
    "ids used again": [ASK, calls("1", "1"), result("1"), result("1"), calls("1"), result("1")],
}


@pytest.mark.parametrize("messages", UNUSUAL.values(), ids=UNUSUAL)
def test_an_unusual_transcript_comes_back_unchanged_and_makes_a_valid_request(
    perdure, model, messages
):
    take(perdure, messages)
    assert exported(perdure)["messages"] == messages

    model.replies("Done.")
    assert perdure.resume("Go on.", "--agent", perdure.agent()).out == "Done.\n"


@pytest.mark.parametrize("rest", [[], [ASK, ANSWER]], ids=["last", "earlier"])
def test_an_unanswered_call_has_an_unknown_outcome(perdure, model, marks, rest):
    take(perdure, [ASK, calls("1", "2"), result("1"), *rest])
    assert [each["tool"] for each in perdure.show()["unknown"]] == ["mark"]

    model.replies(call("mark", name="a"))
    perdure.resume("Go on.", "--agent", perdure.agent(tools={"mark": marks.tool()}), status=3)

    assert model.requests[0].results[1].startswith("Outcome unknown")
    assert marks.names == []


BAD = {
    "": "is empty",
    "```json\n[]\n```": "neither a bundle nor a transcript",
    "[]": "holds no conversation",
    '{"steps": []}': "holds no conversation",
    json.dumps(MESSAGES)[:-9]: "not JSON",
    json.dumps(ASK) + "\n{": ":2: not JSON",
    json.dumps([ASK, result("1")]): "message 2: it is a result",
    json.dumps([{"role": "narrator"}]): "message 1: its role",
}


def test_what_is_no_transcript_is_refused_with_its_place(perdure):
    for text, reason in BAD.items():
        assert reason in take(perdure, text, status=2).err
    assert perdure.json("list") == []


def test_a_recording_comes_back_unchanged(perdure, recording_file):
    perdure("import", recording_file, "--id", "job")

    assert exported(perdure)["messages"] == json.loads(recording_file.read_text())["messages"]


@pytest.fixture
def finished(perdure, model, marks):
    thought = Reply("Marking.", fields={"reasoning_content": "Two are due."})
    model.replies(thought + call("mark", name="a") + call("mark", name="b"), "Done.")
    perdure.run(perdure.agent(tools={"mark": marks.tool()}), "Go.")


@pytest.mark.usefixtures("finished")
def test_a_sessions_own_messages_can_be_imported_again(perdure, elsewhere, marks):
    transcript = exported(perdure)
    take(elsewhere, transcript)

    assert [each.get("tool_call_id") for each in transcript["messages"][3:5]] == marks.ids
    assert exported(elsewhere) == transcript
    perdure("export", "job", "--format", "messages", "--move", "-o", "-", status=2)


@pytest.mark.usefixtures("finished")
def test_atif_has_a_step_for_each_message_with_results_beside_their_calls(perdure, marks):
    atif = exported(perdure, "atif")

    assert atif["schema_version"] == "ATIF-v1.7"
    assert all(isinstance(atif["agent"][key], str) for key in ["name", "version"])
    assert [(step["step_id"], step["source"], step["message"]) for step in atif["steps"]] == [
        (1, "system", "You are being tested."),
        (2, "user", "Go."),
        (3, "agent", "Marking."),
        (4, "agent", "Done."),
    ]
    step = atif["steps"][2]
    assert step["reasoning_content"] == "Two are due."
    assert step["tool_calls"] == [
        {"tool_call_id": each, "function_name": "mark", "arguments": {"name": name}}
        for each, name in zip(marks.ids, "ab", strict=True)
    ]
    assert [each["source_call_id"] for each in step["observation"]["results"]] == marks.ids
    assert atif["final_metrics"]["total_prompt_tokens"] == 200


def test_atif_keeps_a_result_beside_its_call_if_the_role_changed_between(perdure, model, marks):
    tools = {"mark": marks.tool(approval=True)}
    model.replies(call("mark", name="a"), "Done.")
    perdure.run(perdure.agent(tools=tools), "Go.", status=3)
    perdure("approve", "job", *perdure.waiting())
    perdure.resume("--agent", perdure.agent(tools=tools, role={"template": "A new role."}))

    _, _, calling, role, _ = exported(perdure, "atif")["steps"]

    assert (role["message"], "observation" in role) == ("A new role.", False)
    assert [each["source_call_id"] for each in calling["observation"]["results"]] == marks.ids


def test_atif_keeps_both_of_two_roles_with_no_step_between(perdure, model, marks):
    tools = {"mark": marks.tool(approval=True)}
    model.replies(call("mark", name="a"))
    perdure.run(perdure.agent(tools=tools), "Go.", status=3)
    for role in ["Second.", "Third."]:
        perdure.resume("--agent", perdure.agent(tools=tools, role={"template": role}), status=3)

    steps = exported(perdure, "atif")["steps"]

    roles = [step["message"] for step in steps if step["source"] == "system"]
    assert roles == ["You are being tested.", "Second.", "Third."]


def test_atif_holds_the_calls_of_a_workflow(perdure, marks):
    steps = [{"id": "one", "tool": "mark", "arguments": {"name": "a"}}]
    perdure.run(perdure.workflow(tools={"mark": marks.tool()}, steps=steps))

    [step] = exported(perdure, "atif")["steps"]

    assert step["tool_calls"][0]["arguments"] == {"name": "a"}
    assert step["observation"]["results"][0]["content"].startswith("marked")


def test_an_unknown_outcome_still_holds_its_retry_after_a_trip_as_messages(
    perdure, elsewhere, model, marks, gate
):
    model.replies(call("mark", name="a"), "I cannot tell.", call("mark", name="a"))
    model.always("Done.")
    perdure.start(perdure.agent(tools={"mark": marks.tool(after=gate)}), "Go.").crash_at(gate)
    perdure.resume(status=3)
    take(elsewhere, exported(perdure))

    agent = elsewhere.agent(tools={"mark": marks.tool()})
    elsewhere.resume("Try again.", "--agent", agent, status=3)

    assert (marks.names, len(elsewhere.waiting())) == (["a"], 1)


def test_a_fork_names_the_calls_that_a_transcript_made_later(perdure):
    take(perdure, [ASK, ANSWER, ASK, calls("1"), result("1"), ANSWER])

    [later] = perdure.json("fork", "job", "--turn", 1, "--id", "fork")["later_effects"]

    assert (later["tool"], later["outcome"]) == ("mark", "succeeded")


def test_a_secret_in_a_transcript_does_not_reach_the_model(perdure, model, marks):
    secret = perdure.env["BANK_TOKEN"] = "the-token-of-the-bank"
    take(perdure, [ASK, calls("1"), result("1") | {"content": f"Paid with {secret}."}, ANSWER])
    model.replies("Done.")

    agent = perdure.agent(tools={"mark": marks.tool(env=["BANK_TOKEN"])})
    resumed = perdure.resume("Go on.", "--agent", agent)

    assert secret.encode() not in model.requests[-1].body
    assert "Marked." in model.requests[-1].text
    assert "holds a secret" in resumed.err


def test_a_key_guards_a_call_that_a_transcript_made(perdure, model, marks):
    take(perdure, MESSAGES)
    model.replies("Hello.", call("mark", name="a"), "Done.")
    perdure.resume("Hello.", "--agent", perdure.agent(tools={"mark": marks.tool(key=["name"])}))

    perdure.resume("Mark what is open.", "--mode", "stateless")

    assert marks.names == []
    assert "this call was made earlier" in model.requests[-1].last


def paying_with(secret):
    function = {"name": "mark", "arguments": json.dumps({"name": secret})}
    return calls("1") | {"tool_calls": [{"id": "1", "type": "function", "function": function}]}


@pytest.fixture
def banker(perdure, marks):
    perdure.env["BANK_TOKEN"] = 'the-"token"-of-the-bank'
    return perdure.agent(tools={"mark": marks.tool(env=["BANK_TOKEN"])})


def test_a_secret_in_the_arguments_of_a_transcript_does_not_reach_the_model(perdure, model, banker):
    take(perdure, [ASK, paying_with(perdure.env["BANK_TOKEN"]), result("1"), ANSWER])
    model.replies("Done.")

    perdure.resume("Go on.", "--agent", banker)

    assert b"of-the-bank" not in model.requests[-1].body


def test_a_secret_in_an_unanswered_call_is_refused(perdure, model, banker):
    take(perdure, [ASK, paying_with(perdure.env["BANK_TOKEN"])])

    refused = perdure.resume("Go on.", "--agent", banker, status=2)

    assert "unanswered call of mark holds a secret" in refused.err
    assert model.requests == []


def test_a_fork_from_before_a_secret_excludes_nothing(perdure, banker):
    take(perdure, [ASK, ANSWER, ASK | {"content": perdure.env["BANK_TOKEN"]}, ANSWER])

    forked = perdure("fork", "job", "--turn", 1, "--id", "early", "--agent", banker)

    assert "holds a secret" not in forked.err
