"""Mixed indexing (read, write, gradient) and the dtypes of mixed arithmetic, eager and jitted."""

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops
from mindspore.ops import operations as P

DTYPES = ("bool", "int8", "uint8", "int32", "int64", "float16", "float32", "float64")


def reads(x, rows, cols, mask):
    return (
        x[1],
        x[-1, ::2, 1:-1],
        x[..., None, 2],
        x[:, 3:0:-1, 4:0:-2],
        x[rows],
        x[:, rows, cols],
        x[rows, :, cols],
        x[1, rows, 1:3],
        x[[2, 0], 1],
        x[rows[:, None], rows[None, :]],
        x[mask],
        x[True],
    )


def writes(x, rows, cols, value):
    y = x * 1
    y[0] = 1.5
    y[1, ::2, 1:3] = value[:2, :2]
    y[rows, :, cols] = value
    y[..., -1] *= 2
    y[y < -1] = 0
    return y


def gathered_energy(x, rows, cols):
    return (x[rows, 1:, cols] ** 2).sum() + x[:, [1, 1, 3]].sum()


def arithmetic(i, j, h):
    return (
        i / j,
        i // j,
        i % j,
        P.Mod()(i, j),
        P.RealDiv()(i, j),
        i * 0.5,
        i + True,
        2 - i,
        i**2,
        h * 2.5,
        h + i,
        i > 0.5,
        (i > 0) + 1,
        i.sum(),
        P.ReduceSum()(i),
        h.astype(ms.int32),
    )


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    rng = np.random.RandomState(12)
    x, value = rng.randn(3, 4, 5).astype(np.float32), rng.randn(3, 4).astype(np.float32)
    rows, cols = Tensor(np.array([2, 0, 2], np.int32)), Tensor(np.array([4, 1, 3], np.int32))
    mask = Tensor(x[:, :, 0] > 0)
    i, j = Tensor(np.array([7, -7, 5, 0], np.int32)), Tensor(np.array([2, 2, -3, 4], np.int32))
    h = Tensor(np.array([0.5, -1.75, 2.75, 100], np.float16))
    out = {}
    for mode, wrap in (("eager", lambda f: f), ("jit", ms.jit)):
        for k, t in enumerate(wrap(reads)(Tensor(x), rows, cols, mask)):
            out[f"{mode}.read{k}"] = t.asnumpy().copy()
        out[f"{mode}.written"] = wrap(writes)(Tensor(x), rows, cols, Tensor(value)).asnumpy()
        out[f"{mode}.read_grad"] = ms.grad(wrap(gathered_energy))(Tensor(x), rows, cols).asnumpy()
        for k, t in enumerate(wrap(arithmetic)(i, j, h)):
            out[f"{mode}.arith{k}"] = t.asnumpy()
    samples = [Tensor(np.array([1, 0, 3]).astype(name)) for name in DTYPES]
    out["tensor_tensor_dtype"] = np.array(
        [[(a * b).asnumpy().dtype.name for b in samples] for a in samples]
    )
    out["tensor_scalar_dtype"] = np.array(
        [[(a * s).asnumpy().dtype.name for s in (True, 2, 2.5)] for a in samples]
    )
    made = (
        Tensor(1),
        Tensor(1.0),
        Tensor([1, 2.0]),
        Tensor(np.ones(2)),
        ops.arange(3),
        ops.ones(2),
        ops.argmax(Tensor(x)),
        P.Argmax()(Tensor(x)),
    )
    out["default_dtype"] = np.array([t.asnumpy().dtype.name for t in made])
    return out
