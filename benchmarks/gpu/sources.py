"""Programs that can be compiled for any target, each with its arguments."""

import contextlib
import functools
import io
import runpy
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

sys.path.extend(str(Path(__file__).resolve().parents[2] / x) for x in ("benchmarks", "test"))

import ml_dtypes
import numpy as np
from runner.archive import Draw

import ms_workloads
import sporec as ms
from compiler import programs
from sporec import _backends, _lazy, _trees
from sporec._devices import host_target
from sporec._traced import Traced
from sporec._tracing import type_of
from sporec_passes import Compiled, GpuTarget
from sporec_runtime import Program, host
from sporec_runtime._arrays import dtype_named
from sporec_runtime.plan import Call, walk

ROOT = Path(__file__).resolve().parents[2]
Argument = Draw | np.ndarray
ROUNDING = 2e-6  # how far sums in another order move a float32
_LARGEST_STORED = 4096  # elements


@dataclass
class Source:
    compile: Callable[[GpuTarget | None], Compiled]  # None is the CPU
    arguments: list[Argument]
    steps: int = 1  # runs, each on the weights that the last has left
    noise: float = 0  # results may differ by what this relative error in the arguments does
    answers: list[tuple[np.ndarray, float, float]] | None = None  # with rtol and atol, if known


def _blank(x: Argument) -> np.ndarray:
    return np.zeros(x.shape, dtype_named(x.dtype)) if isinstance(x, Draw) else x


def _like(x: np.ndarray) -> Argument:
    """Large arrays of floats are drawn anew, with the same mean and variance."""
    if x.size <= _LARGEST_STORED or x.dtype.kind != "f":
        return x
    sample = x.ravel()[: 1 << 16].astype(np.float64)
    mean, reach = float(sample.mean()), float(sample.std()) * 3**0.5
    return Draw(x.shape, x.dtype.name, mean - reach, mean + reach)


def traced(function: Any, *inputs: Argument, integer: bool = False, **options: Any) -> Source:
    """A Cell, or a function of Tensors."""
    examples = tuple(map(_blank, inputs))
    leaves, structure = _trees.flatten((examples, {}), lambda x: isinstance(x, np.ndarray))
    _lazy.flush()
    trace = Traced.of(function, structure, [*map(type_of, leaves)])
    arguments = [*inputs, *map(_like, trace.weights())]
    return Source(lambda target: trace.compile(target, integer), arguments, **options)


def built(function: Callable[..., Sequence[Any]], *inputs: Argument) -> Source:
    """A function of the dialect's values."""
    blanks = [*map(_blank, inputs)]
    return Source(
        lambda target: programs.compile_function(function, blanks, target or host_target()),
        [*inputs],
    )


def benchmark_row(row: str, steps: int = 1) -> Source:
    def first_call(cell: Any, net: Any, batches: Any, *shared: ms.Tensor) -> Any:
        return cell, [*batches[0], *(x.asnumpy() for x in shared)]

    with mock.patch.object(ms_workloads, "stepper", first_call):
        cell, inputs = ms_workloads.build(row)
    return traced(cell, *map(_like, inputs), steps=steps, noise=ROUNDING)


def op_row(row: Any) -> Source:
    """A row of the op table in all its dtypes, with numpy's answers and the table's tolerances."""
    cases = [(row.op_for(dtype), row.inputs(dtype)) for dtype in row.dtypes]

    def every_dtype(*values: Any) -> list[Any]:
        rest = iter(values)
        return [programs.unfolded(op, *(next(rest) for _ in arrays))[0] for op, arrays in cases]

    def with_tolerance(x: np.ndarray) -> tuple[np.ndarray, float, float]:
        if not row.ulps or "float" not in x.dtype.name:
            return x, 0, 0
        rtol = (1 if x.itemsize == 2 else row.ulps) * float(ml_dtypes.finfo(x.dtype).eps)
        return x, rtol, rtol * float(abs(x).max()) * row.accumulates

    source = built(every_dtype, *(np.asarray(x) for _, arrays in cases for x in arrays))
    source.answers = [with_tolerance(np.asarray(op.run(*arrays))) for op, arrays in cases]
    return source


def graphs_of(program: Path) -> list[Source]:
    """Runs a conformance program on the CPU, and keeps each graph with its first arguments."""
    compile_graph, run = _backends.compile_graph, Program.run
    compilers: dict[int, tuple[object, Any]] = {}
    found: list[Source] = []

    def compiling(graph: Any, shared: Any = None, integer: bool = False, gpu: Any = None) -> Any:
        again = functools.partial(compile_graph, graph, shared, integer)
        plan = (compiled := again(gpu)).plan
        if all(x.function in host.FUNCTIONS for x in walk(plan.tasks) if isinstance(x, Call)):
            compilers[id(plan)] = plan, again
        return compiled

    def running(self: Program, arguments: Sequence[Any], weights_key: object = None) -> Any:
        if known := compilers.pop(id(self.plan), None):
            found.append(Source(known[1], [*map(np.array, arguments)], noise=ROUNDING))
        return run(self, arguments, weights_key)

    with (
        mock.patch.object(_backends, "compile_graph", compiling),
        mock.patch.object(Program, "run", running),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        runpy.run_path(str(program))["run"]()
    return found
