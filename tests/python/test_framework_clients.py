"""Each framework's default model class talks to a served agent.

The agent calls the framework's tool, and then pays once the framework's own approval step agrees.
"""

import asyncio
import json

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.chat_models import init_chat_model
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from harness import Marks, call
from harness.models.chat_completions import held_stream
from harness.served import TOKEN, Served


def weather(city: str) -> str:
    """Tells the weather."""
    return f"dry in {city}"


def perdure_approve(tool: str, arguments: dict) -> str:
    """Runs once a person has agreed."""
    return "approved"


class PydanticAI:
    def __init__(self):
        tools = [weather, pydantic_ai.Tool(perdure_approve, requires_approval=True)]
        outputs = [str, pydantic_ai.DeferredToolRequests]
        self.agent = pydantic_ai.Agent("openai:agent", tools=tools, output_type=outputs)

    async def begin(self, task: str) -> str:
        self.held = await self.agent.run(task)
        return json.dumps(self.held.output.approvals[0].args_as_dict())

    async def approve(self):
        approvals = {each.tool_call_id: True for each in self.held.output.approvals}
        async with self.agent.run_stream(
            message_history=self.held.all_messages(),
            deferred_tool_results=pydantic_ai.DeferredToolResults(approvals=approvals),
        ) as run:
            async for text in run.stream_text(delta=True, debounce_by=None):
                yield text


class LangChain:
    def __init__(self, **options):
        self.thread = {"configurable": {"thread_id": "1"}}
        self.agent = create_agent(
            init_chat_model("openai:agent", **options),
            [weather, perdure_approve],
            middleware=[HumanInTheLoopMiddleware({"perdure_approve": True})],
            checkpointer=InMemorySaver(),
        )

    async def begin(self, task: str) -> str:
        held = await self.agent.ainvoke({"messages": [task]}, self.thread)
        self.next = Command(resume={"decisions": [{"type": "approve"}]})
        return json.dumps(held["__interrupt__"][0].value["action_requests"][0]["args"])

    async def approve(self):
        sent, self.next = self.next, None  # After a failure, it goes on from its checkpoint.
        async for piece, _ in self.agent.astream(sent, self.thread, stream_mode="messages"):
            if piece.type == "AIMessageChunk":
                yield piece.text


class LangChainOnResponses(LangChain):
    def __init__(self):
        super().__init__(use_responses_api=True)


class AgentsSDK:
    def __init__(self):
        approvals = agents.HostedMCPTool({"type": "mcp", "server_label": "perdure"})
        tools = [agents.function_tool(weather), approvals]
        self.agent = agents.Agent("front", model="agent", tools=tools)
        self.config = agents.RunConfig(tracing_disabled=True)

    async def begin(self, task: str) -> str:
        self.held = await agents.Runner.run(self.agent, task, run_config=self.config)
        return self.held.interruptions[0].arguments

    async def approve(self):
        state = self.held.to_state()
        state.approve(self.held.interruptions[0])
        run = agents.Runner.run_streamed(self.agent, state, run_config=self.config)
        async for event in run.stream_events():
            if getattr(getattr(event, "data", None), "type", "") == "response.output_text.delta":
                yield event.data.delta


@pytest.fixture(scope="module")
def loop():
    """The frameworks keep their connections between runs, and those belong to one loop."""
    with asyncio.Runner() as runner:
        yield runner


@pytest.mark.parametrize("framework", [PydanticAI, LangChain, LangChainOnResponses, AgentsSDK])
@pytest.mark.parametrize("is_killed", [False, True], ids=["whole", "killed"])
def test_a_loop_with_an_approval(
    machine, model, gate, loop, tmp_path, monkeypatch, framework, is_killed
):
    marks = Marks(tmp_path / "marks")
    agent = machine.agent(tools={"pay": marks.tool(approval=True)})
    server = Served(machine, agent)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", TOKEN)
    model.replies(call("weather", city="Oslo"), call("pay", name="hotel"))
    model.replies(*[held_stream("It is", gate, "")] * is_killed, "It is booked.")

    async def kill_in_mid_reply(texts):
        async for text in texts:
            if text:
                gate.wait()
                server.process.crash()

    async def run() -> str:
        client = framework()
        assert ("hotel" in await client.begin("Book it if it is dry."), marks.names) == (True, [])
        if is_killed:
            with pytest.raises(Exception, match=r"(?i)connection"):
                await kill_in_mid_reply(client.approve())
            Served(machine, agent, port=server.port)
        return "".join([text async for text in client.approve()])

    assert (loop.run(run()), marks.names) == ("It is booked.", ["hotel"])
    assert model.requests[-1].results == ["dry in Oslo", 'marked {"name": "hotel"}']
    assert len(machine.json("list")) == 1
