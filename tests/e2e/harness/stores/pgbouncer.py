"""A real PgBouncer in transaction mode, on loopback, in front of a test's own database."""

import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from harness.gate import until
from harness.stores.postgres import Database, free_port

PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextmanager
def pooler(database: Database, size: int) -> Iterator[str]:
    """Yields the URL. All clients share `size` connections to the server, each in its turn."""
    cluster, port = database.cluster, free_port()
    users, settings = (cluster.folder / f"pooler-{port}.{end}" for end in ["txt", "ini"])
    users.write_text(f'"perdure" "{cluster.password}"\n')
    settings.write_text(f"""
[databases]
{database.name} = host=127.0.0.1 port={cluster.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {users}
pool_mode = transaction
default_pool_size = {size}
server_round_robin = 1
server_login_retry = 1
""")
    for file in [users, settings]:
        file.chmod(0o644)

    def listens() -> bool:
        assert process.poll() is None, "PgBouncer has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*cluster.as_owner, PGBOUNCER, "-q", settings], cwd="/") as process:
        try:
            until(listens, "PgBouncer")
            yield database.url_at("127.0.0.1", port)
        finally:
            process.kill()
