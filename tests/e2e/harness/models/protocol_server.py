"""What the scripted Anthropic and Responses servers share."""

import base64
import hashlib
import json
import struct
import zlib
from dataclasses import dataclass

from harness.models import sdk, strict
from harness.models.chat_completions import Reply, ScriptedServer
from harness.server import EVENT_STREAM, Post, Response


def png(shade: int = 0) -> bytes:
    """An image of one pixel."""

    def part(kind: bytes, data: bytes) -> bytes:
        check = struct.pack(">I", zlib.crc32(kind + data))
        return struct.pack(">I", len(data)) + kind + data + check

    header = part(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
    pixels = part(b"IDAT", zlib.compress(bytes([0, shade])))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + part(b"IEND", b"")


def fingerprint(value) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def think(text: str) -> Reply:
    """`think("Hm.") + call("a")` is a reply that starts with reasoning."""
    return Reply(fields={"thinking": text})


def named_events(events: list[dict], cut: bool = False) -> Response:
    pieces = [f"event: {each['type']}\ndata: {json.dumps(each)}\n\n".encode() for each in events]
    return Response(pieces, headers=EVENT_STREAM | {"retry-after-ms": "1"}, cut=cut)


@dataclass
class Sent:
    post: Post
    json: dict

    def holds(self, part: str | bytes) -> bool:
        """Bytes are looked for as base64."""
        return (
            part.encode() if isinstance(part, str) else base64.b64encode(part)
        ) in self.post.body


class ProtocolServer(ScriptedServer):
    """A subclass has `provider`, `path`, `check` for a request, and `render` for a reply.

    A request that breaks a rule fails the test, unless `check` returns the refusal to send.
    """

    provider: str
    path: str

    def __init__(self):
        super().__init__(self.complete)
        self.settings = {"provider": self.provider} | self.settings
        self.requests: list[Sent] = []
        self.refused: list[Sent] = []
        self.serial = 0

    def new_id(self, prefix: str) -> str:
        self.serial += 1
        return f"{prefix}_{self.server_port}_{self.serial}"

    def complete(self, post: Post) -> Response:
        strict.require(post.path == self.path, f"there is nothing at {post.path}")
        sent = Sent(post, strict.parse(post.body.decode(), "the request"))
        sdk.validate(self.provider, sent.json)
        if refusal := self.check(sent):
            self.refused.append(sent)
            return refusal
        self.requests.append(sent)
        reply = self.next_reply(sent)
        return reply if isinstance(reply, Response) else self.render(sent.json, reply)
