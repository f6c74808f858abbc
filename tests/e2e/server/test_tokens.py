"""A user's token reaches that user's sessions and notes, and nothing of anyone else's."""

import json
import re
from contextlib import closing

import pytest

from harness import call, shell_tool, until
from harness.clients.chat import NAMED, WEATHER, ids, post_chat, reply_in, result_for
from harness.served import JOB, Answer, Served, next_data, server_events

SECRET = "locker 4711"
GONE = "/v1/sessions/gone"
STREAM = {"Accept": "text/event-stream"}

# A value for each field that a route requires, or that can name what is somebody's.
FIELDS = {
    "agent": "agent",
    "all": True,
    "from": 0,
    "happened": True,
    "input": "Go.",
    "message": "Go.",
    "messages": [
        {"id": "1", "role": "user", "content": "Go.", "parts": [{"type": "text", "text": "Go."}]}
    ],
    "model": "agent",
    "name": "confirmed",
    "notes": [{"text": "Planted."}],
    "outcome": "succeeded",
    "path": "diary.txt",
    "pin": "1",
    "query": "locker",
    "queued": "1",
    "ref": 5,
    "runId": "1",
    "text": "Planted.",
    "to": 1,
    "turn": 1,
}
# The ways to name Ann's data in the fields of a route whose path names none of it.
NAMING = [
    {"id": "job"},
    {"id": "job", "resume": True},
    {"threadId": "job"},
    {"X-Perdure-Session": "job"},
    {"user": "ann"},
    {"variables": {"user": "ann"}, "scope": "user:ann"},
    {"scope": "diary:ann"},
    {"scope": "team"},
    {"scopes": ["user:bob", "user:ann"]},
]
# These take no field that names anything. They must answer, and show nothing of hers.
NAMING_NOTHING = {"listAgents", "listModels", "getModel", "listScopes"}


def token_for(server: Served, user: str, **fields) -> dict:
    return {"Authorization": "Bearer " + server.post("/v1/tokens", user=user, **fields)["token"]}


def start(server: Served, headers: dict, **body) -> Answer:
    body = {"agent": "agent", "message": "Go.", "wait": True} | body
    return server.request("POST", "/v1/sessions", body, headers)


def code_of(answer: Answer) -> tuple[int, str]:
    return answer.status, answer.json["error"]["code"]


