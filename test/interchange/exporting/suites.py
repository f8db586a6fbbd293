"""The programs that are exported. Each suite yields a name, and a function that makes the case."""

import contextlib
import functools
import importlib
import io
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import sporec as ms
from compatibility import lines, running
from compiler.test_ops import ROWS
from interchange.exporting.peer import leaves
from language import checker
from language.generator import generate
from sporec import nn
from sporec._tape import apply
from sporec.compression.quant import calibrate
from sporec_dialects.tensors import BF16, F32

ROOT = Path(__file__).parents[3]
_FAMILIES = """activations arithmetic attention convolution creation diagonals functions indexing
    logic losses mint mint_nn normalization norms order padding pooling products recurrent
    reductions resizing shapes tensor_methods"""


class Case(NamedTuple):
    net: Any
    calls: list[list[np.ndarray]]
    tolerance: float = 1e-4  # over the largest element of a float32 result, or over 1


def seeded(net):
    """Gives every weight and statistic a value that matters."""
    rng = np.random.default_rng(0)
    for x in net.get_parameters():
        if x.dtype == ms.float32:
            scale = (2 / np.prod(x.shape[1:])) ** 0.5 if x.ndim > 1 else 0.1
            centre = x.name.endswith(("gamma", "variance"))
            x.set_data(ms.Tensor(centre + scale * rng.standard_normal(x.shape), x.dtype))
    return net.set_train(False)


def normal(*shape):
    return np.asarray(np.random.default_rng(shape).standard_normal(shape), F32)


def _benchmark_models():
    sys.path.insert(0, str(ROOT / "benchmarks"))
    return importlib.import_module("ms_workloads")


def networks():
    """Those of the benchmarks, at full size."""
    models = _benchmark_models()
    makers = {
        "LeNet": (models.lenet, (8, 1, 32, 32)),
        "ResNet-50": (models.resnet50, (2, 3, 224, 224)),
        "MobileNetV2": (models.mobilenetv2, (2, 3, 224, 224)),
        "BERT layer": (lambda: models.bert(1, 768, 12, 3072), (2, 128, 768)),
        "LSTM": (lambda: nn.LSTM(64, 128, 2, bidirectional=True), (20, 4, 64)),
    }
    for name, (make, shape) in makers.items():
        yield name, lambda make=make, shape=shape: Case(seeded(make()), [[normal(*shape)]])


def _small_resnet(models):
    stem = [models.conv_bn(3, 16, 3, 1, nn.ReLU), nn.MaxPool2d(3, 2, pad_mode="same")]
    return seeded(models.Classifier([*stem, models.Bottleneck(16, 8, 2)], 32))


def variants():
    """A small ResNet and a BERT layer: quantized, in half precision, and as a training step."""
    models, labels = _benchmark_models(), np.arange(4, dtype=np.int32)

    def quantized(net, x):
        return Case(calibrate(net, x), [[x]], 0.03)  # a few codes may round the other way

    def halved(net, x):
        return Case(ms.amp.auto_mixed_precision(net, "O2"), [[x]], 0.01)

    def training(net, x):
        loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
        net = nn.WithLossCell(nn.SequentialCell([net, nn.Flatten(), nn.Dropout(p=0.2)]), loss)
        step = nn.TrainOneStepCell(net, nn.Momentum(net.trainable_params(), 0.01, 0.9))
        return Case(step.set_train(), [[x, labels]] * 3)

    for vary in (quantized, halved, training):
        yield (
            f"{vary.__name__} ResNet",
            lambda f=vary: f(_small_resnet(models), normal(4, 3, 16, 16)),
        )
        yield (
            f"{vary.__name__} BERT",
            lambda f=vary: f(seeded(models.bert(1, 32, 4, 64)), normal(4, 8, 32)),
        )


def op_case(op, arrays):
    """The peers take and give no bfloat16 arrays, so those pass as float32."""

    def net(*inputs):
        pairs = zip(inputs, arrays, strict=True)
        y = apply(op, *(x.bfloat16() if array.dtype == BF16 else x for x, array in pairs))
        return y.float() if y.dtype == ms.bfloat16 else y

    is_coarse = any(x.dtype == BF16 for x in arrays)
    given = [x.astype(F32) if x.dtype == BF16 else x for x in arrays]
    return Case(net, [given], 1e-2 if is_coarse else 1e-5)


def core_ops():
    """Each op of the dialect, in each dtype that its own test has."""
    for row in ROWS:
        for dtype in row.dtypes:
            yield f"{row} {dtype}", functools.partial(op_case, row.op_for(dtype), row.inputs(dtype))


