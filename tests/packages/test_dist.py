"""The files of `./dev dist`, in a root with glibc 2.28 and little else, on an x86-64."""

import re
import shlex
import shutil
import signal
import sys
import zipfile
from pathlib import Path

import pytest
from commands import ROOT, check_payer, run

from harness import Gate, Machine, Marks, ScriptedModel, call
from harness.memory import add, found
from harness.stores.postgres import Cluster
from harness.tls import Certificate

DIST = ROOT / "build/dist"
EXTRAS = ROOT / "build/bare-root"
GLIBC = r"(ld-linux-[\w-]+|lib(c|dl|m|nss_files|pthread|resolv|rt|util))\.so\.\d"
LAYOUTS = {
    "Debian": "/etc/ssl/certs/ca-certificates.crt",
    "Fedora": "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "Alpine": "/etc/ssl/cert.pem",
}


def only(pattern: str) -> Path:
    [file] = DIST.glob(pattern)
    return file


def sysroot(processor: str) -> Path:
    return ROOT / f"build/dist-work/{processor}/compiler/{processor}-conda-linux-gnu/sysroot"


def unpack(processor: str) -> Path:
    """Unpacks the archive here, and returns its folder."""
    archive = only(f"perdure-*-linux-{processor}.tar.gz")
    run("tar", "xf", archive)
    return Path(archive.name.removesuffix(".tar.gz")).absolute()


def script(path: Path, *command) -> Path:
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)
    return path


class BareRoot:
    """Beside glibc it holds the test's folder, one name for loopback, and BusyBox for the tools."""

    def __init__(self, folder: Path):
        self.folder = folder
        libraries = (sysroot("x86_64") / "lib64").iterdir()
        self.files = {f"/lib64/{f.name}": f for f in libraries if re.fullmatch(GLIBC, f.name)}
        self.files |= dict.fromkeys(["/bin/sh", "/bin/grep"], EXTRAS / "busybox/bin/busybox")
        self.write("/etc/nsswitch.conf", "hosts: files\n")
        self.write("/etc/hosts", "127.0.0.1 loopback.test\n")

    def write(self, place: str, text: str):
        self.files[place] = self.folder / Path(place).name
        self.files[place].write_text(text)

    def command(self, *words) -> list:
        """Killing it sends SIGKILL to the program inside."""
        binds = [word for place, file in self.files.items() for word in ("--ro-bind", file, place)]
        kernel = ["--bind", "/proc", "/proc", "--dev", "/dev", "--die-with-parent"]
        own = ["--dir", "/tmp", "--bind", self.folder, self.folder, "--setenv", "PATH", "/bin"]
        return ["bwrap", *kernel, *own, *binds, *words]

    def wrap(self, program: Path) -> Path:
        return script(self.folder / "in-root", *self.command(program))


@pytest.fixture
def root(tmp_path):
    return BareRoot(tmp_path)


@pytest.fixture
def certificate(tmp_path):
    return Certificate(tmp_path / "ca")


@pytest.fixture
def model(certificate):
    server = ScriptedModel()
    server.secure = server.settings | {"base_url": f"{certificate.serve(server)}/v1"}
    with server:
        yield server


@pytest.fixture
def machine(tmp_path, model):
    by_name = model.secure["base_url"].replace("127.0.0.1", "loopback.test")
    with Machine(tmp_path / "home", model.secure | {"base_url": by_name}) as made:
        yield made


@pytest.fixture
def marks(tmp_path):
    return Marks(tmp_path / "marks")


def check_kill_and_resume(machine: Machine, model: ScriptedModel, marks: Marks):
    with Gate(machine.home / "gate") as gate:
        agent = machine.agent(tools={"mark": marks.tool(after=gate, check=marks.check)})
        model.replies(call("mark", name="a"), "Done.")
        machine.start(agent, "Go.").crash_at(gate)
        assert machine.show()["status"] == "interrupted"

        assert (machine.resume().out, marks.names) == ("Done.\n", ["a"])
        assert model.requests[-1].results == ["found the mark"]


@pytest.mark.parametrize("place", LAYOUTS.values(), ids=LAYOUTS)
def test_the_archive_runs_an_agent_over_https(root, machine, model, marks, certificate, place):
    root.files[place] = certificate.file
    machine.binary = root.wrap(unpack("x86_64") / "bin/perdure")

    check_kill_and_resume(machine, model, marks)


def test_the_archive_runs_an_agent_on_postgres_over_tls(root, machine, model, marks, certificate):
    root.files[LAYOUTS["Fedora"]] = certificate.file
    machine.binary = root.wrap(unpack("x86_64") / "bin/perdure")
    with Cluster() as cluster:
        certificate.serve_database(cluster)
        url = cluster.new_database().url_at("loopback.test", cluster.port)
        machine.env["PERDURE_STORE"] = f"{url}?sslrootcert=system&channel_binding=require"

        check_kill_and_resume(machine, model, marks)


def test_the_settings_of_the_machines_openssl_do_not_stop_it(root, machine, model, certificate):
    root.files[LAYOUTS["Debian"]] = certificate.file
    settings = "openssl_conf = a\n[a]\nalg_section = b\n[b]\ndefault_properties = fips=yes\n"
    root.write("/usr/lib/ssl/openssl.cnf", settings)
    machine.binary = root.wrap(unpack("x86_64") / "bin/perdure")
    model.replies("OK")

    assert "it replies" in machine("check", machine.agent()).out