class TestEveryRoute:
    """Ann has a session with a file, a subagent, a fork, a waiting call and notes."""

    @pytest.fixture
    def agent(self, perdure, family):
        (perdure.home / "files").mkdir()
        memory = {"write": "user:{{user}}", "read": ["user:{{user}}", "diary:{{user}}", "team"]}
        keys = {"workspace": "files", "builtin": ["write_file"], "memory": memory}
        return family(entry={"approval": True}, **keys)

    @pytest.fixture
    def hers(self, server, model, helper):
        """The ids of her sessions, and of the call that waits."""
        helper.always(SECRET)
        model.replies(call("write_file", path="diary.txt", content=SECRET))
        model.replies(call("child", task=SECRET), call("child", task="Again."))
        [first] = server.start(SECRET, variables={"user": "ann"}, wait=True)["waiting"]
        shown = server.post(f"{JOB}/calls/{first['call']}/approve", wait=True)
        server.post(f"{JOB}/fork", turn=1, id="her-fork")
        for scope in ("user:ann", "diary:ann", "team"):
            server.post("/v1/notes", scope=scope, notes=[{"text": SECRET}])
        return ["job", shown["children"][0]["id"], "her-fork"], shown["waiting"][0]["call"]

    @staticmethod
    def operations(server):
        for path, methods in server.get("/openapi.json")["paths"].items():
            for method, operation in methods.items():
                if operation.get("security") != []:
                    yield method.upper(), path, operation

    @staticmethod
    def fields_of(operation) -> tuple[dict, set]:
        """Where each field goes, and which are required."""
        content = operation.get("requestBody", {}).get("content", {})
        body = content.get("application/json", {}).get("schema", {})
        parameters = [each for each in operation["parameters"] if each["in"] != "path"]
        places = dict.fromkeys(body.get("properties", []), "body")
        places |= {each["name"]: each["in"] for each in parameters}
        required = [each["name"] for each in parameters if each["required"]]
        return places, {*body.get("required", []), *required}

    def send(self, server, headers, method, path, operation, given: dict) -> Answer:
        places, required = self.fields_of(operation)
        required |= places.keys() & {"input"}  # Unless it follows a response.
        values = {name: FIELDS[name] for name in required - given.keys()} | given
        query, body, named = (
            {name: value for name, value in values.items() if places.get(name) == place}
            for place in ("query", "body", "header")
        )
        target = path + "?" + "&".join(f"{name}={value}" for name, value in query.items())
        return server.request(method, target, body if method == "POST" else None, headers | named)

    def attempts(self, path, operation, sessions, waiting):
        """Each path, with the fields that name her data."""
        path = path.replace("{call}", waiting).replace("{model}", "agent")
        path = path.replace("{agent}", "agent")
        if path.startswith("/v1/sessions/{id}"):
            return [(path.replace("{id}", each), {}) for each in sessions]
        if "{chat}" in path:
            return [(path.replace("{chat}", "job"), {})]
        places, required = self.fields_of(operation)
        if "{" in path:
            return [(re.sub(r"\{\w+\}", "ann", path), {})]
        fitting = [
            given
            for given in NAMING
            if next(iter(given)) in places and (given.keys() | FIELDS.keys()) >= required
            if "resume" not in given or "resume" in places
        ]
        return [(path, given) for given in fitting]

    @staticmethod
    def all_that_is_hers(server, sessions):
        paths = [f"/v1/sessions/{each}/events?limit=1000" for each in sessions]
        paths += [f"/v1/sessions/{each}" for each in sessions]
        return [server.get(path) for path in [*paths, "/v1/scopes", "/v1/sessions"]]

    def test_none_gives_or_changes_what_is_another_users(self, server, hers):
        bob = token_for(server, "bob", may_approve=True)
        before = self.all_that_is_hers(server, hers[0])

        for method, path, operation in self.operations(server):
            name = operation["operationId"]
            if operation["x-audience"] == "operators":
                answer = server.request(method, re.sub(r"\{\w+\}", "ann", path), None, bob)
                assert code_of(answer) == (403, "forbidden"), name
                continue
            if name == "openConnection":  # Its frames are requests; see test_connection.py.
                continue
            attempts = self.attempts(path, operation, *hers)
            assert attempts or name in NAMING_NOTHING, f"say how {name} names a user's data"
            refusals = (204,) if name == "rejoinUiMessages" else (403, 404)  # As for no chat.
            for target, given in attempts:
                for headers in (bob, bob | STREAM):
                    answer = self.send(server, headers, method, target, operation, given)
                    assert answer.status in refusals, (name, given, answer.data)
                    assert SECRET.encode() not in answer.data
            if method == "GET" and not re.search(r"\{(id|response|chat)\}", path):
                answer = server.request(method, path.replace("{model}", "agent"), None, bob)
                assert answer.status == (400 if self.fields_of(operation)[1] else 200), name
                assert not re.search(rb"4711|ann|job|team", answer.data), name

        assert self.all_that_is_hers(server, hers[0]) == before

    def test_her_own_token_reads_it_and_anothers_cannot_tell_it_from_nothing(self, server, hers):
        ann, bob = token_for(server, "ann"), token_for(server, "bob")

        for method, template, operation in self.operations(server):
            if operation["x-audience"] != "users" or "{id}" not in template:
                continue
            path = template.replace("{call}", hers[1])
            there, absent = (
                self.send(server, bob, method, path.replace("{id}", each), operation, {})
                for each in ("job", "jon")
            )
            assert there.data == absent.data.replace(b"jon", b"job")
            for session in hers[0][:2] if method == "GET" else []:
                own = self.send(server, ann, method, path.replace("{id}", session), operation, {})
                assert own.status == 200, (path, own.data)

    def test_notes_and_recall_are_the_users_own(self, server, model, hers):
        bob = token_for(server, "bob")
        mine = {"scope": "diary:bob", "notes": [{"text": "My locker is 12."}]}
        server.post("/v1/notes/forget", scope="team", all=True)
        server.post("/v1/notes", scope="user:bobby", notes=[{"text": SECRET}])
        model.replies(call("recall", query="locker"), "Done.")

        assert server.request("POST", "/v1/notes", mine, bob).status == 200
        found = server.request("POST", "/v1/notes/search", {"query": "locker"}, bob).json
        scopes = server.request("GET", "/v1/scopes", None, bob).json["data"]
        assert start(server, bob, message="Which locker?").json["answer"] == "Done."

        assert [note["text"] for note in found["notes"]] == ["My locker is 12."]
        assert [each["scope"] for each in scopes] == ["diary:bob"]
        assert "is 12" in model.requests[-1].last
        assert SECRET not in model.requests[-1].text


