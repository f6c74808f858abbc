"""A model whose replies are stored, and a provider of such."""

import json
from collections.abc import AsyncIterator, Iterator
from typing import Any

from agents import Model, ModelProvider, ModelResponse, Usage
from agents.items import TResponseStreamEvent
from openai.types import responses

from perdure.openai_agents.scope import TOOL_CALL, Scope


def _keep(reply: Any, response: responses.Response) -> None:
    """A streamed reply and a whole one are stored alike, so either kind of run can go on."""
    usage = response.usage or Usage()
    reply.keep(
        response.model_dump_json(exclude_unset=True, by_alias=True, warnings=False),
        input_tokens=usage.input_tokens or 0,
        cached_tokens=getattr(usage.input_tokens_details, "cached_tokens", 0) or 0,
        output_tokens=usage.output_tokens or 0,
    )


def _stored(text: str) -> responses.Response:
    return responses.Response.construct(**json.loads(text))  # Servers leave out required members.


_COUNTS = ("input_tokens", "input_tokens_details", "output_tokens", "output_tokens_details")


def _as_response(whole: ModelResponse) -> responses.Response:
    counts = {name: getattr(whole.usage, name) for name in (*_COUNTS, "total_tokens")}
    usage = responses.ResponseUsage.construct(**counts)
    return responses.Response.construct(id=whole.response_id, output=whole.output, usage=usage)


def _as_whole(response: responses.Response) -> ModelResponse:
    counts = {name: getattr(response.usage, name, None) for name in (*_COUNTS, "total_tokens")}
    usage = Usage(requests=1, **{name: each for name, each in counts.items() if each is not None})
    return ModelResponse(response.output, usage, response.id)


def _as_events(response: responses.Response) -> Iterator[Any]:
    """Each text comes in one piece."""
    for index, item in enumerate(response.output):
        yield responses.ResponseOutputItemAddedEvent.construct(
            type="response.output_item.added", output_index=index, item=item
        )
        for place, part in enumerate(item.content if item.type == "message" else []):
            if part.type == "output_text":
                where = {"item_id": item.id, "output_index": index, "content_index": place}
                yield responses.ResponseTextDeltaEvent.construct(
                    None, type="response.output_text.delta", delta=part.text, logprobs=[], **where
                )
        yield responses.ResponseOutputItemDoneEvent.construct(
            type="response.output_item.done", output_index=index, item=item
        )
    yield responses.ResponseCompletedEvent.construct(type="response.completed", response=response)


class StoredModel(Model):
    def __init__(self, model: Model, run: Scope) -> None:
        self._model, self._run = model, run

    def __getattribute__(self, name: str) -> Any:
        """The SDK asks a model about more than its two methods, also by names that Model has."""
        if name.startswith("__") or name in ("_model", "_run"):
            return super().__getattribute__(name)
        # An agent that is a tool inherits its caller's models, and is no part of this run.
        if name in ("get_response", "stream_response") and TOOL_CALL.get() is self._run.inside:
            return super().__getattribute__(name)
        return getattr(self._model, name)

    async def get_response(self, *arguments: Any, **options: Any) -> ModelResponse:
        run = self._run
        async with run.program.reply(run.key("reply"), run.request) as reply:
            if reply.stored is None:
                whole = await self._model.get_response(*arguments, **options)
                _keep(reply, _as_response(whole))
            else:
                whole = _as_whole(_stored(reply.stored))
        run.take_key("reply")  # Only now, since the SDK may ask again after a failure.
        return whole

    async def stream_response(
        self, *arguments: Any, **options: Any
    ) -> AsyncIterator[TResponseStreamEvent]:
        run = self._run
        items: list[Any] = []
        last: list[Any] = []
        async with run.program.reply(run.key("reply"), run.request) as reply:
            if reply.stored is None:
                async for event in self._model.stream_response(*arguments, **options):
                    if event.type == "response.completed":
                        event.response.output = event.response.output or items
                        _keep(reply, event.response)
                        last = [event]  # It waits until the reply is stored.
                        continue
                    if event.type == "response.output_item.done":
                        items.append(event.item)
                    yield event
            else:
                last = list(_as_events(_stored(reply.stored)))
                for number, each in enumerate(last):
                    each.sequence_number = number
        if last:
            run.take_key("reply")
        for each in last:
            yield each


class StoredProvider(ModelProvider):
    """A model that is named stays so on its agent, where the name chooses its default settings."""

    def __init__(self, provider: ModelProvider, run: Scope) -> None:
        self._provider, self._run = provider, run

    def get_model(self, model_name: str | None) -> Model:
        return StoredModel(self._provider.get_model(model_name), self._run)
