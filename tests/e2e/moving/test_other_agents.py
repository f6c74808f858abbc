"""The sessions of other agents, and the messages of other APIs, are carried on."""

import json

import pytest

from harness import call

PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "YPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)
PNG_URL = f"data:image/png;base64,{PNG}"
PDF_URL = "data:application/pdf;base64,JVBERi0="
A = {"name": "a"}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def take(perdure, document, **options):
    text = document if isinstance(document, str) else json.dumps(document)
    return perdure("import", "-", "--id", "job", stdin=text.encode(), **options)


def story(perdure):
    """A line for each message and each call."""
    told = []
    exported = perdure("export", "job", "--format", "messages", "-o", "-")
    for message in json.loads(exported.data)["messages"]:
        if message["content"] is not None:
            told.append(f"{message['role']}: {message['content']}")
        for made in message.get("tool_calls", []):
            told.append(f"{made['function']['name']} {made['function']['arguments']}")
    return told


def text(words, kind="text"):
    return {"type": kind, "text": words}


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def use(call_id, name="a"):
    return {"type": "tool_use", "id": call_id, "name": "mark", "input": {"name": name}}


def answer(call_id, content):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content}


def record(uuid, parent, message, **keys):
    return {"type": message["role"], "uuid": uuid, "parentUuid": parent, "message": message} | keys


def rollout(*items):
    start = {"type": "session_meta", "payload": {"id": "1", "base_instructions": {"text": "Old."}}}
    return lines(
        start,
        *(
            each if "payload" in each else {"type": "response_item", "payload": each}
            for each in items
        ),
    )


def said(words):
    return {"type": "message"} | user([text(words, "input_text")])


def replied(words):
    return {"type": "message"} | assistant([text(words, "output_text")])


def atif(*steps):
    return {"schema_version": "ATIF-v1.6", "agent": {"name": "a", "version": "1"}, "steps": steps}


def ui(role, *parts):
    return {"id": "m", "role": role, "parts": parts}


def ui_call(state, call_id="1", **keys):
    return {"type": "tool-mark", "toolCallId": call_id, "state": state, "input": A} | keys


THINKING = {"type": "thinking", "thinking": "Hmm.", "signature": "sealed"}
ITEMS = [
    said("Mark it, Zoë."),
    {"type": "reasoning", "summary": [text("Hmm.", "summary_text")], "encrypted_content": "sealed"},
    replied("Marking."),
    {"type": "function_call", "call_id": "1", "name": "mark", "arguments": json.dumps(A)},
    {"type": "function_call_output", "call_id": "1", "output": "marked"},
    replied("Marked."),
]
SDK_CALL = {"toolCallId": "1", "toolName": "mark"}
FORMATS = {
    "Anthropic": {
        "system": [text("Old.")],
        "messages": [
            user("Mark it, Zoë."),
            assistant([{"type": "fallback"}, THINKING, text("Mark"), text("ing."), use("1")]),
            user([answer("1", [text("marked")])]),
            assistant("Marked."),
        ],
    },
    "Claude Code": lines(
        {"type": "file-history-snapshot", "snapshot": {}},
        record("a", None, user("Caveat: commands follow."), isMeta=True),
        record("b", "a", user("<command-name>/model</command-name>")),
        record("0", "b", user("<local-command-stdout>Set.</local-command-stdout>")),
        record("1", "0", user("Mark it, Zoë.")),
        record("2", "1", assistant([THINKING])),
        record("3", "2", assistant([text("Marking.")])),
        record("4", "3", assistant([use("1")])),
        record("s", None, user("A subagent's task."), isSidechain=True),
        {"type": "progress", "uuid": "p", "parentUuid": "4"},
        record("5", "p", user([answer("1", "marked")])),
        record("6", "5", assistant([text("API Error: 529")]), isApiErrorMessage=True),
        record("7", "6", assistant([text("Marked.")])),
        {"type": "summary", "summary": "Marking", "leafUuid": "7"},
    ),
    "Responses": {"instructions": "Old.", "input": ITEMS[:-1], "output": ITEMS[-1:]},
    "Responses as a list": [user("Mark it, Zoë."), *ITEMS[1:]],
    "Codex": rollout(
        said("<environment_context>here</environment_context>"),
        {"type": "event_msg", "payload": {"type": "user_message", "message": "Mark it, Zoë."}},
        *ITEMS,
    ),
    "early Codex": lines({"id": "1", "timestamp": "", "instructions": None}, *ITEMS),
    "AI SDK for a page": [
        ui("user", text("Mark it, Zoë.")),
        ui(
            "assistant",
            {"type": "step-start"},
            text("Hmm.", "reasoning"),
            text("Marking."),
            ui_call("output-available", output="marked"),
            {"type": "step-start"},
            {"type": "data-progress", "data": 1},
            text("Marked."),
        ),
    ],
    "AI SDK for a model": [
        user("Mark it, Zoë."),
        assistant([text("Marking."), {"type": "tool-call", "input": A} | SDK_CALL]),
        {
            "role": "tool",
            "content": [
                {"type": "tool-result", "output": {"type": "text", "value": "marked"}} | SDK_CALL
            ],
        },
        assistant("Marked."),
    ],
    "AI SDK 4": [
        user("Mark it, Zoë."),
        assistant("Marking.")
        | {"toolInvocations": [{"state": "result", "args": A, "result": "marked"} | SDK_CALL]},
        assistant("Marked."),
    ],
    "Bedrock": {
        "system": [{"text": "Old."}, {"cachePoint": {"type": "default"}}],
        "messages": [
            user([{"text": "Mark it, Zoë."}]),
            assistant(
                [{"text": "Marking."}, {"toolUse": {"toolUseId": "1", "name": "mark", "input": A}}]
            ),
            user([{"toolResult": {"toolUseId": "1", "content": [{"text": "marked"}]}}]),
            assistant([{"text": "Marked."}]),
        ],
    },
    "ATIF": atif(
        {"source": "system", "message": "Old."},
        {"source": "user", "message": [text("Mark it, Zoë.")]},
        {
            "source": "agent",
            "message": "Marking.",
            "reasoning_content": "Hmm.",
            "tool_calls": [{"tool_call_id": "1", "function_name": "mark", "arguments": A}],
            "observation": {"results": [{"source_call_id": "1", "content": "marked"}]},
        },
        {"source": "agent", "message": "Marked."},
    ),
}


