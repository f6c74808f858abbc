"""A damaged data file gives the right result or a clear error, and never anything else.

PERDURE_SEEDS says how many cases the sweep tries, and PERDURE_FIRST_SEED where it starts. The
tests that aim at a part of a page know the layout of LMDB 0.9, which Perdure itself does not.
"""

import json
import os
import random
import re
import shutil
import struct
from collections import Counter
from pathlib import Path

import pytest

from harness import Gate, Machine, Marks, Reply, call
from harness.memory import add
from harness.stores.lmdb import data_of, noise

PAGE = os.sysconf("SC_PAGE_SIZE")
SESSIONS = ["counter", "fork", "job", "stopped"]
OF_SESSIONS = [(command, session) for session in SESSIONS for command in ["show", "log"]]
READINGS = [
    ("list",),
    ("memory", "list", "--scope", "shared"),
    ("memory", "search", "dog", "--scope", "shared"),
    *OF_SESSIONS,
]
# Of a meta page, on a 64-bit machine.
FREE_ROOT, ROOT, LAST_PAGE, COMMIT = 80, 128, 136, 144


class Scene:
    """A store with a long session, its fork, a cancellation in an inbox, and notes. "job" was
    killed in the first of two payments, and the last commit is the start of that payment.

    A large one has too many keys to count whenever it is opened."""

    def __init__(self, machine: Machine, gate: Gate, is_large: bool):
        self.machine = machine
        self.is_large = is_large
        self.marks = Marks(machine.home / "marks")
        if is_large:
            lines = "".join(json.dumps({"text": noise(300, n).hex()}) + "\n" for n in range(1500))
            machine("memory", "add", machine.write("ballast.jsonl", lines), "--scope", "ballast")
        counting = [call("set_variables", variables={"n": n}) for n in range(12)]
        counting[3] += call("pin", text="Count on.")
        task = noise(9000).hex()
        machine("run", self.agent("counter", counting), task, "--id", "counter")
        machine("fork", "counter", "--turn", 11, "--id", "fork")
        add(machine, "The plan needs a dog.", *(f"Note {n} is about cats." for n in range(30)))
        asking = self.agent("stopped", [call("mark", name="never")], approval=True)
        machine("run", asking, "Ask.", "--id", "stopped", status=3)
        machine("cancel", "stopped")
        self.earlier_witness = (machine.store / "witness").read_bytes()
        payments = [call("mark", name="a"), call("mark", name="b")]
        self.payer = self.agent("job", payments, after=gate, check=self.marks.check)
        machine.start(self.payer, "Pay.").crash_at(gate)
        self.sound = {reading: machine.json(*reading) for reading in READINGS}
        self.data, self.witness = data_of(machine), (machine.store / "witness").read_bytes()
        self.paid = self.marks.path.read_text()

    def agent(self, name, replies, **mark) -> Path:
        return self.machine.workflow(
            f"{name}.toml",
            model=self.machine.write_replies(*replies, Reply("Done."), file=f"{name}.jsonl"),
            role={"template": "You are being tested."},
            tools={"mark": self.marks.tool(**mark)},
        )

    def put(self, data: bytes, witness=True):
        """Starts over with this data file."""
        (self.machine.store / "data.mdb").write_bytes(data)
        (self.machine.store / "witness").write_bytes(self.witness if witness else b"")
        self.marks.path.write_text(self.paid)

    def number(self, at: int) -> int:
        return struct.unpack_from("Q", self.data, at)[0]

    def with_number(self, at: int, number: int) -> bytes:
        return self.data[:at] + struct.pack("Q", number) + self.data[at + 8 :]

    def with_flip(self, at: int, mask: int = 1) -> bytes:
        return self.data[:at] + bytes([self.data[at] ^ mask]) + self.data[at + 1 :]

    @property
    def metas(self) -> list[int]:
        """Where the two meta pages are, the older first."""
        return sorted([0, PAGE], key=lambda at: self.number(at + COMMIT))

    def attempt(self, *command) -> bytes | None:
        """The output, or None after a clear error."""
        result = self.machine(*command, status=None)
        if result.status == 0:
            return result.data
        assert result.status == 1, (command, result)
        assert any(word in result.err + result.out for word in ["damaged", "use a backup"]), result
        return None

    def refused(self, *options, readings=READINGS) -> set:
        """The readings that end in a clear error. All others have to be exact."""
        refused = set()
        for reading in readings:
            output = self.attempt(*reading, *options, "--json")
            found, sound = output and json.loads(output), self.sound[reading]
            if found and reading == ("list",):
                # A running session's place in a catalog that was made again is its last event.
                found, sound = ([each | {"cursor": ""} for each in rows] for rows in (found, sound))
            if found and reading == ("list",) and found != sound:
                by_id = {each["id"]: each for each in sound}
                assert {each["id"] for each in found} == set(by_id)
                assert all(each["status"] == "damaged" or each in sound for each in found)
                found = None
            if found is None:
                refused.add(reading)
            else:
                assert found == sound, reading
        return refused

    def pay(self, *options) -> bool:
        """Runs the job again, as a scheduler would. Nothing may ever be paid twice."""
        output = self.attempt("run", self.payer, "Pay.", "--id", "job", *options)
        assert self.marks.names in ([["a", "b"]] if output else [["a"], ["a", "b"]])
        assert output in (None, b"Done.\n")
        return output is not None

    def rescue(self) -> tuple[Path, str]:
        copy = self.machine.home / "copy"
        shutil.rmtree(copy, ignore_errors=True)
        result = self.machine("backup", copy, status=None)
        assert result.status in (0, 1), result
        return copy, result.err

    def examine(self) -> str:
        """Tries everything on the store as it is, and says how bad it was."""
        readings = OF_SESSIONS if self.is_large else READINGS
        refused = self.refused(readings=readings)
        if self.attempt("verify") is not None:
            assert not refused
            assert not self.refused(readings=READINGS[:3])
            outcome = "harmless"
        else:
            outcome = f"reported; {self.sessions_saved()} sessions saved"
        # LMDB does not show its list of free pages, so only a write meets damage there.
        paid = self.pay()
        later = self.refused(readings=[each for each in readings[1:] if "job" not in each])
        assert outcome == "harmless" or later <= refused, "a commit has spread the damage"
        if outcome == "harmless" and (later or not paid or self.attempt("verify") is None):
            return "reported after a write"
        return outcome

    def sessions_saved(self) -> int:
        """How many are exact in a copy. Each other is damaged there, or its loss was announced."""
        copy, report = self.rescue()
        if not (copy / "data.mdb").exists() or "latest commits may be missing" in report:
            assert report
            return 0
        listed = {each["id"] for each in self.machine.json("list", "--store", copy)}
        assert listed == set(SESSIONS) or "cannot be named" in report
        readings = [reading for reading in READINGS if reading[-1] in listed]
        lost = self.refused("--store", copy, readings=readings)
        assert not lost or self.attempt("verify", "--store", copy) is None
        return len(listed - {session for _, session in lost})


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    home = tmp_path_factory.mktemp("damage")
    with Machine(home) as machine, Gate(home / "gate") as gate:
        yield Scene(machine, gate, is_large=False)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    home = tmp_path_factory.mktemp("large")
    with Machine(home) as machine, Gate(home / "gate") as gate:
        yield Scene(machine, gate, is_large=True)


