"""MindSpore programs, run by `ms-run` and compared with their recorded results."""

import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

PROGRAMS = sorted((Path(__file__).parent / "conformance").glob("*.py"))
DRIVER = """
import runpy, sys
import mindspore as ms
import numpy as np

set_context, forced = ms.set_context, getattr(ms, sys.argv[3])
ms.set_context = lambda **settings: set_context(**settings | {"mode": forced})
np.savez(sys.argv[2], **runpy.run_path(sys.argv[1])["run"]())
"""


@pytest.mark.parametrize("mode", ["GRAPH_MODE", "PYNATIVE_MODE"])
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_program_gives_its_recorded_results(program, mode, tmp_path):
    driver, results = tmp_path / "driver.py", tmp_path / "results.npz"
    driver.write_text(DRIVER)
    ms_run = Path(sysconfig.get_path("scripts")) / "ms-run"
    subprocess.run([ms_run, driver, program, results, mode], check=True)
    with np.load(results) as got, np.load(program.with_suffix(".npz")) as recorded:
        assert set(got) == set(recorded)
        for key, want in recorded.items():
            if want.dtype.kind != "f":
                np.testing.assert_array_equal(got[key], want, err_msg=key, strict=True)
                continue
            rtol = 1e-2 if want.dtype == np.float16 else 1e-3
            scale = max(np.abs(want[np.isfinite(want)]).max(initial=0), 0.1)
            np.testing.assert_allclose(
                got[key], want, rtol=rtol, atol=rtol * scale / 10, err_msg=key, strict=True
            )
