"""A network as the steps of one format, or the list of all that keeps it from that."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sporec import _effects
from sporec._exporting import control, idioms, indexing, moving, products, reducing
from sporec._exporting.layouts import Laid
from sporec._exporting.lowering import REFUSED, Lowering, Rule, Rules
from sporec._exporting.source import Source, unique_names
from sporec._exporting.vocabulary import Body, Builder, Format, Var
from sporec._sites import current_site
from sporec._whole import is_input
from sporec.common.generator import Key
from sporec.common.parameter import Parameter
from sporec.nn import Cell
from sporec_dialects import Function, IRError, Op, new_context
from sporec_dialects.graph import nodes_behind
from sporec_dialects.mlir import ir
from sporec_passes.advancing import simplified
from sporec_passes.patterns import apply_patterns
from sporec_runtime._outputs import Outputs, positions

_MOST_LISTED = 20  # problems in one error


def _merged(*tables: Rules) -> Rules:
    rules: dict[type[Op], list[Rule]] = {}
    for table in tables:
        for kind, own in table.items():
            rules.setdefault(kind, []).extend(own)
    return rules


_RULES = _merged(*(x.RULES for x in (idioms, control, indexing, moving, products, reducing)))


class Program(NamedTuple):
    body: Body
    """It takes the inputs, and gives the outputs and then the new values of `updated`."""
    input_names: list[str]
    weights: list[Var]
    updated: list[Var]
    nesting: Outputs


def lowered(net: Callable[..., Any], inputs: Sequence[Any], format_: Format) -> Program:
    source, builder = Source(net, inputs, format_.name), Builder(format_)
    if not positions(source.nesting):
        raise ValueError(f"{current_site('export')} needs a network that returns a tensor")
    with new_context(), ir.Location.unknown():
        try:
            function = simplified(apply_patterns(source.function()))
        except IRError as error:
            raise RuntimeError(str(error)) from None
        own = [Var(builder, x.type) for x in function.arguments[: source.input_count]]
        updates, problems, held = *_updates(source, function, format_), dict[int, Var]()

        def build() -> list[Var]:
            held.update((at, _held(builder, source, function, at)) for at in source.tensors)
            arguments = [*map(Laid.of, (*own, *held.values()))]
            results = Lowering(builder, _RULES).call(function, arguments)
            return [results[at].whole() for at in (*range(source.output_count), *updates)]

        body = builder.body(own, build)
    _refuse(format_, [x.attributes["why"] for x in body.all_steps() if x.kind == REFUSED], problems)
    updated, read = [held[at] for at in updates.values()], {*body.captured()}
    weights = [x for x in held.values() if x.name and (x in read or x in updated)]
    names = unique_names(_input_names(net, inputs, len(own)), (x.name for x in weights))
    return Program(body, names, weights, updated, source.nesting)


def _held(builder: Builder, source: Source, function: Function, at: int) -> Var:
    """A tensor from outside the network is a weight if it is a Parameter or is written to."""
    tensor, type_ = source.tensors[at], function.arguments[at].type
    if isinstance(tensor, Key) and not builder.format.has_state:
        return builder.append("Seed", [], [type_])[0]
    is_written = at in function.updates.values() and tensor is not _effects.TOKEN
    if isinstance(tensor, Parameter) or is_written:
        return Var(builder, type_, source.names[at], source.arrays[at])
    return builder.constant(source.arrays[at])


def _updates(
    source: Source, function: Function, format_: Format
) -> tuple[dict[int, int], list[str]]:
    """The results that are needed beyond the outputs, and the writes that cannot be kept.

    A format without state loses nothing with the update of a weight that no output reads.
    """
    kept, lost, outputs = {}, [], function.results[: source.output_count]
    read = {*outputs, *(x for node in nodes_behind(outputs) for x in node.operands)}
    for result, at in function.updates.items():
        if function.results[result] is function.arguments[at]:
            continue
        if at < source.input_count:
            message = f"in {format_.name}, the caller does not see the write to input {at}"
            warnings.warn(f"{current_site('export')} {message}", stacklevel=2)
        elif format_.has_state or source.tensors[at] is _effects.TOKEN:
            kept[result] = at  # the token leads to the effects, each of which is refused
        elif function.arguments[at] in read and not isinstance(source.tensors[at], Key):
            lost.append(repr(source.names[at]))
    more = f" and {len(lost) - 3} more" if lost[3:] else ""
    return kept, [f"it updates {', '.join(lost[:3])}{more}"] if lost else []


def _refuse(format_: Format, *groups: list[str]) -> None:
    if problems := [*dict.fromkeys(x for group in groups for x in group)]:
        rest = [f"and {len(problems) - _MOST_LISTED} more"] if problems[_MOST_LISTED:] else []
        heading = f"{current_site('export')} cannot write this network as {format_.name}:"
        raise NotImplementedError("\n  ".join([heading, *problems[:_MOST_LISTED], *rest]))


def _input_names(net: Callable[..., Any], inputs: Sequence[Any], count: int) -> list[str]:
    """Those of the network's own arguments, if each tensor is one of them."""
    try:
        given = inspect.signature(net.construct if isinstance(net, Cell) else net).bind(*inputs)
        names = [name for name, x in given.arguments.items() if is_input(x)]
    except (TypeError, ValueError):
        names = []
    return names if len(names) == count else [f"input{at}" for at in range(count)]