def test_what_a_token_starts_is_its_users_on_any_server_of_the_store(perdure, agent, server, model):
    model.always("Done.")
    ann, other = token_for(server, "ann"), Served(perdure, agent)

    started = start(other, ann, id="job").json
    forked = other.request("POST", f"{JOB}/fork", {"turn": 1}, ann).json
    chatted = post_chat(other, "Hi.", headers=ann, metadata={"user": "bob"})

    chat = server.get(f"/v1/sessions/{chatted.headers['X-Perdure-Session']}")
    assert [each["user"] for each in (started, forked, chat)] == ["ann"] * 3
    for change in ({"variables": {"user": "bob"}}, {"variables": {"user": None}}):
        assert other.request("POST", f"{JOB}/resume", change, ann).status == 403
        assert other.request("POST", f"{JOB}/fork", change | {"turn": 1}, ann).status == 403
    assert other.request("POST", f"{JOB}/export", {"move": True}, ann).status == 403
    assert other.request("POST", f"{JOB}/export", {}, ann).status == 200


def test_a_session_without_a_user_is_no_tokens(server, model):
    model.always("Done.")
    server.start(wait=True)

    assert server.request("GET", JOB, None, token_for(server, "ann")).status == 404


def test_a_token_cannot_choose_a_scope_by_another_variable(perdure, model):
    model.always("Done.")
    memory = {"read": ["org:{{org}}", "notes:{{user}}:{{topic}}"]}
    server = Served(perdure, perdure.agent(memory=memory, variables={"org": "a", "topic": "b"}))
    ann = token_for(server, "ann")

    assert code_of(start(server, ann, variables={"org": "rival"})) == (403, "forbidden")
    assert post_chat(server, "Hi.", headers=ann, metadata={"org": "rival"}).status == 403
    assert start(server, ann, variables={"topic": "trips"}).status == 201


def test_a_user_who_is_named_as_a_shared_scope_does_not_get_it(perdure):
    server = Served(perdure, perdure.agent(memory={"read": ["kb:public"], "write": "kb:{{user}}"}))
    public = token_for(server, "public")
    notes = {"scope": "kb:public", "notes": [{"text": "Planted."}]}

    assert "all users share" in start(server, public).error
    assert server.request("POST", "/v1/notes", notes, public).status == 403


