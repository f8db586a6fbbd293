"""The `Print` op."""

from typing import Any

from sporec import _effects, _host, _print_file, _trees, context
from sporec._capture import depend_on
from sporec.common.tensor import Tensor, is_tensor
from sporec.ops._spellings import export

_host.FUNCTIONS["print_to_file"] = _print_file.append


class _Gap:
    """Marks a tensor's place in a container's text, where a string's own NUL is escaped."""

    def __repr__(self) -> str:
        return "\0"


@export("Print")
def print_(*input_x: Any) -> None:
    """Writes each value on its own line, or to the context's `print_file_path`."""
    depend_on(context, "_print_file")
    path = context._print_file
    for value in input_x:
        text, style = _text(value), "" if isinstance(value, str) else "scientific"
        if not path:
            _effects.perform("print", [*text, "\n"], style=style)
        elif isinstance(value, Tensor | int | float):
            _effects.perform("print_to_file", [Tensor(value)], path=path, is_tensor=True)
        else:
            _effects.perform("print_to_file", text, path=path, is_tensor=False, style=style)


def _text(value: Any) -> list[str | Tensor]:
    tensors, structure = _trees.flatten(value, is_tensor)
    if not tensors:
        return [str(value)]
    first, *rest = repr(_trees.unflatten(structure, (_Gap() for _ in tensors))).split("\0")
    text: list[str | Tensor] = [first]
    for x, after in zip(tensors, rest, strict=True):
        gap = "\n" if x.ndim > 1 else " "
        head = f"Tensor(shape={list(x.shape)}, dtype={x.dtype}, value={gap}"
        text += [x, after] if x._is_number else [head, x, f"){after}"]
    return text
