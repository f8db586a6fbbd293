"""Turns a float network into one that simulates quantization.

Each layer changes its class and stays the same object. So whatever refers to it, be that a second
parent, a plain list or a hook, has the quantized layer.
"""

import inspect
import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from sporec import nn
from sporec._jit import Graphs
from sporec._sites import current_site
from sporec.compression.quant import _cells, _layers
from sporec.compression.quant._layers import ARITHMETIC, BLOCKS, POOLS, QUANTIZED, WEIGHTED
from sporec.nn import Cell

_OBSERVED_AFTER = ("ReLU", "ReLU6", "Sigmoid")
_OBSERVED_AROUND = ("LeakyReLU", "HSigmoid", "HSwish")


class Scheme(NamedTuple):
    weight: Callable[..., Cell]
    activation: dict[str, Any]  # an observer's settings
    folding: type[Cell] | None  # what a convolution and its BatchNorm become
    freeze_bn: int


@contextmanager
def undone_on_failure(network: Cell) -> Iterator[None]:
    cells = [
        (cell, type(cell), {**vars(cell), "_cells": {**cell._cells}, "_params": {**cell._params}})
        for _, cell in network.cells_and_names()
    ]
    names = [(parameter, parameter.name) for parameter in network.get_parameters()]
    try:
        yield
    except BaseException:
        for cell, kind, members in cells:
            object.__setattr__(cell, "__class__", kind)
            vars(cell).clear()
            vars(cell).update(members)
        for parameter, name in names:
            parameter.name = name
        raise


def convert(network: Cell, scheme: Scheme, caller: str) -> bool:
    """Converts what is still float, and says whether there was any."""
    names = {parameter: parameter.name for parameter in network.get_parameters()}
    prefixes = (
        p.name.removesuffix(path)
        for path, p in network.parameters_and_names()
        if p.name == path or p.name.endswith(f".{path}")
    )
    prefix = next(prefixes, "")
    with undone_on_failure(network):
        _Conversion(network, scheme, caller).run()
    paths = dict(network.parameters_and_names())
    if len(paths) == len(names):
        return False
    for path, parameter in paths.items():
        parameter.name = names.get(parameter, prefix + path)
    for _, cell in network.cells_and_names():
        vars(cell).update(_cell_graphs=Graphs(), _method_graphs={})
        cell._cell_graphs.advice.expects_new_shapes = bool(cell._declared)
    if not isinstance(network.construct, _cells.SharingConstruct):
        vars(network)["construct"] = _cells.SharingConstruct(network)
    return True


