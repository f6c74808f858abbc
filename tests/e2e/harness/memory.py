"""Stand-ins for an embedding model and a reranker, and shorthand for the commands on notes."""

import json
import math
import re
import zlib

from harness.machine import Machine
from harness.models.chat_completions import Request
from harness.server import Post, Response, Server

# Words of one meaning share a dimension. Any other word has a faint one, chosen by its hash.
MEANINGS = [
    {"vegetarian", "dinner", "meal", "tofu"},
    {"flight", "plane", "aisle", "airline"},
    {"dog", "puppy", "vet"},
]


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


class Services(Server):
    def __init__(self):
        super().__init__(self.serve)
        self.settings = {"name": "stand-in", "base_url": f"{self.url}/v1"}
        self.dimensions = 100
        self.logits = False
        self.usage: dict | None = None
        self.scores: dict[str, float] = {}  # The reranker's, for a text that holds this word.
        self.before = lambda _request: None  # May return a Response in place of the usual one.
        self.embedded: list[str] = []
        self.reranked: list[list[str]] = []

    def vector(self, text: str) -> list[float]:
        vector = [0.0] * self.dimensions
        for word in words(text):
            for place, meaning in enumerate(MEANINGS):
                vector[place] += 10 * (word in meaning)
            faint = zlib.crc32(word.encode()) % (self.dimensions - len(MEANINGS))
            vector[len(MEANINGS) + faint] += 1
        return vector

    def score(self, text: str) -> float:
        share = max((self.scores.get(word, 0.01) for word in words(text)), default=0.01)
        return math.log(share / (1 - share)) if self.logits else share

    def serve(self, post: Post) -> Response:
        request = json.loads(post.body)
        if response := self.before(request):
            return response
        if post.path == "/v1/embeddings":
            assert all(text.strip() for text in request["input"])
            self.embedded += request["input"]
            data = [
                {"index": i, "embedding": self.vector(text)}
                for i, text in enumerate(request["input"])
            ]
            return Response(json.dumps({"data": data[::-1], "usage": self.usage}))
        assert post.path == "/v1/rerank"
        self.reranked.append(request["documents"])
        results = [
            {"index": i, "relevance_score": self.score(text)}
            for i, text in enumerate(request["documents"])
        ]
        results.sort(key=lambda result: -result["relevance_score"])
        return Response(json.dumps({"results": results, "usage": self.usage}))


def as_lines(notes) -> bytes:
    """Each note is a text or a dictionary. Its id is its place, from 1, unless it has one."""
    rows = [{"text": note} if isinstance(note, str) else note for note in notes]
    return "".join(
        json.dumps({"id": str(i + 1)} | row) + "\n" for i, row in enumerate(rows)
    ).encode()


def add(machine: Machine, *notes, scope="shared", options=()) -> dict:
    return machine.json("memory", "add", "-", "--scope", scope, *options, stdin=as_lines(notes))


def found(machine: Machine, query: str, *options, scope="shared") -> list[str]:
    """The ids, best first."""
    return [
        note["id"] for note in machine.json("memory", "search", query, "--scope", scope, *options)
    ]


def texts(machine: Machine, scope="shared") -> list[str]:
    return [note["text"] for note in machine.json("memory", "list", "--scope", scope)]


def notes_in(request: Request) -> str:
    return "\n".join(re.findall(r"<notes>.*?</notes>", request.text, re.DOTALL))