def test_it_knows_time_zones_and_words_without_the_machines_data(root, machine, marks):
    machine.binary = root.wrap(unpack("x86_64") / "bin/perdure")
    schedule = {"cron": "0 12 15 1,7 *", "timezone": "Australia/Adelaide"}
    steps = [{"id": "tick", "tool": "mark"}]
    workflow = machine.workflow(tools={"mark": marks.tool()}, steps=steps, schedules=[schedule])
    texts = {
        "zh": "我们明天去北京开会",
        "th": "ฉันชอบกินข้าวผัด",
        "de": "Die STRASSE",
        "en": "\N{FULLWIDTH LATIN CAPITAL LETTER R}unning",
    }
    add(machine, *({"id": name, "text": text} for name, text in texts.items()))

    firings = machine("check", workflow).out

    assert "-01-15T12:00:00+10:30" in firings
    assert "-07-15T12:00:00+09:30" in firings
    hits = [found(machine, word) for word in ["北京", "ข้าว", "straße", "runs"]]
    assert hits == [[name] for name in texts]


def test_the_wheel_installs_where_there_is_no_compiler(root, machine, model, marks, certificate):
    wheel = only("perdure-*-py3-none-manylinux_2_28_x86_64.whl")
    platforms = [f"--platform=manylinux{tag}_x86_64" for tag in ("_2_28", "_2_17", "2014")]
    fitting = ["--only-binary=:all:", "--python-version=3.11", *platforms]
    run(sys.executable, "-m", "pip", "download", *fitting, "--dest=wheels", wheel)
    root.files |= {str(EXTRAS / "python"): EXTRAS / "python", LAYOUTS["Alpine"]: certificate.file}
    venv = Path("venv/bin").absolute()

    run(*root.command(EXTRAS / "python/bin/python", "-m", "venv", "venv"))
    offline = ["--no-index", "--find-links=wheels"]
    run(*root.command(venv / "pip", "install", *offline, f"wheels/{wheel.name}"))

    machine.binary = root.wrap(venv / "perdure")
    check_kill_and_resume(machine, model, marks)
    example = shutil.copytree(ROOT / "examples/python", "example")
    check_payer(*root.command(venv / "python", f"{example}/payer.py"), killed=128 + signal.SIGKILL)


def test_a_killed_session_finishes_on_aarch64_and_comes_back(tmp_path, model, marks, certificate):
    emulator = [EXTRAS / "qemu/bin/qemu-execve-aarch64", "-L", sysroot("aarch64")]
    with (
        Machine(tmp_path / "intel", model.secure) as intel,
        Machine(tmp_path / "arm") as arm,
        Gate(tmp_path / "gate") as gate,
    ):
        intel.binary = unpack("x86_64") / "bin/perdure"
        arm.binary = script(tmp_path / "emulated", *emulator, unpack("aarch64") / "bin/perdure")
        intel.env["SSL_CERT_FILE"] = arm.env["SSL_CERT_FILE"] = str(certificate.file)
        tool = marks.tool(after=f'{gate}; echo "$a" >>notes', check=marks.check)
        model.replies(call("mark", name="a"), call("mark", name="b"), "Done.", "Back.")
        agent = intel.agent(tools={"mark": tool})
        intel.start(agent, "Go.", "--workspace", tmp_path / "first").crash_at(gate)

        arm("import", intel.export("--move"), "--trust", "--workspace", tmp_path / "second")
        assert arm.resume().out == "Done.\n"
        log = arm.json("log", "job")
        intel("import", arm.export("--move"), "--trust", "--workspace", tmp_path / "third")
        intel("send", "job", "Where are you?")

        assert intel.resume().out == "Back.\n"
        assert marks.names == ["a", "b"]
        assert model.requests[-1].results[0] == "found the mark"
        assert '"b"' in (tmp_path / "third/notes").read_text()
        assert intel.json("log", "job")[: len(log)] == log
        intel("verify")


@pytest.mark.parametrize(("processor", "debian"), [("x86_64", "amd64"), ("aarch64", "arm64")])
def test_each_file_holds_the_same_program_with_its_notices(processor, debian):
    folder = unpack(processor)
    deb = only(f"perdure_*_{debian}.deb")
    run("dpkg-deb", "--extract", deb, "deb")
    wheel = zipfile.Path(only(f"perdure-*_{processor}.whl"), "perdure_binary/")

    for name in ["bin/perdure", "share/doc/perdure/third-party-notices.txt"]:
        content = (folder / name).read_bytes()
        assert Path("deb/usr", name).read_bytes() == content
        assert (wheel / Path(name).name).read_bytes() == content
    notices = set(re.findall(r"^======== (\S+)", content.decode(), re.MULTILINE))
    assert {"curl", "libicu", "liblmdb", "libssl", "postgresql-15", "Apache-2.0"} <= notices
    assert b"Nara Institute" in content  # The makers of one of ICU's dictionaries.
    assert run("dpkg-deb", "--field", deb, "Depends") == "libc6 (>= 2.28)\n"
    run("sha256sum", "--check", "SHA256SUMS", cwd=DIST)


@pytest.mark.parametrize("processor", ["x86_64", "aarch64"])
def test_the_program_asks_for_nothing_but_glibc_2_28(processor):
    program = unpack(processor) / "bin/perdure"
    headers = run("readelf", "--dynamic", "--version-info", program)

    libraries = re.findall(r"Shared library: \[(.*)\]", headers)
    assert libraries
    assert [name for name in libraries if not re.fullmatch(GLIBC, name)] == []
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 28
    assert not re.search("RPATH|RUNPATH", headers)
    assert program.read_bytes().count(bytes(ROOT / "build")) == 0
