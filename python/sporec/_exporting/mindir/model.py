"""A program's steps as the graphs of a MindIR model.

A body becomes a function that takes what it captures. A branch calls one of two functions, and a
loop is a function that calls itself.
"""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sporec._exporting import storage
from sporec._exporting.mindir.nodes import FORMAT, WITH_ATTRIBUTES, call_of, copy_of, packed
from sporec._exporting.program import Program, lowered
from sporec._exporting.vocabulary import Body, Call, Step, Var
from sporec._mindir_schema import DATA_TYPES, PRIMITIVE, PRIMITIVE_FUNCTION, Kind, message_class
from sporec_dialects import TensorType
from sporec_dialects.tensors import Array
from sporec_runtime._outputs import Outputs

_RELEASE = {"ir_version": "1.1", "model_version": "2.10.0", "mind_ir_version": 3}
_LITTLE_ENDIAN = b"\1"  # the first byte of a file of weights
_MAIN = "main"


class _Ref(NamedTuple):
    """A value that the file has already."""

    name: str
    type: Any


def write(net: Callable[..., Any], inputs: Sequence[Any], path: Path, is_integer: bool) -> None:
    program, file = lowered(net, inputs, FORMAT), _File()
    main = _Function(file, file.model.graph, _MAIN, program.body.arguments, program.input_names)
    order = main.add(Kind.UMONAD)
    weights = {x: file.parameter(x) for x in program.weights}
    shared = {*program.updated, *program.body.results}
    for var, weight in weights.items():
        # A load may give the weight's own memory, which a result or an update must not share.
        load = Call("Load", weight, order)
        main.refs[var] = main.add(copy_of(load, var.dtype) if var in shared else load, var.type)
    main.fill(program.body.steps)
    result = main.add(_nested(program.nesting, program.body.results))
    main.give(_after_updates(main, program, weights, result, order) if weights else result)
    storage.save(file.model, file.tensors, path, _refer, _LITTLE_ENDIAN)


def _nested(outputs: Outputs, results: Sequence[Var]) -> Call | Var | None:
    """As in MindSpore, a dict becomes the tuple of its values."""
    if outputs is None or isinstance(outputs, int):
        return None if outputs is None else results[outputs]
    parts = outputs.values() if isinstance(outputs, dict) else outputs
    items = [_nested(x, results) for x in parts]
    types = [x and x.type for x in items]
    if isinstance(outputs, list):
        return Call("make_list", *items).giving(types)
    return Call("MakeTuple", *items).giving(tuple(types))


def _after_updates(
    main: "_Function", program: Program, weights: dict[Var, _Ref], result: _Ref, order: _Ref
) -> _Ref:
    """A chain of monads puts each assignment after every load, and the result after those."""

    def after(x: Call) -> _Ref:
        return main.add(Call("UpdateState", order, x), Kind.UMONAD)

    order = after(packed(*weights))
    new_values = program.body.results[len(program.body.results) - len(program.updated) :]
    for var, new in zip(program.updated, new_values, strict=True):
        order = after(
            Call("Assign", weights[var], new, order, side_effect_mem=True).giving(var.type)
        )
    return main.add(Call("Depend", result, order, side_effect_propagate=1), result.type)


def _refer(tensor: Any, location: str, offset: int, length: int) -> None:
    place = tensor.external_data
    place.location, place.offset, place.length = location, offset, length


def _tensor(type_: TensorType) -> dict[str, Any]:
    return {"dims": type_.shape, "data_type": DATA_TYPES[type_.dtype]}


def _described(x: Any, is_item: bool = False) -> dict[str, Any]:
    """The fields of an attribute that holds a setting, or the type of a value."""
    match x:
        case None:
            return {"type": Kind.NONE}
        case Kind():
            return {"type": x}
        case dict():
            return x
        case TensorType():
            return {"type": Kind.TENSORS, "tensors": [_tensor(x)]}
        case tuple() | list():
            kind = Kind.LIST if isinstance(x, list) else Kind.TUPLE
            return {"type": kind, "values": [_described(item, True) for item in x]}
        case str():
            return {"type": Kind.STRING, "s": x.encode()}
        case float():
            return {"type": Kind.FLOAT, "f": x}
    kind = Kind.BOOL if isinstance(x, bool) else Kind.INT64
    return {"type": kind, "ints": [int(x)]} if is_item else {"type": kind, "i": int(x)}


def _port(ref: _Ref) -> dict[str, Any]:
    if isinstance(ref.type, TensorType):
        return {"name": ref.name, "tensor": [_tensor(ref.type)]}
    denotation = "List" if isinstance(ref.type, list) else "Tuple"
    return {"name": ref.name, "denotation": denotation, "attr_info": _described(ref.type)}


