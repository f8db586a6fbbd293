"""Records a user's strategy, as `ms.shard` marks around a call."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from sporec import _trees
from sporec._sites import Site, current_site
from sporec._state import state
from sporec._terms import Term, record
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec_dialects import ops
from sporec_dialects.mesh import Layout as Axes
from sporec_dialects.mesh import layout_for, slices_of
from sporec_dialects.tensors import Ints


class Layout:
    """Names the axes of a device matrix. A call with a name for each dimension gives a strategy.

    "None" leaves a dimension whole, and a tuple of names cuts it several times.
    """

    def __init__(self, device_matrix: Ints, alias_name: tuple[str, ...]) -> None:
        site = current_site("Layout")
        if not (_is_ints(device_matrix) and all(isinstance(name, str) for name in alias_name)):
            raise TypeError(f"{site} needs a tuple of sizes and one of names")
        if not len(device_matrix) == len(alias_name) == len({*alias_name} - {"None", ""}):
            raise ValueError(f"{site} needs a name of its own for each of {device_matrix}")
        self._matrix, self._names = tuple(device_matrix), tuple(alias_name)
        self._dimensions: Axes | None = None

    def __call__(self, *tensor_map: str | tuple[str, ...]) -> "Layout":
        cuts = [[name] if isinstance(name, str) else name for name in tensor_map]
        names = [name for cut in cuts for name in cut if name != "None"]
        if len({*names} & {*self._names}) < len(names):
            raise ValueError(
                f"{current_site('Layout')} needs distinct names of {self._names}, got {tensor_map}"
            )
        bound = Layout(self._matrix, self._names)
        bound._dimensions = tuple(
            tuple(self._names.index(n) for n in cut if n != "None") for cut in cuts
        )
        return bound

    def _on(self, mesh: Ints, site: Site) -> Axes:
        if self._dimensions is None:
            raise TypeError(f"{site} needs a Layout that was called with a name for each dimension")
        if (axes := layout_for(mesh, self._matrix)) is None:
            devices = slices_of(mesh, (tuple(range(len(mesh))),))[0]
            raise ValueError(f"{site} has the device matrix {self._matrix}, but {devices} devices")
        return tuple(sum((axes[at] for at in cut), ()) for cut in self._dimensions)


def _is_ints(value: object) -> bool:
    return isinstance(value, tuple | list) and all(type(count) is int for count in value)


def _entries(strategy: Any, site: Site) -> Iterator[Any]:
    """One for each tensor that has dimensions."""
    if strategy is None or isinstance(strategy, Layout) or _is_ints(strategy):
        yield from [strategy] if strategy not in ((), []) else []
    elif isinstance(strategy, tuple | list):
        for part in strategy:
            yield from _entries(part, site)
    else:
        raise TypeError(f"{site} needs tuples of ints as a strategy, got {strategy!r}")


def _has_dimensions(x: object) -> bool:
    return isinstance(x, Tensor) and x.ndim > 0


def paired(tree: Any, strategy: Any, site: Site) -> list[tuple[Tensor, Any]]:
    """The tensors in a tree, each with its part of a strategy or with None."""
    tensors = _trees.flatten(tree, _has_dimensions)[0]
    entries = [None] * len(tensors) if strategy is None else list(_entries(strategy, site))
    if len(entries) != len(tensors):
        shapes = [list(x.shape) for x in tensors]
        raise ValueError(f"{site} needs a strategy for each of the shapes {shapes}, got {strategy}")
    return list(zip(tensors, entries, strict=True))


class Marks:
    """Those of one call, in a trace that will be partitioned."""

    def __init__(self, name: str, is_one_op: bool) -> None:
        assert state.partitioning
        self.site, self._is_one_op = current_site(name), is_one_op
        self._mesh, self._number = state.partitioning.mesh, next(state.partitioning.calls)

    def _marked(self, x: Tensor, entry: Any, is_result: bool) -> Term:
        layout = entry._on(self._mesh, self.site) if isinstance(entry, Layout) else ()
        slices = slices_of(self._mesh, layout) if layout else tuple(entry or ())
        mark = ops.Shard(self._number, slices, is_result, self._is_one_op, layout)
        return record(mark, [x._read()], site=self.site)[0]

    def call(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        operands: Sequence[tuple[Tensor, Any]],
        out_strategy: Any,
    ) -> Any:
        """`operands` are the tensors of the arguments, in order, and then any other Parameters."""
        scope = state.scope
        assert scope
        given, structure = _trees.flatten((list(args), dict(kwargs)), _has_dimensions)
        marked = [
            (x, None if entry is None else self._marked(x, entry, False)) for x, entry in operands
        ]
        # An op may assign a Parameter, which must therefore be passed as itself.
        lent: dict[Tensor, Term] = {
            x: term for x, term in reversed(marked) if term and isinstance(x, Parameter)
        }
        passed = [Tensor._of(term) if term and term is not lent.get(x) else x for x, term in marked]
        before = {x: scope.written.get(x) for x in lent}
        scope.written.update(lent)
        args, kwargs = _trees.unflatten(structure, iter(passed[: len(given)]))
        try:
            result = function(*args, **kwargs)
            pairs = paired(result, out_strategy, self.site)
            outputs = [Tensor._of(self._marked(y, entry, True)) for y, entry in pairs]
        finally:
            for x, old in before.items():
                if scope.written.get(x) is lent[x] and scope.written.pop(x) and old:
                    scope.written[x] = old
        for (x, term), copy in zip(marked, passed, strict=True):
            if copy is not x and copy._read() is not term:
                x._assign(copy)
        return _trees.unflatten(_trees.flatten(result, _has_dimensions)[1], iter(outputs))
