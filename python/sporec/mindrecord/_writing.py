"""Writes MindRecord files."""

import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from sporec.mindrecord._columns import Columns
from sporec.mindrecord._pages import Encoded, PageWriter, can_be_indexed
from sporec.mindrecord._reading import (
    LARGEST_HEADER,
    LENGTH,
    MOST_SHARDS,
    VERSION,
    Records,
    index_of,
)

_MOST_INDEXED = 100


def _size(value: int, name: str, least: int, most: int) -> int:
    if not isinstance(value, int) or not least <= value <= most or value % 4096:
        raise ValueError(f"'{name}' must be a multiple of 4096 in [{least}, {most}], got {value!r}")
    return value


class FileWriter:
    """Takes a schema, then rows. No file appears or changes before `commit`.

    Several shards are named by adding their numbers to `file_name`.
    """

    def __init__(self, file_name: str | Path, shard_num: int = 1, overwrite: bool = False) -> None:
        if not isinstance(shard_num, int) or not 1 <= shard_num <= MOST_SHARDS:
            raise ValueError(f"'shard_num' must be from 1 to {MOST_SHARDS}, got {shard_num!r}")
        path, digits = Path(file_name).absolute(), len(str(shard_num - 1))
        numbered = [Path(f"{path}{number:0{digits}}") for number in range(shard_num)]
        self._paths, self._overwrite = numbered if shard_num > 1 else [path], overwrite
        self._header_size, self._page_size = 1 << 24, 1 << 25
        self._columns: Columns | None = None
        self._description = ""
        self._indexed: list[str] = []
        self._shards: list[PageWriter] = []
        self._are_separate = False
        self._calls = 0
        self._end: str | None = None  # why it takes no more rows

    @classmethod
    def open_for_append(cls, file_name: str | Path) -> Self:
        """Adds rows to that file and to those that were written with it."""
        records, writer = Records(file_name), cls(file_name)
        header, staging = records.shards[0].header, writer._staging()
        writer._columns, writer._page_size = records.columns, header["page_size"]
        writer._indexed = [field["index_field"] for field in header["index_fields"]]
        writer._shards = [PageWriter(s.path, s.header, staging, False) for s in records.shards]
        return writer

    def _check_is_unwritten(self, method: str) -> None:
        if self._shards:
            raise RuntimeError(f"{method} must come before any row of {self._paths[0]}")

    def _schema(self) -> Columns:
        if not self._columns:
            raise RuntimeError(f"{self._paths[0]} needs add_schema first")
        return self._columns

    def add_schema(self, content: Mapping[str, Mapping[str, Any]], desc: str | None = None) -> None:
        """`content` is like `{"n": {"type": "int32"}, "x": {"type": "int64", "shape": [-1]}}`."""
        if self._columns:
            raise RuntimeError(f"{self._paths[0]} has a schema already")
        self._columns, self._description = Columns(content), str(desc or "")

    def add_index(self, index_fields: Sequence[str]) -> None:
        """Copies these scalar columns into the index. By default it has the ints and strings."""
        self._check_is_unwritten("add_index")
        if isinstance(index_fields, str):
            raise TypeError(f"'index_fields' must be a list, got {index_fields!r}")
        indexed, scalars = list(self._indexed), self._schema().scalars
        for name in index_fields:
            if name not in scalars:
                raise ValueError(f"cannot index {name!r}, which is not among the scalars {scalars}")
            if not can_be_indexed(name, indexed):
                raise ValueError(
                    f"cannot index '{name}': it starts with a digit, or is 'INC' or an indexed name"
                )
            indexed.append(name)
        if len(indexed) > _MOST_INDEXED:
            raise ValueError(f"at most {_MOST_INDEXED} columns can be indexed, got {len(indexed)}")
        self._indexed = indexed

    def set_header_size(self, header_size: int) -> None:
        """The header takes about 200 bytes for each page."""
        self._check_is_unwritten("set_header_size")
        self._header_size = _size(header_size, "header_size", 1 << 14, LARGEST_HEADER)

    def set_page_size(self, page_size: int) -> None:
        """A row must fit in a page."""
        self._check_is_unwritten("set_page_size")
        self._page_size = _size(page_size, "page_size", 1 << 15, 1 << 28)

    def _staging(self) -> Path:
        if not (folder := self._paths[0].parent).is_dir():
            raise ValueError(f"cannot write {self._paths[0]}: there is no folder {folder}")
        staging = tempfile.mkdtemp(".partial", ".mindrecord-", folder)
        self._clean_up = weakref.finalize(self, shutil.rmtree, staging, ignore_errors=True)
        return Path(staging)

    def _header(self, number: int) -> dict[str, Any]:
        columns, together = self._schema(), self._paths
        if self._are_separate:
            number, together = 0, [together[number]]
        schema = {"blob_fields": columns.blobs, "desc": self._description, "schema": columns.schema}
        return {
            "header_size": self._header_size,
            "index_fields": [{"index_field": name, "schema_id": 0} for name in self._indexed],
            "page": [],
            "page_size": self._page_size,
            "compression_size": 0,
            "schema": [schema],
            "shard_addresses": [path.name for path in together],
            "shard_id": number,
            "statistics": None,
            "version": VERSION,
        }

    def _open(self, are_separate: bool = False) -> None:
        if self._end:
            raise RuntimeError(f"{self._paths[0]} takes no more rows: {self._end}")
        if self._shards:
            return
        columns, self._are_separate = self._schema(), are_separate
        for path in (*self._paths, *map(index_of, self._paths)):
            if path.is_dir() or (path.exists() and not self._overwrite):
                raise RuntimeError(f"{path} exists already; overwrite=True replaces a file")
        # Not floats, which MindSpore would then read from the index, with fewer digits.
        for name in () if self._indexed else columns.scalars[:_MOST_INDEXED]:
            if "float" not in columns.schema[name]["type"] and can_be_indexed(name, self._indexed):
                self._indexed.append(name)
        staging = self._staging()
        self._shards = [
            PageWriter(path, self._header(number), staging, True)
            for number, path in enumerate(self._paths)
        ]

    def _encoded(self, number: int, row: Mapping[str, Any]) -> Encoded:
        if not isinstance(row, Mapping):
            raise TypeError(f"'raw_data' must be a list of dicts, but holds {row!r:.40}")
        try:
            values = self._schema().checked(row)
            parts = self._schema().encode(values)
            if (size := LENGTH + max(map(len, parts))) > self._page_size:
                raise ValueError(f"its {size} bytes need a larger set_page_size")
        except ValueError as error:
            raise ValueError(f"row {number} does not suit {self._paths[0]}: {error}") from None
        return Encoded(*parts, [values[name] for name in self._indexed])

    def open_and_set_header(self) -> None:
        """MindSpore 1.x asked for this call. Here the first write does it."""

    def write_raw_data(
        self, raw_data: Sequence[Mapping[str, Any]], parallel_writer: bool = False
    ) -> None:
        """Gives each shard a run of the rows. If one does not suit the schema, none is written.

        With `parallel_writer` the shards take the calls in turn, and are datasets of their own.
        """
        self._open(parallel_writer)
        rows = [self._encoded(number, row) for number, row in enumerate(raw_data)]
        shards = self._shards
        if self._are_separate:
            shards = [shards[self._calls % len(shards)]]
        self._calls += 1
        each, left = divmod(len(rows), len(shards))
        shortest = set(sorted(shards, key=lambda shard: shard.size)[:left])
        self._end, start = "an earlier write failed", 0
        for shard in shards:
            if count := each + (shard in shortest):
                shard.write(rows[start : start + count])
                start += count
        self._end = None

    def commit(self) -> None:
        if self._shards and not self._clean_up.alive:
            return
        self._open()
        for shard in self._shards:
            shard.prepare()
        for shard in self._shards:
            shard.commit()
        self._end = "it is committed, and needs open_for_append"
        self._clean_up()
