"""`vmap`: a function runs once on stand-ins for one example, and a pass adds the batch."""

from collections.abc import Callable, Sequence
from typing import Any

from sporec import _effects, _trees
from sporec._capture import converted
from sporec._flow import capturing
from sporec._interrupts import unwound_if_interrupted
from sporec._jit import eagerly
from sporec._scopes import Scope, tracing_scope
from sporec._sites import MisuseError, current_site
from sporec._tape import apply, public
from sporec._terms import record
from sporec.common.generator import Key
from sporec.common.tensor import Tensor, is_tensor
from sporec_dialects import ops
from sporec_dialects.tensors import U64, Ints


def _axes(axes: Any, structure: _trees.Structure, what: str) -> list[int | None]:
    """An axis or None for each tensor. One given for a container holds for all within it."""
    if axes is None or (isinstance(axes, int) and not isinstance(axes, bool)):
        return [axes] * _trees.count(structure)
    given = _trees.parts(axes)
    if not given:
        raise MisuseError(f"{current_site('vmap')} needs ints and None in {what}, got {axes!r}")
    if not isinstance(structure, _trees.Container):
        items: Sequence[_trees.Structure] = [structure]
    else:
        items = structure.items
        if isinstance(axes, dict) and set(axes) == set(structure.keys):
            given = dict, structure.keys, [axes[key] for key in structure.keys]
    if len(given[2]) != len(items):
        raise MisuseError(
            f"{current_site('vmap')} needs {len(items)} item(s) in {what}, got {axes!r}"
        )
    return [
        axis for part, item in zip(given[2], items, strict=True) for axis in _axes(part, item, what)
    ]


def _checked(axis: int, shape: Ints, what: str) -> int:
    if not -len(shape) <= axis < len(shape):
        raise MisuseError(
            f"{current_site('vmap')} got {axis} in {what}, for the shape {list(shape)}"
        )
    return axis % len(shape)


@public("vmap")
def _moved(x: Tensor, source: int, destination: int) -> Tensor:
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(destination, source)
    return apply(ops.Transpose(tuple(order)), x) if source != destination else x


