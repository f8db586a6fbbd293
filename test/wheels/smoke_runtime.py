"""Runs one model through an installed wheel's runtime, from Python and from C.

The kernel is written in C, so this needs no sporec compiler, and suits either architecture.
"""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import sporec_runtime
from sporec_runtime.plan import Buffer, Kernel, Launch, Plan, Space, TensorSpec

RUN_MODEL = Path(__file__).resolve().parents[2] / "examples/c/run_model.c"
SQUARE = b"""
void square(int **buffers, long begin, long end, void *scratch) {
  for (long i = begin; i < end; ++i) buffers[1][i] = buffers[0][i] * buffers[0][i];
}
"""


def save_model(path, size):
    code = path.with_suffix(".o")
    subprocess.run(["cc", "-xc", "-", "-c", "-fPIC", "-o", code], input=SQUARE, check=True)
    subprocess.run(["objcopy", "-R.data", "-R.bss", code], check=True)  # empty, but writable
    vector = TensorSpec((size,), "int32")
    plan = Plan(
        architecture=sporec_runtime.host_architecture(),
        features=(),
        kernels=(Kernel("square", code.read_bytes(), size, 0),),
        arguments=(vector,),
        parameters=(),
        updated=(),
        results=(vector,),
        constants=(),
        arena_bytes=0,
        prepared_bytes=0,
        setup=(),
        tasks=(Launch(0, (Buffer(Space.ARGUMENT, 0), Buffer(Space.RESULT, 0)), "square.c:1"),),
    )
    sporec_runtime.save(path, plan, {}, 0)


def run_from_c(model, x):
    program, given, result = (model.with_name(name) for name in ("run_model", "x.bin", "y.bin"))
    flags = subprocess.check_output([sys.executable, "-m", "sporec_runtime", "--cflags", "--libs"])
    subprocess.run(["cc", RUN_MODEL, *shlex.split(flags.decode()), "-o", program], check=True)
    x.tofile(given)
    subprocess.run([program, model, given, result], check=True)
    return np.fromfile(result, x.dtype)


def main():
    assert Path(sporec_runtime.__file__).is_relative_to(sys.prefix), "this is no installed wheel"
    x = np.arange(1000, dtype=np.int32)
    with tempfile.TemporaryDirectory() as folder:
        save_model(model := Path(folder, "square.spx"), x.size)
        np.testing.assert_array_equal(sporec_runtime.load(model)(x), x * x)
        np.testing.assert_array_equal(run_from_c(model, x), x * x)
    print("The runtime works, from Python and from C.")


if __name__ == "__main__":
    main()
