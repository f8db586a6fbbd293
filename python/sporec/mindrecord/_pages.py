"""Puts rows into the pages and the index of one MindRecord file."""

import json
import os
import re
import shutil
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from sporec.mindrecord._reading import LENGTH, index_of

_PLACES = """
    ROW_ID PAGE_ID_RAW PAGE_OFFSET_RAW PAGE_OFFSET_RAW_END ROW_GROUP_ID PAGE_ID_BLOB
    PAGE_OFFSET_BLOB PAGE_OFFSET_BLOB_END
""".split()
_SQL_TYPES = {"int": "INTEGER", "float": "REAL", "string": "TEXT"}
_HELD_ROWS = 512  # of the index, which is opened for each such batch: there may be 1000 shards

Page = dict[str, Any]


class Encoded(NamedTuple):
    scalars: bytes
    blob: bytes
    indexed: Sequence[Any]


def can_be_indexed(name: str, others: Iterable[str]) -> bool:
    """The index has a column NAME_0 for it, beside its own INC_0, and SQLite ignores case."""
    taken = {"inc", *(other.lower() for other in others)}
    return bool(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)) and name.lower() not in taken


class PageWriter:
    """Until `commit`, a reader sees the file as it was.

    A new file grows in the folder `staging`. An old one grows in place, where its header and its
    index do not point yet.
    """

    def __init__(self, path: Path, header: dict[str, Any], staging: Path, is_new: bool) -> None:
        self._path, self._header = path, header
        self._data = staging / path.name if is_new else path
        self._index = index_of(staging / path.name)
        self._pages: list[Page] = header["page"]
        self._last = {page["page_type"]: page for page in self._pages}
        self._held: list[tuple[Any, ...]] = []
        self.size = sum(page["end_row_id"] - page["start_row_id"] for page in self._pages)
        if is_new:
            self._data.touch()
            os.truncate(self._data, header["header_size"])
            self._create_index()
        else:
            shutil.copy(index_of(path), self._index)
            self._run("DELETE FROM INDEXES WHERE ROW_ID >= ?", [(self.size,)])

    def _run(self, statement: str, rows: Iterable[tuple[Any, ...]] = ((),)) -> None:
        try:
            with closing(sqlite3.connect(self._index)) as database, database:
                database.execute("PRAGMA synchronous = OFF")  # `commit` syncs it, once
                for row in rows:
                    database.execute(statement, row)
        except sqlite3.Error as error:
            raise RuntimeError(f"cannot write {index_of(self._path)}: {error}") from error

    def _create_index(self) -> None:
        schema = self._header["schema"][0]["schema"]
        columns, keys = [f"{place} INT NOT NULL" for place in _PLACES], ["ROW_ID"]
        for number, field in enumerate(self._header["index_fields"]):
            # The format asks for this name. It has passed `can_be_indexed`, and is quoted too.
            name = field["index_field"]
            kind = _SQL_TYPES[schema[name]["type"].rstrip("2346")]
            columns += [f"INC_{number} INT", f'"{name}_0" {kind}']
            keys.append(f"INC_{number}")
        self._run(f"CREATE TABLE INDEXES({', '.join(columns)}, PRIMARY KEY({', '.join(keys)}))")
        self._run("CREATE TABLE SHARD_NAME(NAME TEXT NOT NULL)")
        self._run("INSERT INTO SHARD_NAME VALUES(?)", [(self._path.name,)])

    def _new_page(self, kind: str, first_row: int = 0) -> Page:
        last = self._last.get(kind)
        self._last[kind] = page = {
            "page_id": len(self._pages),
            "page_type": kind,
            "page_type_id": last["page_type_id"] + 1 if last else 0,
            "page_size": 0,
            "start_row_id": first_row,
            "end_row_id": first_row,
            "row_group_ids": [],
            "shard_id": self._header["shard_id"],
        }
        self._pages.append(page)
        return page

    def _has_room(self, kind: str, data: bytes) -> bool:
        page = self._last.get(kind)
        return bool(page and page["page_size"] + LENGTH + len(data) <= self._header["page_size"])

    def _pages_for(self, row: Encoded) -> tuple[Page, Page]:
        """The rows of a page of blobs are a group, whose scalars must lie in one page."""
        has_room = self._has_room("RAW_DATA", row.scalars)
        if not (has_room and self._has_room("BLOB_DATA", row.blob)):
            blobs = self._new_page("BLOB_DATA", self.size)
            blobs["row_group_ids"].append({"id": 0, "offset": 0})
            scalars = self._last["RAW_DATA"] if has_room else self._new_page("RAW_DATA")
            group = {"id": blobs["page_type_id"], "offset": scalars["page_size"]}
            scalars["row_group_ids"].append(group)
        return self._last["RAW_DATA"], self._last["BLOB_DATA"]

    def write(self, rows: Sequence[Encoded]) -> None:
        with self._data.open("r+b") as file:

            def put(page: Page, data: bytes) -> tuple[int, int, int]:
                start, header = page["page_size"], self._header
                file.seek(header["header_size"] + page["page_id"] * header["page_size"] + start)
                page["page_size"] += file.write(len(data).to_bytes(LENGTH, "little") + data)
                return page["page_id"], start, page["page_size"]

            for row in rows:
                scalars, blobs = self._pages_for(row)
                places = (*put(scalars, row.scalars), blobs["page_type_id"], *put(blobs, row.blob))
                indexed = [cell for value in row.indexed for cell in (0, value)]
                self._held.append((self.size, *places, *indexed))
                self.size = blobs["end_row_id"] = self.size + 1
        if len(self._held) >= _HELD_ROWS:
            self._write_held()

    def _write_held(self) -> None:
        if self._held:
            marks = ", ".join("?" * len(self._held[0]))
            self._run(f"INSERT INTO INDEXES VALUES({marks})", self._held)
            self._held = []

    def _header_bytes(self) -> bytes:
        text = json.dumps(self._header, separators=(",", ":")).encode()
        return len(text).to_bytes(LENGTH, "little") + text

    def prepare(self) -> None:
        """All of a commit that can fail for want of room."""
        if (needed := len(self._header_bytes())) > self._header["header_size"]:
            raise RuntimeError(f"{self._path} needs set_header_size for a header of {needed} bytes")
        self._write_held()
        if self._data != self._path:
            self._write_header()
        for path in (self._data, self._index):
            with path.open("rb") as file:
                os.fsync(file.fileno())

    def _write_header(self) -> None:
        with self._data.open("r+b") as file:
            file.write(self._header_bytes())

    def commit(self) -> None:
        self._index.replace(index_of(self._path))
        if self._data == self._path:
            self._write_header()
        else:
            self._data.replace(self._path)
