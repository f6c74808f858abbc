"""OAuth for MCP servers: logging in, refreshing, and where tokens never go."""

import json
import socket
import threading
from urllib.error import HTTPError

import pytest

from harness import call
from harness.gate import PATIENCE
from harness.mcp.mcp_core import LEGACY, MODERN, form
from harness.mcp.oauth import Authority, GuardedMcp, begin_login, browse, log_in
from harness.mcp.servers import HttpMcp
from harness.server import Response
from harness.stores.lmdb import all_that_is_kept

either_era = pytest.mark.parametrize("mcp", [LEGACY, MODERN], indirect=True)


@pytest.fixture
def authority():
    with Authority() as server:
        yield server


@pytest.fixture
def mcp(tmp_path, authority, request):
    with GuardedMcp(tmp_path / "guarded", authority, getattr(request, "param", MODERN)) as server:
        yield server


@pytest.fixture
def agent(perdure, mcp):
    return perdure.agent(runtime_tools=[], mcp={"s": mcp.entry})


def logins(perdure) -> list:
    return list((perdure.home / ".local/state/perdure/mcp-logins").glob("*.json"))


def after(change, reply):
    """A reply of the model, before which something changes."""
    return lambda _: (change(), reply)[1]


@either_era
def test_a_session_says_how_to_log_in_and_goes_on_afterwards(perdure, model, agent, authority):
    model.replies(call("s__act"), "Done.")

    assert f"perdure mcp login {agent} s" in perdure.run(agent, "Go.", status=1).err
    log_in(perdure, agent, authority)
    perdure.resume()

    assert model.requests[1].last == "act ran"
    assert authority.asked[0]["scope"] == "read offline_access"
    [file] = logins(perdure)
    assert [path.stat().st_mode & 0o777 for path in [file, file.parent]] == [0o600, 0o700]


def test_without_a_browser_the_address_is_pasted(perdure, agent, authority):
    process, url = begin_login(perdure, agent, "--json", "--scope", "read", "--scope", "all")
    stray = authority.consent(url, state="another")
    with pytest.raises(HTTPError, match="400"):
        browse(stray)

    done = process.finish(stdin=f"{url}\n{stray}\n {authority.consent(url)}\r\n".encode())

    assert done.err.count("not the address of this login") == 2
    assert json.loads(done.out)["scope"] == "read all offline_access"


def test_the_browser_is_opened_with_the_url(perdure, agent, authority):
    with socket.create_server(("127.0.0.1", 0)) as desktop:
        desktop.settimeout(PATIENCE)
        script = f'#!/bin/bash\nprintf %s "$1" >/dev/tcp/127.0.0.1/{desktop.getsockname()[1]}\n'
        perdure.env["BROWSER"] = str(perdure.write("browser", script))
        process = perdure.spawn("mcp", "login", agent, "s")
        with desktop.accept()[0] as opened, opened.makefile() as url:
            browse(authority.consent(url.read()))

    assert "Logged in to s." in process.finish().err


@either_era
def test_a_rejected_token_is_refreshed_and_the_call_runs_once(
    perdure, model, agent, authority, mcp
):
    log_in(perdure, agent, authority)
    model.replies(after(authority.access.clear, call("s__act", mark=1)), "Done.")

    perdure.run(agent, "Go.")

    assert (mcp.notes("marks"), authority.refreshes) == ([1], 1)


def test_a_token_is_refreshed_before_it_runs_out(perdure, model, agent, authority, mcp):
    authority.life = 0.001
    log_in(perdure, agent, authority)
    authority.life = "3600"
    model.replies("Done.")

    perdure.run(agent, "Go.")

    assert authority.refreshes == 1
    assert all(authority.issued[0] not in str(post.headers) for post in mcp.server.posts)


