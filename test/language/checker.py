"""Runs one program as numpy and in other ways, and says where they differ."""

import contextlib
import io
import itertools
import linecache
import re
import warnings
from dataclasses import dataclass, field
from traceback import format_exception
from typing import NamedTuple
from unittest import mock

import numpy as np

import sporec as ms
from language import grammar, oracle, ways
from language.oracle.tensors import REAL, Discard, world
from sporec import _jit, nn

INPUTS = 3  # that each program runs on
_CANDIDATES = 8  # inputs, from which those that take different paths are chosen
_MARGINS = {"float64": 1e-6, "float32": 1e-3}
_NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")
_DERIVATIVE = re.compile(r"grad\(|jvp\(|vjp\(|jac(rev|fwd)\(")
_FALLBACK = re.compile(r"(?:runs eagerly, not as one graph|once for each example): (.*)", re.DOTALL)
_NO_KERNEL = re.compile(r"has no Ascend kernel for .*: (.*)")
_SHARED_NAMES = ("ops", "nn", "Tensor", *grammar.DTYPES)
_SHARED_NAMES += (
    "jit",
    "recompute",
    "grad",
    "value_and_grad",
    "jvp",
    "vjp",
    "jacrev",
    "jacfwd",
    "vmap",
)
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
    refusals: set[str] = field(default_factory=set)
    ways: list[str] = field(default_factory=list)  # in which it ran
    inputs: int = 0
    paths: int = 0


def _drawn(random, general, has_extremes):
    (name, shape), family = general.type, general.type.family
    dtype = oracle.NAMES[name]
    if general.between or family == "bool":
        return random.integers(*general.between or (0, 2), shape).astype(dtype)
    if family == "real":
        return random.uniform(-1, 1, shape).astype(np.float32).astype(REAL)
    if family == "integer":
        limits = np.iinfo(dtype)
        values = random.integers(-3 if limits.min else 0, 5, shape).astype(dtype)
        extremes = np.array([limits.min, limits.max, limits.max - 1, limits.bits], dtype)
    else:
        values = np.array(random.integers(-4, 5, shape) / 2, dtype)
        extremes = np.array([np.nan, np.inf, -np.inf, -0.0], dtype)
    share = has_extremes * min(0.25, 4 / (1 + values.size))
    return np.where(random.random(shape) < share, random.choice(extremes, shape), values)


def _inputs(program):
    """An array of long doubles stands for one of the program's own dtype."""
    random = np.random.default_rng(program.seed)

    def floats(*shape):
        values = random.uniform(-1, 1, shape) + random.uniform(-0.7, 0.7)
        return values.astype(program.dtype).astype(REAL)

    for at, count in enumerate(itertools.cycle(random.permutation(4))):
        arguments = [floats(3), floats(2, 3), np.array(count, np.int32)]
        arguments.append(random.integers(-3, 3, 3, np.int32))
        parameters = {"w": floats(3), "p": floats(2, 3)}
        if "net.table" in program.source:
            parameters["table"] = floats(*grammar.TABLE)
        for general in program.inputs:
            array = np.asarray(_drawn(random, general, at % 2))
            if not general.parameter:
                arguments.append(array)
            elif re.search(rf"net\.{general.parameter}\b", program.source):
                parameters[general.parameter] = array
        yield Input(tuple(arguments), parameters)


def narrowed(array, program):
    return array.astype(program.dtype if array.dtype == REAL else array.dtype)


def _compiled_text(source):
    name = f"<program {next(_file_numbers)}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    return compile(source, name, "exec")


def _tolerance(program):
    if program.dtype == "float32":
        return 1e-3
    return 1e-6 if _DERIVATIVE.search(program.source) else 1e-10


def _expected(program, code, given, **precision):
    world.begin(**precision)
    return Outcome(*oracle.run(code, *given, program.dtype), "".join(world.printed))


def _cases(program, code, report):
    """Inputs with their outcomes in numpy, on as many different paths as can be found."""
    by_path, repeats = {}, []
    for given in itertools.islice(_inputs(program), _CANDIDATES):
        try:
            case = given, _expected(program, code, given, margin=_MARGINS[program.dtype])
        except Discard as reason:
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
    if type(value) in (tuple, list):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value.asnumpy() if hasattr(value, "asnumpy") else np.asarray(value)]


def _are_close(found, expected, tolerance):
    if found.shape != expected.shape:
        return False
    if expected.dtype != REAL:
        return bool(((found == expected) | ((found != found) & (expected != expected))).all())
    return bool((abs(found - expected) <= tolerance * (1 + abs(expected).max(initial=0))).all())


def _shown(array):
    return np.array2string(array.astype(float) if array.dtype == REAL else array, threshold=40)


