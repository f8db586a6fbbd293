"""The programs that are timed, the most telling first."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import checks
import sources
from runner.archive import Draw

import spec
from sporec import ops
from sporec_dialects import ops as dialect

Timing = tuple[str, checks.Maker, dict[str, Any]]
"""Also its `peer` in runner/peers.py with that one's arguments, and its `flops` if they count."""

_FIRST_ROWS = ("bert_train", "resnet50_infer")
_MEMORY_BOUND = {
    "add": (ops.add, 2),
    "gelu": (ops.gelu, 1),
    "transpose": (lambda x: x.T, 1),
    "row-sum": (lambda x: x.sum(1), 1),
    "column-sum": (lambda x: x.sum(0), 1),
    "softmax": (ops.softmax, 1),
}


def _matmul(kind: str, layout: str, m: int, n: int, k: int) -> Timing:
    make = partial(checks.products, kind, (layout,), m, n, k)
    about = {"peer": ["matmul", layout], "flops": 2 * m * n * k}
    return f"time/matmul/{kind}/{m}x{n}x{k}-{layout}", make, about


def _memory_bound(rows: int, columns: int) -> Iterator[Timing]:
    x, scale = Draw((rows, columns)), Draw((columns,))
    programs = {name: (f, *[x] * count) for name, (f, count) in _MEMORY_BOUND.items()}
    for name, program in (programs | {"layer-norm": (checks.layer_norm, x, scale, scale)}).items():
        about = {"peer": ["memory_bound", name]}
        yield f"time/memory/{name}", partial(sources.traced, *program), about


def _conv(kind: str, batch: int, size: int, cin: int, cout: int, side: int, stride: int) -> Timing:
    op = dialect.Conv((stride,) * 2, (1, 1), (side // 2,) * 2, (side // 2,) * 2, 1)
    shapes = (batch, size, size, cin), (side, side, cin, cout)
    inputs = [Draw(shape, checks.FACTORS[kind]) for shape in shapes]
    flops = 2 * batch * (size // stride) ** 2 * side**2 * cin * cout
    name = f"time/conv/{kind}/{batch}x{size}x{size}x{cin}-{cout}-k{side}s{stride}"
    make = partial(sources.built, lambda x, w: [op(x, w)], *inputs)
    return name, make, {"peer": ["conv", stride], "flops": flops}


def _attention(kind: str, batch: int, heads: int, length: int, depth: int) -> Timing:
    inputs = [Draw((batch, heads, length, depth), checks.FACTORS[kind], -2, 2)] * 3
    name = f"time/attention/{kind}/{batch}x{heads}x{length}x{depth}"
    about = {"peer": ["attention"], "flops": 4 * batch * heads * length**2 * depth}
    return name, partial(sources.traced, checks.attention, *inputs), about


def _row(kind: str, row: str) -> Timing:
    about = {"peer": ["row", row], "flops": spec.flops(row)}
    return f"time/row/{kind}/{row}", partial(sources.benchmark_row, row), about


def timings() -> Iterator[Timing]:
    yield from (_matmul("f16", layout, 4096, 4096, 4096) for layout in ("nn", "nt"))
    yield from _memory_bound(16384, 4096)
    yield from (_row(kind, row) for kind in ("f32", "tf32") for row in _FIRST_ROWS)
    yield from (_matmul(kind, "nt", 4096, 4096, 4096) for kind in ("bf16", "int8", "tf32", "f32"))
    yield from (_row("f32", row) for row in spec.ROWS if row not in _FIRST_ROWS)
    for kind in ("f16", "f32"):
        yield from (_matmul(kind, "nn", *x) for x in [(1024, 1024, 1024), (4000, 3000, 1000)])
        yield _attention(kind, 16, 12, 512, 64)
    for kind in ("f16", "tf32", "f32"):
        yield _conv(kind, 32, 56, 64, 64, 3, 1)
        yield _conv(kind, 32, 28, 256, 256, 3, 2)
    yield _conv("f16", 32, 14, 1024, 256, 1, 1)


def tiny_timings() -> Iterator[Timing]:
    """One of each kind, which the simulator can run."""
    yield from (_matmul(kind, "nt", 64, 48, 32) for kind in ("f16", "int8", "tf32"))
    yield from _memory_bound(48, 64)
    yield from (_row("f32", "lenet_train"), _attention("f32", 1, 2, 32, 16))
    yield _conv("f32", 2, 8, 8, 16, 3, 2)
