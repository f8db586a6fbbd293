"""Runs each file under test/lit as a pytest case."""

import subprocess
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parent / "lit"
LIT = Path(sysconfig.get_path("scripts")) / "lit"


@pytest.mark.parametrize("name", sorted(str(p.relative_to(ROOT)) for p in ROOT.rglob("*.mlir")))
def test_lit(name, tmp_path):
    command = [LIT, "--verbose", f"--param=output={tmp_path}", ROOT / name]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode != 0 or f"PASS: sporec :: {name}" not in process.stdout:
        pytest.fail(process.stdout + process.stderr, pytrace=False)
