"""Expressions on general tensors. The oracle evaluates each on zeros, to learn its type."""

import math
import warnings
from functools import cached_property
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from language import general_grammar, grammar, oracle
from language.expressions import HOLE, Expressions, Unavailable
from language.oracle.tensors import Discard, Tensor, world

_SIZES = (0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 6, 6, 7, 8, 8, 9, 12, 16, 17, 24, 31, 33, 64)
_LONG = (65, 127, 130, 256, 515, 1030)
_MOST, _MOST_IF_LARGE = 600, 100_000  # elements. Threads share only a large kernel.
_DTYPE_NAMES = {oracle.NAMES[name]: name for name in ("real", *grammar.DTYPES)}


class Type(NamedTuple):
    dtype: str
    shape: tuple[int, ...]

    @property
    def family(self):
        kinds = {"real": "real", "bool": "bool"}
        return kinds.get(self.dtype, "integer" if "int" in self.dtype else "float")

    def zeros(self):
        return Tensor(np.zeros(self.shape, oracle.NAMES[self.dtype]))


class Input(NamedTuple):
    type: Type
    parameter: str = ""  # its name, unless it is an argument
    between: tuple[int, int] | None = None  # for indices and filters, which are whole numbers

    @property
    def is_free(self):
        """Whether a program may assign it."""
        return bool(self.parameter) and not self.between


class Expression(NamedTuple):
    text: str
    type: Type
    is_view: bool = False


_HOLES = {
    "S": Type("real", ()).zeros(),
    "V": Type("real", (3,)).zeros(),
    "I": Type("int32", ()).zeros(),
    "K": 1,
    "C": True,
    "F": 0.5,
    "T": 0.5,
}


