"""Stands between Perdure and a test's own PostgreSQL, counts requests, and loses some messages."""

import select
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from harness.stores.postgres import Database

SYNC = b"S\0\0\0\4"  # Ends each request for a prepared statement.
READY = b"Z\0\0\0\5I"  # Ends each answer.


class Relay(BaseRequestHandler):
    def handle(self):
        address = ("127.0.0.1", self.server.database.cluster.port)
        with suppress(OSError), socket.create_connection(address) as self.upstream:
            for end in (self.request, self.upstream):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.statements = {}
            while all(map(self.relay, select.select([self.request, self.upstream], [], [])[0])):
                pass

    def relay(self, source) -> bool:
        data = source.recv(1 << 20)
        if not data or self.server.cut:
            return False
        if source is self.upstream:
            self.request.sendall(data)
            return True
        while data[:1] in b"BP" and not data.endswith(SYNC) and (more := source.recv(1 << 20)):
            data += more
        if data.startswith(b"P"):
            name, text = data[5:].split(b"\0")[:2]
            self.statements[name] = text.decode()
        elif data.startswith(b"B"):
            statement = self.statements[data[6:].split(b"\0")[0]]
            self.server.requests.append(statement)
            if fault := self.server.fault(statement):
                fault(self, data)
                return False
        self.upstream.sendall(data)
        return True

    def lose_request(self, _request: bytes):
        pass

    def lose_answer(self, request: bytes):
        self.upstream.sendall(request)
        answer = b""
        while not answer.endswith(READY) and (more := self.upstream.recv(1 << 20)):
            answer += more

    def delay_request(self, request: bytes):
        """The client sees its connection break, and the request arrives after `Proxy.deliver`."""
        self.request.shutdown(socket.SHUT_RDWR)
        self.server.due.wait()
        self.lose_answer(request)
        self.server.delivered.set()


class Proxy(ThreadingTCPServer):
    """`fault` is given each statement, and may return one of Relay's three faults."""

    daemon_threads = True

    def __init__(self, database: Database):
        super().__init__(("127.0.0.1", 0), Relay)
        self.database = database
        self.url = database.url_at(*self.server_address) + "?sslmode=disable&gssencmode=disable"
        self.requests: list[str] = []
        self.fault = lambda _statement: None
        self.cut = False  # Closes each connection when it is next used.
        self.due, self.delivered = threading.Event(), threading.Event()

    def count(self, words: str) -> int:
        return sum(words in statement for statement in self.requests)

    def deliver(self):
        self.due.set()
        self.delivered.wait()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.due.set()
        self.shutdown()
        self.server_close()
