"""Operations on functions: gradients, maps over sequences, and dispatch by type."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from sporec import _lacking, _trees
from sporec._capture import converted
from sporec._gradients import Watched, Weights, follows_graph_rules, is_variable, split_sens
from sporec._jit import compiled_if_partitioning
from sporec._mutable import MutableList, MutableTuple
from sporec._repeating import repeating
from sporec._sites import current_site
from sporec._state import state
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.ops import functional
from sporec.ops._flags import add_flags
from sporec.ops._multitype import MultitypeFuncGraph

__all__ = """
    batch_dot clip_by_global_norm clip_by_value count_nonzero cummin dot gamma laplace matmul mm
    multinomial normal ones_like poisson repeat_elements repeat_interleave sequence_mask tensor_dot
    uniform vecdot zeros_like
""".split()  # noqa: PLE0605
globals().update({name: getattr(functional, name) for name in __all__})
__all__ += ["GradOperation", "HyperMap", "Map", "MultitypeFuncGraph"]
__all__ += ["add_flags", "core", "hyper_add", "tail", "zip_operation"]
__path__: list[str] = []  # for the deep import paths
__getattr__ = _lacking.in_module(__name__)


class GradOperation:
    """Makes gradient functions: for the first input, for all of them, for weights, or for both.

    With `sens_param`, the output's cotangent comes last, or as `sens`. A name may come first.
    """

    def __init__(self, *args: Any, name: str = "grad", **kwargs: Any) -> None:
        is_named = bool(args) and isinstance(args[0], str)
        self.name = args[0] if is_named else name
        self._configure(*args[is_named:], **kwargs)

    def _configure(
        self, get_all: bool = False, get_by_list: bool = False, sens_param: bool = False
    ) -> None:
        for flag in (get_all, get_by_list, sens_param):
            if not isinstance(flag, bool):
                raise TypeError(f"{current_site('GradOperation')} needs bools, got {flag!r}")
        self.get_all, self.get_by_list, self.sens_param = get_all, get_by_list, sens_param

    def __call__(self, fn: Callable[..., Any], weights: Weights = None) -> Callable[..., Any]:
        if weights is not None and not isinstance(weights, Tensor):
            weights = tuple(weights)

        def differentiated(*args: Any, **kwargs: Any) -> Any:
            sens = None
            if self.sens_param:
                args, sens = split_sens(args, kwargs)
            values = [*args, *kwargs.values()]
            candidates = values if self.get_all else [] if self.get_by_list else values[:1]
            positions = [at for at, value in enumerate(candidates) if _is_variable(value)]

            def on(variables: Sequence[Any]) -> Any:
                given = dict(enumerate(values)) | dict(zip(positions, variables, strict=True))
                ordered = list(given.values())
                named = dict(zip(kwargs, ordered[len(args) :], strict=True))
                return converted(fn)(*ordered[: len(args)], **named)

            variables = tuple(values[at] for at in positions)
            with repeating(fn, values):
                call = Watched(on, [variables], {}, 0, self._weights(fn, weights))
            of_inputs, of_weights = call.pull(sens)
            if self.get_by_list:
                return (of_inputs, of_weights) if self.get_all else of_weights
            return of_inputs if self.get_all or not of_inputs else of_inputs[0]

        return compiled_if_partitioning(differentiated)

    def _weights(self, fn: Any, given: Weights) -> Weights:
        if not self.get_by_list or (given is None and follows_graph_rules()):
            return ()
        return getattr(fn, "trainable_params", tuple)() if given is None else given


def _is_variable(value: object) -> bool:
    """A plain sequence is one only in a graph, and only if it is no constant there."""
    if not isinstance(value, tuple | list | dict):
        return is_variable(value)
    variables, structure = _trees.flatten(value, is_variable)
    if not isinstance(value, MutableTuple | MutableList | dict):
        variables = list(filter(_varies_in_graph, variables))
    return bool(variables) and not list(_trees.constants(structure))


def _varies_in_graph(item: object) -> bool:
    if not (isinstance(item, Tensor) and state.is_in_graph) or item._is_listed:
        return False
    is_older = state.is_tracing and item._born < 0
    return isinstance(item, Parameter) or not is_older


class Map:
    """Calls a function on the items of sequences, side by side, and gives a tuple.

    The function is `ops`, or else the first argument. With `reverse`, the last call comes first.
    """

    def __init__(self, ops: Callable[..., Any] | None = None, reverse: bool = False) -> None:
        self.ops, self.reverse = ops, reverse

    def __call__(self, *args: Any) -> Any:
        function, *operands = args if self.ops is None and args else (self.ops, *args)
        if not callable(function) or not operands:
            raise TypeError(f"{self._site()} needs a function, and sequences to map it over")
        return self._mapped(converted(function), operands)

    def _mapped(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        return self._each(lambda row: function(*row), operands)

    def _each(self, function: Callable[[Any], Any], operands: Sequence[Any]) -> tuple[Any, ...]:
        for operand in operands:
            if not isinstance(operand, tuple | list | range | Tensor):
                raise TypeError(f"{self._site()} needs sequences, got a {type(operand).__name__}")
        if len(set(lengths := [len(operand) for operand in operands])) > 1:
            raise ValueError(f"{self._site()} needs sequences of one length, got {lengths}")
        step = -1 if self.reverse else 1
        return tuple([function(row) for row in list(zip(*operands, strict=True))[::step]][::step])

    def _site(self) -> object:
        return current_site(type(self).__name__)


class HyperMap(Map):
    """Like `Map`, on the leaves of nested tuples, lists and dicts."""

    def _mapped(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        first = operands[0]
        if isinstance(first, dict):
            if not all(isinstance(x, dict) and x.keys() == first.keys() for x in operands):
                raise ValueError(f"{self._site()} needs dicts with the keys {list(first)}")
            values = self._mapped(function, [[x[key] for key in first] for x in operands])
            return dict(zip(first, values, strict=True))
        if isinstance(first, tuple | list):
            return self._each(lambda row: self._mapped(function, row), operands)
        return function(*operands)


hyper_add = HyperMap(operator.add)
core = add_flags


def tail(sequence: Sequence[Any]) -> Sequence[Any]:
    return sequence[1:]


def zip_operation(*sequences: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(zip(*sequences, strict=False))
