"""Skills, AGENTS.md and tool search for an agent that is made in Python."""

import perdure
from harness import call


def test_an_agent_has_skills_beside_the_program_and_the_workspace_s_agents_md(machine, model):
    machine.write("work/skills/refunds/SKILL.md", "---\ndescription: Refunds.\n---\nAsk first.")
    machine.write("work/project/AGENTS.md", "Use tabs.")
    model.replies(call("read_skill", name="refunds"), "Done.")
    agent = perdure.Agent(
        "clerk", model=model.settings, skills=["skills"], builtin=["read_file"], workspace="project"
    )

    with perdure.Client(agent) as client:
        assert client.run("Go.").status == "done"

    assert "Use tabs." in model.requests[0].text
    assert "Ask first." in model.requests[1].last


def test_one_of_hundreds_of_functions_is_found_and_called(model):
    def gadget(number: int):
        def operate(speed: int) -> str:
            return f"gadget {number} runs at {speed}"

        return perdure.tool(name=f"gadget_{number}", description="Operate it.")(operate)

    model.replies(
        call("search_tools", query="gadget 170"),
        call("call_tool", name="gadget_170", arguments={"speed": "3"}),
        "Done.",
    )
    agent = perdure.Agent("clerk", model=model.settings, tools=map(gadget, range(200)))

    with perdure.Client(agent) as client:
        assert client.run("Go.").status == "done"

    assert model.requests[1].last.splitlines()[1].startswith('{"name":"gadget_170"')
    assert model.requests[2].last == "gadget 170 runs at 3"
