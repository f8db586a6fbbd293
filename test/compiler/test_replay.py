"""The text of any stage is complete: `ms-opt` takes it to the code that the compiler made."""

import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from compiler.programs import compile_function, gradients
from sporec_dialects import ops

MS_OPT = Path(sysconfig.get_path("scripts")) / "ms-opt"
STAGES = ["ms", "simplified", "fused", "cpu"]


def training_step(x, filter_, weight):
    hidden = ops.Relu()(ops.Conv((1, 1), (1, 1), (1, 1), (1, 1), 1)(x, filter_))
    pooled = ops.MaxPool((2, 2), (1, 1), (0, 0), (0, 0), (2, 2))(hidden)
    loss = ops.Tanh()(ops.MatMul(0, 3)(pooled, weight)).sum([0, 1])
    d_filter, d_weight = gradients(loss, loss.like(1), filter_, weight)
    return [loss, filter_ - d_filter * 0.1, weight - d_weight * 0.1]


@pytest.fixture(scope="module")
def compiled():
    arrays = [np.empty(shape, np.float32) for shape in ((2, 6, 6, 3), (3, 3, 3, 8), (3, 3, 8, 10))]
    roles = {"parameters": {1: "filter", 2: "weight"}, "updates": {1: 1, 2: 2}}
    return compile_function(training_step, arrays, **roles)


def ms_opt(text, *options):
    process = subprocess.run(
        [MS_OPT, *options], input=text, capture_output=True, text=True, check=False
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


def test_the_stages_differ(compiled):
    assert list(compiled.stages) == STAGES
    assert len({compiled.ir(stage) for stage in STAGES}) == len(STAGES)


@pytest.mark.parametrize("stage", STAGES)
def test_replay_gives_the_last_stage(compiled, stage):
    with_locations = ["--mlir-print-debuginfo", "--mlir-print-local-scope"]
    assert ms_opt(compiled.ir(stage), "--ms-to-cpu", *with_locations) == compiled.ir("cpu").strip()


@pytest.mark.parametrize("stage", STAGES)
def test_replay_gives_the_same_assembly(compiled, stage):
    replayed = ms_opt(compiled.ir(stage), "--ms-to-cpu", "--emit-assembly")
    assert replayed == compiled.assembly().strip()
