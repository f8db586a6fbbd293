"""Tensors in numpy, and the state of a run.

The program's own dtype, `real`, is a long double here, so that central differences stay accurate
when they are nested. Every other dtype is itself, and its results must match exactly. So arithmetic
on those floats is only allowed where no order of sums and no fused multiply-add could round.
"""

import functools
import operator

import ml_dtypes
import numpy as np

REAL = np.dtype(np.longdouble)
EXACT_FLOATS = tuple(map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)))
_LARGEST = 1e4
_GRAIN, _LARGEST_EXACT = 1 / 16, 1 << 15  # a product of two then fits in 24 bits


class Discard(Exception):
    """On this input, rounding could change the answer."""


class World:
    def begin(self, margin=0.0, step=1e-5, rounding=0.0):
        self.margin, self.step, self.rounding = margin, np.longdouble(step), rounding
        self.parameters, self.printed = [], []
        self.decisions = []  # each condition and loop bound that was a tensor
        self.recordings, self.replay = [], None

    def frozen(self, value):
        """The value that this point of the program had in the unshifted run."""
        if self.replay is not None:
            value = next(self.replay)
        for recording in self.recordings:
            recording.append(value)
        return value

    def keep_apart(self, a, b):
        if self.replay is None and np.any(abs(a - b) < self.margin * (1 + abs(a))):
            raise Discard("a comparison is within the margin of a tie")


world = World()


def data_of(value):
    if isinstance(value, tuple | list):
        return type(value)(map(data_of, value))
    return value.data if isinstance(value, Tensor) else value


def new(data):
    data = np.array(data, order="C")
    if data.dtype == REAL and world.replay is None and not abs(data).max(initial=0) < _LARGEST:
        raise Discard("a value overflows the range in which the tolerances hold")
    return Tensor(data)


def moving(function):
    """For a function that only moves elements."""
    return lambda *args, **kwargs: new(function(*data_of(args), **kwargs))


def _is_exact_float(value):
    return isinstance(value, np.ndarray) and value.dtype in EXACT_FLOATS


def _require_exact(function, args, kwargs):
    sizes = [np.nan_to_num(abs(x), posinf=0) if _is_exact_float(x) else x for x in args]
    is_coarse = not any((x % _GRAIN).any() for x in sizes if _is_exact_float(x))
    bounds = [*filter(_is_exact_float, sizes), abs(function(*sizes, **kwargs))]
    if not is_coarse or any((x > _LARGEST_EXACT).any() for x in bounds):
        raise Discard("exact arithmetic would round")


def computing(function, is_arithmetic=False):
    """Rounds the result once, to the dtype of the operands."""

    def computed(*args, **kwargs):
        args = data_of(args)
        if not (dtypes := [x.dtype for x in args if _is_exact_float(x)]):
            return new(function(*args, **kwargs))
        args = [x.astype(float) if _is_exact_float(x) else x for x in args]
        if is_arithmetic and world.replay is None:
            _require_exact(function, args, kwargs)
        result = np.asarray(function(*args, **kwargs))
        return new(result.astype(dtypes[0]) if result.dtype == float else result)

    return computed


arithmetic = functools.partial(computing, is_arithmetic=True)


def product(function):
    """Each of its sums may round in its own way, as in int8, and so break a tie with another."""

    def multiplied(*args):
        result = arithmetic(function)(*args)
        if world.rounding and result.data.dtype == REAL:
            errors = np.random.default_rng(0).uniform(-1, 1, result.data.shape)  # as in any replay
            result.data += errors * world.rounding
        return result

    return multiplied


def _comparison(function):
    def compare(a, b):
        if a.data.dtype == REAL:
            world.keep_apart(a.data, data_of(b))
        return Tensor(np.array(world.frozen(function(a.data, data_of(b)))))

    return compare


def _in_place(function):
    def method(self, *args):
        self[...] = function(self, *args)
        return self

    return method


def _reflected(method):
    return lambda a, b: method(b, a)


def _truncated(x, dtype):
    """NaN gives 0. It saturates at the first of these that holds the dtype, and then wraps."""
    limits = np.iinfo(next(x for x in (np.int32, np.int64, np.uint64) if np.can_cast(dtype, x)))
    whole = np.trunc(np.nan_to_num(x.astype(float).astype(REAL)))
    return np.clip(whole, limits.min, limits.max).astype(limits.dtype).astype(dtype)


def total_dtype(x):
    """Integers widen to int64, but for the wider unsigned ones."""
    return np.int64 if x.dtype.kind in "bi" or x.dtype == np.uint8 else x.dtype