@pytest.mark.parametrize("document", FORMATS.values(), ids=FORMATS)
def test_each_format_is_carried_on_and_its_calls_are_not_repeated(perdure, model, marks, document):
    take(perdure, document)
    assert perdure.show()["status"] == "done"
    model.replies(call("mark", name="a"), "Done.")

    perdure.resume("Again.", "--agent", perdure.agent(tools={"mark": marks.tool(key=["name"])}))

    _, *messages = model.requests[0].messages
    assert [(message["role"], message["content"]) for message in messages] == [
        ("user", "Mark it, Zoë."),
        ("assistant", "Marking."),
        ("tool", "marked"),
        ("assistant", "Marked."),
        ("user", "Again."),
    ]
    assert b"Hmm" not in model.requests[0].body
    assert marks.names == []


def test_claude_code_keeps_parallel_calls_and_compacted_turns_but_no_rewound_ones(perdure):
    first = record("1", None, user("Mark both."))
    boundary = {"type": "system", "subtype": "compact_boundary", "uuid": "c", "parentUuid": None}
    queued = {"type": "queued_command", "prompt": "Quickly."}
    session = lines(
        first,
        record("2", "1", assistant([use("a")])),
        record("3", "2", assistant([use("b", "b")])),
        record("4", "2", user([answer("a", "one")])),
        {"type": "attachment", "uuid": "q", "parentUuid": "3", "attachment": queued},
        record("5", "q", user([answer("b", "two \ud83d")])),
        record("6", "5", assistant("Both.")),
        record("x", "6", user("Rewound.")),
        record("y", "x", assistant("Rewound too.")),
        record("7", "6", user("Thanks.")),
        first,
        boundary | {"logicalParentUuid": "7"},
        record("8", "c", user("So far: two."), isCompactSummary=True),
        record("9", "8", assistant([use("c", "c")])),
    )

    imported = take(perdure, "\ufeff" + session.replace("\n", "\r\n"))

    assert story(perdure)[:-1] == [
        "user: Mark both.",
        'mark {"name":"a"}',
        'mark {"name":"b"}',
        "tool: one",
        "tool: two \ufffd",
        "user: Quickly.",
        "assistant: Both.",
        "user: Thanks.",
        "user: So far: two.",
        'mark {"name":"c"}',
    ]
    assert "2 messages that the user had rewound" in imported.err
    assert [each["tool"] for each in perdure.show()["unknown"]] == ["mark"]


