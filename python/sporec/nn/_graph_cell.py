"""The Cell of a model that was read from a file."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sporec._capture import depend_on
from sporec._compiling import jit
from sporec._importing.graph import Graph
from sporec._sites import current_site
from sporec._state import state
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.nn.cell import Cell
from sporec_dialects.tensors import FLOATS

__all__ = ["GraphCell"]


class GraphCell(Cell):
    """Runs a graph from `load`, compiled in either mode. Its weights are its parameters.

    `params_init` gives other values to start from, by the weights' names.
    """

    def __init__(self, graph: Graph, params_init: Mapping[str, Tensor] | None = None) -> None:
        super().__init__(auto_prefix=False)
        site, given = current_site("GraphCell"), {} if params_init is None else params_init
        if not isinstance(graph, Graph):
            raise TypeError(f"{site} needs a graph from load, got {type(graph).__name__}")
        if not isinstance(given, dict) or not all(isinstance(x, Tensor) for x in given.values()):
            raise TypeError(f"{site} needs a dict of Tensors as 'params_init'")
        if unknown := sorted(given.keys() - graph.weights.keys(), key=str):
            raise ValueError(f"{site}: {graph.path} has no weight {unknown[0]!r}")
        self.graph = graph
        # They are no attributes, since a file may use any name.
        self._weights = {
            name: Parameter(Tensor(array), name, is_trainable)
            for name, (array, is_trainable) in graph.weights.items()
        }
        for name, value in given.items():
            self._weights[name].set_data(value)
        layers = graph.layers(self._weights)
        self._layer_names = tuple(layers)
        for name, layer in layers.items():
            setattr(self, name, layer)
        self._params.update(self._weights)  # last, since a layer may have a weight's name

    def state_dict(
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """A weight goes by the file's name alone, which may be the path of another in a layer."""
        found, weights = OrderedDict() if destination is None else destination, self._weights
        by_path, own = super().state_dict(None, prefix, keep_vars), set(weights.values())
        found.update({prefix + name: x for name, x in weights.items()})
        found.update({path: x for path, x in by_path.items() if x not in own})
        return found

    @jit(dynamic=1)
    def construct(self, *inputs: Tensor) -> Any:
        for name in self._layer_names:
            depend_on(self, name)
        layers = {name: getattr(self, name) for name in self._layer_names}
        tensors = self._checked(self.graph.flattened(inputs))
        return self.graph.run(tensors, self._weights, layers)

    def _checked(self, given: Sequence[Any]) -> list[Tensor]:
        site, declared = current_site(self.graph.path.name), self.graph.inputs
        if len(given) != len(declared):
            names = ", ".join(x.name for x in declared)
            raise TypeError(f"{site} takes {len(declared)} inputs ({names}), got {len(given)}")
        inputs = [Tensor(x) if isinstance(x, np.ndarray | np.generic) else x for x in given]
        for x, own in zip(inputs, declared, strict=True):
            is_tensor = isinstance(x, Tensor)
            found = x._type if is_tensor else type(x).__name__
            is_recast = is_tensor and state.precision and {x._type.dtype, own.dtype} <= FLOATS
            if not is_tensor or (x._type.dtype != own.dtype and not is_recast):
                raise TypeError(f"{site} needs {own} as {own.name!r}, got {found}")
            if not own.fits(x.shape):
                raise ValueError(f"{site} needs {own} as {own.name!r}, got {found}")
        return inputs

    def extend_repr(self) -> str:
        return repr(str(self.graph.path))
