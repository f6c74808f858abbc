"""`list` finds sessions by its filters, and `usage` counts each token once."""

from datetime import UTC, datetime

import pytest

from harness import call, error, until
from harness.served import TOKEN, Served
from perdure import Client

PRICES = {"prices": {"input": 1000, "output": 0}}


@pytest.fixture(autouse=True)
def ten_tokens_a_request(model, helper):
    model.count = helper.count = lambda _request: 10


@pytest.fixture
def office(perdure, model, marks):
    """Four sessions, of which "d" is the latest."""
    clerk = perdure.agent("clerk.toml", tools={"mark": marks.tool(approval=True)}, model=PRICES)
    guide = perdure.agent("guide.toml")
    model.replies("Paid.", call("mark", name="x"), error(400, "No."), "Left.")
    for id, agent, user, task, status in [
        ("a", clerk, "ann", "Pay invoice 17.", 0),
        ("b", clerk, "bob", "Please " * 40 + "pay the Überweisung.", 3),
        ("c", guide, "ann", "Find the invoice.", 1),
        ("d", guide, None, "Which way is Ann\u2019s?", 0),
    ]:
        given = ["--var", f"user={user}"] if user else []
        perdure("run", agent, "--id", id, task, *given, status=status)
    return clerk


def ids(machine, *filters) -> str:
    return "".join(each["id"] for each in machine.json("list", *filters))


def tokens(machine, by="agent", *filters) -> dict:
    return {r[by]: r["input_tokens"] for r in machine.json("usage", "--by", by, *filters)["data"]}


def test_filters_work_alone_and_together(perdure, office):
    assert ids(perdure) == ids(perdure, "--since", "1h") == "dcba"
    assert ids(perdure, "--status", "done") == "da"
    assert ids(perdure, "--agent", "clerk") == "ba"
    assert ids(perdure, "--user", "ann") == "ca"
    assert ids(perdure, "--search", "INVOICE") == "ca"
    assert ids(perdure, "--search", "ann's") == ids(perdure, "--search", "ann") == "d"
    assert ids(perdure, "--search", "überweisung pay") == "b"
    assert ids(perdure, "--user", "ann", "--agent", "guide", "--status", "failed") == "c"
    assert ids(perdure, "--search", "invoice", "--status", "done", "--since", "1d") == "a"
    assert ids(perdure, "--since", "0s") == ids(perdure, "--user", "an") == ""
    [first] = perdure.json("list", "--user", "ann", "--limit", 1)
    assert ids(perdure, "--user", "ann", "--after", first["cursor"]) == "a"


def test_the_status_is_the_one_that_is_shown_before_an_owner_has_read_the_inbox(
    perdure, model, office
):
    perdure("cancel", "b")
    perdure("send", "a", "One more.")

    assert ids(perdure, "--status", "cancelled", "--search", "pay", "--user", "bob") == "b"
    assert ids(perdure, "--status", "interrupted") == "a"
    assert ids(perdure, "--status", "waiting") == ids(perdure, "--status", "running") == ""
    assert ids(perdure) == "dcba"

    model.replies("Done.")
    perdure("resume", "a")

    assert ids(perdure, "--status", "done") == "ad"
    assert ids(perdure, "--status", "interrupted") == ""


def test_a_session_is_found_while_it_runs_and_after_a_crash(perdure, model, marks, gate):
    model.replies(call("wait", name="x"))
    running = perdure.start(perdure.agent(tools={"wait": marks.tool(before=gate)}), "Wait here.")
    gate.wait()

    assert ids(perdure, "--status", "running", "--search", "wait") == "job"
    assert tokens(perdure) == {"agent": 10}

    running.crash()
    until(lambda: ids(perdure, "--status", "interrupted") == "job", "the crash to show")

    assert ids(perdure, "--status", "running") == ""
    assert tokens(perdure) == {"agent": 10}