class Fields:
    """Each field of a template, chosen to suit its tensor."""

    def __init__(self, maker, scope, x, name=""):
        self._maker, self._scope, self._pick = maker, scope, maker.pick
        self.name, self.prints = name, scope.has_effects
        self.x, (self.own, self.shape) = f"({x.text})", x.type
        self._rank = len(self.shape)

    def __getitem__(self, name):
        return getattr(self, name)

    def _like(self, shape, dtype=None):
        return self._maker.operand(Type(dtype or self.own, tuple(shape)), self._scope)

    def _indices(self, shape, low, high):
        if low >= high:
            raise Unavailable
        return self._maker.input(Type(self._pick(["int32", "int64"]), shape), (low, high))

    def _narrower(self):
        shape = self.shape[self._pick([0, 0, 0, *range(self._rank + 1)]) :]
        return [1 if self._maker.chance(0.15) else size for size in shape]

    def _slice(self, size):
        start, stop = (self._pick([None, None, 1, -1, size // 2, -2, size + 1]) for _ in range(2))
        return slice(start, self._pick([stop, None]), self._pick([None, None, None, 2, -1, 3, -2]))

    # fmt: off
    y = cached_property(lambda self: self._like(self._narrower()))
    same = cached_property(lambda self: self._like(self.shape))
    mask = cached_property(lambda self: self._like(self._narrower(), "bool"))
    whole_mask = cached_property(lambda self: self._like(self.shape, "bool"))
    element = cached_property(lambda self: self._like((), "bool" if self.own == "real" else None))
    few_rows = property(lambda self: self._pick([self.x] * (self.length < 5)))
    vector = property(lambda self: self._like(self.last))
    matrix = property(lambda self: self._like((*self.last, self._pick(_SIZES))))
    part = property(lambda self: self._like(np.empty(self.shape)[self._key].shape))
    updates = property(lambda self: self._like((self._row_count, *self.shape[1:])))
    axis = cached_property(lambda self: self._pick(range(-self._rank, self._rank)))
    channel = cached_property(lambda self: self._pick(range(self._rank)))
    order = property(lambda self: tuple(self._maker.random.sample(range(self._rank), self._rank)))
    axes = property(lambda self: self.order[: self._pick(range(1, self._rank + 1))])
    last = property(lambda self: (self._pick(self.shape[-1:]),))
    length = property(lambda self: self._pick([size for size in self.shape[:1] if size]))
    some = property(lambda self: self._pick(range(1, self.shape[self.axis] + 1)))
    count = cached_property(lambda self: self._pick([1, 2, 2, 3]))
    flag = property(lambda self: self._maker.chance(0.5))
    dtype = property(lambda self: self._pick(grammar.DTYPES))
    repeats = property(lambda self: tuple(self._pick([1, 1, 2, 3]) for _ in self.shape))
    widths = property(lambda self: tuple(self._pick([0, 1, 2]) for _ in self.axes * 2))
    _row_count = cached_property(lambda self: self._pick([0, 1, 2, 3, 5, 9]))
    rows = property(lambda self: self._indices((self._row_count,), -self.length, self.length))
    segments = property(lambda self: self._indices((self._pick(self.shape[:1]),), 0, 3))
    along = property(lambda self: self._indices(self.shape, 0, self.shape[self.axis]))
    window = property(lambda self: self._pick(range(1, min(3, *self._image_shape[2:]) + 1)))
    # fmt: on

    @property
    def ids(self):
        size, shape = self.shape[self.axis], self._pick([(), (0,), (1,), (4,), (2, 3), (19,)])
        return self._indices(shape, -size, size)

    @property
    def number(self):
        numbers = {"bool": [True, False], "integer": [0, 1, 2, 3]}
        return self._pick(numbers.get(Type(self.own, ()).family, [0.0, 1.0, -1.0, 2.0, 0.5]))

    @property
    def matrices(self):
        return self._pick([self.x] * (self._rank > 1))

    @property
    def transposed(self):
        *batch, rows, columns = self._pick([self.shape] * (self._rank > 1))
        order = (*range(len(batch)), self._rank - 1, self._rank - 2)
        return f"{self._like((*batch, rows, columns))}.permute({order})"

    @property
    def regrouped(self):
        shape = [1] * self._pick([1, 2, 2, 3, 4])
        for size in self.shape:
            factor = self._pick([n for n in (1, 2, 3, 4) if size % n == 0])
            for part in (factor, size // factor):
                shape[self._pick(range(len(shape)))] *= part
        return tuple(shape)

    @cached_property
    def _key(self):
        key = []
        for size in self.shape[: self._pick([self._rank, *range(1, self._rank + 1)])]:
            key += [None] * self._maker.chance(0.08)
            is_index = size and self._maker.chance(0.25)
            key.append(self._pick(range(-size, size)) if is_index else self._slice(size))
        return tuple(key)

    @property
    def key(self):
        def spelled(part):
            ends = (part.start, part.stop, part.step) if isinstance(part, slice) else None
            return ":".join("" if x is None else str(x) for x in ends) if ends else str(part)

        return ", ".join(map(spelled, self._key)) or "..."

    @property
    def ranges(self):
        scales = [self._pick([0.25, 0.5]) for _ in range(self.shape[self.channel])]
        self._pick(scales)
        return f"Tensor({[-3 * x for x in scales]}), Tensor({[4 * x for x in scales]})"

    @cached_property
    def _image_shape(self):
        shape = (1, 1, *self.shape)[-4:] if self._rank > 1 else ()
        return self._pick([shape] * (len(shape) == 4 and self._rank <= 4 and all(shape[1:])))

    @property
    def image(self):
        return f"{self.x}.reshape({self._image_shape})"

    @cached_property
    def _groups(self):
        channels = self._image_shape[1]
        return self._pick([1, 1, channels, math.gcd(channels, 2)])

    @property
    def filters(self):
        outputs = self._groups * self._pick([1, 2, 3, 8, 17][: 2 if self._groups > 2 else 5])
        shape = (outputs, self._image_shape[1] // self._groups, self.window, self.window)
        if self.own == "real":
            return self._like(shape)
        # Whether padding times an infinite weight is NaN is not defined.
        return self._maker.input(Type(self.own, shape), (-1, 2))

    @property
    def placement(self):
        padding, dilation = self._pick([0, 1]), self._pick([1, 1, 2])
        return f"{self._pick([1, 1, 2])}, 'pad', {padding}, {dilation}, {self._groups}"


class GeneralExpressions(Expressions):
    def __init__(self, seed):
        super().__init__(seed)
        self.inputs = []
        self._most = _MOST_IF_LARGE if self.chance(0.08) else _MOST
        self._examples = {**oracle.NAMES, **_HOLES, "net": SimpleNamespace(), "data": []}

    def _fits(self, type_):
        return math.prod(type_.shape) <= (_MOST if type_.dtype == "real" else self._most)

    def any_type(self, dtype=None):
        dtype = dtype or self.pick(["real"] * 8 + ["float32", "float16", *grammar.DTYPES])
        sizes = _SIZES + _LONG * (1 if self._most == _MOST else 4)
        while True:
            shape = tuple(
                self.pick(sizes) for _ in range(self.pick([0, 1, 1, 2, 2, 2, 3, 3, 4, 4]))
            )
            if self._fits(type_ := Type(dtype, shape)):
                return type_

    def input(self, type_, between=None):
        if self.chance(0.3):
            self.inputs.append(Input(type_, name := self.name("a"), between))
            setattr(self._examples["net"], name, type_.zeros())
            return f"net.{name}"
        self.inputs.append(Input(type_, "", between))
        self._examples["data"].append(type_.zeros())
        return f"data[{len(self._examples['data']) - 1}]"

    def operand(self, type_, scope):
        """A variable where one has that shape, and otherwise a new input."""
        alike = [v for v in scope.variables if v.type and v.type.shape == type_.shape]
        if alike and self.chance(0.7):
            variable = self.pick(alike)
            if variable.type == type_:
                return variable.text
            if "real" not in (type_.dtype, variable.type.dtype):
                return f"{variable.text}.astype({type_.dtype})"
        text = self.input(type_)
        return f"({text} * $S)" if type_.dtype == "real" and self.chance(0.5) else text

    def declare(self, name, type_):
        self._examples[name] = type_.zeros()

    def checked(self, statement):
        world.begin()
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                exec(HOLE.sub(r"\2", statement), self._examples)
        except (Discard, ValueError, IndexError):  # such as the maximum of no elements
            raise Unavailable from None
        return statement

    def _typed(self, text):
        self.checked(f"result = {text}")
        data = self._examples["result"].data
        if not self._fits(type_ := Type(_DTYPE_NAMES[data.dtype], data.shape)):
            raise Unavailable
        return Expression(text, type_)

    def filled(self, table, x, scope, finish, name=""):
        def make(template):
            return finish(template.format_map(Fields(self, scope, x, name)))

        return self.attempt(table, make)

    def applied(self, x, scope, keeps_type=False):
        """One more op on an expression."""
        tables = [general_grammar.KEEPING[x.type.family]]
        if not keeps_type:
            tables += [general_grammar.CHANGING[x.type.family]] * 2 + [general_grammar.VIEWS]
        table = self.pick(tables)
        result = self.filled(table, x, scope, self._typed)
        shape, is_view = result.type.shape, table is general_grammar.VIEWS
        self.features |= {result.type.dtype, "scalar" if not shape else "empty" * (0 in shape)}
        self.features |= {"large" * (math.prod(shape) > 20_000)}
        self.features.discard("")
        return result._replace(is_view=is_view and x.is_view)

    def viewed(self, x, scope):
        return self.filled(general_grammar.VIEWS, x, scope, self._typed)

    def chain(self, x, scope, keeps_type=False):
        for _ in range(self.pick([1, 1, 2, 2, 3, 4])):
            x = self.applied(x, scope, keeps_type)
        return x

    def digest(self, x):
        """A scalar of the dtype `real` that each element changes in its own way."""
        text = {
            "real": "ops.sin({})",
            "bool": "({}).astype(real)",
            "integer": "(({}) % 7).astype(real)",
            "float": "ops.clamp(ops.nan_to_num({}, 5.0, 7.0, -6.0), -9, 9).astype(real)",
        }[x.type.family].format(x.text)
        scale = round((1 + math.prod(x.type.shape)) ** -0.5, 4)
        return f"({text} * {self.input(Type('real', x.type.shape))}).sum() * {scale}"