class _File:
    """What a model's functions share."""

    def __init__(self) -> None:
        self.model = message_class()(producer_name="sporec", little_endian=True, **_RELEASE)
        self.tensors, self.numbers = list[storage.Stored](), itertools.count(1)
        self._primitives: dict[Any, str] = {}
        self._embedded = 0

    def parameter(self, weight: Var) -> _Ref:
        name, fields = f"{_MAIN}:{weight.name}", _tensor(weight.type)
        assert weight.data is not None
        tensor = self.model.graph.parameter.add(name=name, ref_key=weight.name, **fields)
        self.tensors.append((tensor, weight.data))
        return _Ref(name, weight.type)

    def embed(self, tensor: Any, constant: Array) -> None:
        """MindSpore reads only parameters from a second file."""
        self._embedded += constant.nbytes
        if self._embedded > storage.LARGEST:
            raise ValueError("MindIR holds at most 2 GB of constants; make them Parameters")
        tensor.name, tensor.raw_data = "value0", constant.tobytes()

    def primitive(self, call: Call) -> str:
        if (key := (call.operator, *call.attributes.items())) not in self._primitives:
            self._primitives[key] = name = f"{call.operator}:{next(self.numbers)}"
            attributes = [{"name": x, **_described(y)} for x, y in call.attributes.items()]
            form = PRIMITIVE if call.operator in WITH_ATTRIBUTES else PRIMITIVE_FUNCTION
            add = self.model.primitives.add
            add(name=name, op_type=call.operator, attribute=attributes, prim_type=form)
        return self._primitives[key]

    def function(self, role: str, arguments: Sequence[Var], *flags: str) -> "_Function":
        name, proto = f"{role}_{next(self.numbers)}", self.model.functions.add()
        for flag in ("defer_inline", "undeterminate", *flags):
            proto.attribute.add(name=flag, **_described(True))
        names = [f"argument{at}" for at in range(len(arguments))]
        return _Function(self, proto, name, arguments, names)


class _Function:
    def __init__(
        self, file: _File, proto: Any, name: str, arguments: Sequence[Var], names: Sequence[str]
    ) -> None:
        self._file, self._proto, self.name = file, proto, name
        self.refs = {x: _Ref(f"{name}:{y}", x.type) for x, y in zip(arguments, names, strict=True)}
        proto.name = name
        for ref in self.refs.values():
            proto.input.add(**_port(ref))

    def fill(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if not step.bodies:
                self.refs[step.outputs[0]] = self.add(call_of(step), step.outputs[0].type)
                continue
            results = self._branch(step) if step.kind == "If" else self._loop(step)
            for at, x in enumerate(step.outputs):
                self.refs[x] = self.add(Call("TupleGetItem", results, at), x.type)

    def give(self, result: _Ref) -> None:
        self._proto.output.add(**_port(result))

    def add(self, x: Any, type_: Any = None) -> _Ref:
        """Of a call, a tensor or a setting. `type_` is for the calls that name none."""
        if isinstance(x, _Ref):
            return x
        if isinstance(x, Var):
            if x not in self.refs and x.data is not None:
                self.refs[x], value = self._constant(x.type)
                self._file.embed(value.tensors[0], x.data)
            return self.refs[x]
        if not isinstance(x, Call):
            return self._constant(x)[0]
        inputs = [self.add(each, type_) for each in x.inputs]
        ref = self._node(self._file.primitive(x), inputs, type_ if x.type is None else x.type)
        if x.position is None:
            return ref
        return self.add(Call("TupleGetItem", ref, x.position), ref.type[x.position])

    def _constant(self, x: Any) -> tuple[_Ref, Any]:
        name = f"ValueNode_{next(self._file.numbers)}"
        node = self._proto.node.add(output=[name], name=name, op_type="Constant")
        return _Ref(name, x), node.attribute.add(name="value", **_described(x))

    def _node(self, callee: str, inputs: Sequence[_Ref], type_: Any) -> _Ref:
        name, names = f"{self.name}:CNode:{next(self._file.numbers)}", [x.name for x in inputs]
        node = self._proto.node.add(input=names, output=[name], name=name, op_type=f"REF::{callee}")
        node.attribute.add(name="shape", **_described(type_))
        return _Ref(name, type_)

    def _call(self, callee: "_Function", arguments: Sequence[Var], step: Step) -> _Ref:
        inputs = [*map(self.add, arguments)]
        return self._node(callee.name, inputs, tuple(x.type for x in step.outputs))

    def _choose(self, condition: Var, arms: dict["_Function", list[Var]], step: Step) -> _Ref:
        partials = []
        for arm, arguments in arms.items():
            closure = {"type": Kind.GRAPH_CLOSURE, "s": arm.name.encode()}
            partial = Call("Partial", _Ref(arm.name, None), *arguments, side_effect_propagate=1)
            partials.append(self.add(partial, closure))
        either = {"type": Kind.UNION_CLOSURE, "values": [x.type for x in partials]}
        chosen = self.add(Call("Switch", condition, *partials), either)
        return self._node(chosen.name, [], tuple(x.type for x in step.outputs))

    def _branch(self, step: Step) -> _Ref:
        arms = {}
        for role, body in zip(("then", "else"), step.bodies, strict=True):
            arm = self._file.function(role, arguments := _captured(body))
            arm.fill(body.steps)
            arm.give(arm.add(packed(*body.results)))
            arms[arm] = arguments
        return self._choose(step.inputs[0], arms, step)

    def _loop(self, step: Step) -> _Ref:
        (body,) = step.bodies
        carried, outer = body.arguments, _captured(body)
        head = self._file.function("while", carried + outer, "is_while_header")
        turn, end = (
            self._file.function("turn", carried + outer),
            self._file.function("end", carried),
        )
        head.give(head._choose(carried[0], {turn: carried + outer, end: carried}, step))
        turn.fill(body.steps)
        turn.give(turn._call(head, body.results + outer, step))
        end.give(end.add(packed(*carried)))
        return self._call(head, [*step.inputs, *outer], step)


def _captured(body: Body) -> list[Var]:
    return [x for x in body.captured() if x.constant is None]
