"""Finds what computes a node: our primitive of that name, or else a rule."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sporec._importing.mindir import extended, gradients, python_values, subscripts
from sporec._importing.mindir.enums import decoded
from sporec._importing.mindir.model import Node
from sporec._importing.mindir.respelling import respelled
from sporec._importing.mindir.values import Monad, Unreadable, leaves_of
from sporec.ops import operations
from sporec.ops._private import grad_ops, inner_ops, python_ops, quant_ops

Compute = Callable[..., Any]

_RULES: dict[str, Compute] = (
    python_values.RULES | extended.RULES | gradients.RULES | subscripts.RULES
)
_IN_PLACE = {f"Inplace{x}": own or x for x, own in extended.pairs(extended.IN_PLACE).items()}
_PRIMITIVES = {
    name: getattr(module, name)
    for module in (quant_ops, python_ops, inner_ops, grad_ops, operations)
    for name in module.__all__
}
# These would run Python of the file's choosing, or need other processes.
_REFUSED = """Custom PyFunc HookBackward InsertGradientOf Push Pull WhileLoop ForiLoop Scan ReduceOp
    AllReduce AllGather ReduceScatter AlltoAll Broadcast Barrier"""
for _name in _REFUSED.split():
    del _PRIMITIVES[_name]

# A constructor's parameter, and the other names under which files keep it.
_ALSO_CALLED = {
    "data_format": ("format",),
    "group": ("groups",),
    "stride": ("strides",),
    "strides": ("stride",),
    "dilation": ("dilations",),
    "kernel_size": ("ksize",),
    "reduce": ("reduction",),
    "pad_mode": ("padding",),
    "minval": ("from",),
    "maxval": ("to",),
}
# Attributes that steer MindSpore's compiler, or repeat what the inputs and other attributes say.
_HINTS = frozenset(
    """input_names output_names primitive_target primitive_function in_strategy out_strategy
    strategy gen_strategy instance_name cust_aicpu max_length is_load variable_length_inputs
    no_eliminate bprop_return_sparse origin_format io_format visited comm_reuse is_dynamic_shape
    input_is_dynamic_shape output_is_dynamic_shape dynamic_shape_depends offload backward_prefetch
    slice_activation skip_redistribution keep_alive use_locking num N n T SrcT DstT dst_type dtype
    inputNums num_split size_splits output_num pad_list sens transpose_x1 transpose_x2 adjoint_a
    adjoint_b adj_x1 adj_x2 random_cache input_size shape""".split()
)
_HINT_PREFIXES = "side_effect", "recompute", "_"
# What an attribute must be, where we take none of that name.
_USUAL = {
    "format": ("NCHW", "NCDHW", "ND"),
    "data_format": ("NCHW", "NCDHW", "ND"),
    "base": (-1,),
    "scale": (1,),
    "shift": (0,),
    "offset_a": (0,),
    "offset_x": (0,),
    "ignore_nan": (True,),
    "padding_mode": ("CALCULATED",),
}


class Lacking(Exception):
    """Its message names an operator, and what of it we do not have."""


def compute_of(node: Node, constants: Mapping[str, Any]) -> Compute:
    """It takes the node's inputs, but for the monads."""
    if plain := _IN_PLACE.get(node.operator):
        compute = compute_of(dataclasses.replace(node, operator=plain), constants)
        return lambda x, *others: x.copy_(compute(x, *others))
    if rule := _RULES.get(node.operator):
        return functools.partial(_call, rule, settings_of(node, _parameters(rule)))
    if not (kind := _PRIMITIVES.get(node.operator)):
        raise Lacking(node.operator)
    names = _parameters(kind)
    if not (node.has_setting_inputs and names):
        return _made(node, kind, settings_of(node, names))
    settings_of(node, names)
    inputs = [x for x in node.inputs if constants.get(x) is not Monad.MONAD]
    last = [constants.get(x, Unreadable("")) for x in inputs[-len(names) :]]

    def call(*inputs: Any) -> Any:
        settings = _decoded(names, inputs[-len(names) :])
        return kind(**respelled(node.operator, settings))(*inputs[: -len(names)])

    if len(last) < len(names) or not all(map(_is_plain, leaves_of(tuple(last)))):
        return call
    # Made once, a primitive with a seed goes on from call to call.
    made = _made(node, kind, dict(zip(names, last, strict=True)))
    return lambda *inputs: made(*inputs[: -len(names)])


def settings_of(node: Node, names: Sequence[str]) -> dict[str, Any]:
    """Its attributes, as the parameters with these names. It may have no other that matters."""
    left, settings = dict(node.attributes), {}
    for name in names:
        if found := [left.pop(x) for x in (name, *_ALSO_CALLED.get(name, ())) if x in left]:
            settings[name] = found[0]
    if "pad_list" in settings and min(settings["pad_list"] or [0]) < 0:  # the sizes decide it
        del settings["pad_list"]
    for name, value in left.items():
        is_usual = _is_plain(value) and decoded(name, value) in _USUAL.get(name, ())
        if not (is_usual or name in _HINTS or name.startswith(_HINT_PREFIXES)):
            raise Lacking(f"{node.operator} with {name}")
    return settings


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, int | float | str)


def _made(node: Node, kind: Any, settings: dict[str, Any]) -> Compute:
    try:
        made: Compute = kind(
            **respelled(node.operator, _decoded([*settings], [*settings.values()]))
        )
    except (ValueError, TypeError, LookupError, NotImplementedError) as error:
        cause = re.sub(r"^.*?:\d+: ", "", str(error))  # the line that called `load` is not at fault
        raise Lacking(f"{node.operator} as it is set here ({cause})") from None
    return made


def _decoded(names: Sequence[str], values: Sequence[Any]) -> dict[str, Any]:
    return {name: decoded(name, x) for name, x in zip(names, values, strict=False)}


@functools.cache
def _signature(function: Compute) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())


def _parameters(function: Compute) -> list[str]:
    return [p.name for p in _signature(function) if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _call(rule: Compute, settings: dict[str, Any], /, *inputs: Any) -> Any:
    """The inputs are in the order of the rule's parameters, keyword-only ones included."""
    parameters, named = _signature(rule), _decoded([*settings], [*settings.values()])
    names = _parameters(rule)
    if any(p.kind == p.VAR_POSITIONAL for p in parameters):
        names = [name for name in names if name not in settings]
        return rule(*_decoded(names, inputs).values(), *inputs[len(names) :], **named)
    if len(inputs) > len(names):
        raise TypeError(f"takes at most {len(names)} inputs, got {len(inputs)}")
    given = _decoded(names, inputs)
    positional = [given.pop(p.name) for p in parameters[: len(inputs)] if p.kind != p.KEYWORD_ONLY]
    named = {name: x for name, x in named.items() if name not in names[: len(inputs)]}
    return rule(*positional, **given, **named)
