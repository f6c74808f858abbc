"""Looks into a store's file, fills its disk, and damages it."""

import random
import resource
import subprocess

from harness.machine import Machine
from harness.stores.bundles import unpack

MIB = 1 << 20


def noise(size: int, seed: int = 0) -> bytes:
    """Bytes that do not compress, and so can be found in the store's file as they are."""
    return random.Random(seed).randbytes(size)


def disk_of(size: int):
    """A `preexec_fn` that makes writes fail beyond this size, as on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def data_of(machine: Machine) -> bytes:
    return (machine.store / "data.mdb").read_bytes()


def records(machine: Machine) -> dict[bytes, bytes]:
    """Each key and value, as LMDB's own tool reads them, less the key's checksum. It leaves out
    the last transaction's id, the rows that say that the indexes are complete, and the usage that
    outlives its session."""
    dump = subprocess.check_output(["mdb_dump", machine.store], text=True)
    fields = [bytes.fromhex(line) for line in dump.splitlines() if line.startswith(" ")]
    rows = zip(fields[::2], fields[1::2], strict=True)
    return {
        key: value[4:]
        for key, value in rows
        if key not in (b"commit", b"l/", b"i/l/", b"c/", b"i/c/")
        and not key.startswith((b"usage/", b"i/usage/"))
    }


def all_that_is_kept(machine: Machine, model) -> str:
    """Of the session "job". The store is compressed, so its log stands beside its raw files."""
    kept = [path.read_bytes() for path in machine.home.glob("store/**/*") if path.is_file()]
    kept += [machine("log", "job", "--json").data, *unpack(machine.export().read_bytes()).values()]
    return b"".join(kept + [request.body for request in model.requests]).decode(errors="replace")


def damage(machine: Machine, value: bytes):
    """Flips one bit in each copy of `value`, in place."""
    data, middle = data_of(machine), len(value) // 2
    assert value in data
    flipped = value[:middle] + bytes([value[middle] ^ 1]) + value[middle + 1 :]
    (machine.store / "data.mdb").write_bytes(data.replace(value, flipped))
