"""Datasets whose rows are lines of text, or records with named fields."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sporec._records import Files
from sporec.dataset import _checks, samplers
from sporec.dataset._files import Pieces, PiecesDataset, files_matching, lines_with_ends
from sporec.dataset._rows import Row, as_row
from sporec.dataset._sources import MappableDataset
from sporec.dataset.samplers import Shuffle
from sporec_dialects.tensors import Array

__all__ = ["CLUEDataset", "CSVDataset", "PaddedDataset", "TextFileDataset"]

_CELL_TYPES: dict[type, Any] = {int: np.int32, float: np.float32, str: np.str_}

# The fields that a task always has, those of "train" and "eval", and those of "test".
_CLUE_FIELDS = {
    "AFQMC": ("sentence1 sentence2", "label", "id"),
    "TNEWS": ("keywords sentence", "label label_desc", "id"),
    "IFLYTEK": ("sentence", "label label_des", "id"),
    "CMNLI": ("sentence1 sentence2", "label", "id"),
    "WSC": ("idx text span1_index span1_text span2_index span2_text", "label", ""),
    "CSL": ("abst id keyword", "label", ""),
}


def _lines(files: Files, blanks: str = "") -> Pieces:
    """Those that hold more than `blanks`, with their ends."""
    pieces = Pieces()
    for path in files_matching(files):
        spans = (
            (end - len(line.encode()), end)
            for line, end in lines_with_ends(path)
            if line.strip(f"{blanks}\r\n")
        )
        pieces.add(path, spans)
    return pieces


class TextFileDataset(PiecesDataset):
    """A row for each line that is not empty, from files or patterns of them."""

    def __init__(
        self,
        dataset_files: Files,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
    ) -> None:
        def parse(line: bytes) -> Row:
            return (np.array(line.decode().rstrip("\r\n")),)

        choice = num_samples, num_parallel_workers, shuffle, num_shards, shard_id
        super().__init__(["text"], _lines(dataset_files), parse, *choice)


def _json_cell(name: str, value: Any) -> Array:
    if type(value) is int:
        return np.array(value, np.int32 if value < 0 else np.uint32)
    if type(value) is float:
        return np.array(value, np.float32)
    if not all(isinstance(item, str) for item in _checks.listed(value)):
        raise TypeError(f"'{name}' must be a number, a string or strings, got {value!r:.40}")
    return np.array(value, np.str_)


class CLUEDataset(PiecesDataset):
    """The Chinese CLUE benchmark's files, which have a JSON object on each line."""

    def __init__(
        self,
        dataset_files: Files,
        task: str = "AFQMC",
        usage: str = "train",
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
    ) -> None:
        if task not in _CLUE_FIELDS:
            raise ValueError(f"'task' must be one of {list(_CLUE_FIELDS)}, got {task!r}")
        if usage not in ("train", "test", "eval"):
            raise ValueError(f"'usage' must be 'train', 'test' or 'eval', got {usage!r}")
        always, labelled, unlabelled = _CLUE_FIELDS[task]
        names = sorted(f"{always} {unlabelled if usage == 'test' else labelled}".split())

        def parse(line: bytes) -> Row:
            fields = json.loads(line.decode())
            if task == "WSC":
                fields = {**fields, **fields["target"]}
            return tuple(_json_cell(name, fields[name]) for name in names)

        choice = num_samples, num_parallel_workers, shuffle, num_shards, shard_id
        super().__init__(names, _lines(dataset_files, " \t"), parse, *choice)


def _csv_records(path: Path, delimiter: str) -> Iterator[tuple[list[str], int, tuple[int, int]]]:
    """Each that is not empty, with the number of its last line, and its span."""
    start = end = 0

    def lines() -> Iterator[str]:
        nonlocal start, end
        for line, after in lines_with_ends(path):
            start, end = start if end else after - len(line.encode()), after
            yield line

    reader = csv.reader(lines(), delimiter=delimiter, strict=True)
    try:
        for record in reader:
            if record:
                yield record, reader.line_num, (start, end)
            start = end
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from error


class CSVDataset(PiecesDataset):
    """The types of `column_defaults` are the columns'. Without names, each file has a header."""

    def __init__(
        self,
        dataset_files: Files,
        field_delim: str = ",",
        column_defaults: Sequence[int | float | str] | None = None,
        column_names: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
    ) -> None:
        if len(field_delim) != 1 or field_delim in '"\r\n':
            raise ValueError(f"'field_delim' cannot be {field_delim!r}")
        kinds = [type(default) for default in column_defaults or ()]
        if not set(kinds) <= set(_CELL_TYPES):
            raise TypeError(
                f"'column_defaults' must be ints, floats or strs, got {column_defaults}"
            )
        names, pieces = _checks.column_names(column_names), Pieces()

        def spans(path: Path) -> Iterator[tuple[int, int]]:
            records = _csv_records(path, field_delim)
            if not column_names and (first := next(records, None)):
                names[:] = names or _checks.column_names(first[0])
                if first[0] != names:
                    raise RuntimeError(f"{path} has the columns {first[0]}, not {names}")
            if names and len(kinds) not in (0, len(names)):
                raise ValueError(f"{len(kinds)} column_defaults for the columns {names}")
            for record, line, span in records:
                if len(names) > len(record) == 1 and record[0].isspace():
                    continue
                if len(record) != len(names):
                    raise ValueError(
                        f"line {line} has {len(record)} fields for the columns {names}"
                    )
                yield span

        def parse(data: bytes) -> Row:
            record = next(csv.reader(io.StringIO(data.decode(), ""), delimiter=field_delim))
            return tuple(map(_csv_cell, names, kinds or [str] * len(names), record))

        for path in files_matching(dataset_files):
            pieces.add(path, spans(path))
        choice = num_samples, num_parallel_workers, shuffle, num_shards, shard_id
        super().__init__(names, pieces, parse, *choice)


def _csv_cell(name: str, kind: type, field: str) -> Array:
    if kind is int and "." in field:  # pandas writes 3.0 in a column that once had gaps
        field = re.sub(r"^\s*([-+]?\d+)\.0*\s*$", r"\1", field)
    try:
        with np.errstate(over="raise"):
            return np.array(kind(field), _CELL_TYPES[kind])
    except (ValueError, ArithmeticError):
        raise ValueError(
            f"'{name}' is {field!r:.40}, not of {_CELL_TYPES[kind].__name__}"
        ) from None


class PaddedDataset(MappableDataset):
    """The given rows, in their order."""

    def __init__(self, padded_samples: Sequence[Mapping[str, Any]]) -> None:
        if not padded_samples:
            raise ValueError("'padded_samples' must not be empty")
        names = list(padded_samples[0])
        rows = [as_row(tuple(sample[name] for name in names), names) for sample in padded_samples]
        order = samplers.SequentialSampler()
        super().__init__(names, len(rows), lambda index: as_row(rows[index], names), order)
