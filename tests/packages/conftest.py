import os

import pytest


@pytest.fixture(autouse=True)
def outside(tmp_path, monkeypatch):
    """Nothing leads a test's programs back to the checkout."""
    for name in [name for name in os.environ if name.startswith(("PERDURE_", "PYTHON"))]:
        monkeypatch.delenv(name)
    for name in ("TMPDIR", "CCACHE_BASEDIR", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("CXX", os.environ.get("CXX", "c++"))  # As CMake chooses, and not pip.
    monkeypatch.setenv("SKBUILD_BUILD_DIR", "build/release")
    monkeypatch.setenv("CMAKE_BUILD_PARALLEL_LEVEL", str(os.cpu_count()))
    monkeypatch.chdir(tmp_path)
