"""Network namespaces: one for a database, and one for each worker, with a cable between them."""

import os
import shutil
import subprocess
from contextlib import ExitStack


def ip(*words: str):
    subprocess.run(["ip", *words], check=True)


def may_make_hosts() -> bool:
    if os.geteuid() != 0 or not shutil.which("ip"):
        return False
    name = f"perdure-{os.getpid()}-probe"
    if subprocess.run(["ip", "netns", "add", name], capture_output=True, check=False).returncode:
        return False
    ip("netns", "delete", name)
    return True


class Hosts(ExitStack):
    """No cable leads out of them, so their addresses mean nothing anywhere else."""

    def __init__(self, workers: int):
        super().__init__()
        self.database = f"perdure-{os.getpid()}-database"
        self.workers = [f"perdure-{os.getpid()}-worker{number}" for number in range(workers)]

    def __enter__(self):
        with ExitStack() as undo:
            undo.push(self)
            for name in [self.database, *self.workers]:
                ip("netns", "add", name)
                self.callback(ip, "netns", "delete", name)
                ip("-n", name, "link", "set", "lo", "up")
            for number, name in enumerate(self.workers):
                peer = ["peer", "name", "eth0", "netns", name]
                ip("-n", self.database, "link", "add", f"eth{number}", "type", "veth", *peer)
                for host, device, last in [(self.database, f"eth{number}", 1), (name, "eth0", 2)]:
                    ip("-n", host, "address", "add", f"10.77.{number}.{last}/24", "dev", device)
                    ip("-n", host, "link", "set", device, "up")
            undo.pop_all()
        return self

    def database_address(self, worker: int) -> str:
        return f"10.77.{worker}.1"

    def plug(self, worker: int, connected: bool):
        """At the database's end, so the worker is told nothing, and its packets just vanish."""
        ip("-n", self.database, "link", "set", f"eth{worker}", "up" if connected else "down")
