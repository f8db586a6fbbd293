"""Derivatives as central differences, and vmap as a loop.

A shifted run replays the unshifted one's comparisons and constants: it stays on the same smooth
piece, and nothing moves where no gradient may flow.
"""

import numpy as np

from language.oracle.tensors import REAL, Tensor, data_of, new, world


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
        pairs = zip(ahead, behind, strict=True)
        return [(a - b) / (2 * world.step) for a, b in pairs if a.dtype == REAL]

    def pull(self, variable, cotangents):
        """Outputs that have no cotangent do not count."""
        tensor = self._args[variable] if isinstance(variable, int) else variable
        slopes = np.zeros(tensor.data.shape, REAL)
        for at in tensor.places_read():
            (unit := np.zeros(slopes.shape))[at] = 1
            pairs = zip(self.along([(variable, unit)]), cotangents, strict=False)
            slopes[at] = sum((tangent * data_of(weight)).sum() for tangent, weight in pairs)
        return new(slopes)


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
    slopes = tuple(map(new, call.along(direction)))
    return call.result, slopes if isinstance(call.result, tuple) else slopes[0]


def vjp(function, *inputs):
    call = _Call(function, inputs)
    return call.result, lambda *seeds: tuple(call.pull(at, seeds) for at in range(len(inputs)))


def jacobian(function):
    def matrix(x):
        call = _Call(function, (x,))
        return new(np.stack([call.along([(0, unit)])[0] for unit in np.eye(len(x.data))], -1))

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
        stacked = tuple(new(np.stack(data_of(column), out_axes)) for column in columns)
        return stacked if isinstance(results[0], tuple) else stacked[0]

    return mapped
