"""Reads MindRecord files.

A file is a JSON header and then pages of one size. Some pages hold the rows' scalars, and others
their blobs, each after its length. An SQLite file beside it says where each row is.
"""

import bisect
import copy
import itertools
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sporec._records import Files
from sporec.mindrecord._columns import Columns
from sporec.ops._arguments import refuse
from sporec_dialects.tensors import Array
from sporec_runtime import _json

VERSION = "3.0"
LENGTH = 8  # the bytes of the length before a header, a row's scalars or a blob
LARGEST_HEADER = 1 << 27
MOST_SHARDS = 1000

_PLACES = [
    f"{place}_{part}{end}"
    for part in ("RAW", "BLOB")
    for place, end in (("PAGE_ID", ""), ("PAGE_OFFSET", ""), ("PAGE_OFFSET", "_END"))
]
# An append that was killed may have left rows in the index that the header does not count.
_QUERY = f"""
    SELECT {", ".join(_PLACES)} FROM INDEXES
    WHERE ROW_ID < ? AND {" AND ".join(f"typeof({x}) = 'integer'" for x in _PLACES)}
    ORDER BY ROW_ID
"""


@dataclass
class _Page:
    page_id: int
    page_type: str
    page_type_id: int
    page_size: int
    start_row_id: int
    end_row_id: int
    row_group_ids: list


@dataclass
class _Indexed:
    index_field: str


@dataclass
class _Header:
    """What reading and appending rely on."""

    header_size: int
    page_size: int
    page: tuple[_Page, ...]
    index_fields: tuple[_Indexed, ...]
    schema: tuple[dict, ...]
    shard_addresses: tuple[str, ...]
    shard_id: int


def index_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.db")


@contextmanager
def _as_damage_of(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, sqlite3.Error) as error:
        raise RuntimeError(f"{path} is damaged: {str(error) or repr(error):.200}") from error


def _header(path: Path) -> dict[str, Any]:
    if not os.path.isfile(path):  # noqa: PTH113, as `is_file` raises for a name that is too long
        raise ValueError(f"there is no file {path!s:.1000}")
    with path.open("rb") as file, _as_damage_of(path):
        length = int.from_bytes(file.read(LENGTH), "little")
        if length > LARGEST_HEADER or not file.peek(1).startswith(b"{"):
            raise RuntimeError(f"{path} is not a MindRecord file, or is encrypted")
        header = _json.parsed(file.read(length))
        if (version := _json.field(header, "version", str, "its header")) != VERSION:
            raise RuntimeError(f"{path} is of version {version:.20}, not {VERSION}")
        for key in ("page", "index_fields"):  # MindSpore writes null for none
            header[key] = header.get(key) or []
        known = _json.typed(_Header, header, "its header")
        names = known.shard_addresses
        if len(names) > MOST_SHARDS or len({*names}) < len(names):
            raise ValueError(f"its header must name at most {MOST_SHARDS} distinct files")
        if not known.schema:
            raise ValueError("its header has no schema")
    return header


def _places(index: Path, count: int) -> Array:
    """For the scalars and the blob of each row, a page and two offsets in it."""
    with closing(sqlite3.connect(f"{index.as_uri()}?immutable=1", uri=True)) as database:
        # The rows of a view need never end.
        if ("view",) in database.execute("SELECT lower(type) FROM sqlite_master"):
            raise ValueError("it has a view")
        rows = database.execute(_QUERY, [count])
        return np.fromiter(itertools.chain.from_iterable(rows), np.int64).reshape(-1, 2, 3)


