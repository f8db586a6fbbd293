"""MindSpore programs, run by `ms-run` and compared with their recorded results."""

import subprocess
from pathlib import Path

import pytest

import sporec as ms
from programs.check import MS_RUN, differences

PROGRAMS = sorted((Path(__file__).parent / "conformance").glob("*.py"))
DRIVER = """
import runpy, sys
import mindspore as ms
import numpy as np

set_context = ms.set_context
forced = {"mode": getattr(ms, sys.argv[3]), "device_target": sys.argv[4]}
ms.set_context = ms.context.set_context = lambda **settings: set_context(**settings | forced)
ms.set_context()
np.savez(sys.argv[2], **runpy.run_path(sys.argv[1])["run"]())
"""


@pytest.mark.parametrize("mode", ["GRAPH_MODE", "PYNATIVE_MODE"])
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_program_gives_its_recorded_results(program, mode, tmp_path):
    driver, results = tmp_path / "driver.py", tmp_path / "results.npz"
    driver.write_text(DRIVER)
    device = ms.get_context("device_target")
    subprocess.run([MS_RUN, driver, program, results, mode, device], check=True)
    assert list(differences(results, program.with_suffix(".npz"))) == []