def extremes():
    """The same on infinities, NaN, zeros, and the ends of each range of integers."""
    for row in ROWS:
        for dtype in (x for x in row.dtypes if x.name in ("float32", "int32", "int64", "uint8")):
            if dtype == F32:
                special = [np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 1e-30, -200]
                special += [] if row.accumulates else [1e30]  # where an order decides an overflow
            else:
                special = [(ends := np.iinfo(dtype)).min, ends.max, ends.max // 3, 0, 1]
            arrays, rng = row.inputs(dtype), np.random.default_rng(0)
            for x in (x for x in arrays if x.dtype == dtype and x.ndim and not row.floats):
                x.flat[::3] = rng.choice(np.array(special, dtype), x.flat[::3].shape)
            yield f"{row} {dtype}", functools.partial(op_case, row.op_for(dtype), arrays)


def _stateful(dtype):
    rng = np.random.default_rng(0)
    old, new = rng.integers(0, 2**62, (2, 5)) if dtype.kind in "iu" else rng.random((2, 5)) - 0.3
    weight = ms.Parameter((old > 0 if dtype.kind == "b" else old).astype(dtype), name="state")

    def net(x):
        before = weight.value().reshape(5, 1)
        ms.ops.assign(weight, x[::-1])
        return before, weight.value()

    return Case(net, [[new.astype(dtype)], [old.astype(dtype)]], 0)


def state():
    """A weight of each dtype, which is read before and after it is assigned."""
    for code in "?bhilBHILefd":
        yield np.dtype(code).name, functools.partial(_stateful, np.dtype(code))


def _expression(case, is_gradient):
    function, inputs, _ = running._prepared(case.family, case.ours, "float32")
    if is_gradient:
        value = function

        def total(*inputs):
            return sum([(y.float() * y.float()).sum() for y in leaves(value(*inputs))])

        function = ms.grad(total, tuple(n for n, x in enumerate(inputs) if x.dtype == ms.float32))
    return Case(function, [[x.asnumpy() for x in inputs]])


def expressions(is_gradient=False):
    """Those of test/compatibility. Of the ones that use the same names, the first."""
    seen = set()
    for case in (x for family in _FAMILIES.split() for x in lines.read(family)):
        names = frozenset(re.findall(r"[A-Za-z_]\w+", case.ours))
        is_wanted = not case.raises and (case.has_gradient or not is_gradient)
        if is_wanted and names.isdisjoint(("form", "bfloat16")) and names not in seen:
            seen.add(names)
            yield str(case), functools.partial(_expression, case, is_gradient)


class _Found(BaseException):
    """Ends a program, with the first call of one of its own Cells."""


def _program(name):
    def spy(cell, *inputs, **named):
        is_own = type(cell).__module__ == name and not named and cell.trainable_params()
        if is_own and inputs and all(isinstance(x, ms.Tensor) for x in inputs):
            raise _Found(cell, [x._type for x in inputs])
        return call(cell, *inputs, **named)

    call, rng = nn.Cell.__call__, np.random.default_rng(0)
    try:
        with mock.patch.object(nn.Cell, "__call__", spy), contextlib.redirect_stdout(io.StringIO()):
            importlib.import_module(name).run()
    except _Found as found:
        cell, types = found.args
    else:
        raise LookupError("it calls no Cell of its own")
    finally:
        ms.set_context(mode=ms.PYNATIVE_MODE)
    cell.set_train(False)
    for _ in range(20):  # a mask that hides a whole row, or a length of 0, would give NaN
        inputs = [_drawn(rng, *x) for x in types]
        results = leaves(cell(*map(ms.Tensor, inputs)))
        if not any(np.isnan(ms.Tensor(y).asnumpy()).any() for y in results):
            return Case(cell, [inputs])
    raise LookupError("it gives NaN for random inputs")


def _drawn(rng, shape, dtype):
    return np.array(rng.random(shape) < 0.3 if dtype.kind == "b" else rng.random(shape) * 2, dtype)


def programs():
    """The network of each program in test/programs."""
    sys.path.insert(0, str(folder := ROOT / "test/programs"))
    for path in sorted(folder.glob("*.npz")):
        yield path.stem, functools.partial(_program, path.stem)


def _generated(seed):
    program = generate(seed)
    source = program.source.replace("print(", "(lambda *_: None)(")
    report, code = checker.Report(), checker._compiled_text(source)
    given = [x for x, _ in checker._cases(program, code, report)]
    net = checker._Net(program, code, given[0].parameters)
    return Case(net, [[checker.narrowed(a, program) for a in x.arguments] for x in given], 1e-3)


def control_flow():
    """The generated programs of test/language, without their prints.

    Neither peer takes bfloat16 from numpy.
    """
    for seed in range(200):
        if all(x.parameter or x.type.dtype != "bfloat16" for x in generate(seed).inputs):
            yield f"seed {seed}", functools.partial(_generated, seed)


SUITES = {
    "networks": networks,
    "variants": variants,
    "ops": core_ops,
    "extremes": extremes,
    "state": state,
    "expressions": expressions,
    "gradients": functools.partial(expressions, is_gradient=True),
    "programs": programs,
    "control": control_flow,
}
