"""Datasets whose rows are records with named fields."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sporec.dataset import _checks, samplers
from sporec.dataset._dataset import Dataset
from sporec.dataset._readers import Files, Shuffle, files_matching, rows_of_files
from sporec.dataset._rows import Row, as_row
from sporec.dataset._sources import MappableDataset

__all__ = ["CSVDataset", "PaddedDataset"]

_CELL_TYPES: dict[type, Any] = {int: np.int32, float: np.float32, str: np.str_}


class CSVDataset(Dataset):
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
        names, files = _checks.column_names(column_names), []
        for path in files_matching(dataset_files):
            with path.open(encoding="utf-8-sig", newline="") as file:
                records = list(filter(None, csv.reader(file, delimiter=field_delim)))
            if records and not column_names:
                header = _checks.column_names(records.pop(0))
                if header != (names := names or header):
                    raise RuntimeError(f"{path} has the columns {header}, not {names}")
            if len(kinds := kinds or [str] * len(names)) != len(names):
                raise RuntimeError(f"{len(kinds)} column_defaults for the columns {names}")
            files.append([_parsed(record, kinds, path) for record in records])
        produce, size = rows_of_files(files, _copied, num_samples, shuffle, num_shards, shard_id)
        super().__init__("CSVDataset", names, produce, lambda: size)


def _copied(row: Row) -> Row:
    return tuple(cell.copy() for cell in row)


def _parsed(record: list[str], kinds: list[type], path: Path) -> Row:
    try:
        return tuple(
            np.array(kind(field), _CELL_TYPES[kind])
            for kind, field in zip(kinds, record, strict=True)
        )
    except ValueError as error:
        wanted = ", ".join(kind.__name__ for kind in kinds)
        raise RuntimeError(f"{path} has a row that is not ({wanted}): {record}") from error


class PaddedDataset(MappableDataset):
    """The given rows, in their order."""

    def __init__(self, padded_samples: Sequence[Mapping[str, Any]]) -> None:
        if not padded_samples:
            raise ValueError("'padded_samples' must not be empty")
        names = list(padded_samples[0])
        rows = [as_row(tuple(sample[name] for name in names), names) for sample in padded_samples]
        super().__init__(names, len(rows), rows.__getitem__, samplers.SequentialSampler())