class _Conversion:
    def __init__(self, network: Cell, scheme: Scheme, caller: str) -> None:
        self._scheme, self._site = scheme, current_site(caller)
        self._paths = {cell: path for path, cell in network.cells_and_names()}
        self._uses = Counter(child for cell in self._paths for child in cell._cells.values())
        self._config = nn.QuantConfig(
            scheme.weight, _cells.ActivationObserver.partial_init(**scheme.activation)
        )

    def run(self) -> None:
        """Parents come first, so a pair is folded before its convolution is met alone."""
        for cell in self._paths:
            for name, primitive in _layers.primitives_of(cell).items():
                if not _layers.stays_float(primitive):
                    _attach(cell, name, self._observed_primitive(primitive))
            if not _is_open(cell):
                continue
            if isinstance(cell, BLOCKS):
                self._convert_block(cell)
            elif isinstance(cell, WEIGHTED):
                self._quantize(
                    cell, nn.Conv2dQuant if isinstance(cell, nn.Conv2d) else nn.DenseQuant
                )
            elif isinstance(cell, POOLS):
                kind = next(kind for kind in POOLS if isinstance(cell, kind))
                self._observe_input(cell, kind, kind)
            elif self._scheme.folding and _runs_as(cell, nn.SequentialCell):
                self._fold_neighbours(cell, self._scheme.folding)

    def _observed_primitive(self, primitive: Any) -> Cell:
        if isinstance(primitive, ARITHMETIC):
            return _cells.ObservedResult(primitive, self._config.activation())
        return _cells.ObservedOperand(primitive, _cells.InputObserver(**self._scheme.activation))

    def _convert_block(self, block: Any) -> None:
        if isinstance(block.activation, nn.ActQuant) or _layers.observers_in(block):
            return
        if _runs_as(block, nn.Conv2dBnAct) and self._is_pair(block.conv, block.batchnorm):
            quantized = self._scheme.folding or nn.Conv2dBnWithoutFoldQuant
            self._quantize(block.conv, quantized, block.batchnorm)
            block.batchnorm, block.has_bn = None, False
        activation = block.activation
        if activation is None and not block.after_fake:
            return
        kinds = {kind.__name__ for kind in type(activation).__mro__}
        if activation is not None and kinds.isdisjoint(_OBSERVED_AFTER + _OBSERVED_AROUND):
            raise ValueError(
                f"{self._site} cannot quantize the {type(activation).__name__} of "
                f"{self._name(block)}; it takes {', '.join(_OBSERVED_AFTER + _OBSERVED_AROUND)}, "
                "or you can leave_float the block"
            )
        observed = nn.ActQuant(
            nn.Identity() if activation is None else activation,
            fake_before=not kinds.isdisjoint(_OBSERVED_AROUND),
            quant_config=self._config,
        )
        _attach(block, "activation", observed)
        block.has_act = True

    def _fold_neighbours(self, sequence: Any, folding: type[Cell]) -> None:
        for conv, norm in itertools.pairwise(sequence):
            if self._is_pair(conv, norm):
                self._quantize(conv, folding, norm)
                for name in norm._params:
                    conv._params.pop(name, None)
                vars(conv)["_norm"] = norm
                object.__setattr__(norm, "__class__", _cells.FoldedBatchNorm2d)

    def _is_pair(self, conv: Any, norm: Any) -> bool:
        """Whether nothing else can see what passes from the one to the other."""
        return (
            _runs_as(conv, nn.Conv2d)
            and _is_open(conv)
            and type(norm) is nn.BatchNorm2d
            and (norm.num_features, norm.format) == (conv.out_channels, conv.data_format)
            and all(self._uses[cell] == 1 and not cell._cell_hooks for cell in (conv, norm))
            and not any(hasattr(cell, "bprop") for cell in (conv, norm))
        )

    def _quantize(self, layer: Cell, quantized: Any, *norm: Cell) -> None:
        kind = next(kind for kind in WEIGHTED if isinstance(layer, kind))
        # The layer keeps its hooks and its subclass, which `from_float` would refuse to drop.
        plain = object.__new__(kind)
        vars(plain).update(vars(layer), _cell_hooks=())
        vars(plain).pop("bprop", None)
        freezes = {"freeze_bn": self._scheme.freeze_bn} if quantized is nn.Conv2dBnFoldQuant else {}
        made = quantized.from_float(plain, *norm, quant_config=self._config, **freezes)
        self._observe_input(layer, kind, quantized)
        layer._cells.update(made._cells)
        layer._params.update(made._params)
        vars(layer).update(vars(made) | vars(layer))

    def _observe_input(self, layer: Cell, kind: type, quantized: type) -> None:
        own: type = type(layer)
        if not _reaches(layer, kind):
            raise TypeError(
                f"{self._site} cannot quantize {self._name(layer)}, whose construct does not call "
                f"super().construct of {kind.__name__}; call that, or leave_float the layer"
            )
        object.__setattr__(layer, "__class__", _cells.observed_class(own, kind, quantized))
        _attach(layer, "fake_quant_input", _cells.InputObserver(**self._scheme.activation))

    def _name(self, cell: Cell) -> str:
        path, kind = self._paths[cell], type(cell).__name__
        return f"the {kind} {path!r}" if path else f"the {kind}"


def _is_open(cell: Cell) -> bool:
    return not (isinstance(cell, QUANTIZED) or _layers.stays_float(cell))


def _runs_as(cell: Cell, kind: type[Cell]) -> bool:
    own = getattr(cell.construct, "__self__", None) is cell
    return isinstance(cell, kind) and own and type(cell).construct is kind.construct


def _reaches(layer: Cell, kind: type[Cell]) -> bool:
    """Whether each `construct` that overrides that of `kind` hands on to the next."""
    order = type(layer).__mro__
    overrides = [vars(cls).get("construct") for cls in order[: order.index(kind)]]
    codes = [getattr(inspect.unwrap(f), "__code__", None) for f in overrides if f]
    return "construct" not in vars(layer) and all(
        code and {"super", "construct"} <= set(code.co_names) for code in codes
    )


def _attach(owner: Cell, name: str, cell: Cell) -> None:
    """Unlike an assignment, it renames no parameter."""
    owner._cells[name] = vars(owner)[name] = cell
    cell.set_train(owner.training)
