"""The examples of docs/architecture.md, and what an op's `lower` may use on each target."""

import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import sporec as ms
from ascend import test_kernels as on_ascend
from compiler import test_ops, test_vmap
from compiler.programs import HOST, compile_function, run
from compiler.transforming import in_context
from gpu import test_kernels as on_gpu
from gpu.conftest import gpu  # noqa: F401
from interchange.exporting.suites import op_case
from interchange.test_export import assert_close, evaluated
from parallel import test_partition
from sporec._devices import ascend_target
from sporec._exporting import lowering
from sporec._tape import apply
from sporec_dialects import Function, TensorType, Value, ops
from sporec_dialects.errors import NoKernelError
from sporec_dialects.mlir import math
from sporec_dialects.op import REGISTRY, Elementwise
from sporec_dialects.ops import transcendental
from sporec_dialects.tensors import F32, F64, I32
from sporec_passes import GpuTarget
from sporec_passes.targets import cpu

PAGE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()
context = pytest.fixture(autouse=True)(in_context)


def example(word):
    (found,) = (x for x in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL) if word in x)
    return found


@pytest.fixture(autouse=True)
def own_ops_only_afterwards():
    with mock.patch.dict(REGISTRY):
        yield


def exported(op, x, folder):
    ms.export(op_case(op, [x]).net, ms.Tensor(x), file_name=folder / "net", file_format="ONNX")
    return evaluated(folder / "net.onnx", x)[0]


def test_a_new_op_takes_one_class_and_one_row(request, monkeypatch, tmp_path):
    exec(example("class Softplus"), names := vars(transcendental) | {"__name__": __name__})
    monkeypatch.setattr(ops, "Softplus", names["Softplus"], raising=False)
    (row,) = eval(example("ops.Softplus"), vars(test_ops))
    test_ops.test_value(row)
    test_ops.test_gradient(row)
    test_vmap.test_each_op(row)
    test_partition.test_each_op_and_its_gradient(row)
    (x,) = row.inputs(F32)
    test_ops.assert_close(exported(row.op, x, tmp_path), row.op.run(x), row)
    request.getfixturevalue("gpu")
    on_gpu.test_each_elementwise_op(row)
    on_ascend.test_value(row)


def test_the_pass_drops_a_relu_of_a_relu():
    exec(example("def merge_relus"), names := {})
    x = Value(TensorType((4,), F32))
    merged = names["merge_relus"](Function("main", [x], [ops.Relu()(ops.Relu()(x))]))
    assert [node.op for node in merged.nodes()] == [ops.Relu()]


def applying(builder):
    class Applied(Elementwise, name="applied"):
        def evaluate(self, x):
            raise NotImplementedError

        def lower(self, x):
            return (x < 0).rarely(lambda: x.apply(builder), x)

    return Applied()


@pytest.mark.parametrize("kind", ["cpu", "gpu", "ascend"])
def test_a_function_that_the_target_lacks_is_named(kind, monkeypatch):
    monkeypatch.setattr("compiler.programs.chosen", lambda: None)
    target = {"cpu": HOST, "gpu": GpuTarget("sm_80", False, False), "ascend": ascend_target()}[kind]
    op, message = applying(math.tan), f"'ms.applied' lowers to math.tan, which the target '{kind}'"
    with pytest.raises(NoKernelError, match=message):
        compile_function(lambda x: [op(x)], [np.ones(4, F32)], target)


def test_a_function_that_the_format_lacks_is_refused(tmp_path):
    with pytest.raises(NotImplementedError, match=r"\.py:\d+: .* needs ms\.applied of"):
        exported(applying(math.tan), np.ones(4, F32), tmp_path)


@pytest.mark.cpu_only
def test_the_runtime_has_every_function_that_the_cpu_claims():
    names = sorted(x.removeprefix("math.") for x in cpu.FUNCTIONS if x.startswith("math."))
    counts = {"copysign": 2, "powf": 2, "atan2": 2, "fma": 3}

    class Everything(Elementwise, name="everything"):
        def evaluate(self, x):
            raise NotImplementedError

        def lower(self, x):
            total = x
            for name in names:
                if x.is_float != (name in ("absi", "ctlz", "cttz", "ctpop")):
                    value = getattr(math, name)(*[x.value] * counts.get(name, 1))
                    dtype = np.dtype(bool) if name.startswith("is") else x.dtype
                    total += type(x)(value, dtype, x.width).cast(x.dtype)
            return total

    floats, doubles, integers = run(
        lambda *xs: map(Everything(), xs), *(np.ones(1, dtype) for dtype in (F32, F64, I32))
    )
    np.testing.assert_allclose(floats, doubles, rtol=1e-6)
    assert integers == 1 + 1 + 31 + 0 + 1


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_the_lower_of_any_function_can_be_exported(dtype, monkeypatch, tmp_path):
    monkeypatch.setattr(lowering, "_by_formula", lowering._by_lower)
    rows = [x for x in test_ops.ROWS if isinstance(x.op, Elementwise) and x.ulps and not x.floats]
    cases = [row.inputs(dtype) for row in rows]

    def net(*inputs):
        rest = iter(inputs)
        return [apply(row.op, *(next(rest) for _ in row.shapes)) for row in rows]

    inputs = [x for case in cases for x in case]
    ms.export(net, *map(ms.Tensor, inputs), file_name=tmp_path / "net", file_format="ONNX")
    expected = [row.op.run(*case) for row, case in zip(rows, cases, strict=True)]
    assert_close(evaluated(tmp_path / "net.onnx", *inputs), expected)