class TestSteps:
    """A workflow finds the user's account, has a person allow an amount, and pays it."""

    @pytest.fixture
    def server(self, perdure, marks):
        tools = {
            "find": shell_tool('printf "of $PERDURE_USER"', effect="none"),
            "allow": marks.tool(approval=True),
            "pay": marks.tool(),
        }
        allow = {"tool": "allow", "arguments": {"name": "{{amount}}"}, "needs": ["find"]}
        pay = {"tool": "pay", "arguments": {"name": "{{amount}} {{account}}"}, "needs": ["allow"]}
        steps = [{"id": "find", "tool": "find", "save_as": "account"}]
        steps += [{"id": "allow"} | allow, {"id": "pay"} | pay]
        lenient = [{"id": "allow", "tool": "find"}]
        other = perdure.workflow("other.toml", tools=tools, steps=lenient)
        return Served(perdure, perdure.workflow(tools=tools, steps=steps), other)

    def test_a_token_cannot_give_what_a_step_finds_out(self, server):
        variables = {"amount": "5", "account": "of ann"}

        refused = start(server, token_for(server, "bob"), message="", variables=variables)

        assert code_of(refused) == (403, "forbidden")
        assert "'account'" in refused.error

    def test_a_token_cannot_change_what_an_approval_is_for(self, server, marks):
        bob = token_for(server, "bob")
        started = start(server, bob, id="job", message="", variables={"amount": "5"})

        for change in ({"variables": {"amount": "5000"}}, {"agent": "other"}):
            assert server.request("POST", f"{JOB}/resume", change, bob).status == 403
            assert server.request("POST", f"{JOB}/fork", change | {"turn": 1}, bob).status == 403
        harmless = {"agent": "agent", "variables": {"amount": "5", "mood": "calm"}, "wait": True}
        assert server.request("POST", f"{JOB}/resume", harmless, bob).status == 200
        server.post(f"{JOB}/calls/{started.json['waiting'][0]['call']}/approve", wait=True)

        assert marks.names == ["5", "5 of bob"]


@pytest.mark.parametrize(("may_approve", "then"), [(False, "stop"), (True, "run")])
def test_a_checks_verdict_settles_a_call_only_with_may_approve(server, model, may_approve, then):
    model.replies(call("pay"), "Done.")
    body = {"agent": "agent", "id": "job", "tools": [{"name": "pay"}]}
    ann = token_for(server, "ann", may_approve=may_approve)
    with closing(server.connect("POST", "/v1/runs", body | {"message": "Go."}, ann)) as stream:
        next_data(server_events(stream.getresponse()), "run")
    until(lambda: server.get(JOB)["status"] != "running", "the run's end")

    with closing(server.connect("POST", "/v1/runs", body | {"resume": True}, ann)) as stream:
        events = server_events(stream.getresponse())
        path = f"/v1/runs/results/{next_data(events, 'check')['ticket']}"
        assert server.request("POST", path, {"outcome": "not_happened"}, ann).status == 200
        following = next(each for each in events if each["event"] in ("run", "stop"))

    assert following["event"] == then
    assert len(following["data"].get("unknown", [])) == (0 if may_approve else 1)


def test_a_token_cannot_run_the_functions_that_a_back_end_supplied(server, model):
    model.replies(call("pay"))
    ann = token_for(server, "ann", may_approve=True)
    body = {"agent": "agent", "id": "job", "message": "Go.", "tools": [{"name": "pay"}]}
    body["variables"] = {"user": "ann"}
    with closing(server.connect("POST", "/v1/runs", body)) as stream:
        ticket = next_data(server_events(stream.getresponse()), "run")["ticket"]
        result = server.request("POST", f"/v1/runs/results/{ticket}", {"outcome": "failed"}, ann)
        assert result.status == 404
    until(lambda: server.get(JOB)["status"] != "running", "the run's end")
    seq = server.get(JOB)["seq"]

    changes = [{}, {"resume": True}, {"resume": True, "tools": []}, {"tools": [{"name": "other"}]}]
    refused = [server.request("POST", "/v1/runs", body | each, ann) for each in changes]
    assert server.request("POST", f"{JOB}/fork", {"turn": 0, "id": "fork"}, ann).status == 201
    refused += [server.request("POST", "/v1/runs", body | {"id": "fork", "resume": True}, ann)]

    assert [code_of(each) for each in refused] == [(403, "forbidden")] * 5
    assert server.get(JOB)["seq"] == seq