class Shard:
    """One file."""

    def __init__(self, path: Path) -> None:
        self.path, self.header = path, _header(path)
        with _as_damage_of(path):
            self.columns = Columns(_json.field(self.header["schema"][0], "schema", dict, "schema"))
            self.set = [path.with_name(Path(name).name) for name in self.header["shard_addresses"]]
            self.size = sum(p["end_row_id"] - p["start_row_id"] for p in self.header["page"])
            first, step = self.header["header_size"], self.header["page_size"]
            if not 0 <= self.size < 1 << 62:
                raise ValueError(f"its pages count {self.size} rows")
        if not (index := index_of(path)).is_file():
            raise RuntimeError(f"{path} needs its index {index.name} beside it")
        with _as_damage_of(index):
            if len(places := _places(index, self.size)) != self.size:
                raise ValueError(f"it has {len(places)} of the {self.size} rows of {path.name}")
            pages, offsets = places[..., :1], places[..., 1:]
            end = first + int(pages.max(initial=0)) * step + int(offsets.max(initial=0))
            if (places < 0).any() or (np.diff(offsets) < LENGTH).any() or end >= 1 << 63:
                raise ValueError("it has impossible offsets")
        self._spans = first + pages * step + offsets  # of each row's scalars, and of its blob
        if (size := path.stat().st_size) < (needed := self._spans.max(initial=0)):
            raise RuntimeError(f"{path} is truncated: it has {size} of {needed} bytes")

    def row(self, number: int, names: Sequence[str]) -> dict[str, Any]:
        columns, (scalars, blob) = self.columns, self._spans[number].tolist()
        values: dict[str, Any] = {}
        with self.path.open("rb", buffering=0) as file, _as_damage_of(self.path):

            def read(start: int, end: int) -> bytes:
                data = os.pread(file.fileno(), end - start, start)
                length = int.from_bytes(data[:LENGTH], "little")
                if not end - start == len(data) == LENGTH + length:
                    raise ValueError(f"row {number} is not where its index says")
                return data[LENGTH:]

            if any(name in names for name in columns.scalars):
                values |= columns.decode_scalars(read(*scalars), names)
            if any(name in names for name in columns.blobs):
                values |= columns.decode_blob(read(*blob), names)
        return values


class Records:
    """The rows of the listed files, or of all that were written with the one file given."""

    def __init__(self, files: Files) -> None:
        if isinstance(files, str | os.PathLike):
            given = Shard(Path(files).absolute())
            paths = given.set if len(given.set) > 1 else [given.path]  # which may be renamed
            if given.path not in paths:
                raise RuntimeError(f"{files} was renamed from its set: list all the set's files")
            self.shards = [given if path == given.path else Shard(path) for path in paths]
        else:
            self.shards = [Shard(Path(path).absolute()) for path in files]
        if not self.shards:
            raise ValueError("the list of MindRecord files is empty")
        self.columns = self.shards[0].columns
        for shard in self.shards:
            if shard.columns.schema != self.columns.schema:
                raise RuntimeError(f"{shard.path} has another schema than {self.shards[0].path}")
        self._starts = [0, *itertools.accumulate(shard.size for shard in self.shards)]

    def __len__(self) -> int:
        return self._starts[-1]

    def names(self, wanted: Sequence[str] | None) -> list[str]:
        """The wanted columns, which by default are all."""
        if isinstance(wanted, str):
            raise TypeError(f"expected a list of columns, got {wanted!r}")
        names = list(self.columns.schema)
        for name in wanted or ():
            if name not in names:
                raise RuntimeError(f"{self.shards[0].path} has no column '{name}' among {names}")
        return list(wanted or names)

    def find(self, index: int) -> tuple[Shard, int]:
        place = bisect.bisect_right(self._starts, index) - 1
        return self.shards[place], index - self._starts[place]

    def rows(self, names: Sequence[str]) -> Iterator[dict[str, Any]]:
        return (shard.row(n, names) for shard in self.shards for n in range(shard.size))


class FileReader:
    """Gives the rows in their order, as dicts of numbers, strings, bytes and arrays."""

    def __init__(
        self,
        file_name: Files,
        num_consumer: int = 4,
        columns: Sequence[str] | None = None,
        operator: None = None,
    ) -> None:
        refuse("FileReader", operator=operator is not None)
        self._records = Records(file_name)
        self._rows = self._records.rows(self._records.names(columns))

    def get_next(self) -> Iterator[dict[str, Any]]:
        """The rows that have not been read yet."""
        return self._rows

    def schema(self) -> dict[str, dict[str, Any]]:
        return copy.deepcopy(self._records.columns.schema)

    def len(self) -> int:
        return len(self._records)

    def close(self) -> None:
        self._rows = iter(())
