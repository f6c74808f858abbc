"""A Pydantic AI agent that pays each invoice once, however often it is killed and run again.

    python with_pydantic_ai.py --base-url URL --bank URL --id march

The lines that Perdure adds or changes are marked.
"""

import argparse
import json
import os
import sys
from urllib.request import Request, urlopen

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import perdure.pydantic_ai  # 1

parser = argparse.ArgumentParser(description="Pays three invoices, once each.")
parser.add_argument("--base-url", required=True, help="a server of Chat Completions")
parser.add_argument("--bank", required=True, help="the bank's URL")
parser.add_argument("--id", required=True, help="the same id goes on where it stopped")
parser.add_argument("--model", default="payer")
options = parser.parse_args()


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


provider = OpenAIProvider(options.base_url, os.environ.get("PAYER_API_KEY", "none"))
agent = Agent(
    OpenAIChatModel(options.model, provider=provider),
    tools=[pay],
    capabilities=[perdure.pydantic_ai.Durability()],  # 3
)

try:
    with perdure.durable(options.id, name="payer"):  # 4
        limits = UsageLimits(request_limit=None)
        print(agent.run_sync("Pay invoices 1, 2 and 3.", usage_limits=limits).output)
except perdure.WaitingError as waiting:
    print(waiting, file=sys.stderr)
    sys.exit(3)