def test_processes_that_meet_one_dead_token_refresh_it_once(perdure, model, agent, authority, mcp):
    log_in(perdure, agent, authority)
    together = threading.Barrier(4, authority.access.clear, PATIENCE)
    model.always(
        lambda asked: "Done." if asked.results else (together.wait(), call("s__act", mark=1))[1]
    )

    for process in [perdure.spawn("run", agent, "Go.") for _ in range(4)]:
        process.finish()

    assert (mcp.notes("marks"), authority.refreshes) == ([1] * 4, 1)


@either_era
def test_a_call_waits_for_a_login_that_has_died_and_is_not_in_doubt(
    perdure, model, agent, authority, mcp
):
    log_in(perdure, agent, authority)
    model.replies(
        after(
            lambda: (authority.access.clear(), authority.refresh.clear()), call("s__act", mark=1)
        ),
        "Done.",
    )

    stopped = perdure.run(agent, "Go.", status=3)
    assert f"expired or was revoked; run `perdure mcp login {agent} s`" in stopped.err
    perdure.resume(status=3)
    assert (perdure.show()["unknown"], mcp.notes("marks"), authority.refreshes) == ([], [], 1)
    log_in(perdure, agent, authority)
    perdure.resume()

    assert (mcp.notes("marks"), model.requests[1].last) == ([1], "act ran")


def test_a_scope_is_added_by_the_next_login_or_its_call_is_denied(perdure, model, agent, authority):
    log_in(perdure, agent, authority)
    model.replies(call("s__act", scope="write"), call("s__act", scope="admin"), "Done.")

    assert "lacks a scope: write" in perdure.run(agent, "Go.", status=3).err
    log_in(perdure, agent, authority)
    assert "lacks a scope: admin" in perdure.resume(status=3).err
    perdure("deny", "job", *perdure.waiting())
    perdure.resume()

    assert set(authority.asked[1]["scope"].split()) == {"read", "write", "offline_access"}
    assert model.requests[1].last == "act ran"
    assert "denied" in model.requests[2].last


def test_an_outage_of_the_authorization_server_does_not_end_the_login(
    perdure, model, agent, authority
):
    log_in(perdure, agent, authority)
    authority.access.clear()
    authority.before_refresh = lambda: Response("later", 503)
    model.replies("Done.")

    failure = perdure.run(agent, "Go.", status=1).err
    assert "could not be refreshed: HTTP status 503" in failure
    assert "mcp login" not in failure
    authority.before_refresh = lambda: None
    perdure.resume()


def test_tokens_are_kept_nowhere_and_go_to_no_other_url(perdure, model, mcp, authority, tmp_path):
    with HttpMcp(tmp_path / "other") as other:
        servers = {"s": mcp.entry, "t": other.entry}
        agent = perdure.agent(mcp=servers, builtin=["shell"], tools={"shell": {"approval": False}})
        log_in(perdure, agent, authority)
        [file] = logins(perdure)
        perdure.env["PERDURE_LOG"] = "debug"
        model.replies(after(authority.access.clear, call("s__act")))
        model.replies(
            call("t__act", shell=f"cat {file}"), call("shell", command=f"cat {file}"), "Done."
        )

        result = perdure.run(agent, "Go.", "--workspace", perdure.home / ".local")

    assert all("[secret MCP_LOGIN]" in shown for shown in model.requests[-1].results[1:])
    kept = all_that_is_kept(perdure, model) + result.err
    assert [token for token in authority.issued if token in kept] == []
    assert len(authority.issued) == 4
    assert {post.headers["Authorization"] for post in other.server.posts} == {None}
    sent = len(mcp.server.posts)
    moved = perdure.agent("moved.toml", mcp={"s": {"url": mcp.entry["url"] + "/other"}})
    perdure("run", moved, "Go.", status=1)
    assert {post.headers["Authorization"] for post in mcp.server.posts[sent:]} == {None}


def test_a_token_is_hidden_from_an_agent_that_lacks_its_server(perdure, model, agent, authority):
    log_in(perdure, agent, authority)
    [file] = logins(perdure)
    other = perdure.agent("other.toml", tools={"look": {"command": ["cat", str(file)]}})
    model.replies(call("look"), "Done.")

    perdure.run(other, "Go.")

    assert "[secret MCP_LOGIN]" in model.requests[1].last
    assert [token for token in authority.issued if token in all_that_is_kept(perdure, model)] == []


