"""Builds small functions of `ms` ops, compiles them and runs them."""

import dataclasses

import numpy as np

import sporec_passes
import sporec_runtime
from sporec._devices import chosen
from sporec_dialects import Function, Node, TensorType, Value, new_context, ops, write_function
from sporec_dialects.mlir import ir

HOST = sporec_passes.Target.for_cpu(
    sporec_runtime.host_architecture(),
    sporec_runtime.host_features(),
    sporec_runtime.thread_count(),
)
# LLVM splits vectors that are wider than the host's, so these schedules run anywhere.
SCHEDULES = {
    "avx2": dataclasses.replace(HOST, vector_bytes=32, registers=16),
    "avx512": dataclasses.replace(HOST, vector_bytes=64, registers=32),
}


def unfolded(op, *operands):
    """The results of the op itself, where calling it might give something simpler."""
    return Node(op, operands, op.result_types(*(x.type for x in operands))).results


def gradients(y, dy, *variables):
    return unfolded(ops.Grad(1), y, dy, *variables)


def compile_function(build, arrays, target=HOST, **roles):
    """Compiles `build`, which takes a value for each array and returns a sequence of values.

    Where the context has a device, as under `--gpu`, that takes the place of any CPU.
    """
    with new_context(), ir.Location.unknown():
        arguments = [Value(TensorType(x.shape, x.dtype)) for x in arrays]
        function = Function("main", arguments, list(build(*arguments)), **roles)
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            write_function(function)
        is_given = isinstance(target, sporec_passes.GpuTarget | sporec_passes.AscendTarget)
        return sporec_passes.compile_module(module, target if is_given else chosen() or target)


def run(build, *arrays, target=HOST):
    """The results of `build` on the arrays, which kernels must have computed."""
    program = sporec_runtime.Program(compile_function(build, arrays, target).plan)
    before = sporec_runtime.launch_count()
    results = program.run([np.array(x, order="C") for x in arrays])
    if any(result.size for result in results):
        assert sporec_runtime.launch_count() > before
    return results


def run_op(op, *arrays, target=HOST):
    (result,) = run(lambda *operands: unfolded(op, *operands), *arrays, target=target)
    return result


def assert_same(actual, expected):
    """Equal in shape, dtype and value, where NaN equals NaN."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.dtype.name == "bfloat16":  # numpy's comparison does not know its NaN
        actual, expected = actual.astype(np.float32), expected.astype(np.float32)
    np.testing.assert_array_equal(actual, expected)
