"""A file's graphs, as functions whose nodes are in the order in which they are to run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sporec._importing.mindir.values import Monad, array_of, declared_by, value_of
from sporec._mindir_schema import PRIMITIVE_FUNCTION, message_class

CALL = "call"  # the operator of a node that calls its first input
COPIES = "Load", "TensorMove"
_LARGEST = 2 << 30  # bytes, which are protobuf's most
_REFERENCE = "REF::"
_CIPHERS = {bytes([first, 0x5E, 0x3A, 0x7F]) for first in (0xD8, 0xD9, 0xDA)}
_ONLY_HOLD = ("MakeTuple", "make_tuple", "TupleGetItem", "Load")


@dataclass(eq=False)
class Node:
    output: str
    operator: str
    inputs: list[str]
    attributes: dict[str, Any]
    has_setting_inputs: bool  # its last inputs are what our primitive's constructor takes
    declared: Any
    number: int
    compute: Callable[..., Any] = field(init=False)
    layer: str = ""


@dataclass(eq=False)
class Function:
    inputs: list[str]
    nodes: list[Node]
    output: str

    def reads(self) -> list[str]:
        return [self.output, *(name for node in self.nodes for name in node.inputs)]


def parsed(path: Path) -> Any:
    from google.protobuf.message import DecodeError

    try:
        if path.stat().st_size >= _LARGEST:
            raise ValueError(f"it has {_LARGEST >> 30} GiB or more, which no MindIR file can")
        data = path.read_bytes()
    except OSError as error:
        raise ValueError(f"it cannot be read: {error.strerror}") from None
    if data[:4] in _CIPHERS:
        raise ValueError("it is encrypted, and sporec reads no encrypted model")
    try:
        proto = message_class().FromString(data)
    except DecodeError:
        raise ValueError("it is no MindIR file, or is cut short") from None
    if not (proto.ir_version and proto.graph.output):
        raise ValueError("it is no MindIR file, or is cut short: it has no graph")
    if proto.HasField("little_endian") and not proto.little_endian:
        raise ValueError("it was written on a big-endian machine")
    if proto.graph.map_parameter:
        raise ValueError("it has a MapParameter, which sporec lacks")
    return proto


def short_name(name: str) -> str:
    """Without that of its graph."""
    return name.partition(":")[2] or name


class Model:
    """Constants, weights and functions have names that all functions share."""

    def __init__(self, proto: Any, path: Path) -> None:
        self.path, self.main, self._count = path, str(proto.graph.name), 0
        self.constants: dict[str, Any] = {}
        self._primitives = {str(x.name): x for x in proto.primitives}
        tensors = {str(x.name): x for x in proto.graph.parameter}
        self.weight_names = {key: str(x.ref_key or short_name(key)) for key, x in tensors.items()}
        self.arrays = {
            name: array_of(tensors[key], path, f"its weight {name!r:.200}")
            for key, name in self.weight_names.items()
        }
        if len(self.arrays) < len(proto.graph.parameter):
            raise ValueError("two of its weights have the same name")
        self.functions = {str(x.name): self._function(x) for x in (*proto.functions, proto.graph)}
        for function in self.functions.values():
            self._check_names(function)

    def nodes(self) -> Iterator[Node]:
        return (node for function in self.functions.values() for node in function.nodes)

    def _function(self, graph: Any) -> Function:
        """Leaves out what only orders the effects, since the nodes are in that order."""
        if len(graph.output) != 1:
            raise ValueError(
                f"its graph {graph.name!r:.200} has {len(graph.output)} outputs, not one"
            )
        nodes, same, copied = list[Node](), dict[str, str](), dict[str, str]()
        for proto in graph.node:
            node = self._node(proto)
            node.inputs = [same.get(name, name) for name in node.inputs]
            if node.operator in COPIES and node.inputs:
                copied[node.output] = copied.get(node.inputs[0], node.inputs[0])
            elif node.operator in ("is_", "is_not"):  # the Python had no copies
                node.inputs = [copied.get(name, name) for name in node.inputs]
            if node.operator == "Constant" and proto.attribute:
                self.constants[node.output] = value_of(proto.attribute[0], self.path)
            elif node.operator == "UpdateState":
                self.constants[node.output] = Monad.MONAD
            elif node.operator == "Depend" and node.inputs:
                same[node.output] = node.inputs[0]
            else:
                nodes.append(node)
        output = same.get(name := str(graph.output[0].name), name)
        return Function([str(x.name) for x in graph.input], _needed(nodes, output), output)

    def _node(self, proto: Any) -> Node:
        if not proto.output:
            raise ValueError(f"its node {proto.name!r:.200} has no output")
        operator, inputs = str(proto.op_type), list(map(str, proto.input))
        own = [] if operator == "Constant" else [x for x in proto.attribute if not _is_type(x)]
        declared = next((declared_by(x) for x in proto.attribute if _is_type(x)), None)
        has_setting_inputs = False
        if (name := operator.removeprefix(_REFERENCE)) != operator:
            if primitive := self._primitives.get(name):
                operator, own = str(primitive.op_type), [*primitive.attribute, *own]
                has_setting_inputs = primitive.prim_type == PRIMITIVE_FUNCTION
            else:
                operator, inputs = CALL, [name, *inputs]
        attributes = {str(x.name): value_of(x, self.path) for x in own}
        self._count += 1
        output = str(proto.output[0])
        return Node(output, operator, inputs, attributes, has_setting_inputs, declared, self._count)

    def _check_names(self, function: Function) -> None:
        known = {*function.inputs}
        shared = self.constants, self.weight_names, self.functions
        steps = [(x.inputs, x.output) for x in function.nodes] + [([function.output], "")]
        for inputs, output in steps:
            for name in inputs:
                if name not in known and not any(name in names for names in shared):
                    raise ValueError(f"it is cut short or damaged: nothing defines {name!r:.200}")
            known.add(output)


def _is_type(attribute: Any) -> bool:
    """A node's own attribute "shape" is the type of its result."""
    return bool(attribute.name == "shape")


def _needed(nodes: list[Node], output: str) -> list[Node]:
    """Without the tuples and loads that only a monad read."""
    read, kept = {output}, []
    for node in reversed(nodes):
        if node.output in read or node.operator not in _ONLY_HOLD:
            read.update(node.inputs)
            kept.append(node)
    return kept[::-1]
