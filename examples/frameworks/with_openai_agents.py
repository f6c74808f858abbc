"""An agent of OpenAI's Agents SDK that pays each invoice once, however often it is killed.

    python with_openai_agents.py --base-url URL --bank URL --id march

The lines that Perdure adds or changes are marked.
"""

import argparse
import json
import os
import sys
from urllib.request import Request, urlopen

from agents import Agent, OpenAIChatCompletionsModel, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

import perdure.openai_agents  # 1

parser = argparse.ArgumentParser(description="Pays three invoices, once each.")
parser.add_argument("--base-url", required=True, help="a server of Chat Completions")
parser.add_argument("--bank", required=True, help="the bank's URL")
parser.add_argument("--id", required=True, help="the same id goes on where it stopped")
parser.add_argument("--model", default="payer")
options = parser.parse_args()
set_tracing_disabled(True)  # The SDK would upload its traces to OpenAI.


def ask_bank(path: str, invoice: int) -> bytes:
    body = json.dumps({"invoice": invoice}).encode()
    request = Request(options.bank.rstrip("/") + path, body, {"Content-Type": "application/json"})
    with urlopen(request, timeout=60) as response:
        return bytes(response.read())


def was_paid(invoice: int) -> object:
    paid = json.loads(ask_bank("/paid", invoice))["paid"]
    return f"Paid invoice {invoice}." if paid else perdure.NOT_HAPPENED


@function_tool
@perdure.rules(check=was_paid, key=["invoice"])  # 2
def pay(invoice: int) -> str:
    """Pay one invoice."""
    ask_bank("/pay", invoice)
    return f"Paid invoice {invoice}."


client = AsyncOpenAI(base_url=options.base_url, api_key=os.environ.get("PAYER_API_KEY", "none"))
agent = Agent("payer", model=OpenAIChatCompletionsModel(options.model, client), tools=[pay])
runner = perdure.openai_agents.Durability()  # 3

try:
    with perdure.durable(options.id, name="payer"):  # 4
        result = runner.run_sync(agent, "Pay invoices 1, 2 and 3.", max_turns=None)  # 5
except perdure.WaitingError as waiting:
    print(waiting, file=sys.stderr)
    sys.exit(3)
print(result.final_output)
