"""The manual's lines that encrypt a bundle."""

import re
import subprocess
from pathlib import Path

from harness.workspaces import tree, work

MANUAL = (Path(__file__).parents[3] / "docs/guides/moving.md").read_text()


def run_line(machine, line: str):
    env = machine.env | {"PATH": f"{machine.binary.parent}:{machine.env['PATH']}"}
    subprocess.run(["bash", "-o", "pipefail", "-c", line], cwd=machine.home, env=env, check=True)


def test_a_bundle_passes_through_age_as_the_manual_shows(perdure, elsewhere, model):
    keygen, encrypt, decrypt = re.findall(r"^(?:age\b|perdure .*\| age).*", MANUAL, re.MULTILINE)
    work(perdure, model, "echo paid > ledger")
    perdure("fork", "job", "--turn", 2, "--id", "march")

    run_line(elsewhere, keygen)
    (elsewhere.home / "key.pub").rename(perdure.home / "key.pub")
    run_line(perdure, encrypt)
    sealed = (perdure.home / "march.age").rename(elsewhere.home / "march.age")
    elsewhere("import", sealed, status=2)
    run_line(elsewhere, decrypt)

    assert tree(elsewhere.home / "office") == {"ledger": ("file", b"paid\n")}
    assert perdure.json("show", "march")["status"] == "moved"
