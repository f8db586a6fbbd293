"""What a generated program means, in numpy alone.

Floats are long doubles, so that central differences stay accurate when they are nested. A shifted
run replays the unshifted one's comparisons and constants: it stays on the same smooth piece, and
nothing moves where no gradient may flow.
"""

import operator
from types import SimpleNamespace

import numpy as np

LARGEST = 1e4


class Discard(Exception):
    """On this input, rounding could change the answer."""


class World:
    """The state of one run."""

    def __init__(self, margin=0.0, step=1e-5):
        self.margin, self.step = margin, np.longdouble(step)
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


def _data(value):
    if isinstance(value, tuple):
        return tuple(map(_data, value))
    return value.data if isinstance(value, Tensor) else value


def _new(data):
    data = np.array(data, order="C")
    if world.replay is None and not abs(data).max(initial=0) < LARGEST:
        raise Discard("a value overflows the range in which the tolerances hold")
    return Tensor(data)


def _lifted(function):
    return lambda *args, **kwargs: _new(function(*_data(args), **kwargs))


def _reflected(function):
    return lambda a, b: _new(function(_data(b), a.data))


def _comparison(function):
    def compare(a, b):
        if a.data.dtype.kind == "f":
            world.keep_apart(a.data, _data(b))
        return Tensor(np.array(world.frozen(function(a.data, _data(b)))))

    return compare


def _in_place(function):
    def method(self, *args):
        self[...] = function(self, *args)
        return self

    return method


class Tensor:
    """An array whose scalars can be views too, and whose `+=` makes a new one."""

    def __init__(self, data):
        self.data = data

    def __getitem__(self, key):
        parts = key if isinstance(key, tuple) else (key,)
        if any(isinstance(part, Tensor | list) for part in parts):
            return _new(self.data[_data(parts)])
        return Tensor(self.data[parts if ... in parts else (*parts, ...)])

    def __setitem__(self, key, value):
        owners = [(p, p.copy()) for p in world.parameters if np.may_share_memory(p, self.data)]
        self.data[_data(key)] = np.array(_data(value))
        for parameter, old in owners:
            # The new value is a constant, and later reads move with the parameter's own shift.
            parameter[...] = world.frozen(parameter.copy()) + (old - world.frozen(old))

    def __iter__(self):
        return (self[at] for at in range(len(self.data)))

    def __bool__(self):
        if world.replay is None:
            world.decisions.append(bool(self.data))
        return bool(self.data)

    def item(self):
        return world.frozen(float(self.data) if self.data.dtype.kind == "f" else self.data.item())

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
        return str(self.data.astype(float) if self.data.dtype.kind == "f" else self.data)

    @property
    def T(self):
        return Tensor(self.data.T)

    def reshape(self, *shape):
        return Tensor(
            (self.data if self.data.flags.c_contiguous else self.data.copy()).reshape(shape)
        )

    def argmax(self):
        world.keep_apart(*np.sort(self.data, axis=None)[-2:])
        return Tensor(np.array(world.frozen(self.data.argmax())))

    def max(self):
        return self.reshape(-1)[self.argmax()]

    def abs(self):
        return where(self > 0, self, -self)

    __neg__ = _lifted(operator.neg)
    sum, mean, any, all = map(_lifted, (np.sum, np.mean, np.any, np.all))
    add_, sub_, mul_ = map(_in_place, (operator.add, operator.sub, operator.mul))
    copy_ = fill_ = _in_place(lambda self, value: value)
    tanh_ = _in_place(_lifted(np.tanh))
    masked_fill_ = _in_place(lambda self, mask, value: where(mask, value, self))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "matmul", "and", "or"):
    setattr(Tensor, f"__{_name}__", _lifted(getattr(operator, f"__{_name}__")))
    setattr(Tensor, f"__r{_name}__", _reflected(getattr(operator, f"__{_name}__")))
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Tensor, f"__{_name}__", _comparison(getattr(operator, _name)))
where = _lifted(np.where)


class Parameter(Tensor):
    __iadd__, __isub__, __imul__ = Tensor.add_, Tensor.sub_, Tensor.mul_

    def __init__(self, name, array):
        super().__init__(_widened(array))
        self._fields = f"name={name}, shape={array.shape}, dtype={array.dtype.name.title()}"

    def __str__(self):
        """MindSpore prints what a parameter is, not its value."""
        return f"Parameter ({self._fields}, requires_grad=True)"


def _scatter_add(table, rows, updates):
    total = table.data.copy()
    np.add.at(total, rows.data, updates.data)
    table.copy_(total)


def _print(*values):
    if world.replay is None:
        world.printed.append(" ".join(map(str, values)) + "\n")


ops = SimpleNamespace(
    tanh=_lifted(np.tanh),
    sin=_lifted(np.sin),
    where=where,
    maximum=lambda a, b: where(a > b, a, b),
    stack=lambda tensors: _new(np.stack(_data(tuple(tensors)))),
    concat=lambda tensors: _new(np.concatenate(_data(tuple(tensors)))),
    zeros_like=_lifted(np.zeros_like),
    stop_gradient=lambda x: _new(world.frozen(x.data.copy())),
    assign=Tensor.copy_,
    assign_add=Tensor.add_,
    scatter_update=Tensor.__setitem__,
    scatter_add=_scatter_add,
)


