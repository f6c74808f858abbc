"""`perdure move`, and a proxy before its target that loses requests and responses."""

import http.client
from collections.abc import Callable
from contextlib import closing

from harness.gate import PATIENCE
from harness.machine import Machine, Process, Result
from harness.served import TOKEN, Served
from harness.server import HANG_UP, Post, Response, Server


def start_move(source: Machine, target, *arguments, token: str = TOKEN) -> Process:
    """Of the session "job", to whatever has a `url`."""
    env = source.env | {"PERDURE_TARGET_TOKEN": token}
    return source.spawn("move", "job", target.url, *arguments, env=env)


def move(source: Machine, target, *arguments, status: int | None = 0, **options) -> Result:
    return start_move(source, target, *arguments, **options).finish(status)


def stage_of(post: Post) -> str:
    """One of "moves", "bundle" and "close"."""
    return post.path.partition("?")[0].rpartition("/")[2]


class Gateway(Server):
    """`plan` has, for some stages, what is done in place of forward()."""

    def __init__(self, target: Served):
        super().__init__(lambda post: self.plan.get(stage_of(post), self.forward)(post))
        self.target = target
        self.plan: dict[str, Callable[[Post], Response]] = {}

    def connect(self, post: Post, body: bytes) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("127.0.0.1", self.target.port, timeout=PATIENCE)
        headers = {name: post.headers[name] for name in ("Authorization", "Content-Length")}
        connection.request("POST", post.path, body, headers)
        return connection

    def forward(self, post: Post) -> Response:
        try:
            with closing(self.connect(post, post.body)) as connection:
                response = connection.getresponse()
                return Response(response.read().decode(), response.status)
        except ConnectionError:
            return HANG_UP

    def lose_request(self, _post: Post) -> Response:
        return HANG_UP

    def cut_request(self, post: Post) -> Response:
        self.connect(post, post.body[: len(post.body) // 2]).close()
        return HANG_UP

    def leave_early(self, post: Post) -> Response:
        """The server has all of the request, and may or may not go through with it."""
        self.connect(post, post.body).close()
        return HANG_UP

    def lose_response(self, post: Post) -> Response:
        self.forward(post)
        return HANG_UP

    def time_out(self, post: Post) -> Response:
        self.forward(post)
        return Response("<h1>Gateway Timeout</h1>", 504)

    def last(self, stage: str) -> Post:
        return [post for post in self.posts if stage_of(post) == stage][-1]
