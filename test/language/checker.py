"""Runs one program as numpy, in PyNative and compiled, and says where they differ."""

import contextlib
import io
import itertools
import linecache
import re
import warnings
from dataclasses import dataclass, field
from typing import NamedTuple
from unittest import mock

import numpy as np

import sporec as ms
from language import oracle
from sporec import _jit, nn

INPUTS = 3  # that each program runs on
_CANDIDATES = 8  # inputs, from which those that take different paths are chosen
_MARGINS = {"float64": 1e-6, "float32": 1e-3}
_NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")
_DERIVATIVE = re.compile(r"grad\(|jvp\(|vjp\(|jac(rev|fwd)\(")
_FALLBACK = re.compile(r"(?:runs eagerly, not as one graph|once for each example): (.*)", re.DOTALL)
_TRANSFORMS = ("jit", "grad", "value_and_grad", "jvp", "vjp", "jacrev", "jacfwd", "vmap")
_file_numbers = itertools.count()


class Input(NamedTuple):
    arguments: tuple[np.ndarray, ...]
    parameters: dict[str, np.ndarray]


class Outcome(NamedTuple):
    result: object
    arguments: tuple[np.ndarray, ...]
    parameters: tuple[np.ndarray, ...]
    printed: str


class Difference(NamedTuple):
    kind: str  # which stays the same while a program is shrunk
    detail: str


@dataclass
class Report:
    differences: list[Difference] = field(default_factory=list)
    discards: list[str] = field(default_factory=list)
    fallbacks: set[str] = field(default_factory=set)
    inputs: int = 0
    paths: int = 0


def _inputs(program):
    random = np.random.default_rng(program.seed)

    def floats(*shape):
        return (random.uniform(-1, 1, shape) + random.uniform(-0.7, 0.7)).astype(program.dtype)

    for count in itertools.cycle(random.permutation(4)):
        integers = np.array(count, np.int32), random.integers(-3, 3, 3, np.int32)
        yield Input((floats(3), floats(2, 3), *integers), {"w": floats(3), "p": floats(2, 3)})


def _compiled_text(source):
    name = f"<program {next(_file_numbers)}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    return compile(source, name, "exec")


def _tolerance(program):
    if program.dtype == "float32":
        return 1e-3
    return 1e-6 if _DERIVATIVE.search(program.source) else 1e-10


def _expected(code, given, world):
    return Outcome(*oracle.run(code, *given, world), "".join(world.printed))


def _cases(program, code, report):
    """Inputs with their outcomes in numpy, on as many different paths as can be found."""
    by_path, repeats = {}, []
    for given in itertools.islice(_inputs(program), _CANDIDATES):
        world = oracle.World(_MARGINS[program.dtype])
        try:
            case = given, _expected(code, given, world)
        except oracle.Discard as reason:
            report.discards.append(str(reason))
            continue
        if by_path.setdefault(tuple(world.decisions), case) is not case:
            repeats.append(case)
        if len(by_path) == INPUTS or len(repeats) == INPUTS:
            break
    cases = [*by_path.values(), *repeats][:INPUTS]
    report.inputs, report.paths = len(cases), len(by_path)
    return cases


def _leaves(value):
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value.asnumpy() if isinstance(value, ms.Tensor) else np.asarray(value)]


def _are_close(found, expected, tolerance):
    limit = tolerance * (1 + abs(expected).max(initial=0))
    return found.shape == expected.shape and bool((abs(found - expected) <= limit).all())


