"""Each way to get Perdure runs an agent, is killed and resumes, far from the checkout.

Each build has the place of build/release in a copy of its own, so that ccache, with a base_dir that
holds the checkout, has nearly all of it.
"""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import Gate, Machine, Marks, ScriptedModel, call
from harness.machine import BINARY

ROOT = Path(__file__).parents[2]
RELEASE = ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CXX_FLAGS_RELEASE=-O2"]


def run(*command, status: int = 0, **options) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == status, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout + result.stderr


@pytest.fixture(autouse=True)
def outside(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("PERDURE_", "PYTHON"))]:
        monkeypatch.delenv(name)
    for name in ("TMPDIR", "CCACHE_BASEDIR", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("CXX", os.environ.get("CXX", "c++"))  # As CMake chooses, and not pip.
    monkeypatch.setenv("SKBUILD_BUILD_DIR", "build/release")
    monkeypatch.setenv("CMAKE_BUILD_PARALLEL_LEVEL", str(os.cpu_count()))
    monkeypatch.chdir(tmp_path)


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


@pytest.fixture(scope="module")
def debs(tmp_path_factory) -> dict[str, Path]:
    folder = tmp_path_factory.mktemp("debs")
    run("cpack", "--config", BINARY.with_name("CPackConfig.cmake"), "-B", folder, cwd=folder)
    return {file.name.partition("_")[0]: file for file in folder.glob("*.deb")}


def new_venv() -> Path:
    run(sys.executable, "-m", "venv", "venv")
    return Path("venv/bin").absolute()


def check_command(program: Path):
    here = Path.cwd()
    marks = Marks(here / "marks")
    with (
        ScriptedModel() as model,
        Gate(here / "gate") as gate,
        Machine(here / "home", model.settings) as machine,
    ):
        machine.binary = program
        agent = machine.agent(tools={"mark": marks.tool(after=gate)})
        model.replies(call("mark", name="a"), "Done.")
        machine.start(agent, "Go.").crash_at(gate)

        assert (machine.resume().out, marks.names) == ("Done.\n", ["a"])


def check_payer(*command):
    assert run(*command, "--crash", status=-signal.SIGKILL) == "paid 17\n"
    assert run(*command) == "paid 18\nInvoices 17 and 18 are paid.\n"


def check_python(venv: Path):
    example = shutil.copytree(ROOT / "examples/python", "example")
    check_payer(venv / "python", f"{example}/payer.py")
    check_command(venv / "perdure")


def check_consumer(prefix: Path):
    example = shutil.copytree(ROOT / "examples/cpp", "example")
    run("cmake", "-S", example, "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    check_payer("build/payer", f"{example}/agent.toml")


def dependencies_of(deb: Path) -> set[str]:
    return {each.split()[0] for each in run("dpkg-deb", "--field", deb, "Depends").split(",")}


def test_the_programs_deb(debs, tmp_path):
    run("dpkg-deb", "-x", debs["perdure"], "root")

    check_command(tmp_path / "root/usr/bin/perdure")
    assert {"liblmdb0", "libstdc++6", "libzstd1", "tzdata"} <= dependencies_of(debs["perdure"])


def test_the_librarys_deb(debs, tmp_path):
    run("dpkg-deb", "-x", debs["libperdure-dev"], "root")

    check_consumer(tmp_path / "root/usr")
    run("dpkg-query", "--status", *dependencies_of(debs["libperdure-dev"]))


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


def test_the_wheel(source, tmp_path):
    venv = new_venv()
    run(venv / "pip", "wheel", "--no-deps", source)
    shutil.rmtree(source)
    [wheel] = tmp_path.glob("perdure-*-py3-none-linux_*.whl")
    run(venv / "pip", "install", wheel)

    check_python(venv)
    [advice] = venv.parent.glob("lib/*/site-packages/perdure_binary/libraries.txt")
    assert " liblmdb0 " in advice.read_text()
    Path("typed.py").write_text("import perdure\nperdure.Client().show('job').turn + ''\n")
    mypy = [sys.executable, "-m", "mypy", "--python-executable", venv / "python", "typed.py"]
    assert 'for + ("int" and "str")' in run(*mypy, status=1)


def test_pip_from_git(source):
    venv = new_venv()
    run(venv / "pip", "install", f"git+file://{source}")
    shutil.rmtree(source)

    check_python(venv)


def test_a_build_names_all_the_packages_that_it_lacks():
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "ICU")]

    complaint = run("cmake", "-S", ROOT, "-B", "build", *hidden, status=1)

    assert "apt-get install libfmt-dev libicu-dev" in complaint
