"""Runs a function's nodes in order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sporec._importing.graph import Layers, Parameters, at_node
from sporec._importing.mindir.calls import RAISED, Callee, Calls, Closure, bound, returning
from sporec._importing.mindir.model import CALL, Model, Node
from sporec._importing.mindir.values import Declared, Monad
from sporec._scopes import NeedsValues
from sporec._sites import current_site, is_located
from sporec.common.tensor import Tensor
from sporec.ops._operands import convert

# Their results are, or hold, the very tensors that they were given.
_PASSING = ("Partial", "Switch", "switch_layer", "TupleGetItem", "MakeTuple", "make_list")


class Run:
    """One call of a model."""

    def __init__(self, model: Model, parameters: Parameters, layers: Layers) -> None:
        self._model, self._parameters, self._layers = model, parameters, layers
        functions = model.functions
        mentions = {name: functions.keys() & x.reads() for name, x in functions.items()}
        self._calls = Calls(self._function, mentions)

    def result(self, inputs: Sequence[Tensor]) -> Any:
        result = self._calls.result(Closure(self._model.main, tuple(inputs)))
        if result is RAISED:
            raise NeedsValues("every path raises")
        return result

    def _function(self, callee: Closure) -> Callee:
        function = self._model.functions[callee.function]
        if (count := len(function.inputs)) != len(callee.arguments):
            site = current_site(callee.function)
            raise ValueError(f"{site} takes {count} inputs, got {len(callee.arguments)}")
        values = dict(zip(function.inputs, callee.arguments, strict=True))
        for node in function.nodes:
            with at_node(self._model.path, node.number, f"the {node.operator} {node.output!r}"):
                inputs = [self._read(values, name) for name in node.inputs]
                result = self._computed(node, inputs)
                if node.operator == CALL:
                    if node is function.nodes[-1] and node.output == function.output:
                        return result
                    result = self._calls.result(result)
            if result is RAISED:
                return returning(RAISED)
            values[node.output] = result
        return returning(self._read(values, function.output))

    def _read(self, values: dict[str, Any], name: str) -> Any:
        """Each call has constants of its own, since a node may write to one."""
        if name not in values:
            if name in self._model.constants:
                values[name] = _with_tensors(self._model.constants[name])
            elif name in self._model.weight_names:
                return self._parameters[self._model.weight_names[name]]
            else:
                return Closure(name)
        return values[name]

    def _computed(self, node: Node, inputs: list[Any]) -> Any:
        try:
            if node.layer:
                return self._layers[node.layer](*inputs)
            if node.operator == CALL:
                return bound(*inputs)
            if node.operator in _PASSING:
                return _as_declared(node.compute(*inputs), node.declared)
            operands = [x for x in inputs if x is not Monad.MONAD]
            result = node.compute(*operands)
            has_effects = len(operands) < len(inputs) and node.operator != "Load"
            return _as_declared(result if has_effects else _own(result, inputs), node.declared)
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
            if is_located(error):
                raise
            kind = type(error) if isinstance(error, TypeError | IndexError) else ValueError
            raise kind(f"{current_site(node.operator)}: {error}") from None


def _with_tensors(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_with_tensors, value))
    return Tensor(value) if isinstance(value, np.ndarray) else value


def _own(result: Any, inputs: list[Any]) -> Any:
    """In a file, only an op with effects gives a view, or a tensor that later writes change."""
    if type(result) is tuple:
        return tuple(_own(y, inputs) for y in result)
    is_tensor = isinstance(result, Tensor) and not result._is_number
    is_shared = is_tensor and (result._view or any(result is x for x in inputs))
    return Tensor(result) if is_shared else result


def _as_declared(result: Any, declared: Any) -> Any:
    """The file's dtype holds. Another shape would mean that we misread the node."""
    if not (isinstance(declared, Declared) and isinstance(result, Tensor)) or result._is_number:
        return result
    if (result.shape, declared.shape) == ((), (1,)):
        result = result[None]
    if min(declared.shape, default=0) >= 0 and result.shape != declared.shape:
        raise ValueError(f"gives {result._type}, where the file has {list(declared.shape)}")
    return result if result._type.dtype == declared.dtype else convert(result, declared.dtype)