def test_a_chats_late_result_settles_a_call_only_with_may_approve(server, model):
    model.replies(call("weather"), "I do not know.", "It rains.")
    ann, approver = token_for(server, "ann"), token_for(server, "ann", may_approve=True)
    reply, _ = (
        reply_in(post_chat(server, "Weather?", headers=ann | NAMED, tools=[WEATHER])) for _ in "ab"
    )
    late = ["Weather?", reply, result_for(reply, "drizzle")]

    assert code_of(post_chat(server, *late, headers=ann | NAMED)) == (403, "forbidden")
    assert len(server.get(JOB)["unknown"]) == 1
    assert reply_in(post_chat(server, *late, headers=approver | NAMED))["content"] == "It rains."


def test_a_token_cannot_ask_the_model_outside_its_sessions_limits(server, model):
    model.always("Done.")
    ann = token_for(server, "ann")
    start(server, ann, id="job")

    assert server.request("POST", f"{JOB}/ask", {}, ann).status == 403
    assert len(model.requests) == 1


def test_a_back_end_that_names_a_user_is_not_given_anothers_session(server, model):
    model.always(SECRET)
    server.start(variables={"user": "ann"}, wait=True)
    bobs = {"message": "What did you say?", "variables": {"user": "bob"}}

    refused = [
        server.request("POST", f"{JOB}/resume", bobs),
        server.request("POST", f"{JOB}/resume", {"variables": {"user": None}}),
        server.request("POST", "/v1/runs", bobs | {"agent": "agent", "id": "job", "resume": True}),
    ]

    assert [code_of(each) for each in refused] == [(403, "forbidden")] * 3
    assert server.post(f"{JOB}/resume", variables={"user": "ann"})["user"] == "ann"
    assert len(model.requests) == 1


def test_callers_whose_user_is_null_do_not_share_a_scope(perdure):
    server = Served(perdure, perdure.agent(memory={"write": "user:{{user}}"}))

    assert code_of(start(server, {}, variables={"user": None})) == (400, "missing_variable")


def test_an_empty_name_does_not_stand_for_all_users(server):
    for path in ("/v1/sessions?user=", "/v1/usage?user"):
        assert server.request("GET", path).status == 400


def test_a_name_that_is_given_twice_cannot_be_anothers(server, model):
    model.always("Done.")
    bob = token_for(server, "bob")
    twice = ['"variables":{"user":"bob","user":"ann"}', '"variables":{},"variables":{"user":"ann"}']
    twice += ['"variables":{"user":"ann","user":"bob"}']

    for each in twice:
        body = '{"agent":"agent","message":"Go.",' + each + "}"
        server.request("POST", "/v1/sessions", body.encode(), bob)

    assert server.get("/v1/sessions?user=ann")["data"] == []


def test_only_a_token_that_may_approve_does_and_each_decision_names_who(server, model, marks):
    model.replies(call("ask_user", question="Sure?"), *(call("gated", name=x) for x in "abc"))
    ann, approver = token_for(server, "ann"), token_for(server, "ann", may_approve=True)

    def decide(action, headers, **body):
        [waiting] = server.get(JOB)["waiting"]
        path = f"{JOB}/calls/{waiting['call']}/{action}"
        return server.request("POST", path, body | {"wait": True}, headers).status

    start(server, ann, id="job")
    assert decide("answer", ann, text="Yes.") == 200
    assert [decide("approve", ann), decide("settle", ann, happened=False)] == [403, 403]
    assert [decide("answer", ann, text="Yes."), marks.names] == [400, []]
    assert [decide("approve", approver), decide("deny", ann)] == [200, 200]
    server.post(f"{JOB}/cancel", wait=True)

    assert marks.names == ["a"]
    assert [(each["decision"], each["by"]) for each in server.get(JOB)["decisions"]] == [
        ("answered", "user:ann"),
        ("approved", "user:ann"),
        ("denied", "user:ann"),
        ("cancelled", "operator"),
    ]


