"""What the classes of the `ms` dialect say of their ops, for `ms-opt --list-ops` and the manual."""

import dataclasses
import inspect
from typing import NamedTuple

from sporec_dialects.op import REGISTRY, Op


class Description(NamedTuple):
    name: str
    family: str  # the module that defines it
    call: str  # how Python builds it: the class with its fields, and then its operands
    summary: str
    role: str
    rules: tuple[str, ...]  # those that it states, beyond `infer`, `evaluate` and its role's


def descriptions() -> list[Description]:
    return [_described(kind) for name, kind in sorted(REGISTRY.items()) if name.startswith("ms.")]


def _described(kind: type[Op]) -> Description:
    roles = [base for base in kind.__mro__ if base.__module__ == Op.__module__]
    own = [base for base in kind.__mro__[:-1] if base not in roles]
    possible = {name for role in roles for name, x in vars(role).items() if inspect.isfunction(x)}
    stated = {name for base in own for name in vars(base) if not name.startswith("_")}
    return Description(
        kind.name,
        kind.__module__,
        _call(kind),
        _summary(kind),
        "" if roles[0] is Op else roles[0].__name__,
        tuple(sorted((possible & stated) - {"infer", "evaluate"})),
    )


def _call(kind: type[Op]) -> str:
    fields = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    _, *parameters = inspect.signature(kind.evaluate).parameters.values()
    operands = [("*" if x.kind is x.VAR_POSITIONAL else "") + x.name for x in parameters]
    if kind.evaluate is Op.evaluate:
        operands = ["*operands"]
    return f"{kind.__name__}({', '.join(fields)})({', '.join(operands)})"


def _summary(kind: type[Op]) -> str:
    text = kind.__doc__ or ""
    is_signature = text.startswith(f"{kind.__name__}(")  # as `dataclass` writes in place of none
    return "" if is_signature else " ".join(text.split("\n\n")[0].split())
