"""The bundle for a machine with a card, here run on the simulator."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from programs.check import MS_RUN

BUNDLE = Path(__file__).parents[2] / "benchmarks/gpu/bundle.py"
CASE = "time/memory/add"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "gpu.pyz"
    only = f"running/rows,{CASE}"
    subprocess.run([MS_RUN, BUNDLE, path, "--simulated", "--only", only, "--jobs=1"], check=True)
    return path


def run(path, *arguments):
    report = path.with_suffix(".json")
    command = [sys.executable, path, "--json", report, *arguments]
    variables = os.environ | {"SPOREC_SIMULATE": "1"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    return done, json.loads(report.read_text())


def test_it_passes_and_gives_no_time_as_a_cards(bundle):
    done, report = run(bundle)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (report["card"], [*report["checks"]]) == ("the simulator", ["running/rows sm_90"])
    assert np.isnan(report["timings"][CASE]["ms"]["sm_90"])


def test_one_wrong_expectation_fails_only_its_case(bundle, tmp_path):
    with zipfile.ZipFile(bundle) as file:
        members = {name: file.read(name) for name in file.namelist()}
    name = "blobs/" + json.loads(members["cases.json"])[-1]["expected"][0]["sample"]
    values = np.frombuffer(members[name], np.float32).copy()
    values[7] += 1e-3
    with zipfile.ZipFile(wrong := tmp_path / "wrong.pyz", "w") as file:
        for each, data in (members | {name: values.tobytes()}).items():
            file.writestr(each, data)
    done, report = run(wrong)
    assert (done.returncode, report["failed"]) == (1, [CASE])
    assert "1 of 3072 samples wrong" in done.stdout
