"""A LangGraph agent that pays each invoice once, however often it is killed and run again.

    python with_langgraph.py --base-url URL --bank URL --id march

The lines that Perdure adds or changes are marked.
"""

import argparse
import json
import os
import sys
from urllib.request import Request, urlopen

import langsmith
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

import perdure.langgraph  # 1

parser = argparse.ArgumentParser(description="Pays three invoices, once each.")
parser.add_argument("--base-url", required=True, help="a server of Chat Completions")
parser.add_argument("--bank", required=True, help="the bank's URL")
parser.add_argument("--id", required=True, help="the same id goes on where it stopped")
parser.add_argument("--model", default="payer")
options = parser.parse_args()
langsmith.configure(enabled=False)


def ask_bank(path: str, invoice: int) -> bytes:
    body = json.dumps({"invoice": invoice}).encode()
    request = Request(options.bank.rstrip("/") + path, body, {"Content-Type": "application/json"})
    with urlopen(request, timeout=60) as response:
        return bytes(response.read())


def was_paid(invoice: int) -> object:
    paid = json.loads(ask_bank("/paid", invoice))["paid"]
    return f"Paid invoice {invoice}." if paid else perdure.NOT_HAPPENED


@perdure.rules(check=was_paid, key=["invoice"])  # 2
def pay(invoice: int) -> str:
    """Pay one invoice."""
    ask_bank("/pay", invoice)
    return f"Paid invoice {invoice}."


model = ChatOpenAI(
    model=options.model,
    base_url=options.base_url,
    api_key=SecretStr(os.environ.get("PAYER_API_KEY", "none")),
    use_responses_api=False,
)
agent = create_agent(
    model,
    tools=[pay],
    checkpointer=perdure.langgraph.Checkpointer(),  # 3
    middleware=[perdure.langgraph.Durability()],  # 4
)

with perdure.durable(options.id, name="payer"):  # 5
    result = agent.invoke(
        {"messages": [{"role": "user", "content": "Pay invoices 1, 2 and 3."}]},
        # With the same run_id, LangGraph goes on with the run, and does not take its input again.
        {"configurable": {"thread_id": options.id}, "metadata": {"run_id": options.id}},
    )

if waiting := result.get("__interrupt__"):
    print(waiting[0].value, file=sys.stderr)
    sys.exit(3)
print(result["messages"][-1].content)