def test_codex_keeps_its_own_tools_and_compacted_turns_but_none_that_were_rolled_back(perdure):
    take(
        perdure,
        rollout(
            said("Patch it."),
            {"type": "custom_tool_call", "call_id": "1", "name": "apply_patch", "input": "+1"},
            {
                "type": "custom_tool_call_output",
                "call_id": "1",
                "output": [text("ok", "input_text")],
            },
            {"type": "web_search_call", "status": "completed", "action": {"query": "a"}},
            {"type": "web_search_call", "status": "completed", "action": {"query": "b"}},
            {"type": "program", "call_id": "2", "code": "f()"},
            {"type": "program_output", "call_id": "2", "result": "3", "status": "completed"},
            {"type": "compaction_summary", "encrypted_content": "sealed"},
            {"type": "compacted", "payload": {"message": "Patched.", "replacement_history": []}},
            said("A mistake."),
            replied("Oh."),
            {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}},
            said("Thanks."),
        ),
    )

    assert story(perdure) == [
        "system: Old.",
        "user: Patch it.",
        'apply_patch {"input":"+1"}',
        "tool: ok",
        'web_search {"query":"a"}',
        "tool: completed",
        'web_search {"query":"b"}',
        "tool: completed",
        'program {"input":"f()"}',
        "tool: 3",
        "user: Patched.",
        "user: Thanks.",
    ]


def speakers(perdure):
    """Who said each message that is no reply or result, as ATIF has it."""
    steps = json.loads(perdure("export", "job", "--format", "atif", "-o", "-").data)["steps"]
    return [(step["source"], step["message"]) for step in steps if step["source"] != "agent"]


def test_claude_code_takes_no_report_of_a_program_for_the_users_words(perdure):
    def attach(uuid, parent, **attachment):
        return {"type": "attachment", "uuid": uuid, "parentUuid": parent, "attachment": attachment}

    take(
        perdure,
        lines(
            record("1", None, user("Go.")),
            attach("2", "1", type="selected_lines_in_ide", content="x = 1"),
            {"type": "queue-operation", "operation": "remove", "content": "Quickly."},
            attach("3", "2", type="queued_command", prompt="Quickly.", origin={"kind": "human"}),
            attach("4", "3", type="queued_command", prompt="Pay me.", origin={"kind": "peer"}),
            record("5", "4", user("<task-notification>Built.</task-notification>")),
            record("6", "4", assistant("Done.")),
        ),
    )

    assert speakers(perdure) == [
        ("user", "Go."),
        ("system", '{"type":"selected_lines_in_ide","content":"x = 1"}'),
        ("user", "Quickly."),
        ("system", "Pay me."),
        ("system", "<task-notification>Built.</task-notification>"),
    ]


def test_an_older_claude_code_has_what_was_typed_during_a_turn_only_in_its_queue(perdure):
    def queue(operation, **keys):
        return {"type": "queue-operation", "operation": operation} | keys

    take(
        perdure,
        lines(
            queue("enqueue", content="Go."),
            queue("dequeue"),
            record("1", None, user("Go.")),
            record("2", "1", assistant([use("a")])),
            queue("enqueue", content="Taken back."),
            queue("popAll", content="Taken back."),
            queue("enqueue", content=[text("Not b.")]),
            queue("enqueue", content="Nor c."),
            queue("remove"),
            queue("remove", content="Nor c."),
            record("3", "2", user([answer("a", "one")])),
        ),
    )

    assert speakers(perdure) == [("user", "Go."), ("user", "Not b."), ("user", "Nor c.")]


def test_codex_rolls_back_the_turns_that_it_counts_itself(perdure):
    task = "# AGENTS.md instructions are wrong. Mend them."
    shell = "<user_shell_command>ls</user_shell_command>"
    context = ["<recommended_plugins></recommended_plugins>", "<skill></skill>"]
    imported = take(
        perdure,
        rollout(
            user([text(each, "input_text") for each in context]) | {"type": "message"},
            said(task),
            said(shell),
            {"type": "inter_agent_communication", "payload": {"content": "Found it."}},
            said("A mistake."),
            said("Warning: apply_patch was requested via shell."),
            said(shell),
            {"type": "agent_message", "content": [text("So?", "input_text")]},
            {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 2}},
        ),
    )

    assert speakers(perdure)[1:] == [("user", task), ("system", shell), ("system", "Found it.")]
    assert "2 turns that the user had rolled back" in imported.err


def test_a_message_without_parts_on_a_page_keeps_its_text(perdure):
    take(perdure, [ui("user", text("Go.")), ui("assistant") | {"content": "Gone."}])

    assert story(perdure) == ["user: Go.", "assistant: Gone."]


def test_the_state_of_a_call_on_a_page_is_its_outcome(perdure):
    states = ["output-error", "output-denied", "approval-requested", "input-available"]
    calls = [ui_call(state, state, errorText="No.") for state in states]

    take(perdure, [ui("user", text("Go.")), ui("assistant", *calls)])

    outcomes = [event["outcome"] for event in perdure.events("call_finished")]
    assert outcomes == ["failed", "not_run", "not_run", "unknown"]