def test_a_call_goes_on_from_its_question_after_a_login(perdure, model, agent, authority, mcp):
    log_in(perdure, agent, authority)
    model.replies(call("s__act", mark=1, ask=form("Sure?"), then_mark=2, scope="write"), "Done.")
    perdure.run(agent, "Go.", status=3)
    log_in(perdure, agent, authority)
    assert "Sure?" in perdure.resume(status=3).err

    perdure("mcp", "logout", agent, "s")
    log_in(perdure, agent, authority)
    assert "lacks a scope: write" in perdure.resume("yes", status=3).err
    log_in(perdure, agent, authority)
    perdure.resume()

    assert mcp.notes("marks") == [1, 2]


def test_a_client_that_was_registered_by_hand_is_remembered(perdure, model, agent, authority):
    del authority.metadata["registration_endpoint"]
    assert "--client-id" in perdure("mcp", "login", agent, "s", status=2).err
    with socket.create_server(("127.0.0.1", 0)) as free:
        uri = f"http://127.0.0.1:{free.getsockname()[1]}/back"
    authority.clients["ours"] = {"redirect_uris": [uri], "secret": "dummy-client-secret"}
    perdure.env["SECRET"] = "dummy-client-secret"

    log_in(
        perdure,
        agent,
        authority,
        "--client-id",
        "ours",
        "--client-secret-env",
        "SECRET",
        "--redirect-uri",
        uri,
    )
    del perdure.env["SECRET"]
    log_in(perdure, agent, authority)
    authority.access.clear()
    model.replies("Done.")
    perdure.run(agent, "Go.")

    assert authority.refreshes == 1


def test_logging_out_revokes_the_tokens(perdure, model, agent, authority):
    model.replies("OK")
    log_in(perdure, agent, authority)

    assert perdure.json("mcp", "logout", agent, "s")["had_login"]

    assert (logins(perdure), authority.access, authority.refresh) == ([], {}, {})
    assert "it needs a login" in perdure("check", agent, status=1).out


def test_metadata_that_would_misdirect_a_token_is_refused(perdure, agent, authority, mcp):
    for document, key, value, complaint in [
        (mcp.metadata, "resource", mcp.entry["url"] + "2", "for another resource"),
        (authority.metadata, "issuer", mcp.server.url, "names another issuer"),
        (authority.metadata, "code_challenge_methods_supported", ["plain"], "PKCE"),
        (
            authority.metadata,
            "authorization_endpoint",
            "javascript:alert(1)",
            "must be an https URL",
        ),
    ]:
        right, document[key] = document[key], value
        assert complaint in perdure("mcp", "login", agent, "s", status=1).err
        document[key] = right

    assert authority.posts == []


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"iss": "another", "error": "unseen"}, "as its issuer"),
        ({"error": "access_denied"}, "access_denied"),
    ],
)
def test_a_bad_redirect_is_not_redeemed(perdure, agent, authority, changes, complaint):
    process, url = begin_login(perdure, agent)

    browse(authority.consent(url, **changes))

    failure = process.finish(1).err
    assert complaint in failure
    assert "unseen" not in failure
    assert ([post.path for post in authority.posts], logins(perdure)) == (["/registration"], [])


def test_a_server_that_takes_no_login_is_named(perdure, mcp, stdio_mcp):
    keyed = mcp.entry | {"headers": {"authorization": "Bearer dummy-token-0123"}}
    agent = perdure.agent(mcp={"keyed": keyed, "local": stdio_mcp.entry})

    for name, complaint in [
        ("keyed", "Authorization header"),
        ("local", "is a program"),
        ("x", "it has keyed, local"),
    ]:
        assert complaint in perdure("mcp", "login", agent, name, status=2).err
