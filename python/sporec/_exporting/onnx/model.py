"""A program's steps as the graphs of an ONNX model."""

import itertools
from collections import ChainMap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnx
from onnx import helper

from sporec._exporting import storage
from sporec._exporting.onnx.nodes import call_of, code_of, format_of
from sporec._exporting.program import Program, lowered
from sporec._exporting.source import unique_names
from sporec._exporting.vocabulary import Body, Call, Step, Var
from sporec._sites import current_site
from sporec_dialects import TensorType
from sporec_dialects.tensors import BOOL, I64, Array
from sporec_runtime._outputs import positions

_OLDEST, _USUAL = 13, 18  # opsets


def write(
    net: Callable[..., Any],
    inputs: Sequence[Any],
    path: Path,
    is_integer: bool,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    export_params: bool = True,
    keep_initializers_as_inputs: bool = False,
    opset_version: int | None = None,
) -> None:
    """With `is_integer`, fake-quant becomes pairs of QuantizeLinear and DequantizeLinear."""
    opset, newest = (
        _USUAL if opset_version is None else opset_version,
        onnx.defs.onnx_opset_version(),
    )
    if type(opset) is not int or not _OLDEST <= opset <= newest:
        wanted = f"needs {_OLDEST} to {newest} as 'opset_version'"
        raise ValueError(f"{current_site('export')} {wanted}, got {opset!r}")
    program = lowered(net, inputs, format_of(opset, is_integer))
    outputs = [program.body.results[at] for at in positions(program.nesting)]
    ins, outs = _port_names(program, len(outputs), input_names, output_names)
    imports = [helper.make_opsetid("", opset)]
    model = onnx.ModelProto(producer_name="sporec", opset_import=imports)
    model.ir_version = helper.find_min_ir_version_for(imports)
    graph = _Graph(model.graph, _File(opset, {*ins, *outs, *(x.name for x in program.weights)}))
    for var, name in zip(program.body.arguments, ins, strict=True):
        graph.take(var, name)
    for weight in program.weights:
        graph.names[weight] = weight.name
        if keep_initializers_as_inputs or not export_params:
            graph.take(weight, weight.name)
        if export_params and weight.data is not None:
            graph.file.store(model.graph.initializer.add(name=weight.name), weight.data)
    graph.fill(program.body.steps, outputs, outs)
    model.graph.name = "main"
    storage.save(model, graph.file.tensors, path, _refer)


def _port_names(
    program: Program, count: int, input_names: object, output_names: object
) -> tuple[list[str], list[str]]:
    """Those that are given come first, and the other ports keep theirs."""
    site = current_site("export")

    def given(names: Any, keyword: str, most: int) -> list[str]:
        names = [] if names is None else names
        if not isinstance(names, list | tuple) or not all(x and type(x) is str for x in names):
            raise ValueError(f"{site} needs a list of names as {keyword!r}, got {names!r}")
        if len(names) > most:
            raise ValueError(f"{site} got {len(names)} {keyword!r}, but the network has {most}")
        return [*names]

    ins = given(input_names, "input_names", len(program.input_names))
    outs = given(output_names, "output_names", count)
    taken = [*(x.name for x in program.weights), *ins, *outs]
    if repeated := [name for name in ins + outs if taken.count(name) > 1]:
        raise ValueError(f"{site} cannot give two tensors the name {repeated[0]!r}")
    ins += unique_names(program.input_names[len(ins) :], taken)
    usual = [f"output{at}" for at in range(count)] if count > 1 else ["output"]
    return ins, outs + unique_names(usual[len(outs) :], taken + ins)


def _refer(tensor: onnx.TensorProto, location: str, offset: int, length: int) -> None:
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": offset, "length": length}.items():
        tensor.external_data.add(key=key, value=str(value))


def _described(name: str, type_: TensorType) -> onnx.ValueInfoProto:
    shape = [None if size < 0 else size for size in type_.shape]
    return helper.make_tensor_value_info(name, code_of(type_.dtype), shape)