@pytest.fixture
def scene(made):
    made.put(made.data)
    return made


def test_a_sweep_of_flipped_bytes_and_truncations(scene):
    outcomes = Counter()
    pages = len(scene.data) // PAGE
    content = [at for at, byte in enumerate(scene.data) if byte]
    first = int(os.environ.get("PERDURE_FIRST_SEED", "0"))
    for seed in range(first, first + int(os.environ.get("PERDURE_SEEDS", "20"))):
        dice = random.Random(seed)
        kind = ["header", "anywhere", "content", "truncation"][seed % 4]
        at = {
            "header": (seed // 4 * 7919 % pages) * PAGE + dice.randrange(24),
            "content": dice.choice(content),
        }.get(kind, dice.randrange(len(scene.data)))
        mask = dice.choice([1 << dice.randrange(8), dice.randrange(1, 256)])
        data = scene.data[:at] if kind == "truncation" else scene.with_flip(at, mask)
        scene.put(data, witness=dice.random() < 0.7)
        print(f"seed {seed}: {kind} at {at}")
        outcomes[kind, scene.examine()] += 1

    print(f"{pages} pages:", *sorted(outcomes.items()), sep="\n")
    assert any(outcome != "harmless" for _, outcome in outcomes)


@pytest.mark.parametrize("size", [None, 0, 100, PAGE, 2 * PAGE])
def test_a_data_file_that_is_gone_or_emptied_never_becomes_a_new_store(scene, size):
    scene.put(scene.data[:size], witness=size is None)
    if size is None:
        (scene.machine.store / "data.mdb").unlink()

    assert not scene.pay()
    for command in [["list"], ["verify"], ["gc"]]:
        assert "data.mdb" in scene.machine(*command, status=1).err
    assert not (scene.rescue()[0] / "data.mdb").exists()


@pytest.mark.parametrize("witness", ["sound", "missing", "behind"])
@pytest.mark.parametrize("meta", [0, 1])
@pytest.mark.parametrize("change", [-2, -1, 1, 2])
def test_a_wrong_commit_number_does_not_take_back_the_start_of_a_call(scene, meta, change, witness):
    at = scene.metas[meta] + COMMIT
    scene.put(scene.with_number(at, scene.number(at) + change))
    if witness == "missing":
        (scene.machine.store / "witness").unlink()
    elif witness == "behind":
        (scene.machine.store / "witness").write_bytes(scene.earlier_witness)
    copy, report = scene.rescue()

    paid = scene.pay()

    # Either meta page has the start. A number that is too high is damage, and a copy mends it.
    assert paid or report
    assert paid or change > 0 or (meta, change) == (1, -1)
    scene.marks.path.write_text(scene.paid)
    assert scene.pay("--store", copy)


def test_the_witness_notices_a_step_back_from_any_other_commit(scene):
    assert scene.pay()
    data = bytearray(data_of(scene.machine))
    newer = max([0, PAGE], key=lambda at: struct.unpack_from("Q", data, at + COMMIT))
    struct.pack_into("Q", data, newer + COMMIT, 0)
    (scene.machine.store / "data.mdb").write_bytes(data)

    assert not scene.attempt("show", "job")
    assert "latest commits may be missing" in scene.rescue()[1]


@pytest.mark.parametrize("meta", [0, PAGE])
def test_a_backup_is_whole_by_either_meta_page(scene, meta):
    copy, _ = scene.rescue()
    data = bytearray((copy / "data.mdb").read_bytes())
    at = meta + COMMIT
    struct.pack_into("Q", data, at, struct.unpack_from("Q", data, at)[0] - 2)
    scene.put(data, witness=False)

    assert not scene.refused()
    assert scene.pay()


@pytest.mark.parametrize("byte", range(8))
def test_a_wrong_number_of_pages_stops_every_write(scene, byte):
    scene.put(scene.with_flip(scene.metas[1] + LAST_PAGE + byte, 64))

    assert not scene.pay()


@pytest.mark.parametrize("key", [b"h/job", b"s/job/e/", b"s/stopped/i/", b"l/", b"i/l/"])
def test_rows_that_a_page_hides_in_a_large_store_repeat_no_payment(large, key):
    """Each leaf that has such a key is made to end before it."""
    data = bytearray(large.data)
    for page in range(2 * PAGE, len(data), PAGE):
        number, _, flags, lower = struct.unpack_from("QHHH", data, page)
        is_leaf = (number, flags) == (page // PAGE, 2)
        for at in range(16, lower if is_leaf else 0, 2):
            if data.startswith(key, page + struct.unpack_from("H", data, page + at)[0] + 8):
                struct.pack_into("H", data, page + 12, at)
                break
    assert data != large.data
    large.put(data)

    assert large.examine().startswith("reported;")


@pytest.mark.parametrize("witness", [True, False])
def test_a_page_number_that_leads_to_an_earlier_state_is_damage(scene, witness):
    older, newer = scene.metas
    scene.put(scene.with_number(newer + ROOT, scene.number(older + ROOT)), witness)

    assert scene.refused() == set(READINGS)
    assert not scene.pay()


def test_an_older_data_file_is_taken_only_on_purpose(scene):
    assert scene.pay()
    (scene.machine.store / "data.mdb").write_bytes(scene.data)

    assert "remove the file `witness`" in scene.machine("list", status=1).err
    (scene.machine.store / "witness").unlink()
    assert not scene.refused()


def test_a_free_list_that_names_a_page_in_use_gives_no_wrong_result(scene):
    leaf = scene.number(scene.metas[1] + FREE_ROOT) * PAGE
    row = leaf + struct.unpack_from("H", scene.data, leaf + 16)[0]
    lowest = row + 24 + 8 * (scene.number(row + 16) - 1)
    scene.put(scene.with_number(lowest, scene.number(scene.metas[1] + ROOT)))

    assert not scene.refused()
    copy, _ = scene.rescue()
    scene.examine()

    assert not scene.refused("--store", copy)


@pytest.mark.parametrize(
    ("key", "harmed"), [(b"s/stopped/i/", "stopped"), (b"h/job", None), (b"format", None)]
)
def test_a_wrong_key_is_not_an_absent_record_and_the_copy_has_the_rest(scene, key, harmed):
    assert key in scene.data
    scene.put(scene.data.replace(key, key[:-1] + bytes([key[-1] ^ 1])))

    assert scene.refused() >= ({("show", harmed)} if harmed else set())
    assert "backup DIR" in scene.machine("verify", status=1).err
    copy, _ = scene.rescue()

    lost = {("list",), ("show", harmed), ("log", harmed)} if harmed else set()
    assert scene.refused("--store", copy) == lost
    assert scene.pay("--store", copy)
    if harmed:
        assert f"{harmed}: damaged" in scene.machine("verify", "--store", copy, status=1).out
        scene.machine("delete", harmed, "--store", copy)
    scene.machine("verify", "--store", copy)


def test_a_lost_root_leaves_nothing_to_rescue(scene):
    at = scene.number(scene.metas[1] + ROOT) * PAGE
    scene.put(scene.data[:at] + bytes(PAGE) + scene.data[at + PAGE :])

    assert scene.refused() == set(READINGS)
    copy, report = scene.rescue()

    assert "use a backup" in report
    assert list(copy.iterdir()) == []


@pytest.mark.parametrize("filling", [b"\0", b"\xff"])
def test_a_rescue_steps_around_the_pages_that_lmdb_cannot_read(scene, tmp_path, filling):
    agent = scene.agent("talker", [])
    with Machine(tmp_path) as machine:
        for number in range(40):
            machine("run", agent, noise(300, number).hex(), "--id", f"s{number:02}")
        logs = {each["id"]: machine.json("log", each["id"]) for each in machine.json("list")}
        machine("gc")
        data = bytearray(data_of(machine))
        for key in [b"s/s10/w", b"s/s29/w"]:
            page = data.index(key) // PAGE * PAGE
            data[page : page + PAGE] = filling * PAGE
        (machine.store / "data.mdb").write_bytes(data)

        advice = machine("verify", status=1).err
        assert ("perdure backup" in advice, "perdure verify" in advice) == (True, False)
        machine("backup", tmp_path / "copy", status=1)

        saved = {}
        for session in logs:
            result = machine("log", session, "--json", "--store", tmp_path / "copy", status=None)
            assert result.status in (0, 1)
            if result.status == 0:
                saved[session] = json.loads(result.out)
        assert saved.items() <= logs.items()
        assert len(saved) >= 15
        assert any("s10" < session < "s29" for session in saved)
        assert any(session > "s29" for session in saved)


def test_a_subagent_of_which_no_record_is_left_is_not_started_anew(tmp_path, model, marks, gate):
    model.replies(call("child", task="Pay."), call("mark", name="a"))
    with Machine(tmp_path / "here", model.settings) as machine:
        machine.agent("child.toml", tools={"mark": marks.tool(after=gate)})
        machine.start(machine.agent(tools={"child": {"agent": "child.toml"}}), "Go.").crash_at(gate)
        [child] = [each["id"] for each in machine.show()["children"]]
        data = data_of(machine).replace(f"/{child}".encode(), f"/{child[:-1]}~".encode())
        (machine.store / "data.mdb").write_bytes(data)
        copy = tmp_path / "copy"

        machine("backup", copy, status=1)

        assert f"{child} is damaged" in machine.resume("--store", copy, status=1).err
        assert f"{child}: damaged" in machine("verify", "--store", copy, status=1).out
    assert marks.names == ["a"]


def test_a_head_is_made_again_with_its_inbox(scene):
    scene.put(scene.data.replace(b"h/stopped", b"h/stoppee"))

    copy, _ = scene.rescue()

    assert not scene.refused("--store", copy)
    assert scene.machine.json("show", "stopped", "--store", copy)["status"] == "cancelled"


def test_a_session_without_its_head_and_last_events_can_only_be_forked(scene):
    last = scene.machine.json("log", "counter")[-1]["seq"]
    end = b"s/counter/e/" + struct.pack(">Q", last)
    scene.put(scene.data.replace(b"h/counter", b"h/countes").replace(end, end[:-1] + b"\xff"))

    copy, _ = scene.rescue()

    assert (
        "last good point is turn 12"
        in scene.machine("show", "counter", "--store", copy, status=1).err
    )
    fork = scene.machine.json("fork", "counter", "--turn", 12, "--store", copy)
    assert (fork["variables"], fork["trusted"]) == ({"n": 11}, False)
    # A new key has the fork's earlier calls read again, but none of the parent's later ones.
    agent = scene.agent("keyed", [], key=["name"])
    scene.machine("fork", "counter", "--turn", 12, "--store", copy, "--agent", agent)


def test_a_wrong_entry_in_the_catalog_is_reported_and_the_logs_stand_in(scene):
    scene.put(re.sub(rb"(?s)(c/p/done/.{32})counter", rb"\1countes", scene.data))

    assert not scene.refused()
    assert scene.attempt("verify") is None
    copy, _ = scene.rescue()

    assert not scene.refused("--store", copy)


@pytest.mark.parametrize("size", [0, 3 * PAGE])
def test_a_file_that_is_cut_short_under_a_run_stops_it_before_its_next_call(
    tmp_path, model, marks, gate, size
):
    model.replies(call("mark", name="a") + call("mark", name="b"))
    with Machine(tmp_path / "here", model.settings) as machine:
        running = machine.start(machine.agent(tools={"mark": marks.tool(after=gate)}), "Go.")
        gate.wait()

        os.truncate(machine.store / "data.mdb", size)
        gate.open()

        assert "data.mdb is" in running.finish(status=1).err
    assert marks.names == ["a"]
