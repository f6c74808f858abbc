"""Users and their tokens, from Python."""

import pytest

from harness import call
from perdure import Agent, Client, NotAllowedError, NotFoundError, current_call, tool

pytestmark = pytest.mark.both_stores


@tool(approval=True)
def whoami() -> str:
    return f"{current_call().user} in {current_call().session}"


def test_a_function_is_told_the_user_whatever_the_model_does(client_for, model):
    model.replies(call("set_variables", variables={"user": "ann"}), call("whoami"), "Done.")
    client = client_for(whoami)
    [waiting] = client.run("Go.", id="job", variables={"user": "bob"}).waiting

    client.approve("job", waiting.call)
    session = client.resume("job")

    assert (session.user, model.requests[-1].last) == ("bob", "bob in job")
    assert [(made.decision, made.by) for made in session.decisions] == [("approved", "operator")]


def test_a_client_with_a_users_token_is_that_user(machine, server, remote_for, model):
    model.replies(call("whoami"), "Done.")

    def client_of(user, **fields):
        token = remote_for().create_token(user, **fields)
        agent = Agent.served("agent", tools=[whoami])
        return machine.enter_context(Client(agent, url=server.url, token=token))

    ann = client_of("ann", expires_in="5m")
    [waiting] = ann.run("Go.", id="job").waiting
    with pytest.raises(NotFoundError):
        client_of("bob", may_approve=True).approve("job", waiting.call)
    with pytest.raises(NotAllowedError):
        ann.approve("job", waiting.call)
    client_of("ann", expires_in=300, may_approve=True).approve("job", waiting.call)

    assert ann.resume("job").decisions[0].by == "user:ann"
    assert model.requests[-1].last == "ann in job"


def test_erasing_a_user_leaves_the_others(machine, client_for, model):
    model.always(lambda request: "Done." if request.results else call("whoami"))
    client = client_for(whoami)
    for user in ("ann", "bob"):
        client.run(f"I am {user}.", id=f"{user}-1", variables={"user": user})
        client.add_notes(f"user:{user}", [{"text": f"{user} likes tea."}])
    token = client.create_token("ann")

    report = client.erase("ann")

    assert (report["user"], report["sessions"]) == ("ann", ["ann-1"])
    assert [each.id for each in client.sessions()] == ["bob-1"]
    assert [each["scope"] for each in client.scopes()] == ["user:bob"]
    assert list(client.usage("user")) == ["", "bob"]
    url = client.inspector_url().partition("/#")[0]
    with Client(url=url, token=token) as ann, pytest.raises(NotAllowedError):
        ann.agents()
    client.approve("bob-1", client.show("bob-1").waiting[0].call)
    assert client.resume("bob-1").answer == "Done."
