"""Stores a model's replies. Pydantic AI's own durable model holds a stream back until it ends, so
this one takes its place."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from pydantic_ai import ModelMessage, ModelMessagesTypeAdapter, ModelResponse, RunContext
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestContext,
    ModelRequestParameters,
    StreamedResponse,
)
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from perdure.outside import Reply
from perdure.pydantic_ai.runs import Run


def keep(reply: Reply, response: ModelResponse) -> None:
    reply.keep(
        ModelMessagesTypeAdapter.dump_json([response]).decode(),
        input_tokens=response.usage.input_tokens,
        cached_tokens=response.usage.cache_read_tokens,
        output_tokens=response.usage.output_tokens,
    )


def response_in(text: str) -> ModelResponse:
    [response] = ModelMessagesTypeAdapter.validate_json(text)
    assert isinstance(response, ModelResponse)
    return response


class StoringModel(WrapperModel):
    """A reply is stored before any of its calls can start."""

    def __init__(self, wrapped: Model, run: Run) -> None:
        super().__init__(wrapped)
        self._run = run

    @asynccontextmanager
    async def _reply(self) -> AsyncGenerator[Reply]:
        async with self._run.next_reply() as reply:
            yield reply
        self._run.replies += 1

    async def _stored_or(self, ask: Callable[[], Awaitable[ModelResponse]]) -> ModelResponse:
        async with self._reply() as reply:
            if reply.stored is not None:
                return response_in(reply.stored)
            keep(reply, response := await ask())
            return response

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        return await self._stored_or(
            lambda: self.wrapped.request(messages, model_settings, model_request_parameters)
        )

    async def compact_messages(
        self, request_context: ModelRequestContext, *, instructions: str | None = None
    ) -> ModelResponse:
        return await self._stored_or(
            lambda: self.wrapped.compact_messages(request_context, instructions=instructions)
        )

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        async with self._reply() as reply:
            if reply.stored is not None:
                _, parameters = self.prepare_request(model_settings, model_request_parameters)
                yield CompletedStreamedResponse(
                    response_in(reply.stored),
                    model_request_parameters=parameters,
                    replay_events=True,
                )
                return
            async with self.wrapped.request_stream(
                messages, model_settings, model_request_parameters, run_context
            ) as stream:
                yield stream
            keep(reply, stream.get())
