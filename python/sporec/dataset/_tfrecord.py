"""TFRecord files of `Example` messages."""

import functools
import os
import tempfile
import weakref
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from sporec._records import Files, checksum
from sporec.dataset import _checks, samplers
from sporec.dataset._files import Pieces, PiecesDataset, files_matching, naming
from sporec.dataset._rows import Row
from sporec.dataset._schema import Schema
from sporec.dataset.samplers import Shuffle
from sporec_dialects.tensors import Array
from sporec_runtime._messages import message_classes

__all__ = ["TFRecordDataset"]

_MESSAGES = {
    "Example": "1 features Features",
    "Features": "1 entries *Entry",
    "Entry": "1 name string, 2 feature Feature",
    "Feature": "1 bytes Bytes, 2 floats Floats, 3 integers Integers",
    "Bytes": "1 values *bytes",
    "Floats": "1 values *float",
    "Integers": "1 values *int64",
}
_NATURAL_TYPES = {"bytes": "uint8", "floats": "float32", "integers": "int64"}
_WINDOW_BITS = {"GZIP": 31, "ZLIB": 15}
_HEAD, _CHECKSUM, _CHUNK = 12, 4, 1 << 20
_LARGEST = 2 << 30  # bytes of a record, which are protobuf's most


@functools.cache
def _example_class() -> Any:
    return message_classes("sporec_tfrecord", _MESSAGES)["Example"]


def _is_intact(data: bytes) -> bool:
    return checksum(data[:-_CHECKSUM]) == data[-_CHECKSUM:]


def _spans(file: IO[bytes], start: int = 0) -> Iterator[tuple[int, int]]:
    """Those of the messages, each with its checksum."""
    size, first = file.seek(0, os.SEEK_END), start
    while start < size:
        head = os.pread(file.fileno(), _HEAD, start)
        if len(head) == _HEAD and not _is_intact(head):
            if start == first:
                raise ValueError("it is not a TFRecord file, or needs a compression_type")
            raise ValueError(f"it is damaged at byte {start - first}")
        end = start + _HEAD + (length := int.from_bytes(head[:8], "little")) + _CHECKSUM
        if end > size:
            raise EOFError(f"it is truncated: it has {size - first} of {end - first} bytes or more")
        if length >= _LARGEST:
            raise ValueError(f"the record at byte {start - first} has {_LARGEST >> 30} GiB or more")
        yield start + _HEAD, end
        start = end


def _inflate(path: Path, window_bits: int, copy: IO[bytes]) -> None:
    """Of one stream, or of several that were joined."""
    inflater = None
    with path.open("rb") as file:
        data = file.read(_CHUNK)
        while data:
            if inflater is None or inflater.eof:
                inflater = zlib.decompressobj(window_bits)
            copy.write(inflater.decompress(data, _CHUNK))
            data = inflater.unused_data or inflater.unconsumed_tail or file.read(_CHUNK)
    if inflater:
        copy.write(inflater.flush())
        if not inflater.eof:
            raise EOFError("it is truncated")
    copy.flush()


def _features(record: bytes) -> dict[str, Any]:
    from google.protobuf.message import DecodeError

    if not _is_intact(record):
        raise ValueError("it is damaged: its checksum is wrong")
    try:
        example = _example_class().FromString(record[:-_CHECKSUM])
    except DecodeError:
        raise ValueError("it is not an Example message") from None
    return {entry.name: entry.feature for entry in example.features.entries}


def _list_of(feature: Any) -> tuple[str, Sequence[Any]]:
    """Its kind and its values. A feature that has no list is like an empty one."""
    return next(((field.name, held.values) for field, held in feature.ListFields()), ("floats", ()))


def _cell(feature: Any, column: Mapping[str, Any]) -> Array:
    (kind, values), name, wanted = _list_of(feature), column["name"], column["type"]
    if kind == "bytes" and wanted == "uint8":
        cell = np.frombuffer(bytearray().join(values), np.uint8)
    elif wanted == "string" and (kind == "bytes" or not values):
        cell = np.array([value.decode() for value in values], np.str_)
    elif values and (kind == "bytes" or wanted == "string"):
        raise TypeError(f"'{name}' holds {kind}, and cannot be of {wanted}")
    else:
        numbers = np.array(values, _NATURAL_TYPES[kind])
        with np.errstate(invalid="ignore"):
            cell = numbers.astype(wanted, copy=False)
        if cell.dtype.kind in "iu" and cell is not numbers and (cell != numbers).any():
            raise ValueError(f"'{name}' holds {numbers[cell != numbers][0]}, which is no {wanted}")
    try:
        return cell.reshape(column.get("shape", -1))
    except ValueError:
        raise ValueError(f"'{name}' has {cell.size} values for shape {column['shape']}") from None


class TFRecordDataset(PiecesDataset):
    """Without a schema, the first record names the columns: uint8, float32 or int64, of one axis.

    A shard takes every `num_shards`-th file, or with `shard_equal_rows` a run of all the rows.
    """

    def __init__(
        self,
        dataset_files: Files,
        schema: Schema | str | Path | None = None,
        columns_list: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        shard_equal_rows: bool = False,
        cache: Any = None,
        compression_type: str | None = None,
    ) -> None:
        if compression_type not in (None, "", *_WINDOW_BITS):
            raise ValueError(f"'compression_type' must be GZIP or ZLIB, got {compression_type!r}")
        paths = files_matching(dataset_files)
        samplers._check_shard(num_shards, shard_id)
        if num_shards and not shard_equal_rows:
            if len(paths) < num_shards:
                raise RuntimeError(
                    f"{num_shards} shards of {len(paths)} files need shard_equal_rows"
                )
            paths, num_shards, shard_id = paths[shard_id::num_shards], None, None
        pieces = self._indexed(paths, compression_type)
        if schema is None:
            if not pieces:
                raise RuntimeError(f"{paths[0]} has no record from which to take the columns")
            schema = Schema()
            for name, feature in sorted(pieces.parsed(0, _features)[1].items()):
                schema.add_column(name, _NATURAL_TYPES[_list_of(feature)[0]])
        schema = schema if isinstance(schema, Schema) else Schema(schema)
        known = schema._columns
        names = _checks.column_names(columns_list) or list(known)
        if missing := [name for name in names if name not in known]:
            raise RuntimeError(f"{paths[0]} has no column '{missing[0]}' among {list(known)}")
        columns = [known[name] for name in names]

        def parse(record: bytes) -> Row:
            features = _features(record)
            if absent := [name for name in names if name not in features]:
                raise ValueError(f"{absent[0]!r} is missing")
            return tuple([_cell(features[column["name"]], column) for column in columns])

        count = num_samples or Schema.get_num_rows(schema)
        choice = count, num_parallel_workers, shuffle, num_shards, shard_id
        super().__init__(names, pieces, parse, *choice)

    @staticmethod
    def _indexed(paths: Sequence[Path], compression: str | None) -> Pieces:
        pieces = Pieces()
        if not compression:
            for path in paths:
                with path.open("rb") as file:
                    pieces.add(path, _spans(file))
            return pieces
        # A compressed stream can only be read in order, so all are unpacked into a nameless file.
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(pieces, copy.close)
        for path in paths:
            start = copy.seek(0, os.SEEK_END)
            with naming(path):
                _inflate(path, _WINDOW_BITS[compression], copy)
            pieces.add(path, _spans(copy, start), copy.fileno())
        return pieces