def test_a_token_expires_and_its_stream_ends(server, model):
    model.always("Done.")
    server.start(variables={"user": "ann"}, wait=True)
    ann = token_for(server, "ann", expires_in=1)

    with closing(server.connect("GET", f"{JOB}/events", None, ann | STREAM)) as stream:
        response = stream.getresponse()
        # On a slow machine it has expired already.
        last = list(server_events(response))[-1]["data"] if response.status == 200 else None

    assert (last or json.load(response))["error"]["type"] == "authentication_error"
    assert server.request("GET", JOB, None, ann).status == 401


def test_a_token_that_is_altered_or_of_another_store_is_refused(server, elsewhere):
    ann = token_for(server, "ann", expires_in="15m")
    later = ann["Authorization"].replace("pdu_0", "pdu_1")
    other = Served(elsewhere, elsewhere.agent())

    assert server.request("GET", "/v1/agents", None, ann).status == 200
    assert server.request("GET", "/v1/agents", None, {"Authorization": later}).status == 401
    assert other.request("GET", "/v1/agents", None, ann).status == 401


def test_a_token_needs_a_user_and_a_lifetime_within_the_limit(server):
    bodies = [{}, {"user": ""}, {"user": "a\nb"}, {"user": "ann", "may_aprove": True}]
    bodies += [{"user": "ann", "expires_in": each} for each in (0, -1, "31d", "soon", 1e99, True)]

    assert {server.request("POST", "/v1/tokens", body).status for body in bodies} == {400}


def test_a_stream_ends_when_its_session_is_given_to_another_user(perdure, server, model):
    model.always("Done.")
    seq = server.start(variables={"user": "bob"}, wait=True)["seq"]
    headers = token_for(server, "bob") | STREAM | {"Last-Event-ID": seq}

    with closing(server.connect("GET", f"{JOB}/events", None, headers)) as stream:
        response = stream.getresponse()
        perdure.resume(SECRET, "--var", "user=ann")
        events = list(server_events(response))

    assert [each["data"]["error"]["code"] for each in events] == ["no_such_session"]


def test_another_user_cannot_report_a_functions_result(server, model):
    model.replies(call("look"), "Done.")
    ann, bob = token_for(server, "ann"), token_for(server, "bob")
    body = {"agent": "agent", "message": "Go.", "tools": [{"name": "look"}]}

    with closing(server.connect("POST", "/v1/runs", body, ann)) as stream:
        order = next_data(server_events(stream.getresponse()), "run")
        path, result = f"/v1/runs/results/{order['ticket']}", {"outcome": "succeeded"}
        statuses = [server.request("POST", path, result, each).status for each in (bob, ann)]

    assert (order["user"], statuses) == ("ann", [404, 200])


def test_one_idempotency_key_of_two_users_is_two_requests(server, model):
    model.replies("For Ann.", "For Bob.", "For Cy.", "For nobody.")
    key = {"Idempotency-Key": "1"}
    ann, bob = token_for(server, "ann") | key, token_for(server, "bob") | key

    answers = [start(server, ann), start(server, bob), start(server, key, variables={"user": "cy"})]
    answers += [start(server, key), start(server, ann)]

    said = [each.json["answer"] for each in answers]
    assert said == ["For Ann.", "For Bob.", "For Cy.", "For nobody.", "For Ann."]


def test_an_id_that_is_taken_tells_nothing_of_its_session(server, model):
    model.always("Done.")
    server.start(variables={"user": "ann"}, wait=True)
    bob = token_for(server, "bob")

    same, other = (start(server, bob, id="job", message=each) for each in ("Go.", "Stop."))

    assert (code_of(same), same.data) == ((403, "forbidden"), other.data)
    assert b"ann" not in same.data


