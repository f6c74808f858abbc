"""The server's metrics and traces."""

import itertools
import json

import pytest

from harness import Response, Server, call
from harness.served import Served


def test_metrics_count_turns_tokens_and_calls(model, server):
    model.replies(call("mark", name="a"), "Done.")
    server.start(wait=True)

    lines = server.request("GET", "/metrics").data.decode().splitlines()

    assert 'perdure_turns_total{agent="agent"} 2' in lines
    assert 'perdure_tokens_total{agent="agent",kind="input"} 200' in lines
    assert 'perdure_calls_total{agent="agent",outcome="succeeded"} 1' in lines
    assert 'perdure_model_seconds_bucket{le="+Inf"} 2' in lines


@pytest.mark.parametrize("with_content", [False, True])
def test_traces_follow_the_genai_conventions(perdure, model, agent, with_content):
    model.replies(call("mark", name="confidential"), "Done.")
    with Server(lambda _post: Response("{}")) as collector:
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json",
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": str(with_content),
        }
        server = Served(perdure, agent, env=env)
        server.start("A confidential task.", wait=True)
        server.process.terminate()
        server.process.finish(0)

    bodies = [post.body for post in collector.posts]
    batches = [json.loads(body)["resourceSpans"][0]["scopeSpans"][0]["spans"] for body in bodies]
    *parts, run = itertools.chain(*batches)
    assert run["name"] == "invoke_agent agent"
    names = [part["name"] for part in parts]
    assert names == ["chat scripted", "execute_tool mark", "chat scripted"]
    parents = {(part["traceId"], part["parentSpanId"]) for part in parts}
    assert parents == {(run["traceId"], run["spanId"])}
    attributes = {each["key"]: each["value"] for each in parts[0]["attributes"]}
    assert attributes["gen_ai.usage.input_tokens"] == {"intValue": "100"}
    assert (b"confidential" in b"".join(bodies)) == with_content


@pytest.mark.parametrize("protocol", ["http/protobuf", ""])
def test_traces_go_as_protobuf_by_default(perdure, model, agent, protocol):
    service = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")
    taken = []

    def collect(post):
        if post.headers["Content-Type"] != "application/x-protobuf":
            return Response(status=415)
        taken.extend(service.ExportTraceServiceRequest.FromString(post.body).resource_spans)
        return Response()

    model.replies(call("mark", name="a"), "Done.")
    with Server(collect) as collector:
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_RESOURCE_ATTRIBUTES": "service.name=billing, team=a%2Cb",
        }
        server = Served(perdure, agent, env=env)
        server.start(wait=True)
        server.process.terminate()
        server.process.finish(0)

    assert len(collector.posts) == len(taken)
    resource = {each.key: each.value.string_value for each in taken[0].resource.attributes}
    assert resource == {"service.name": "billing", "team": "a,b"}
    chat, *_, run = (span for batch in taken for span in batch.scope_spans[0].spans)
    assert (chat.name, chat.kind, chat.status.code) == ("chat scripted", chat.SPAN_KIND_CLIENT, 0)
    assert (len(chat.trace_id), chat.trace_id, chat.parent_span_id) == (
        16,
        run.trace_id,
        run.span_id,
    )
    assert 1e18 < run.start_time_unix_nano <= chat.end_time_unix_nano <= run.end_time_unix_nano
    attributes = {each.key: each.value for each in chat.attributes}
    assert attributes["gen_ai.usage.input_tokens"].int_value == 100
    [reason] = attributes["gen_ai.response.finish_reasons"].array_value.values
    assert reason.string_value == "tool_call"
