"""Tasks as JSON."""

from collections.abc import Callable, Iterable
from typing import Any, get_args

from sporec_runtime.plan import Buffer, Space, Task, TensorSpec

_KINDS = {kind.__name__.lower(): kind for kind in get_args(Task)}
_BODIES = ("then", "otherwise", "body")


def to_json(tasks: Iterable[Task]) -> list[dict[str, object]]:
    return [
        {
            "kind": type(task).__name__.lower(),
            **{name: to_json(x) if name in _BODIES else x for name, x in vars(task).items()},
        }
        for task in tasks
    ]


def from_json(items: Any) -> tuple[Task, ...]:
    return tuple(map(_task, items))


def specs_from_json(items: Any) -> tuple[TensorSpec, ...]:
    return tuple(TensorSpec(tuple(shape), dtype) for shape, dtype in items)


def _buffer(pair: Any) -> Buffer:
    space, at = pair
    return Buffer(Space(space), at)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is not a string")
    return value


_READERS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(_BODIES, from_json),
    **dict.fromkeys(("source", "destination", "condition", "count"), _buffer),
    **dict.fromkeys(("sequence", "element"), _buffer),
    **dict.fromkeys(("operands", "results"), specs_from_json),
    **dict.fromkeys(("function", "payload"), _text),
    "buffers": lambda pairs: tuple(map(_buffer, pairs)),
}


def _task(fields: Any) -> Task:
    kind = fields["kind"]
    if kind not in _KINDS:
        raise ValueError(f"unknown kind of task {kind!r}")
    readers = _READERS | {"source": _text} if kind == "launch" else _READERS
    values = {name: readers[name](x) if name in readers else x for name, x in fields.items()}
    del values["kind"]
    task: Task = _KINDS[kind](**values)
    return task
