"""Strategies on Cells: their own, and those of the primitives that MindSpore's layers hold."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from sporec._capture import depend_on
from sporec._parallel.marks import Marks, paired
from sporec.common.parameter import Parameter
from sporec.ops._primitive import Primitive

if TYPE_CHECKING:
    from sporec.nn.cell import Cell

INPUT, OUTPUT = "the input", "the output"


class Plan(NamedTuple):
    """The arguments of `shard`."""

    in_strategy: Any
    out_strategy: Any
    parameter_plan: Mapping[Any, Any] | None

    def call(self, name: str, owner: Any, run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """A parameter is named by its path in the owner, by its own name, or given as itself."""
        marks, known = Marks(name, is_one_op=False), dict[Any, Parameter]()
        for path, parameter in getattr(owner, "parameters_and_names", tuple)():
            names = parameter.name, path, f"self.{parameter.name}", f"self.{path}"
            known |= dict.fromkeys(names, parameter)
        operands = paired(args, self.in_strategy, marks.site) + paired(kwargs, None, marks.site)
        for key, strategy in (self.parameter_plan or {}).items():
            while isinstance(key, str) and key not in known and key.count(".") > 1:
                key = "self." + key.split(".", 2)[2]  # a path from an outer Cell
            if not isinstance(key, Parameter) and key not in known:
                raise ValueError(f"{marks.site} has no parameter {key!r}, which its plan names")
            operands += paired(
                key if isinstance(key, Parameter) else known[key], [strategy], marks.site
            )
        return marks.call(run, args, kwargs, operands, self.out_strategy)


class Part:
    """A layer's attribute that stands for one of MindSpore's primitives, and only takes a strategy.

    The `operands` are INPUT, OUTPUT or the names of the layer's parameters.
    """

    def __init__(self, primitive: str, *operands: str) -> None:
        self._primitive, self.operands = primitive, operands or (INPUT,)

    def __set_name__(self, owner: Any, name: str) -> None:
        self.name, owner._shard_parts = name, (*owner._shard_parts, self)

    def __get__(self, layer: Any, owner: type) -> Any:
        return (
            self if layer is None else vars(layer).setdefault(self.name, Primitive(self._primitive))
        )


def _stretched(entry: Any, rank: int) -> Any:
    """MindSpore's layers flatten some inputs, so their strategies have fewer dimensions."""
    if not isinstance(entry, tuple | list) or len(entry) >= rank:
        return entry
    return (*entry[:1], *(1,) * (rank - len(entry)), *entry[1:])


def _by_parts(layer: "Cell", run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    entries: dict[str, Any] = {}
    is_ours = type(layer).construct.__module__.startswith("sporec.")  # a user's calls them itself
    for part in layer._shard_parts if is_ours else ():
        depend_on(primitive := getattr(layer, part.name), "in_strategy")
        given = getattr(primitive, "in_strategy", None) or ()
        entries = dict(zip(part.operands, given, strict=False)) | entries
    if not entries:
        return run(*args, **kwargs)
    marks = Marks(type(layer).__name__, is_one_op=INPUT in entries)
    operands = paired((args, kwargs), None, marks.site)
    first, rank = operands[0][0], operands[0][0].ndim
    operands[0] = first, _stretched(entries.pop(INPUT, None), rank)
    output = _stretched(entries.pop(OUTPUT, None), rank)
    weights = [(getattr(layer, name), entry) for name, entry in entries.items()]
    operands += [(weight, entry) for weight, entry in weights if weight is not None]
    return marks.call(run, args, kwargs, operands, output and [output])


def with_strategies(cell: "Cell", run: Callable[..., Any]) -> Callable[..., Any]:
    """A Cell's `run`, in a trace that will be partitioned."""

    def by_parts(*args: Any, **kwargs: Any) -> Any:
        return _by_parts(cell, run, args, kwargs)

    if plan := cell._shard_plan:
        return lambda *args, **kwargs: plan.call(type(cell).__name__, cell, by_parts, args, kwargs)
    return by_parts