def test_usage_is_grouped_and_outlives_its_session(perdure, office):
    assert tokens(perdure) == {"clerk": 20, "guide": 10}
    assert tokens(perdure, "user") == {"": 10, "ann": 10, "bob": 10}
    assert tokens(perdure, "agent", "--user", "bob", "--since", "1h") == {"clerk": 10}
    assert tokens(perdure, "agent", "--since", "0s") == {}
    assert max(tokens(perdure, "day")) <= datetime.now(UTC).date().isoformat()
    assert sum(tokens(perdure, "day").values()) == 30
    assert perdure.json("usage")["total"]["cost"] == 0.02
    assert perdure("usage").out.splitlines()[-1].split()[:2] == ["(total)", "30"]

    perdure("delete", "a")

    assert tokens(perdure, "user") == {"": 10, "ann": 10, "bob": 10}
    assert tokens(perdure, "agent", "--user", "ann", "--since", "1h") == {"clerk": 10}
    assert tokens(perdure, "agent", "--since", "0s") == {}
    assert ids(perdure, "--search", "invoice") == "c"


@pytest.mark.parametrize("turns", [2, 12])
def test_a_fork_and_a_copy_count_only_what_they_spend_themselves(perdure, model, marks, turns):
    model.replies(*(call("mark", name=str(n)) for n in range(turns)), "Done.", "Forked.")
    perdure.run(perdure.agent(tools={"mark": marks.tool()}), "So " * 50 + "count sheep.")

    perdure("import", perdure.export(), "--id", "copy", "--workspace", perdure.home / "copy")
    perdure("fork", "job", "--turn", turns, "--id", "fork")
    perdure("resume", "fork")

    assert tokens(perdure) == {"agent": 10 * len(model.requests)}
    assert ids(perdure, "--search", "sheep") == "forkcopyjob"


def test_a_subagent_counts_once_under_its_own_name_and_its_parents_user(
    perdure, model, helper, family
):
    model.replies(call("child", task="Look."), "Done.")
    helper.replies("Seen.")

    perdure.run(family(), "Go.", "--var", "user=ann")

    assert tokens(perdure) == {"agent": 20, "child": 10}
    assert tokens(perdure, "user") == {"ann": 30}
    assert ids(perdure, "--search", "look") == ""


def test_rest_takes_the_same_filters(perdure, office):
    server = Served(perdure, office)

    found = server.get(
        "/v1/sessions?user=ann&search=the+invoice&status=failed&agent=guide&since=1h"
    )

    assert [each["id"] for each in found["data"]] == ["c"]
    assert server.get("/v1/usage?by=user&since=2d") == perdure.json("usage", "--by", "user")
    for query in ["sessions?status=lost", "sessions?since=soon", "usage?by=week"]:
        assert server.request("GET", f"/v1/{query}").status == 400


def test_a_users_token_finds_and_counts_only_her_own(perdure, office):
    server = Served(perdure, office)
    hers = {"Authorization": "Bearer " + server.post("/v1/tokens", user="ann")["token"]}

    found = server.request("GET", "/v1/sessions?search=pay", None, hers).json
    spent = server.request("GET", "/v1/usage?by=user", None, hers).json

    assert [each["id"] for each in found["data"]] == ["a"]
    assert [(row["user"], row["input_tokens"]) for row in spent["data"]] == [("ann", 10)]


def test_python_takes_the_same_filters(perdure, office):
    with Client(url=Served(perdure, office).url, token=TOKEN) as client:
        assert [each.id for each in client.sessions(user="ann", search="invoice")] == ["c", "a"]
        assert [each.id for each in client.sessions(status="waiting", agent="clerk")] == ["b"]
        assert client.usage("user", since="1h")["bob"].cost == 0.01


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["list", "--status", "lost"], "one of running"),
        (["list", "--since", "soon"], "an age is"),
        (["list", "--search", "?!"], "has none"),
        (["list", "--user", ""], "needs a value"),
        (["usage", "--by", "week"], "one of agent, user, day"),
    ],
)
def test_a_bad_filter_is_refused(perdure, arguments, cause):
    assert cause in perdure(*arguments, status=2).err
