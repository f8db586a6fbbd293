"""A `.mlir` file as a model: its function, the file of its weights, and its outputs' nesting."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sporec._effects import TOKEN, TOKEN_NAME
from sporec._importing.external import located
from sporec._importing.graph import Input
from sporec.train import _safetensors
from sporec_dialects import (
    Function,
    IRError,
    OpError,
    TensorType,
    ascend,
    new_context,
    ops,
    read_function,
    source_of,
)
from sporec_dialects.mlir import ir
from sporec_dialects.tensors import Array
from sporec_dialects.text import check_text
from sporec_passes.modules import functions
from sporec_passes.rewriting import all_nodes
from sporec_runtime import _json, _outputs, host

# The module's attributes, which every pass keeps.
WEIGHTS, OUTPUTS, FROZEN, INTEGER = "ms.weights", "ms.outputs", "ms.frozen", "ms.integer"


@contextmanager
def opened(path: Path) -> Iterator[ir.Module]:
    """The module, in a context of its own. An error in it becomes a ValueError."""
    with new_context(), ir.Location.unknown():
        ascend.load()
        try:
            check_text(str(path), path.read_bytes())
            yield ir.Module.parseFile(str(path))
        except ir.MLIRError as error:
            first = next(iter(error.error_diagnostics), None)
            cause = _at(path, first.location, first.message) if first else str(error)
            raise ValueError(cause) from None
        except IRError as error:
            raise ValueError(_at(path, error.location, error.message)) from None
        except OpError as error:
            raise ValueError(str(error)) from None
        except RecursionError:
            raise ValueError("its branches and loops nest too deeply") from None
        except UnicodeDecodeError:  # of a diagnostic that quotes the file
            raise ValueError("it is neither MLIR text nor MLIR bytecode") from None


def _at(path: Path, location: ir.Location, message: str) -> str:
    if not (source := source_of(ir.Location.from_attr(location.attr))):
        return message
    file, line, column = source
    place = f"line {line}, column {column}" if file == str(path) else f"{file}:{line}"
    return f"{place}: {message}"


def main_of(module: ir.Module) -> Function:
    """A module's only public function is `main`, whatever it was called."""
    public = functions(module, private=False)
    if len(public) == 1 and "main" not in ir.SymbolTable(module.operation):
        public[0].attributes["sym_name"] = ir.StringAttr.get("main")
    for operation in public:
        if operation.name.value == "main":
            with operation.location:
                return read_function(operation)
    raise ValueError("it needs a public function named 'main', or just one public function")


def refuse_python_calls(function: Function) -> None:
    for node in all_nodes(function):
        if isinstance(node.op, ops.HostCall) and node.op.function not in host.FUNCTIONS:
            raise ValueError("the model calls a Python function, which a file cannot hold")


def inputs_of(types: list[TensorType], parameters: dict[int, str]) -> list[Input]:
    given = [type_ for at, type_ in enumerate(types) if at not in parameters]
    return [Input(f"input{at}", type_.dtype, type_.shape) for at, type_ in enumerate(given)]


def outputs_of(module: ir.Module, count: int) -> _outputs.Outputs:
    """How that many results are nested. Those that a pass has added come after the others."""
    if (text := _text(module, OUTPUTS)) is None:
        return 0 if count == 1 else tuple(range(count))
    try:
        outputs = _outputs.from_json(_json.parsed(text))
        _outputs.arrange(outputs, range(count))
    except ValueError as error:
        raise ValueError(f"its attribute {OUTPUTS} is malformed: {error}") from None
    added = range(max(_outputs.positions(outputs), default=-1) + 1, count)
    return (outputs, *added) if added else outputs


def _text(module: ir.Module, name: str) -> str | None:
    if name not in module.operation.attributes:
        return None
    if not isinstance(attribute := module.operation.attributes[name], ir.StringAttr):
        raise ValueError(f"its attribute {name} must be a string")
    return str(attribute.value)


def weights_of(
    path: Path, module: ir.Module, types: list[TensorType], parameters: dict[int, str]
) -> dict[str, Array]:
    """From the file that the module names, or else from the model's namesake."""
    for name, count in Counter(parameters.values()).items():
        if count > 1:
            raise ValueError(f"{count} of its weights are named {name!r}; `export` names each")
    needed = {name: types[at] for at, name in parameters.items()}
    if needed.pop(TOKEN_NAME, TOKEN._type) != TOKEN._type:
        raise ValueError(f"its argument {TOKEN_NAME!r} must be {TOKEN._type}")
    if not needed:
        return {}
    location = _text(module, WEIGHTS) or f"{path.name}.safetensors"
    about, file = f"its weights file {location!r}", located(path, location)
    try:
        file.open("rb").close()  # safetensors' own errors have no errno
        values, _ = _safetensors.read(file)
    except OSError as error:
        raise ValueError(f"{about} cannot be read: {error.strerror or error}") from None
    except ValueError as error:
        raise ValueError(f"{about} is damaged, or of another kind: {error}") from None
    if lacking := [name for name in needed if name not in values]:
        more = f" and {len(lacking) - 3} more" if len(lacking) > 3 else ""
        raise ValueError(f"{about} lacks {', '.join(map(repr, lacking[:3]))}{more}")
    for name, type_ in needed.items():
        if (found := TensorType(values[name].shape, values[name].dtype)) != type_:
            raise ValueError(f"{about} has {name!r} as {found}, but the model needs {type_}")
    return {name: values[name] for name in needed}
