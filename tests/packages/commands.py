"""What the tests of each kind of package share."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run(*command, status: int = 0, **options) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == status, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout + result.stderr


def check_payer(*command, killed: int = -9):
    """Takes one of the examples that pay two invoices, and its status after SIGKILL."""
    assert run(*command, "--crash", status=killed) == "paid 17\n"
    assert run(*command) == "paid 18\nInvoices 17 and 18 are paid.\n"
