"""How a model arranges its results: tuples, lists, dicts and None, with positions as leaves."""

from collections.abc import Sequence
from typing import Any, TypeAlias

Outputs: TypeAlias = "int | tuple[Outputs, ...] | list[Outputs] | dict[str, Outputs] | None"


def arrange(outputs: Outputs, results: Sequence[object]) -> Any:
    """Replaces each position in `outputs` by that result."""
    match outputs:
        case None:
            return None
        case int() if not isinstance(outputs, bool):
            if not 0 <= outputs < len(results):
                raise ValueError(f"the outputs name result {outputs}, but there are {len(results)}")
            return results[outputs]
        case tuple():
            return tuple(arrange(item, results) for item in outputs)
        case list():
            return [arrange(item, results) for item in outputs]
        case dict() if all(isinstance(key, str) for key in outputs):
            return {key: arrange(item, results) for key, item in outputs.items()}
    raise TypeError(
        f"outputs are positions, None, tuples, lists and dicts with str keys, not {outputs!r}"
    )


def positions(outputs: Outputs) -> list[int]:
    """The leaves other than None, from left to right."""
    match outputs:
        case None:
            return []
        case int():
            return [outputs]
    items = outputs.values() if isinstance(outputs, dict) else outputs
    return [at for item in items for at in positions(item)]


def to_json(outputs: Outputs) -> object:
    match outputs:
        case tuple():
            return {"tuple": [to_json(item) for item in outputs]}
        case list():
            return [to_json(item) for item in outputs]
        case dict():
            return {"dict": {key: to_json(item) for key, item in outputs.items()}}
    return outputs


def from_json(value: object) -> Outputs:
    match value:
        case {"tuple": list(items)}:
            return tuple(from_json(item) for item in items)
        case list():
            return [from_json(item) for item in value]
        case {"dict": dict(items)}:
            return {key: from_json(item) for key, item in items.items()}
        case int() | None if not isinstance(value, bool):
            return value
    raise ValueError(f"{value!r} is not an output")
