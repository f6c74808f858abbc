"""A real S3 server, SeaweedFS, on loopback. It checks signatures against one key."""

import json
import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.gate import until

INSTALLED = Path(__file__).parents[4] / "build" / "seaweedfs" / "bin"
WEED = shutil.which("weed") or shutil.which("weed", path=INSTALLED)
BUCKET = "sessions"
KEY, SECRET = "test-key", "test/secret+of:the=bucket"


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def s3_server(folder: Path) -> Iterator[dict[str, str]]:
    """Yields the variables with which to reach it. A bucket appears with its first object.

    In its first 15 seconds, the server keeps a write waiting for other servers to join.
    """
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity | {"actions": ["Admin"]}]}))
    parts = ["master", "volume", "filer", "s3"]
    names = [f"{part}.port{kind}" for part in parts for kind in ["", ".grpc"]]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = ports | {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",  # No election to wait for.
        "master.volumeSizeLimitMB": 64,
        "volume.max": 100,
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": "s3.json",
        "s3.ip.bind": "127.0.0.1",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    command = [WEED, "-logtostderr", "server", *(f"-{key}={item}" for key, item in options.items())]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder)}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log) as server,
    ):
        try:
            until(lambda: server.poll() is not None or listens(ports["s3.port"]), "SeaweedFS")
            assert server.poll() is None, (folder / "log").read_text()
            yield {
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
                "AWS_ACCESS_KEY_ID": KEY,
                "AWS_SECRET_ACCESS_KEY": SECRET,
            }
        finally:
            server.kill()
            for part in parts:  # No option moves these.
                socket_name = f"seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock"
                Path("/tmp", socket_name).unlink(missing_ok=True)