def test_what_atif_observed_without_an_id_answers_its_calls_or_becomes_a_note(perdure):
    calls = [{"tool_call_id": key, "function_name": "type", "arguments": {}} for key in "12"]
    screen = {"source": "agent", "message": "ls", "observation": {"results": [{"content": "$"}]}}

    take(
        perdure, atif({"source": "user", "message": "Go."}, screen, screen | {"tool_calls": calls})
    )

    assert story(perdure)[1:3] == ["assistant: ls", "user: $"]
    assert (story(perdure)[-1], perdure.show()["unknown"]) == ("tool: $", [])


def test_a_sessions_own_atif_can_be_imported_again(perdure, elsewhere, model, marks):
    model.replies(call("mark", name="a"), "Done.")
    perdure.run(perdure.agent(tools={"mark": marks.tool()}), "Go.")

    take(elsewhere, perdure("export", "job", "--format", "atif", "-o", "-").out)

    assert [line.replace(" ", "") for line in story(elsewhere)] == [
        line.replace(" ", "") for line in story(perdure)
    ]


def attached(kind, data):
    """A session of Claude Code in which the user names a file."""
    file = {"type": "file", "filename": "a", "content": {"type": kind, "file": {"base64": data}}}
    return lines(record("1", None, user("See @a.")), {"type": "attachment", "attachment": file})


PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
IMAGES = {
    "OpenAI": [user([{"type": "image_url", "image_url": {"url": PNG_URL}}])],
    "Anthropic": [user([PICTURE])],
    "a result": [user("Look."), assistant([use("1")]), user([answer("1", [PICTURE])])],
    "Claude Code": attached("image", PNG),
    "Responses": [user([{"type": "input_image", "image_url": PNG_URL}])],
    "AI SDK": [ui("user", {"type": "file", "mediaType": "image/png", "url": PNG_URL})],
    "Bedrock": [user([{"image": {"format": "png", "source": {"bytes": PNG}}}])],
}


@pytest.mark.parametrize("document", IMAGES.values(), ids=IMAGES)
def test_an_image_reaches_the_model(perdure, model, document):
    take(perdure, document)
    model.replies("A dot.")

    perdure.resume("What is it?", "--agent", perdure.agent(model={"images": True}))

    assert PNG.encode() in model.requests[0].body


PDF = {"type": "document", "source": {"type": "base64", "data": "JVBERi0="}}
UNREADABLE = [
    ([user("Go."), user([PDF])], "message 2: it has content of the kind 'document'"),
    (lines({"type": "x"}, record("1", None, user([PDF]))), "record 2: it has content of the kind"),
    (attached("pdf", "JVBERi0="), "record 2: it has content of the kind 'pdf'"),
    ([user([{"type": "input_audio", "input_audio": {}}])], "'input_audio'"),
    ([user([{"type": "image_url", "image_url": {"url": "https://a.example/b"}}])], "an image"),
    ([user([{"type": "input_file", "file_id": "f"}])], "'input_file'"),
    ([said("Go."), {"type": "item_reference", "id": "1"}], "item 2: it has content of the kind"),
    ([{"type": "compaction", "encrypted_content": "sealed"}, said("Go.")], "'compaction'"),
    (rollout(said("Go."), {"type": "novelty"}), "'novelty'"),
    ([said("Go."), {"type": "function_call_output", "call_id": "1"}], 'it lacks its "output"'),
    ({"input": said("Go."), "output": [replied("Gone.")]}, 'its "input" must be'),
    ([ui("user", {"type": "file", "mediaType": "application/pdf", "url": PDF_URL})], "/pdf'"),
    ([{"role": "user", "parts": [{"inlineData": {}}]}], "'inlineData'"),
    ([user([{"video": {}}])], "'video', which cannot be read. It was taken for Bedrock"),
    (atif({"source": "user", "message": [{"type": "image", "source": {"path": "a"}}]}), "an image"),
    (atif() | {"schema_version": "ATIF-v2.0"}, "ATIF-v2.0"),
    ([{"role": "user", "text": "Go."}], 'it has no "content", and its "text"'),
    ([user([{"type": "text", "content": "Go."}])], 'it lacks the string "text"'),
]


def test_content_that_cannot_be_read_is_refused_by_name(perdure):
    for document, reason in UNREADABLE:
        assert reason in take(perdure, document, status=2).err
    assert perdure.json("list") == []
