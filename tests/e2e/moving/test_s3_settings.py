"""Where S3's credentials come from, and which of its refusals pass. A small server plays S3."""

import re
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


class Bucket(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.0"

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        signed = re.search(r"Credential=([^/]+)/\d+/([^/]+)/", self.headers["Authorization"])
        self.server.seen.append((*signed.groups(), self.headers["x-amz-security-token"]))
        status, body, headers = self.server.answers.popleft() if self.server.answers else OK
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


OK = (200, "", {})


def refusal(status: int, code: str, more: str = "", **headers):
    return status, f"<Error><Code>{code}</Code>{more}</Error>", headers | {"Retry-After": "0"}


@pytest.fixture
def s3(perdure, model):
    model.replies("Done.")
    perdure.run(perdure.agent(), "Go.")
    with HTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.seen, server.answers = [], deque()
        server.url = f"http://127.0.0.1:{server.server_port}"
        perdure.env["AWS_ENDPOINT_URL"] = server.url
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def export(perdure, status=0, **env):
    return perdure("export", "job", "-o", "s3://b/k", status=status, env=perdure.env | env)


KEYS = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret"}


def test_a_timeout_and_throttling_pass_and_a_denial_does_not(perdure, s3):
    s3.answers += [refusal(400, "RequestTimeout"), refusal(429, "Busy"), refusal(503, "SlowDown")]
    export(perdure, **KEYS)
    assert len(s3.seen) == 4

    s3.answers.append(refusal(403, "AccessDenied"))
    assert "AccessDenied" in export(perdure, 2, **KEYS).err
    assert len(s3.seen) == 5


@pytest.mark.parametrize(
    "answer",
    [
        refusal(301, "PermanentRedirect", **{"x-amz-bucket-region": "eu-north-1"}),
        refusal(400, "AuthorizationHeaderMalformed", "<Region>eu-north-1</Region>"),
    ],
)
def test_the_region_that_the_server_names_is_used(perdure, s3, answer):
    s3.answers.append(answer)

    export(perdure, **KEYS)

    assert [region for _, region, _ in s3.seen] == ["us-east-1", "eu-north-1"]


def test_credentials_come_from_a_profile_unless_the_environment_has_some(perdure, s3):
    credentials = "\ufeff[default]\r\naws_access_key_id=usual\r\naws_secret_access_key = a/b+c\r\n"
    credentials += "; [work]\r\n[work] # ours\r\naws_access_key_id = worker\r\n"
    credentials += "aws_secret_access_key = s\r\naws_session_token = t==\r\n"
    perdure.write(".aws/credentials", credentials)
    script = perdure.write(
        "vault.sh", """#!/bin/sh\necho '{"AccessKeyId": "fetched", "SecretAccessKey": "s"}'\n"""
    )
    config = "[profile work]\nregion = eu-west-1\ns3 =\n  region = nested\n"
    config += f"[profile vault]\ncredential_process = {script}\n"
    config += "[profile sso]\nsso_account_id = 1\n"
    perdure.write(".aws/config", config)

    for env in [{}, {"AWS_PROFILE": "work"}, {"AWS_PROFILE": "vault"}, KEYS]:
        export(perdure, **env)

    assert s3.seen == [
        ("usual", "us-east-1", None),
        ("worker", "eu-west-1", "t=="),
        ("fetched", "us-east-1", None),
        ("id", "us-east-1", None),
    ]
    assert "export-credentials" in export(perdure, 2, AWS_PROFILE="sso").err
    assert "no AWS profile named wrok" in export(perdure, 2, AWS_PROFILE="wrok").err
