"""Each way to build Perdure runs an agent, is killed and resumes, far from the checkout.

Each build has the place of build/release in a copy of its own, so that ccache has nearly all of it.
"""

import re
import shutil
import sys
from pathlib import Path

import pytest
from commands import ROOT, check_payer, run

from harness import Gate, Machine, Marks, ScriptedModel, call
from harness.machine import BINARY

RELEASE = ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CXX_FLAGS_RELEASE=-O2"]


@pytest.fixture
def source(tmp_path) -> Path:
    """A new repository that holds the checkout's files as they are, committed or not."""
    copy = tmp_path / "source"
    for name in run("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, copy / name)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Copy"]):
        run("git", *words, cwd=copy)
    return copy


def check_command(program: Path):
    here = Path.cwd()
    marks = Marks(here / "marks")
    with (
        ScriptedModel() as model,
        Gate(here / "gate") as gate,
        Machine(here / "home", model.settings) as machine,
    ):
        machine.binary = program
        agent = machine.agent(tools={"mark": marks.tool(after=gate, check=marks.check)})
        model.replies(call("mark", name="a"), "Done.")
        machine.start(agent, "Go.").crash_at(gate)

        assert (machine.resume().out, marks.names) == ("Done.\n", ["a"])


def check_consumer(prefix: Path):
    example = shutil.copytree(ROOT / "examples/cpp", "example")
    run("cmake", "-S", example, "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    check_payer("build/payer", f"{example}/agent.toml")


def test_the_librarys_deb(tmp_path):
    run("cpack", "--config", BINARY.with_name("CPackConfig.cmake"))
    [deb] = tmp_path.glob("libperdure-dev_*.deb")
    run("dpkg-deb", "-x", deb, "root")

    check_consumer(tmp_path / "root/usr")
    run("dpkg-query", "--status", *run("dpkg-deb", "--field", deb, "Depends").strip().split(", "))


def test_an_install_that_was_moved(tmp_path):
    run("cmake", "--install", BINARY.parent, "--prefix", "first")
    prefix = Path("first").rename(tmp_path / "second")

    check_consumer(prefix)
    check_command(prefix / "bin/perdure")


def test_fetch_content(source, tmp_path):
    example = shutil.copytree(ROOT / "examples/cpp", tmp_path / "project/example")
    example.with_name("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(consumer LANGUAGES CXX)
        include(FetchContent)
        FetchContent_Declare(perdure GIT_REPOSITORY file://{source} GIT_TAG origin/HEAD
          SOURCE_DIR {tmp_path}/fetched BINARY_DIR {tmp_path}/fetched/build/release
          PATCH_COMMAND mkdir -p build/release)
        FetchContent_MakeAvailable(perdure)
        add_subdirectory(example)
    """)
    # Unlike Ninja, make compiles in BINARY_DIR, which gives ccache the paths that it knows.
    launcher = "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"
    run("cmake", "-S", "project", "-B", "build", "-G", "Unix Makefiles", launcher, *RELEASE)
    run("cmake", "--build", "build")

    check_payer("build/example/payer", example / "agent.toml")
    assert not (tmp_path / "fetched/build/release/perdure").exists()


def test_pip_from_git(source):
    run(sys.executable, "-m", "venv", "venv")
    venv = Path("venv/bin").absolute()
    run(venv / "pip", "install", f"git+file://{source}")
    shutil.rmtree(source)

    example = shutil.copytree(ROOT / "examples/python", "example")
    check_payer(venv / "python", f"{example}/payer.py")
    check_command(venv / "perdure")
    Path("typed.py").write_text("import perdure\nperdure.Client().show('job').turn + ''\n")
    mypy = [sys.executable, "-m", "mypy", "--python-executable", venv / "python", "typed.py"]
    assert 'for + ("int" and "str")' in run(*mypy, status=1)


def test_a_build_names_all_the_packages_that_it_lacks():
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "ICU")]

    complaint = run("cmake", "-S", ROOT, "-B", "build", *hidden, status=1)

    assert "apt-get install libfmt-dev libicu-dev" in complaint


def test_a_build_refuses_lmdb_1(tmp_path):
    header = Path("/usr/include/lmdb.h").read_text()
    for part, number in {"MAJOR": 1, "MINOR": 0, "PATCH": 2}.items():
        header = re.sub(rf"(#define MDB_VERSION_{part}\s+)\d+", rf"\g<1>{number}", header)
    Path("include").mkdir()
    Path("include/lmdb.h").write_text(header)

    complaint = run("cmake", "-S", ROOT, "-B", "build", f"-DCMAKE_PREFIX_PATH={tmp_path}", status=1)

    assert "cannot use LMDB 1.0.2" in complaint
