"""The ops that hand a tensor to each open SummaryRecord. While none is open, they do nothing."""

import json
from collections.abc import Sequence

from sporec import _effects, _host
from sporec._capture import depend_on
from sporec.common.tensor import Tensor
from sporec.ops._spellings import primitive
from sporec_dialects import ShapeError
from sporec_dialects.tensors import Array

Latest = dict[tuple[str, str], Array]
"""By kind and name."""


class _Listeners:
    def __init__(self) -> None:
        self.latest: dict[object, Latest] = {}
        self.are_any = False  # graphs are guarded by this, and so not by which records are open

    def add(self, owner: object) -> Latest:
        self.are_any = True
        return self.latest.setdefault(owner, {})

    def remove(self, owner: object) -> None:
        self.latest.pop(owner, None)
        self.are_any = bool(self.latest)


listeners = _Listeners()


def is_images(shape: Sequence[int]) -> bool:
    return len(shape) == 4 and shape[1] in (1, 3) and all(shape)


def check(kind: str, name: str, value: Tensor) -> None:
    if not name:
        raise ValueError("a summary's name must not be empty")
    if kind == "scalar" and value.size != 1:
        raise ShapeError(f"the scalar {name!r} must have one element, got {list(value.shape)}")
    if kind == "image" and not is_images(value.shape):
        raise ShapeError(f"the images {name!r} must be [N, 1 or 3, H, W], got {list(value.shape)}")


def _keep(payload: str, arrays: list[Array]) -> Sequence[Array]:
    fields = json.loads(payload)
    for latest in list(listeners.latest.values()):
        latest[fields["kind"], fields["name"]] = arrays[1].copy()
    return arrays[:1]


def _define(kind: str) -> None:
    @primitive(f"{kind.capitalize()}Summary")
    def summary(name: str, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            raise TypeError(f"{name!r} must be a Tensor, got a {type(value).__name__}")
        check(kind, name, value)
        depend_on(listeners, "are_any")
        if listeners.are_any:
            _effects.perform("summary", [value], kind=kind, name=name)


KINDS = ("scalar", "histogram", "image", "tensor")
_host.FUNCTIONS["summary"] = _keep
for _kind in KINDS:
    _define(_kind)
