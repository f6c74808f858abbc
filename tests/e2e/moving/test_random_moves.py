"""A session moves back and forth while tools write, remove and ignore files, and is killed.

The seed fixes the edits and the delays. Where each kill lands still depends on the machine.
"""

import random
import subprocess
import time
from collections import Counter

import pytest

from harness import call, shell_tool
from harness.workspaces import fill, tree

MOVES = 8
NAMES = [f"{folder}{name}" for folder in ("", "a/", "a/b/", "c/") for name in "xyz"]
SECRET = "hunter2-hunter2"


def texts(machine):
    found = tree(machine.work).items()
    return {name: entry[1].decode() for name, entry in found if entry[0] == "file"}


class Journey:
    """Knows what each machine's disk should hold, from the edits alone."""

    def __init__(self, machines, model, seed):
        self.here, self.there = machines
        self.dice = random.Random(seed)
        self.seconds = {}  # That each command took when it last ran to its end.
        self.kills = Counter()
        self.disks = {self.here: dict.fromkeys(NAMES[::2], "first"), self.there: {}}
        self.ignored = set()
        self.recorded = set()  # What the checkpoint held when the session last arrived.
        self.script = ":"
        model.always(
            lambda asked: call("edit", script=self.script) if asked.last == "Edit." else "Done."
        )
        for machine in machines:
            machine.env["TOKEN"] = SECRET
        fill(self.here.work, self.disks[self.here])
        parameters = {"type": "object", "properties": {"script": {"type": "string"}}}
        edit = shell_tool(
            'eval "$(cut -d\\" -f4)"', effect="idempotent", env=["TOKEN"], parameters=parameters
        )
        self.here.run(self.here.agent(workspace="work", tools={"edit": edit}), "Begin.")

    def attempt(self, machine, *words):
        """Runs a command, and most often kills it at some point of the time that it takes."""
        began = time.monotonic()
        process = machine.spawn(*words)
        try:
            usual = self.seconds.get(words[0])
            process.wait(usual * self.dice.uniform(0.2, 1.2) if usual else None)
        except subprocess.TimeoutExpired:
            process.kill()
        result = process.finish(None)
        assert result.status in (0, -9), result.err
        if result.status == 0:
            self.seconds[words[0]] = time.monotonic() - began
        else:
            self.kills[words[0]] += 1
            machine.await_last_writes()
        return result.status == 0

    def insist(self, machine, *words):
        if not self.attempt(machine, *words):
            machine(*words)

    def edit(self):
        disk, steps = self.disks[self.here], []
        for name in self.dice.sample(NAMES, 4):
            deed = self.dice.choice(["write", "write", "remove", "ignore", "leak"])
            if SECRET in self.disks[self.there].get(name, "") and deed == "write":
                continue  # Each machine would then have changed it, and the import would refuse.
            if deed == "remove":
                steps.append(f"rm -f {name}")
                disk.pop(name, None)
            elif deed == "ignore":
                self.ignored.add(self.dice.choice([name, name[:-1] or name]))
            else:
                text = str(self.dice.getrandbits(40))
                steps.append(
                    f"mkdir -p ./{name[:-1]}; printf {text}{'$TOKEN' * (deed == 'leak')} >{name}"
                )
                disk[name] = text + SECRET * (deed == "leak")
        rules = " ".join(f"/{rule}" for rule in sorted(self.ignored))
        disk[".gitignore"] = "".join(f"{rule}\n" for rule in rules.split()) or "\n"
        self.script = "; ".join([*steps, f"echo {rules} | xargs -n1 >.gitignore"])
        self.here("send", "job", "Edit.")
        self.insist(self.here, "resume", "job")
        assert texts(self.here) == disk

    def move(self, before):
        """`before` is what this machine's disk held when the session arrived."""
        source, target = self.disks[self.here], self.disks[self.there]
        bundle = self.here.home / "bundle"
        self.insist(self.here, "export", "job", "--move", "-o", bundle)
        self.insist(self.there, "import", bundle, "--trust", "--workspace", self.there.work)
        arrived = texts(self.there)
        for name in {*source, *target, *arrived}:
            travels = (
                name in source
                and SECRET not in source[name]
                and not name.startswith(tuple(self.ignored))
            )
            was_deleted = name in before and name not in source
            if travels and SECRET not in target.get(name, ""):
                assert arrived.get(name) == source[name], name
            elif not was_deleted:
                assert arrived.get(name) == target.get(name), name
            elif before[name] == target.get(name) and name in self.recorded:
                assert name not in arrived, name
        assert texts(self.here) == source
        self.disks[self.there] = arrived
        self.here, self.there = self.there, self.here

    def travel(self):
        for _ in range(MOVES):
            before = dict(self.disks[self.here])
            self.recorded = {
                name
                for name, text in before.items()
                if SECRET not in text and not name.startswith(tuple(self.ignored))
            }
            self.edit()
            self.move(before)


@pytest.mark.parametrize("seed", [1])
def test_no_file_is_lost(perdure, elsewhere, model, seed):
    journey = Journey((perdure, elsewhere), model, seed)

    journey.travel()

    print(f"\nkills: {dict(journey.kills)}")
    assert journey.kills.total() > 0
