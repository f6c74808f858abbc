"""A PostgreSQL cluster of the tests' own, which has nothing to do with the machine's."""

import os
import pwd
import random
import re
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from harness.gate import PATIENCE, until

# The tests end processes and not machines, and what has been written survives that unsynced.
QUICK = ("fsync=off", "shared_buffers=32MB", "max_connections=200")


def find_programs() -> Path | None:
    """Debian keeps the server's programs off the PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob("[1-9][0-9]/bin/initdb"))
    initdb = found[-1] if found else shutil.which("initdb")
    return Path(initdb).resolve().parent if initdb else None


PROGRAMS = find_programs()


def free_port() -> int:
    """Below those that clients are given, so that none takes it while the server restarts."""
    while True:
        port = random.SystemRandom().randrange(20_000, 32_000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


class Cluster(ExitStack):
    """Runs inside a `with` block, on loopback, or on every address of a network namespace."""

    def __init__(self, settings: Sequence[str] = QUICK, namespace: str = "", under=None):
        super().__init__()
        self.settings = [*settings, f"listen_addresses={'*' if namespace else '127.0.0.1'}"]
        self.enter = ["ip", "netns", "exec", namespace] if namespace else []
        self.under = under
        self.password = secrets.token_hex(12)
        self.port = free_port()
        self.databases = 0
        self.server = None

    def __enter__(self):
        with ExitStack() as undo:
            undo.push(self)
            self.create()
            self.start()
            undo.pop_all()
        return self

    def create(self):
        # Not under pytest's folder, which only its owner may enter.
        self.folder = Path(tempfile.mkdtemp(prefix="perdure-postgres-", dir=self.under))
        self.callback(shutil.rmtree, self.folder)
        self.callback(self.stop, signal.SIGQUIT)
        self.data = self.folder / "data"
        self.as_owner = []
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            user = pwd.getpwnam("nobody")
            os.chown(self.folder, user.pw_uid, user.pw_gid)
            ids = [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}"]
            self.as_owner = ["setpriv", *ids, "--clear-groups"]
        secret = self.folder / "password"
        secret.write_text(self.password)
        secret.chmod(0o644)
        options = ["--username=perdure", f"--pwfile={secret}", "--locale=C", "--encoding=UTF8"]
        command = [*self.as_owner, PROGRAMS / "initdb", "--no-sync", "--auth=trust", *options]
        subprocess.run([*command, self.data], cwd="/", stdout=subprocess.DEVNULL, check=True)
        rules = "local all all trust\nhost all all samenet scram-sha-256\n"
        (self.data / "pg_hba.conf").write_text(rules)

    def start(self):
        options = [f"--{setting}" for setting in self.settings]
        place = ["-D", self.data, "-k", self.folder, "-p", str(self.port)]
        log = self.folder / "log"
        with log.open("ab") as file:
            self.server = subprocess.Popen(
                [*self.enter, *self.as_owner, PROGRAMS / "postgres", *place, *options],
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )

        def is_ready():
            assert self.server.poll() is None, log.read_text()
            with suppress(FileNotFoundError):
                words = (self.data / "postmaster.pid").read_text().split()
                return words[:1] + words[-1:] == [str(self.server.pid), "ready"]

        until(is_ready, "the database's start")

    def stop(self, how: int = signal.SIGINT):
        """SIGINT shuts it down cleanly. SIGQUIT is a crash, which loses unsynced commits."""
        if self.server:
            self.server.send_signal(how)
            self.server.wait(PATIENCE)
            self.server = None

    def sql(self, statement: str, database: str = "postgres") -> list[str]:
        """The rows, with | between their columns."""
        where = ["-h", self.folder, "-p", str(self.port), "-U", "perdure", "-d", database]
        env = {"PGOPTIONS": "-c search_path=perdure -c client_min_messages=warning"}
        command = [PROGRAMS / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", *where]
        return subprocess.check_output(command, input=statement, env=env, text=True).splitlines()

    def new_database(self) -> "Database":
        self.databases += 1
        name = f"store{self.databases}"
        self.sql(f"create database {name}")
        return Database(self, name)


class Database:
    def __init__(self, cluster: Cluster, name: str):
        self.cluster = cluster
        self.name = name
        self.url = self.url_at("127.0.0.1", cluster.port)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cluster.sql(f"drop database {self.name} with (force)")

    def url_at(self, host: str, port: int) -> str:
        return f"postgresql://perdure:{self.cluster.password}@{host}:{port}/{self.name}"

    def sql(self, statement: str) -> list[str]:
        return self.cluster.sql(statement, self.name)

    def dump(self) -> str:
        """Statements that make the same store in an empty database."""
        where = ["-h", self.cluster.folder, "-p", str(self.cluster.port), "-U", "perdure"]
        text = subprocess.check_output([PROGRAMS / "pg_dump", "-O", *where, self.name], text=True)
        # Older versions of psql lack these two commands.
        return re.sub(r"^\\(un)?restrict .*$", "", text, flags=re.MULTILINE)

    def number(self, statement: str) -> int:
        return int(self.sql(statement)[0])
