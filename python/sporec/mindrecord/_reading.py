"""Reads MindRecord files.

A file is a JSON header and then pages of one size. Some pages hold the rows' scalars, and others
their blobs, each after its length. An SQLite file beside it says where each row is.
"""

import bisect
import copy
import itertools
import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from sporec.mindrecord._columns import Columns
from sporec.ops._arguments import refuse

Files = str | Path | Sequence[str | Path]

VERSION = "3.0"
LENGTH = 8  # the bytes of the length before a header, a row's scalars or a blob
LARGEST_HEADER = 1 << 27

# An append that was killed may have left rows in the index that the header does not count.
_PLACES = """
    SELECT PAGE_ID_RAW, PAGE_OFFSET_RAW, PAGE_OFFSET_RAW_END,
           PAGE_ID_BLOB, PAGE_OFFSET_BLOB, PAGE_OFFSET_BLOB_END
    FROM INDEXES WHERE ROW_ID < ? ORDER BY ROW_ID
"""


def index_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.db")


@contextmanager
def _as_damage_of(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, OverflowError, sqlite3.Error) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error) or repr(error)
        raise RuntimeError(f"{path} is damaged: {cause:.200}") from error


def _header(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    with path.open("rb") as file, _as_damage_of(path):
        length = int.from_bytes(file.read(LENGTH), "little")
        if length > LARGEST_HEADER or not file.peek(1).startswith(b"{"):
            raise RuntimeError(f"{path} is not a MindRecord file, or is encrypted")
        header = json.loads(file.read(length))
        if header["version"] != VERSION:
            raise RuntimeError(f"{path} is of version {header['version']}, not {VERSION}")
        header["page"] = header["page"] or []  # MindSpore's is null in a shard without rows
    return header


class Shard:
    """One file."""

    def __init__(self, path: Path) -> None:
        self.path, self.header = path, _header(path)
        with _as_damage_of(path):
            self.columns = Columns(self.header["schema"][0]["schema"])
            self.set = [path.with_name(Path(name).name) for name in self.header["shard_addresses"]]
            self.size = sum(p["end_row_id"] - p["start_row_id"] for p in self.header["page"])
            first, step = int(self.header["header_size"]), int(self.header["page_size"])
        if not (index := index_of(path)).is_file():
            raise RuntimeError(f"{path} needs its index {index.name} beside it")
        with _as_damage_of(index):
            with closing(sqlite3.connect(f"{index.as_uri()}?immutable=1", uri=True)) as database:
                rows = database.execute(_PLACES, [self.size])
                places = np.fromiter(itertools.chain.from_iterable(rows), np.int64)
            places = places.reshape(-1, 2, 3)
            # The start and the end of each row's scalars, and of its blob.
            self._spans = first + places[..., :1] * step + places[..., 1:]
            if len(places) != self.size:
                raise ValueError(f"it has {len(places)} of the {self.size} rows of {path.name}")
            if (places < 0).any() or (np.diff(self._spans) < LENGTH).any():
                raise ValueError("it has impossible offsets")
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