class _File:
    """What a model's graphs share."""

    def __init__(self, opset: int, taken: set[str]) -> None:
        self.opset, self.tensors = opset, list[storage.Stored]()
        self._taken, self._numbers = taken, itertools.count()

    def name(self, stem: str) -> str:
        return next(x for n in self._numbers if (x := f"{stem}_{n}") not in self._taken)

    def store(self, tensor: onnx.TensorProto, array: Array) -> None:
        tensor.data_type = code_of(array.dtype)
        tensor.dims.extend(array.shape)
        self.tensors.append((tensor, array))


class _Graph:
    def __init__(self, proto: onnx.GraphProto, file: _File, outer: "_Graph | None" = None) -> None:
        self._proto, self.file = proto, file
        self.names: ChainMap[Var, str] = outer.names.new_child() if outer else ChainMap()
        self._constants: dict[Any, str] = {}

    def take(self, var: Var, name: str) -> None:
        self.names[var] = name
        self._proto.input.append(_described(name, var.type))

    def fill(self, steps: Sequence[Step], results: Sequence[Var], names: Sequence[str]) -> None:
        """Each output must come from a node of this graph, and only one output from each."""
        wanted = dict(zip(results, names, strict=True))
        for step in steps:
            outputs = [wanted.get(x) or self.file.name(step.kind) for x in step.outputs]
            if step.bodies:
                _CONTROL[step.kind](self, step, outputs)
            else:
                self._call(call_of(step, self.file.opset), *outputs)
            self.names.update(zip(step.outputs, outputs, strict=True))
        for var, name in zip(results, names, strict=True):
            if self.names.get(var) != name:
                self._call(Call("Identity", var), name)
            self._proto.output.append(_described(name, var.type))

    def _name_of(self, x: Var | Call | Array | None) -> str:
        if x is None:
            return ""
        if isinstance(x, Call):
            self._call(x, name := self.file.name(x.operator))
            return name
        if not isinstance(x, Var):
            return self._constant(x)
        if x not in self.names and x.data is not None:
            self.names[x] = self._constant(x.data)
        return self.names[x]

    def _constant(self, array: Array) -> str:
        if (key := (array.shape, array.dtype, array.tobytes())) not in self._constants:
            name = self._constants[key] = self.file.name("Constant")
            node = self._node("Constant", [], [name])
            self.file.store(
                node.attribute.add(name="value", type=onnx.AttributeProto.TENSOR).t, array
            )
        return self._constants[key]

    def _node(self, operator: str, inputs: Sequence[Any], outputs: list[str]) -> onnx.NodeProto:
        names = [*map(self._name_of, inputs)]
        name = self.file.name(operator)
        return self._proto.node.add(op_type=operator, input=names, output=outputs, name=name)

    def _call(self, call: Call, output: str) -> None:
        unused = [self.file.name(call.operator) for _ in range(call.position or 0)]
        node = self._node(call.operator, call.inputs, [*unused, output])
        node.attribute.extend(itertools.starmap(helper.make_attribute, call.attributes.items()))

    def _attach(self, node: onnx.NodeProto, attribute: str, body: Body) -> None:
        proto = node.attribute.add(name=attribute, type=onnx.AttributeProto.GRAPH).g
        proto.name = self.file.name(attribute)
        inner = _Graph(proto, self.file, self)
        for var in body.arguments:
            inner.take(var, self.file.name("argument"))
        inner.fill(body.steps, body.results, [self.file.name("result") for _ in body.results])

    def branch(self, step: Step, outputs: list[str]) -> None:
        node = self._node("If", step.inputs, outputs)
        for attribute, body in zip(("then_branch", "else_branch"), step.bodies, strict=True):
            self._attach(node, attribute, body)

    def loop(self, step: Step, outputs: list[str]) -> None:
        """A Loop's body takes its turn and its condition, and gives the next condition first."""
        ((arguments, steps, results),), first = step.bodies, step.inputs[0]
        turn, condition = (Var(first.builder, TensorType((), dtype)) for dtype in (I64, BOOL))
        if step.kind == "While":
            inputs = [None, first, *step.inputs]
            body = Body([turn, condition, *arguments], steps, [results[0], *results])
        else:
            inputs = [first, first.builder.constant(True), *step.inputs[1:]]
            body = Body([arguments[0], condition, *arguments[1:]], steps, [condition, *results])
        self._attach(self._node("Loop", inputs, outputs), "body", body)


_CONTROL = {"If": _Graph.branch, "While": _Graph.loop, "Scan": _Graph.loop}