class Mapped:
    """One call of a function over a batch."""

    def __init__(self, args: Sequence[Any], in_axes: Any, out_axes: Any) -> None:
        self._leaves, self._structure = _trees.flatten(tuple(args), is_tensor)
        self._out_axes = out_axes
        self._axes = {
            at: _checked(axis, self._leaves[at].shape, "in_axes")
            for at, axis in enumerate(_axes(in_axes, self._structure, "in_axes"))
            if axis is not None
        }
        sizes = list(dict.fromkeys(self._leaves[at].shape[axis] for at, axis in self._axes.items()))
        if len(sizes) != 1:
            got = f"the sizes {sizes}" if sizes else "none"
            raise MisuseError(f"{current_site('vmap')} needs mapped axes of one size, got {got}")
        self._size = sizes[0]
        self._batches = {at: _moved(self._leaves[at], axis, 0) for at, axis in self._axes.items()}

    def _arguments(self, examples: dict[int, Tensor]) -> Any:
        leaves = (examples.get(at, leaf) for at, leaf in enumerate(self._leaves))
        return _trees.unflatten(self._structure, leaves)

    def _outputs(self, result: Any) -> tuple[list[Tensor], _trees.Structure]:
        """A Python number is repeated for each example, unless its axis is None."""
        leaves, structure = _trees.flatten(result, lambda x: isinstance(x, Tensor | int | float))
        pairs = zip(leaves, _axes(self._out_axes, structure, "out_axes"), strict=True)
        leaves = [x if is_tensor(x) or axis is None else Tensor(x) for x, axis in pairs]
        return _trees.flatten(_trees.unflatten(structure, iter(leaves)), is_tensor)

    @unwound_if_interrupted
    def at_once(self, fn: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
        numbers = record(ops.Iota(0, (self._size,), U64), [])
        with Scope(is_tracing=True).entered() as scope:
            (scope.example_number,) = record(ops.Example(), numbers)
            terms = {at: record(ops.Example(), [x._read()])[0] for at, x in self._batches.items()}
            for term in [*terms.values(), scope.example_number]:
                term.scope = scope
            examples = {at: Tensor._of(term) for at, term in terms.items()}
            with capturing():
                result = converted(fn)(*self._arguments(examples), **kwargs)
                outputs, structure = self._outputs(result)
                for tensor in [*outputs, *examples.values()]:
                    tensor._read().check_usable()
            axes = _axes(self._out_axes, structure, "out_axes")
            values = [output._read() for output in outputs]
            changed = {at: x._term for at, x in examples.items() if x._term is not terms[at]}
            writes = dict(scope.written)
            keys = [x for x in writes if isinstance(x, Key)]
            # All examples share these, and the one that went furthest leaves its value.
            shared: list[Tensor] = [x for x in keys if writes[x].scope is scope]
            shared += [_effects.TOKEN] * (_effects.TOKEN in writes)
            for tensor, term in writes.items():
                if term.scope is scope and tensor not in set(shared):
                    raise MisuseError(
                        f"{current_site('vmap')} cannot store a value for each example in the one "
                        f"{getattr(tensor, 'name', 'tensor')}: pass it as a mapped argument"
                    )
            if any(a is None and v.scope is scope for v, a in zip(values, axes, strict=True)):
                raise MisuseError(f"{current_site('vmap')} has None in out_axes for a mapped value")
            wanted = [*values, *changed.values(), *(writes[x] for x in shared)]
            mapped = [*terms.values(), *[scope.example_number] * bool(keys)]
            op = ops.Vmap(len(wanted), self._size)
            stacked = record(op, [*wanted, *mapped], scope.start) if wanted else []
        for term in stacked:
            term.scope = tracing_scope()
        batches = list(map(Tensor._of, stacked))
        for tensor in reversed(shared):
            writes[tensor] = apply(ops.Reduce("max", (0,)), batches.pop())._term
        wholes = [
            Tensor._of(value) for value, axis in zip(values, axes, strict=True) if axis is None
        ]
        _effects.pass_on(writes)
        results = [
            wholes.pop(0) if axis is None else self._placed(batch, axis)
            for batch, axis in zip(batches, axes, strict=False)
        ]
        self._write_back(dict(zip(changed, batches[len(values) :], strict=True)))
        return _trees.unflatten(structure, iter(results))

    def one_by_one(self, fn: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
        """For a function that needs its tensors' values."""
        rows, structure = [], None
        taken: dict[int, list[Tensor]] = {at: [] for at in self._batches}
        written = set()
        for number in range(self._size):
            examples = {at: _row(batch, number) for at, batch in self._batches.items()}
            with Scope().entered() as scope, eagerly():
                result = fn(*self._arguments(examples), **kwargs)
                outputs, structure = self._outputs(result)
                rows.append([Tensor(output) for output in outputs])
            _effects.pass_on(scope.written)
            written |= {at for at, example in examples.items() if example in scope.written}
            for at, example in examples.items():
                taken[at].append(example)
        if not rows:
            raise MisuseError(f"{current_site('vmap')} cannot run eagerly on no examples")
        columns = zip(*rows, strict=True)
        results = [
            column[0] if axis is None else self._placed(_stacked(column), axis)
            for column, axis in zip(
                columns, _axes(self._out_axes, structure, "out_axes"), strict=True
            )
        ]
        self._write_back({at: _stacked(taken[at]) for at in written})
        return _trees.unflatten(structure, iter(results))

    def _placed(self, batch: Tensor, axis: int) -> Tensor:
        return _moved(batch, 0, _checked(axis, batch.shape, "out_axes"))

    def _write_back(self, batches: dict[int, Tensor]) -> None:
        for at, batch in batches.items():
            self._leaves[at]._assign(_moved(batch, 0, self._axes[at]))


@public("vmap")
def _stacked(tensors: Sequence[Tensor]) -> Tensor:
    return apply(ops.Concat(0), *(apply(ops.Reshape((1, *x.shape)), x) for x in tensors))


@public("vmap")
def _row(batch: Tensor, number: int) -> Tensor:
    rest = batch.shape[1:]
    row = apply(ops.Slice((number, *(0 for _ in rest)), (1,) * batch.ndim, (1, *rest)), batch)
    return apply(ops.Reshape(rest), row)
