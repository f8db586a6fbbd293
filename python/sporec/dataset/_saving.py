"""Saves a dataset's rows as MindRecord."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sporec.dataset import _checks
from sporec.mindrecord import FileWriter
from sporec_dialects.tensors import Array


def _column_for(name: str, cell: Any) -> dict[str, Any]:
    """The narrowest of MindRecord's types that holds it. The first axis may vary."""
    kind = cell.dtype.kind if isinstance(cell, np.ndarray) else "O"
    if kind in "SU" and cell.size == 1:
        return {"type": "bytes" if kind == "S" else "string"}
    if kind not in "biuf":
        raise RuntimeError(f"MindRecord holds numbers and single strings, not {name}={cell!r:.40}")
    narrow, wide = ("float32", "float64") if kind == "f" else ("int32", "int64")
    shape = {"shape": [-1, *cell.shape[1:]]} if cell.ndim else {}
    return {"type": narrow if np.can_cast(cell.dtype, narrow) else wide, **shape}


def _value_of(cell: Array) -> Any:
    if cell.dtype.kind == "S" and cell.itemsize > 1:
        return cell.tobytes()  # `item` would drop the zeros at its end
    return cell.item() if cell.dtype.kind in "SU" else cell


def save(rows: Iterable[Mapping[str, Any]], path: str | Path, shards: int) -> None:
    writer, first = FileWriter(path, shards), None
    for row in rows:
        names = _checks.column_names([name.replace("/", "_") for name in row])
        cells = dict(zip(names, row.values(), strict=True))
        schema = {name: _column_for(name, cell) for name, cell in cells.items()}
        if first is None:
            writer.add_schema(first := schema)
        if schema != first:
            raise RuntimeError(f"cannot save rows of both {first} and {schema} in {path}")
        writer.write_raw_data([{name: _value_of(cell) for name, cell in cells.items()}])
    if first is None:
        raise RuntimeError(f"cannot save {path}: the dataset has no rows")
    writer.commit()
