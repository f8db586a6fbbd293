"""MindSpore's strategy files: a protobuf of strategies by op and of layouts by parameter.

An op's `axes` are our own field, which MindSpore skips: the mesh axes that make each cut.
"""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sporec import _protobuf
from sporec._parallel.slices import Placement
from sporec.common.parameter import Parameter
from sporec_dialects import OpError
from sporec_dialects.mesh import Layout, check_layout, check_mesh_axes, layout_for, whole_shape
from sporec_dialects.tensors import Ints
from sporec_passes.parallel.report import Report
from sporec_runtime import _files

_LARGEST = 256 << 20  # bytes; an op or a parameter takes about a hundred
_SCHEMA = """
name: "sporec_strategy.proto"
message_type {
  name: "Counts"
  field { number: 1 name: "dim" type: TYPE_UINT32 label: LABEL_REPEATED }
}
message_type {
  name: "Axes"
  field { number: 1 name: "dim" type: TYPE_INT32 label: LABEL_REPEATED }
}
message_type {
  name: "Strategy"
  field { number: 1 name: "stage" type: TYPE_UINT32 }
  field { number: 2 name: "inputs" type: TYPE_MESSAGE type_name: "Counts" label: LABEL_REPEATED }
}
message_type {
  name: "Op"
  field { number: 1 name: "name" type: TYPE_STRING label: LABEL_REQUIRED }
  field { number: 2 name: "strategy" type: TYPE_MESSAGE type_name: "Strategy" }
  field { number: 1000 name: "axes" type: TYPE_MESSAGE type_name: "Axes" label: LABEL_REPEATED }
}
message_type {
  name: "Layout"
  field { number: 1 name: "matrix" type: TYPE_MESSAGE type_name: "Counts" label: LABEL_REPEATED }
  field { number: 2 name: "tensor_map" type: TYPE_MESSAGE type_name: "Axes" label: LABEL_REPEATED }
  field { number: 3 name: "uneven" type: TYPE_MESSAGE type_name: "Counts" label: LABEL_REPEATED }
  field { number: 4 name: "offsets" type: TYPE_MESSAGE type_name: "Counts" label: LABEL_REPEATED }
  field { number: 5 name: "field" type: TYPE_INT32 }
  field { number: 6 name: "optimizer_step" type: TYPE_INT32 }
  field { number: 7 name: "optimizer_size" type: TYPE_INT32 }
}
message_type {
  name: "Weight"
  field { number: 1 name: "name" type: TYPE_STRING label: LABEL_REQUIRED }
  field { number: 2 name: "layout" type: TYPE_MESSAGE type_name: "Layout" label: LABEL_REQUIRED }
}
message_type {
  name: "Entry"
  field { number: 1 name: "stage" type: TYPE_UINT32 label: LABEL_REQUIRED }
  field { number: 2 name: "ops" type: TYPE_MESSAGE type_name: "Op" label: LABEL_REPEATED }
  field { number: 3 name: "weights" type: TYPE_MESSAGE type_name: "Weight" label: LABEL_REPEATED }
}
"""


@dataclass(frozen=True)
class Cut:
    """How a parameter lies on a device matrix."""

    mesh: Ints
    layout: Layout

    def of_slice(self, shape: Ints, rank: int) -> Placement:
        if len(shape) != len(self.layout):
            raise ValueError(
                f"a strategy of {len(self.layout)} dimensions cannot give {list(shape)}"
            )
        return Placement(self.mesh, self.layout, whole_shape(self.mesh, shape, self.layout), rank)


@dataclass
class Saved:
    path: str = ""
    cuts: dict[str, Cut] = field(default_factory=dict)
    strategies: dict[str, tuple[tuple[Ints, ...], Layout]] = field(default_factory=dict)

    def layout_on(self, mesh: Ints, name: str, shape: Ints) -> Layout | None:
        if not (cut := self.cuts.get(name)):
            return None
        devices, axes = math.prod(cut.mesh), layout_for(mesh, cut.mesh)
        if devices != math.prod(mesh) or axes is None:
            raise ValueError(f"{self.path} is for {devices} devices, not for {math.prod(mesh)}")
        layout = tuple(sum((axes[at] for at in own), ()) for own in cut.layout)
        try:
            check_layout(mesh, shape, layout)
        except OpError as error:
            raise ValueError(f"{self.path}: the parameter {name} {error}") from None
        return layout


