"""Small programs for every family of kernels, in sizes that are no multiple of a tile."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import sources
from runner.archive import Draw
from sources import ROUNDING, Source, traced

import sporec as ms
from compiler.programs import unfolded
from compiler.test_ops import ROWS
from sporec import nn, ops
from sporec.compression.quant import QuantizationAwareTraining, calibrate
from sporec_dialects import ops as dialect

Maker = Callable[[], Source | list[Source]]
FLOATS = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
FACTORS = FLOATS | {"tf32": "float32", "int8": "int8"}
LAYOUTS = ("nn", "nt", "tn", "tt")
_INTEGERS = ("int8", "uint8", "int16", "int32", "int64")
_FUNCTIONS = "exp expm1 log log1p sqrt rsqrt tanh sigmoid erf erfc sin cos atan lgamma".split()
# The input, the filter, and the options.
_CONVOLUTIONS = {
    "plain": ((3, 24, 13, 11), (40, 24, 3, 3), {"padding": 1}),
    "strided": ((2, 3, 37, 29), (19, 3, 7, 5), {"stride": 2, "padding": 2}),
    "grouped": ((2, 12, 15, 14), (18, 4, 3, 3), {"groups": 3, "dilation": 2, "padding": 1}),
    "depthwise": ((2, 20, 17, 15), (20, 1, 3, 3), {"groups": 20, "stride": 2, "padding": 1}),
}


def _of(function: Any, *inputs: Any, **options: Any) -> Maker:
    return functools.partial(traced, function, *inputs, **options)


def _with_gradients(function: Callable[..., Any]) -> Callable[..., Any]:
    def both(*inputs: ms.Tensor) -> Any:
        y, backward = ms.vjp(function, *inputs)
        return y, backward(y)

    return both


def products(kind: str, layouts: tuple[str, ...], *sizes: int) -> Source:
    """A matmul in each layout, in which "t" is a factor that is stored transposed."""
    *batch, m, n, k = sizes
    op = (dialect.IntegerMatMul if kind == "int8" else dialect.MatMul)(len(batch), 1)
    swap = dialect.Transpose((*range(len(batch)), len(batch) + 1, len(batch)))
    letters, reach = "".join(layouts), 128 if kind == "int8" else 1

    def function(*stored: Any) -> list[Any]:
        factors = [swap(x) if t == "t" else x for x, t in zip(stored, letters, strict=True)]
        return [unfolded(op, a, b)[0] for a, b in zip(factors[::2], factors[1::2], strict=True)]

    shapes = zip(itertools.cycle([(m, k), (k, n)]), letters)
    inputs = [(*batch, *(shape[::-1] if t == "t" else shape)) for shape, t in shapes]
    return sources.built(function, *(Draw(x, FACTORS[kind], -reach, reach) for x in inputs))


def attention(q: ms.Tensor, k: ms.Tensor, v: ms.Tensor) -> ms.Tensor:
    scores = ops.matmul(q, k.swapaxes(-1, -2)) * q.shape[-1] ** -0.5
    return ops.matmul(ops.softmax(scores, -1), v)


def layer_norm(x: ms.Tensor, gamma: ms.Tensor, beta: ms.Tensor) -> ms.Tensor:
    return ops.LayerNorm(-1, -1, 1e-5)(x, gamma, beta)[0]


def _matmuls() -> Iterator[tuple[str, Maker]]:
    for kind in FACTORS:
        for name, layouts, sizes in [
            ("ragged", LAYOUTS, (77, 53, 101)),
            ("large", LAYOUTS[: 1 if kind == "f64" else 4], (2000, 2064, 528)),
            ("batched", ("nt",), (5, 70, 136, 72)),
            ("split-k", ("tn",), (40, 24, 9001)),
        ]:
            yield f"matmul/{kind}/{name}", functools.partial(products, kind, layouts, *sizes)
    for kind in ("f16", "f32"):
        inputs = [Draw(x, FLOATS[kind]) for x in [(1500, 136), (136, 2056), (2056,)]]
        yield f"matmul/{kind}/epilogue", _of(lambda x, w, b: ops.relu(x @ w + b).T, *inputs)
    for name, (x, w, options) in _CONVOLUTIONS.items():
        function = _with_gradients(functools.partial(ops.conv2d, pad_mode="pad", **options))
        for kind in ("f32", "f16", "tf32", "bf16")[: 4 if name == "plain" else 2]:
            yield f"conv/{kind}/{name}", _of(function, *(Draw(s, FACTORS[kind]) for s in (x, w)))


def _sweeps() -> Iterator[tuple[str, Maker]]:
    for dtype in (*FLOATS.values(), *_INTEGERS):
        inputs = [Draw(x, dtype, 0, 11) for x in [(131, 257), (257,), (131, 1), (4100,)]]
        yield f"elementwise/{dtype}", _of(lambda a, b, c, d: (a * b + c, d * d), *inputs)
    for dtype in ("float32", "float64"):
        inputs = [Draw((4001,), dtype, 0.01, 12)] * 2
        yield f"math/{dtype}", _of(_library, *inputs)
    for dtype in ("uint8", "float16", "float32", "float64"):
        inputs = [Draw(x, dtype, 0, 200) for x in [(131, 259), (3, 72, 5, 40)]]
        yield f"transpose/{dtype}", _of(lambda a, b: (a.T, b.transpose(0, 2, 3, 1)), *inputs)
    for name, shape, axis in [
        ("short-rows", (1031, 7), 1),
        ("rows", (67, 1001), 1),
        ("split-rows", (3, 300_007), 1),
        ("columns", (301, 1027), 0),
        ("split-columns", (50_021, 12), 0),
        ("middle", (5, 203, 33), 1),
    ]:
        inputs = [Draw(shape, dtype, -90, 100) for dtype in ("float32", "float16", "int32")]
        yield f"reduce/{name}", _of(functools.partial(_reductions, axis), *inputs)
        yield f"running/{name}", _of(functools.partial(ops.cumsum, axis=axis), inputs[2])
    yield "running/float", _of(lambda x: (x.cumsum(1), ops.cummax(x, 1)), Draw((9, 5003), low=0))
    for kind, (rows, length) in itertools.product(("f32", "f16"), [(131, 77), (5, 9001)]):
        x, scale = Draw((rows, length), FLOATS[kind], -4, 4), Draw((length,), FLOATS[kind])
        yield f"softmax/{kind}/{length}", _of(_with_gradients(ops.softmax), x)
        yield f"layer-norm/{kind}/{length}", _of(_with_gradients(layer_norm), x, scale, scale)
    for kind, shape in itertools.product(("f32", "f16"), [(2, 3, 77, 40), (8, 12, 128, 64)]):
        inputs = [Draw(shape, FLOATS[kind], -2, 2)] * 3
        yield f"attention/{kind}/{shape[2]}", _of(attention, *inputs)
        both = _of(_with_gradients(attention), *inputs, noise=5e-4 * (kind == "f16"))
        yield f"attention/{kind}/{shape[2]}-gradient", both
    for name, pool in [("max", ops.max_pool2d), ("average", ops.avg_pool2d)]:
        function = _with_gradients(functools.partial(pool, kernel_size=3, stride=2))
        yield f"pool/{name}", _of(function, Draw((3, 10, 23, 19)))
    for shape in [(301, 13), (7, 1500), (2, 70_001)]:
        yield f"sort/{shape[1]}", _of(lambda x: (ops.sort(x), ops.topk(x, 5)), Draw(shape))


def _library(x: ms.Tensor, y: ms.Tensor) -> list[ms.Tensor]:
    return [*(getattr(ops, name)(x) for name in _FUNCTIONS), x**y, ops.atan2(x, y), x % y]


def _reductions(axis: int, x: ms.Tensor, half: ms.Tensor, whole: ms.Tensor) -> list[ms.Tensor]:
    return [x.sum(axis), x.argmax(axis), half.mean(axis), half.max(axis), whole.sum(axis)]


def _training(net: nn.Cell, optimizer: Callable[..., Any], x: Draw, y: Draw) -> Source:
    step = nn.TrainOneStepCell(
        nn.WithLossCell(net, nn.MSELoss()), optimizer(net.trainable_params())
    )
    return traced(step.set_train(), x, y, steps=3, noise=ROUNDING)


def _sparse(optimizer: Callable[..., Any]) -> Source:
    table = nn.EmbeddingLookup(1009, 20, sparse=True)
    return _training(table, optimizer, Draw((301, 7), "int32", 0, 700), Draw((301, 7, 20)))


def _small_net(*more: nn.Cell) -> nn.Cell:
    convolutions = [nn.Conv2d(3, 24, 3), *more, nn.ReLU(), nn.Conv2d(24, 40, 3, 2), nn.ReLU()]
    return nn.SequentialCell([*convolutions, nn.Flatten(), nn.Dense(40 * 7 * 6, 10)])


def _integer_net(x: Draw) -> Source:
    net = calibrate(_small_net().set_train(False), [ms.Tensor(x.array(0))])
    return traced(net, x, integer=True)


def _branch(x: ms.Tensor) -> ms.Tensor:
    if x.sum() > 0:
        return ops.tanh(x) * 3
    return x - 1


def _loop(x: ms.Tensor) -> ms.Tensor:
    while x.sum() < 1e5:
        x = x * 1.5 + ops.softmax(x)
    return x


def _programs() -> Iterator[tuple[str, Maker]]:
    table, ids = Draw((211, 37)), Draw((3001,), "int32", 0, 211)
    yield "gather/rows", _of(_with_gradients(lambda x: x[ms.Tensor(ids.array(9))]), table)
    yield "gather/columns", _of(lambda x, at: ops.gather(x.T, at, 1), table, ids)
    yield (
        "gather/index-error",
        _of(lambda x, at: ops.gather(x, at, 0), table, ids._replace(high=213)),
    )
    for kind in ("add", "max"):
        inputs = table, ids._replace(shape=(3001, 1)), Draw((3001, 37))
        yield f"scatter/{kind}", _of(getattr(ops, f"tensor_scatter_{kind}"), *inputs)
    for optimizer in (nn.LazyAdam, nn.Adam, nn.FTRL, nn.ProximalAdagrad):
        yield f"sparse/{optimizer.__name__}", functools.partial(_sparse, optimizer)
    images, y = Draw((5, 3, 13, 11)), Draw((5, 10))
    sgd = functools.partial(nn.Momentum, learning_rate=0.01, momentum=0.9)
    yield "batch-norm", lambda: _training(_small_net(nn.BatchNorm2d(24)), sgd, images, y)
    aware = QuantizationAwareTraining(bn_fold=False).quantize
    yield "quant/fake", lambda: _training(aware(_small_net()), sgd, images, y)
    yield "quant/integer", functools.partial(_integer_net, images)
    yield (
        "random",
        _of(lambda x: (ops.dropout(x), ops.rand(1001), ops.randn(77, 13)), table, steps=2),
    )
    for name, low in [("then", 0), ("otherwise", -3)]:
        yield f"branch/{name}", _of(_with_gradients(_branch), table._replace(low=low))
    yield "loop", _of(_with_gradients(_loop), table._replace(low=0))
    yield "scan", lambda: _training(_Recurrent(), sgd, Draw((19, 5, 13)), Draw((19, 5, 21)))
    yield "lenet", functools.partial(sources.benchmark_row, "lenet_train", steps=5)


class _Recurrent(nn.LSTM):
    def __init__(self) -> None:
        super().__init__(13, 21)

    def construct(self, x: ms.Tensor) -> ms.Tensor:
        return super().construct(x)[0]


def checks() -> Iterator[tuple[str, Maker]]:
    yield from itertools.chain(_matmuls(), _sweeps(), _programs())
    for number, row in enumerate(ROWS):
        yield f"op/{row}/{number}", functools.partial(sources.op_row, row)
    for path in sorted((sources.ROOT / "test/frontend/conformance").glob("*.py")):
        yield f"conformance/{path.stem}", functools.partial(sources.graphs_of, path)