@pytest.mark.parametrize("named", ["https://Shop.example", "*"])
def test_a_page_of_a_named_origin_can_use_a_users_token_and_not_the_servers(perdure, agent, named):
    server = Served(perdure, agent, "--allow-origin", named)
    page = {"Origin": "https://shop.example"}
    asking = page | {"Authorization": None, "Access-Control-Request-Method": "POST"}
    ann = token_for(server, "ann")
    stale = {"Authorization": ann["Authorization"][:-4] + "0000"}

    allowed = server.request("OPTIONS", "/v1/responses", None, asking)
    answers = [server.request("GET", "/v1/agents", None, page | each) for each in (ann, stale, {})]

    assert "Authorization" in allowed.headers["Access-Control-Allow-Headers"]
    assert server.request("OPTIONS", "/v1/tokens", None, asking).status == 403
    assert [each.status for each in (allowed, *answers)] == [200, 200, 401, 403]
    for each in (allowed, *answers):
        assert each.headers.get_all("Access-Control-Allow-Origin") == [page["Origin"]]


def test_a_page_of_any_other_origin_is_refused(perdure, agent):
    server = Served(perdure, agent, "--allow-origin", "https://shop.example")
    page = {"Origin": "https://shop.example.test"} | token_for(server, "ann")

    for method, more in [("GET", {}), ("OPTIONS", {"Access-Control-Request-Method": "GET"})]:
        answer = server.request(method, "/v1/agents", None, page | more)
        assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (403, None)
    for wrong in ("shop.example", "https://shop.example/", "https://shop.example:443"):
        assert "not an origin" in perdure("serve", "--allow-origin", wrong, status=2).err


def test_no_error_shows_where_the_store_is(perdure, server):
    missing = server.request("GET", GONE)

    assert code_of(missing) == (404, "no_such_session")
    assert str(perdure.home) not in missing.error


@pytest.mark.parametrize(
    ("owner", "other"),
    [({"user": "ann"}, {"user": "bob"}), ({"user": "ann"}, {}), ({}, {"user": "bob"})],
    ids=["another user", "no user", "a session without one"],
)
def test_a_session_header_belongs_to_its_user(server, model, owner, other):
    model.always(SECRET)
    reply = reply_in(post_chat(server, "Hi.", headers=NAMED, **owner))

    for messages in (["Hi."], ["Hi.", reply, "And?"], ["Edited."]):
        refused = post_chat(server, *messages, headers=NAMED, **other)
        assert code_of(refused) == (403, "forbidden")

    assert (ids(server), len(model.requests)) == (["job"], 1)
    assert server.get(JOB)["user"] == owner.get("user")


@pytest.mark.parametrize(
    ("first", "second"),
    [({}, {}), ({"user": "ann"}, {}), ({"metadata": {"user": "ann"}}, {"user": "bob"})],
    ids=["no names", "one name", "two names"],
)
def test_a_retry_is_not_given_a_strangers_session(server, model, first, second):
    model.replies("Your code is A1.", "Your code is B2.")
    post_chat(server, "Give me a voucher.", **first)

    retry = post_chat(
        server, "Give me a voucher.", headers={"X-Stainless-Retry-Count": 1}, **second
    )

    assert reply_in(retry)["content"] == "Your code is B2."


def test_a_result_without_the_users_name_does_not_reach_that_users_session(server, model):
    model.replies(call("weather"), "Sunny.")
    first = post_chat(server, "Weather?", tools=[WEATHER], user="ann")
    reply, session = reply_in(first), first.headers["X-Perdure-Session"]

    second = post_chat(server, "Weather?", reply, result_for(reply, "sun"))

    assert (second.status, second.headers["X-Perdure-Session"] == session) == (200, False)
    assert len(server.get(f"/v1/sessions/{session}")["waiting"]) == 1