def _total(x, axis=None, keepdims=False):
    return x.sum(axis, total_dtype(x), keepdims=keepdims)


where = computing(np.where)


class Tensor:
    """An array whose scalars can be views too, and whose `+=` makes a new one."""

    def __init__(self, data):
        self.data = data

    def places_read(self):
        return np.ndindex(self.data.shape)

    def __getitem__(self, key):
        parts = key if isinstance(key, tuple) else (key,)
        if any(isinstance(part, Tensor | list) for part in parts):
            return new(self.data[data_of(parts)])
        return Tensor(self.data[parts if ... in parts else (*parts, ...)])

    def __setitem__(self, key, value):
        owners = [(p, p.copy()) for p in world.parameters if np.may_share_memory(p, self.data)]
        self.data[data_of(key)] = np.array(data_of(value))
        for parameter, old in owners:
            # The new value is a constant, and later reads move with the parameter's own shift.
            if parameter.dtype == REAL:
                parameter[...] = world.frozen(parameter.copy()) + (old - world.frozen(old))

    def __iter__(self):
        return (self[at] for at in range(len(self.data)))

    def __bool__(self):
        if world.replay is None:
            world.decisions.append(bool(self.data))
        return bool(self.data)

    def item(self):
        return world.frozen(float(self.data) if self.data.dtype == REAL else self.data.item())

    def __float__(self):
        return float(self.item())

    def __int__(self):
        return int(self.item())

    def __index__(self):
        if world.replay is None:
            world.decisions.append(int(self.data))
        return int(self)

    def __format__(self, spec):
        return format(float(self.data), spec) if spec else str(self)

    def __str__(self):
        return str(self.data.astype(float) if self.data.dtype == REAL else self.data)

    @property
    def T(self):
        return Tensor(self.data.T)

    def permute(self, axes):
        return Tensor(self.data.transpose(axes))

    def unsqueeze(self, axis):
        return Tensor(np.expand_dims(self.data, axis))

    def reshape(self, *shape):
        data = self.data.reshape(*shape)
        is_view = self.data.flags.c_contiguous or data.squeeze().shape == self.data.squeeze().shape
        return Tensor(data if is_view else data.copy())

    def astype(self, dtype):
        is_truncated = self.data.dtype in EXACT_FLOATS and dtype.kind in "iu"
        return new(_truncated(self.data, dtype) if is_truncated else self.data.astype(dtype))

    def argmax(self):
        world.keep_apart(*np.sort(self.data, axis=None)[-2:])
        return Tensor(np.array(world.frozen(self.data.argmax())))

    def max(self):
        return self.reshape(-1)[self.argmax()]

    def abs(self):
        return where(self > 0, self, -self)

    __neg__, __invert__ = map(computing, (operator.neg, operator.invert))
    sum = arithmetic(_total)
    mean, any, all = map(computing, (np.mean, np.any, np.all))
    add_, sub_, mul_ = map(_in_place, (operator.add, operator.sub, operator.mul))
    copy_ = fill_ = _in_place(lambda self, value: value)
    tanh_ = _in_place(computing(np.tanh))
    masked_fill_ = _in_place(lambda self, mask, value: where(mask, value, self))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "and", "or", "xor"):
    _method = computing(getattr(operator, f"__{_name}__"), _name in ("add", "sub", "mul"))
    setattr(Tensor, f"__{_name}__", _method)
    setattr(Tensor, f"__r{_name}__", _reflected(_method))
Tensor.__matmul__ = product(operator.matmul)
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Tensor, f"__{_name}__", _comparison(getattr(operator, _name)))


class Parameter(Tensor):
    __iadd__, __isub__, __imul__ = Tensor.add_, Tensor.sub_, Tensor.mul_

    def __init__(self, name, array, dtype):
        super().__init__(array.copy())
        self._fields = f"name={name}, shape={array.shape}, dtype={dtype.title()}"

    def __str__(self):
        """MindSpore prints what a parameter is, not its value."""
        return f"Parameter ({self._fields}, requires_grad=True)"


class Table(Parameter):
    """Programs only index it, so a gradient need not shift the rows that none has read."""

    def __init__(self, *args):
        super().__init__(*args)
        self._is_read = np.zeros(self.data.shape, bool)

    def __getitem__(self, key):
        self._is_read[data_of(key)] = True
        return super().__getitem__(key)

    def places_read(self):
        return map(tuple, np.argwhere(self._is_read))