def _items(value):
    return value if isinstance(value, tuple) else (value,)


def _load(values):
    for parameter, value in zip(world.parameters, values, strict=True):
        parameter[...] = value


class _Call:
    """One real call, with its effects, and the derivatives of its outputs along any direction."""

    def __init__(self, function, args):
        self._function, self._args = function, args
        self._before = [x.data.copy() if isinstance(x, Tensor) else x for x in args]
        self._parameters = [p.copy() for p in world.parameters]
        self._recording = []
        world.recordings.append(self._recording)
        self.result = function(*args)
        world.recordings.pop()

    def _shifted(self, direction, distance):
        args = [Tensor(x.copy()) if isinstance(x, np.ndarray) else x for x in self._before]
        outer = world.recordings, world.replay, [p.copy() for p in world.parameters]
        world.recordings, world.replay = [], iter(self._recording)
        _load(self._parameters)
        for variable, tangent in direction:
            (args[variable] if isinstance(variable, int) else variable).data += distance * tangent
        outputs = [y.data.copy() for y in _items(self._function(*args))]
        world.recordings, world.replay, parameters = outer
        _load(parameters)
        return outputs

    def along(self, direction):
        """`direction` pairs an argument's position, or a parameter, with its tangent."""
        ahead, behind = (self._shifted(direction, h) for h in (world.step, -world.step))
        return [(a - b) / (2 * world.step) for a, b in zip(ahead, behind, strict=True)]

    def pull(self, variable, cotangents):
        """Outputs that have no cotangent do not count."""
        like = (self._args[variable] if isinstance(variable, int) else variable).data
        slopes = []
        for unit in np.eye(like.size).reshape(-1, *like.shape):
            pairs = zip(self.along([(variable, unit)]), cotangents, strict=False)
            slopes.append(sum((tangent * _data(weight)).sum() for tangent, weight in pairs))
        return _new(np.reshape(slopes, like.shape))


def value_and_grad(function, grad_position=0, weights=None, has_aux=False):
    def differentiated(*args):
        call = _Call(function, args)
        ones = [1] if has_aux else [1] * len(_items(call.result))

        def pulled(which):
            return tuple(map(pulled, which)) if isinstance(which, tuple) else call.pull(which, ones)

        groups = tuple(group for group in (grad_position, weights) if group is not None)
        return call.result, pulled(groups if len(groups) > 1 else groups[0])

    return differentiated


def grad(function, grad_position=0, weights=None):
    return lambda *args: value_and_grad(function, grad_position, weights)(*args)[1]


def jvp(function, inputs, tangents):
    direction = [(at, tangent.data.copy()) for at, tangent in enumerate(_items(tangents))]
    call = _Call(function, _items(inputs))
    slopes = tuple(map(_new, call.along(direction)))
    return call.result, slopes if isinstance(call.result, tuple) else slopes[0]


def vjp(function, *inputs):
    call = _Call(function, inputs)
    return call.result, lambda *seeds: tuple(call.pull(at, seeds) for at in range(len(inputs)))


def jacobian(function):
    def matrix(x):
        call = _Call(function, (x,))
        return _new(np.stack([call.along([(0, unit)])[0] for unit in np.eye(len(x.data))], -1))

    return matrix


def vmap(function, in_axes=0, out_axes=0):
    def mapped(*args):
        axes = in_axes if isinstance(in_axes, tuple) else [in_axes] * len(args)
        pairs = list(zip(args, axes, strict=True))
        size = next(x.data.shape[axis] for x, axis in pairs if axis is not None)
        results = [
            function(*(x if axis is None else x[(*[slice(None)] * axis, at)] for x, axis in pairs))
            for at in range(size)
        ]
        columns = zip(*map(_items, results), strict=True)
        stacked = tuple(_new(np.stack(_data(column), out_axes)) for column in columns)
        return stacked if isinstance(results[0], tuple) else stacked[0]

    return mapped


NAMES = {
    "ops": ops,
    "print": _print,
    "jit": lambda function: function,
    "jacrev": jacobian,
    "jacfwd": jacobian,
    **{f.__name__: f for f in (grad, value_and_grad, jvp, vjp, vmap)},
}


def _widened(array):
    return array.astype(np.longdouble if array.dtype.kind == "f" else array.dtype)


def run(code, arguments, parameters, new_world):
    """The result of the program's `entry`, and its arguments and parameters afterwards."""
    global world  # noqa: PLW0603
    world = new_world
    net = SimpleNamespace(**{name: Parameter(name, x) for name, x in parameters.items()})
    world.parameters = [parameter.data for parameter in vars(net).values()]
    names = {**NAMES, "net": net}
    exec(code, names)
    tensors = tuple(Tensor(_widened(x)) for x in arguments)
    return _data(names["entry"](*tensors)), _data(tensors), tuple(world.parameters)
