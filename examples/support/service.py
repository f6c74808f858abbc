"""A support service. Run it with MODEL, BANK_URL and STAFF_TOKEN set: uvicorn service:app

The bank takes {reference, order, amount} at /refund. At /refunded, it takes {reference} and answers
{"refunded": true} or false.
"""

import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated

import httpx2
from fastapi import Body, Depends, FastAPI, Header, HTTPException
from fastapi.responses import StreamingResponse

import perdure

Context = perdure.Context[httpx2.AsyncClient]
User = Annotated[str, Header(alias="X-User", min_length=1)]  # Your sign-in proxy must set this.


async def open_bank(user: str) -> AsyncIterator[httpx2.AsyncClient]:
    async with httpx2.AsyncClient(base_url=os.environ["BANK_URL"], params={"user": user}) as bank:
        yield bank


async def was_refunded(ctx: Context) -> object:
    found = await ctx.deps.post("/refunded", json={"reference": ctx.call})
    return "Refunded." if found.raise_for_status().json()["refunded"] else perdure.NOT_HAPPENED


@perdure.tool(key=["order"], check=was_refunded, approval=lambda amount: amount > 100)
async def refund(ctx: Context, order: str, amount: float) -> str:
    """Refund one of the customer's orders."""
    transfer = {"reference": ctx.call, "order": order, "amount": amount}
    (await ctx.deps.post("/refund", json=transfer)).raise_for_status()
    return "Refunded."


agent = perdure.Agent(
    "support",
    model={"name": os.environ["MODEL"], "base_url": os.environ.get("MODEL_URL")},
    role="You help {{user}} with their orders. Keep notes about them in your files.",
    workspace="files/{{user}}",
    builtin=["list_files", "read_file", "write_file"],
    tools=[refund],
    deps=open_bank,
)
worker = perdure.AsyncWorker(agent)  # It carries on each ticket after a deploy or an approval.


@asynccontextmanager
async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
    async with worker:
        yield


app = FastAPI(lifespan=lifespan)


def is_staff(authorization: Annotated[bytes, Header()] = b"") -> None:
    if not secrets.compare_digest(authorization, b"Bearer " + os.environb[b"STAFF_TOKEN"]):
        raise HTTPException(401)


@app.post("/tickets")
async def open_ticket(user: User, text: Annotated[str, Body(embed=True, min_length=1)]) -> object:
    id = secrets.token_hex(16)
    updates = worker.stream(text, id=id, variables={"user": user})
    words = (each.text async for each in updates if isinstance(each, perdure.Text))
    return StreamingResponse(words, media_type="text/plain", headers={"X-Ticket": id})


@app.get("/tickets/{id}")
async def show_ticket(user: User, id: str) -> object:
    with suppress(perdure.NotFoundError, perdure.BadInputError):
        if (ticket := await worker.show(id)).user == user:
            return {"status": ticket.status, "reply": ticket.output}
    raise HTTPException(404)


@app.get("/approvals", dependencies=[Depends(is_staff)])
async def list_approvals() -> object:
    tickets = worker.sessions(status="waiting")
    return {each.id: (await worker.show(each.id)).waiting async for each in tickets}


@app.post("/approvals/{id}/{call}", dependencies=[Depends(is_staff)])
async def approve(id: str, call: str) -> None:
    await worker.approve(id, call, wait=False)


@app.delete("/users/{user}", dependencies=[Depends(is_staff)])
async def erase(user: str) -> object:
    return await worker.erase(user)
