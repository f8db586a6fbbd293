"""The names, types and shapes of the columns of TFRecord files."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sporec.common.dtype import Type, _to_numpy
from sporec.dataset._checks import at_least
from sporec.dataset._files import existing_file, naming

__all__ = ["Schema"]

_TYPES = """
    bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 string
""".split()


class Schema:
    """A file has `{"numRows": 2, "columns": {"ids": {"type": "int64", "shape": [128]}}}`."""

    def __init__(self, schema_file: str | Path | None = None) -> None:
        self._columns: dict[str, dict[str, Any]] = {}
        self._facts: dict[str, Any] = {}
        if schema_file is not None:
            path = existing_file(schema_file)
            with naming(path):
                self.from_json(json.loads(path.read_bytes()))

    def add_column(
        self, name: str, de_type: str | Type, shape: Sequence[int] | None = None
    ) -> None:
        """Without a shape, it has one axis of any size. One size may be -1."""
        if not isinstance(name, str):
            raise TypeError(f"a column's name must be a string, got {name!r}")
        if name in self._columns:
            raise ValueError(f"the schema has a column '{name}' already")
        kind = de_type if isinstance(de_type, str) else _name_of(de_type)
        if kind not in _TYPES:
            raise ValueError(f"the type of '{name}' must be one of {_TYPES}, got {de_type!r}")
        sizes = {} if shape is None else {"shape": [at_least(-1, n, "shape") for n in shape]}
        rank = 1 if shape is None else len(shape)
        self._columns[name] = {"name": name, "rank": rank, **sizes, "type": kind}

    def parse_columns(self, columns: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        """Replaces the columns. A dict of them is taken in the order of their names."""
        if isinstance(columns, Mapping):
            columns = [{**columns[name], "name": name} for name in sorted(columns)]
        self._columns = {}
        for column in columns:
            shape = column["shape"] if "shape" in column else None if column.get("rank", 1) else []
            self.add_column(column["name"], column["type"], shape)

    def from_json(self, json_obj: Mapping[str, Any]) -> None:
        self.parse_columns(json_obj["columns"])
        self._facts = {key: json_obj[key] for key in ("datasetType", "numRows") if key in json_obj}

    def to_json(self) -> str:
        return json.dumps({"columns": list(self._columns.values()), **self._facts}, indent=2)

    def __str__(self) -> str:
        return self.to_json()

    @staticmethod
    def get_num_rows(schema: "Schema | str | Path") -> int:
        """0 if it does not say."""
        facts = (schema if isinstance(schema, Schema) else Schema(schema))._facts
        return max(0, int(facts.get("numRows", 0)))


def _name_of(dtype: Type) -> str:
    return "string" if str(dtype) == "String" else np.dtype(_to_numpy(dtype)).name