def _mismatch(found, expected, tolerance, dtype):
    """The name of the first part of two outcomes that differs, and how."""
    for part in ("result", "arguments", "parameters"):
        ours, theirs = _leaves(getattr(found, part)), _leaves(getattr(expected, part))
        if len(ours) != len(theirs):
            return part, f"{len(ours)} tensors, not {len(theirs)}"
        for at, (a, b) in enumerate(zip(ours, theirs, strict=True)):
            if a.dtype != (dtype if b.dtype.kind == "f" else b.dtype):
                return part, f"tensor {at} is of {a.dtype}"
            if not _are_close(a, b, tolerance):
                return part, f"tensor {at} is {a.tolist()}, not {b.astype(float).tolist()}"
    texts = found.printed, expected.printed
    words = [_NUMBER.sub("#", text).replace(" ", "") for text in texts]
    numbers = [np.array(_NUMBER.findall(text), float) for text in texts]
    if words[0] != words[1] or not _are_close(*numbers, max(tolerance, 1e-7)):  # 8 digits show
        return "printed text", f"{texts[0]!r}, not {texts[1]!r}"
    return None


def _is_unstable(program, code, given, expected):
    """Whether numpy disagrees with itself, at another step and on inputs a few roundings away."""
    random = np.random.default_rng(0)

    def nudged(x):
        if x.dtype.kind != "f":
            return x
        return x + np.spacing(x) * random.choice([-2, 2], x.shape).astype(x.dtype)

    parameters = {name: nudged(x) for name, x in given.parameters.items()}
    near = Input(tuple(map(nudged, given.arguments)), parameters)
    again = _expected(code, near, oracle.World(step=2e-5))
    return _mismatch(again, expected, _tolerance(program) / 2, np.longdouble) is not None


class _Net(nn.Cell):
    def __init__(self, code, parameters):
        super().__init__()
        for name, value in parameters.items():
            setattr(self, name, ms.Parameter(value, name))
        names = {name: getattr(ms, name) for name in _TRANSFORMS} | {"ops": ms.ops, "net": self}
        exec(code, names)
        self.entry = names["entry"]

    def construct(self, x, m, n, idx):
        return self.entry(x, m, n, idx)


def _run(function, net, given):
    parameters = [getattr(net, name).set_data(ms.Tensor(x)) for name, x in given.parameters.items()]
    arguments = [ms.Tensor(x) for x in given.arguments]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        parts = [_leaves(part) for part in (function(*arguments), arguments, parameters)]
    return Outcome(*parts, printed.getvalue())


@contextlib.contextmanager
def _mode(mode):
    before = ms.get_context("mode")
    ms.set_context(mode=mode)
    try:
        yield
    finally:
        ms.set_context(mode=before)


def _outcomes(program, code, inputs, is_compiled, report):
    with (
        _mode(ms.GRAPH_MODE if is_compiled and program.is_cell else ms.PYNATIVE_MODE),
        warnings.catch_warnings(record=True) as caught,
        mock.patch.object(_jit, "Variant", wraps=_jit.Variant) as traced,
    ):
        warnings.simplefilter("always")
        net = _Net(code, inputs[0].parameters)
        function = net if program.is_cell else ms.jit(net.entry) if is_compiled else net.entry
        outcomes = [_run(function, net, given) for given in inputs]
    reasons = {found[1] for w in caught if (found := _FALLBACK.search(str(w.message)))}
    report.fallbacks |= reasons
    if is_compiled and not reasons and traced.call_count != 1:
        raise AssertionError(f"traced {traced.call_count} times for one signature")
    return outcomes


def check(program, modes=("PyNative", "compiled")):
    report, code = Report(), _compiled_text(program.source)
    cases = _cases(program, code, report)
    for mode in modes if cases else ():
        try:
            outcomes = _outcomes(program, code, [c[0] for c in cases], mode == "compiled", report)
        except Exception as error:
            report.differences.append(Difference(f"{mode}: {type(error).__name__}", str(error)))
            continue
        for found, (given, expected) in zip(outcomes, cases, strict=True):
            if not (mismatch := _mismatch(found, expected, _tolerance(program), program.dtype)):
                continue
            if _is_unstable(program, code, given, expected):
                report.discards.append("numpy's own answer moves with rounding or the step")
                continue
            report.differences.append(
                Difference(f"{mode}: {mismatch[0]}", f"{mismatch[1]}\n{given}")
            )
            break
    return report