def _mismatch(found, expected, tolerance, dtype):
    """The name of the first part of two outcomes that differs, and how."""
    for part in ("result", "arguments", "parameters"):
        ours, theirs = _leaves(getattr(found, part)), _leaves(getattr(expected, part))
        if len(ours) != len(theirs):
            return f"count of {part}", f"{len(ours)} tensors, not {len(theirs)}"
        for at, (a, b) in enumerate(zip(ours, theirs, strict=True)):
            if (a.dtype, a.shape) != (dtype if b.dtype == REAL else b.dtype, b.shape):
                return (
                    f"type of {part}",
                    f"tensor {at} is of {a.dtype}{a.shape}, not {b.dtype}{b.shape}",
                )
            if not _are_close(a, b, tolerance):
                return part, f"tensor {at} is\n{_shown(a)}, not\n{_shown(b)}"
    texts = found.printed, expected.printed
    words = [_NUMBER.sub("#", text).replace(" ", "") for text in texts]
    numbers = [np.array(_NUMBER.findall(text), REAL) for text in texts]
    if words[0] != words[1] or not _are_close(*numbers, max(tolerance, 1e-7)):  # 8 digits show
        return "printed text", f"{texts[0]!r}, not {texts[1]!r}"
    return None


def _is_unstable(program, code, given, expected):
    """Whether numpy disagrees with itself, at another step and with inputs and products nudged."""
    random = np.random.default_rng(0)

    def nudged(x):
        if x.dtype != REAL:
            return x
        return np.asarray(x + np.spacing(narrowed(x, program)) * random.choice([-2, 2], x.shape))

    parameters = {name: nudged(x) for name, x in given.parameters.items()}
    near = Input(tuple(map(nudged, given.arguments)), parameters)
    again = _expected(program, code, near, step=2e-5, rounding=np.finfo(program.dtype).eps)
    return _mismatch(again, expected, _tolerance(program) / 2, REAL) is not None


class _Net(nn.Cell):
    def __init__(self, program, code, parameters):
        super().__init__()
        for name, value in parameters.items():
            setattr(self, name, ms.Parameter(ms.Tensor(narrowed(value, program)), name))
        names = {name: getattr(ms, name) for name in _SHARED_NAMES}
        names |= {"net": self, "real": names[program.dtype]}
        exec(code, names)
        self.entry = names["entry"]

    def construct(self, *arguments):
        return self.entry(*arguments)


def _run(program, function, net, given, state):
    """`state` is that of a new optimizer."""
    for parameter, value in state:
        parameter.set_data(ms.Tensor(value))
    parameters = [
        getattr(net, name).set_data(ms.Tensor(narrowed(x, program)))
        for name, x in given.parameters.items()
    ]
    arguments = [ms.Tensor(narrowed(x, program)) for x in given.arguments]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        parts = [_leaves(part) for part in (function(*arguments), arguments, parameters)]
    return Outcome(*parts, printed.getvalue())


def _outcomes(program, code, inputs, way, report):
    is_graph = ways.WAYS[way].is_graph
    with (
        ways.entered(way, program),
        warnings.catch_warnings(record=True) as caught,
        mock.patch.object(_jit, "Variant", wraps=_jit.Variant) as traced,
    ):
        warnings.simplefilter("always")
        net = _Net(program, code, inputs[0].parameters)
        function = net if program.is_cell else ms.jit(net.entry) if is_graph else net.entry
        state = [(x, x.asnumpy()) for x in net.get_parameters() if x.name not in inputs[0][1]]
        outcomes = [_run(program, function, net, given, state) for given in inputs]
    reasons = {found[1] for w in caught if (found := _FALLBACK.search(str(w.message)))}
    report.fallbacks |= reasons
    if is_graph and not reasons and traced.call_count != 1:
        raise AssertionError(f"traced {traced.call_count} times for one signature")
    return outcomes


def _difference(program, code, cases, way, report):
    try:
        outcomes = _outcomes(program, code, [given for given, _ in cases], way, report)
    except Exception as error:
        if (
            refusal := way == "Ascend"
            and type(error) is TypeError
            and _NO_KERNEL.search(str(error))
        ):
            report.refusals.add(refusal[1])
            return _difference(program, code, cases, "compiled", report)
        return Difference(
            f"{way}: {type(error).__name__}", "".join(format_exception(error, limit=-3))
        )
    report.ways.append(way)
    for found, (given, expected) in zip(outcomes, cases, strict=True):
        if not (mismatch := _mismatch(found, expected, _tolerance(program), program.dtype)):
            continue
        if not _is_unstable(program, code, given, expected):
            return Difference(f"{way}: {mismatch[0]}", mismatch[1])
        report.discards.append("numpy's own answer moves with rounding or the step")
    return None


def check(program, names=()):
    """In the ways of those names, or else in those of its seed."""
    report, code = Report(), _compiled_text(program.source)
    cases = _cases(program, code, report)
    for way in (names or ways.ways_for(program)) if cases else ():
        if difference := _difference(program, code, cases, way, report):
            report.differences.append(difference)
    return report