def cut_of(matrix: Ints, tensor_map: Iterable[Any]) -> Cut:
    """From MindSpore's form, in which one dimension may name a tuple of axes."""
    named = [[*each] if isinstance(each, Iterable) else [each] for each in tensor_map]
    layout = tuple(tuple(len(matrix) - 1 - at for at in each if at != -1) for each in named)
    check_mesh_axes(matrix, sum(layout, ()))
    return Cut(matrix, layout)


def _cut(name: str, saved: Any) -> Cut:
    if (
        not (saved.matrix and saved.tensor_map)
        or saved.field > 0
        or any(x.dim for x in saved.uneven)
    ):
        raise ValueError(f"{name} has no layout, or slices of unequal size")
    maps = [tuple(each.dim) for each in saved.tensor_map]
    cut = cut_of(tuple(saved.matrix[0].dim), maps[:-1] or maps[0])
    if saved.optimizer_size in (0, 1):
        return cut
    idle = tuple(axis for axis in range(len(cut.mesh)) if axis not in sum(cut.layout, ()))
    if not cut.layout or saved.optimizer_size not in (-1, math.prod(cut.mesh[at] for at in idle)):
        raise ValueError(f"the optimizer splits {name} over only some of its replicas")
    return Cut(cut.mesh, (cut.layout[0] + idle, *cut.layout[1:]))


def read(path: str | os.PathLike[str]) -> Saved:
    try:
        if Path(path).stat().st_size > _LARGEST:
            raise ValueError(f"it is larger than {_LARGEST >> 20} MiB")
        found = _protobuf.parsed(_SCHEMA, Path(path).read_bytes())
        if not (found.ops or found.weights):
            raise ValueError("it holds no strategy")
        cuts = {weight.name: _cut(weight.name, weight.layout) for weight in found.weights}
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise ValueError(f"cannot load the strategy file {path}: {cause!s:.300}") from None
    strategies = {
        op.name: tuple(tuple(tuple(x.dim) for x in each) for each in (op.strategy.inputs, op.axes))
        for op in found.ops
    }
    return Saved(str(path), cuts, strategies)  # type: ignore[arg-type]


def _lists(rows: Iterable[Iterable[int]]) -> list[dict[str, list[int]]]:
    return [{"dim": list(row)} for row in rows]


def _layout(cut: Cut) -> dict[str, Any]:
    """Where several axes cut one dimension, each dimension has a map, and an empty one follows."""
    matrix, tensor_map = Placement(cut.mesh, cut.layout, (), 0).as_device_matrix()
    maps = [tensor_map]
    if any(isinstance(each, tuple) for each in tensor_map):
        maps = [[*each] if isinstance(each, tuple) else [each] for each in tensor_map] + [[]]
    rest = {"field": 0, "optimizer_step": 0, "optimizer_size": 0}
    return {"matrix": _lists([matrix or [1]]), "tensor_map": _lists(maps), **rest}


_written: dict[Path, Saved] = {}


def extend(path: str, report: Report, parameters: Iterable[Parameter]) -> None:
    """The file holds every graph that this process has compiled for it."""
    saved = _written.setdefault(file := Path(path).resolve(), Saved())
    cuts = {p.name: Cut(*p._placement[:2]) for p in parameters if p._placement}
    if any(math.prod(cut.mesh) != report.devices for cut in saved.cuts.values()):
        saved = _written[file] = Saved()
    saved.cuts |= cuts
    saved.strategies |= report.strategies
    data = _protobuf.serialized(
        _SCHEMA,
        stage=0,
        ops=[
            {"name": name, "strategy": {"stage": 0, "inputs": _lists(slices)}, "axes": _lists(axes)}
            for name, (slices, axes) in saved.strategies.items()
        ],
        weights=[{"name": name, "layout": _layout(cut)} for name, cut in saved.cuts.items()],
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    _files.replace(file, lambda temporary: temporary.write_bytes(data))
