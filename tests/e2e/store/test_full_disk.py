"""A store on a real file system that is full: a small tmpfs, in a mount namespace of its own."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from harness import Machine, call
from harness.stores.lmdb import noise

PAGE = os.sysconf("SC_PAGE_SIZE")


class Disk:
    """Other processes reach the mount through the root of the one that holds the namespace."""

    def __init__(self, holder: int, mount: Path):
        self.mount = mount
        self.seen = Path(f"/proc/{holder}/root{mount}")
        self.enter = f"nsenter -t {holder} -U -m --preserve-credentials"

    def leave(self, pages: int):
        """Takes up all the space but this much."""
        with (self.seen / "ballast").open("wb", buffering=0) as ballast:
            with suppress(OSError):
                while True:
                    ballast.write(bytes(64 * PAGE))
            ballast.truncate(max(ballast.tell() - pages * PAGE, 0))

    def free(self):
        (self.seen / "ballast").unlink()


@pytest.fixture
def disk(tmp_path):
    mount = tmp_path / "disk"
    mount.mkdir()
    script = f'mount -t tmpfs -o size={512 * PAGE} tmpfs "$0" && echo ready && read -r _'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, mount]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this user may not make a mount namespace")
        yield Disk(holder.pid, mount)


@pytest.fixture
def machine(tmp_path, model, disk):
    with Machine(tmp_path / "here", model.settings) as made:
        script = f'#!/bin/sh\nexec {disk.enter} --wd=. "{made.binary}" "$@"\n'
        made.binary = made.write("perdure", script)
        made.env["PERDURE_STORE"] = str(disk.mount / "store")
        yield made


def says_full(result):
    return result.status == 1 and ("No space left" in result.err or "is full" in result.err)


def test_a_run_stops_wherever_the_disk_fills_and_goes_on_when_there_is_room(
    machine, disk, model, marks
):
    def mark_three_times(request):
        done = len(request.results)
        arguments = {"name": f"{request.messages[1]['content']}/{done}"}
        return call("mark", **arguments, padding=noise(3000, done).hex()) if done < 3 else "Done."

    model.always(mark_three_times)
    agent = machine.agent(tools={"mark": marks.tool(check=marks.check)}, context={"mode": "full"})
    made_when_stopped = set()

    for pages in range(48):
        command = ["run", agent, pages, "--id", "job", "--store", disk.mount / f"store-{pages}"]
        disk.leave(pages)
        result = machine(*command, status=None)
        if result.status == 0:
            break
        assert says_full(result), (pages, result)
        made_when_stopped.add(len(marks.names))

        disk.free()
        assert machine(*command).out == "Done.\n"
        assert marks.names == [f"{pages}/{number}" for number in range(3)]
        machine("verify", *command[-2:])
        marks.path.write_text("")
        shutil.rmtree(disk.seen / f"store-{pages}")

    assert made_when_stopped >= {0, 1, 2}


def test_a_full_store_can_be_read_and_no_upkeep_leaves_half_a_file(machine, disk, model):
    model.replies("Done.")
    machine.run(machine.agent(), noise(20_000).hex()[:30_000])
    shown = machine.show()

    for pages in [0, 2]:
        disk.leave(pages)
        for command in [
            ["gc"],
            ["backup", disk.mount / "copy"],
            ["export", "job", "-o", disk.mount / "bundle"],
            ["export", "job", "--move", "-o", disk.mount / "bundle"],
        ]:
            assert says_full(machine(*command, status=None)), command
        # A move bars the session before it writes, and takes that back.
        assert machine.show() | {"seq": shown["seq"], "updated": shown["updated"]} == shown
        machine("verify")
        paths = [path for path in disk.seen.rglob("*") if path.parent.name != "owners.lock.d"]
        files = {path.name for path in paths if path.is_file()}
        assert files == {"ballast", "data.mdb", "lock.mdb", "owners.lock", "witness"}

    disk.leave(0)
    machine("backup", machine.home / "copy")
    assert machine.show("--store", machine.home / "copy") == machine.show()
    machine.export()
