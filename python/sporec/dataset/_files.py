"""What the readers share: finding files, naming them in errors, and reading them in pieces."""

import array
import bisect
import csv
import glob
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from sporec._records import Files
from sporec.dataset import samplers
from sporec.dataset._checks import listed
from sporec.dataset._pixels import decoded
from sporec.dataset._rows import Row, from_file
from sporec.dataset._sources import MappableDataset
from sporec.dataset._workers import Workers
from sporec.dataset.samplers import Shuffle
from sporec_dialects.tensors import Array

Decrypt = Callable[[str], bytes] | None

IMAGE_SUFFIXES = tuple(".jpg .jpeg .jpe .jfif .png .bmp .gif .pgm .ppm .tif .tiff .webp".split())
# What parsers raise for contents that they do not expect.
_FAULTS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, SyntaxError)


@contextmanager
def naming(origin: object) -> Iterator[None]:
    """What goes wrong inside is a fault of that file."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise RuntimeError(f"{origin} is not UTF-8: {error.reason}") from error
    except (*_FAULTS, OSError, EOFError, RecursionError, csv.Error, zlib.error) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise RuntimeError(f"cannot read {origin}: {cause:.300}") from error


def existing_folder(path: str | Path) -> Path:
    if not Path(path).is_dir():
        raise ValueError(f"{path} is not a folder")
    return Path(path)


def existing_file(path: str | Path) -> Path:
    if not Path(path).is_file():
        raise ValueError(f"there is no file {path}")
    return Path(path)


def entries(folder: Path) -> list[Path]:
    """Those that are not hidden, nor what an archive from macOS brings along."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def files_matching(patterns: Files) -> list[Path]:
    paths: list[Path] = []
    for pattern in map(str, listed(patterns)):
        found = [pattern] if Path(pattern).is_file() else glob.glob(pattern)  # noqa: PTH207
        if not (files := [path.absolute() for path in map(Path, found) if path.is_file()]):
            raise ValueError(f"no file matches {pattern}")
        paths += files
    if not paths:
        raise ValueError("the list of files is empty")
    return sorted(paths)


def image_at(path: str, decode: bool, decrypt: Decrypt) -> Array:
    data = np.frombuffer(decrypt(path), np.uint8).copy() if decrypt else np.fromfile(path, np.uint8)
    try:
        return decoded(data) if decode else data
    except RuntimeError as error:
        raise RuntimeError(f"{path}: {error}") from error


def lines_with_ends(path: Path) -> Iterator[tuple[str, int]]:
    """Each line, with its line end and the offset after it. A byte-order mark is left out."""
    with naming(path), path.open(encoding="utf-8", newline="") as file:
        end = 0
        for line in file:
            yield line if end else line.removeprefix("\ufeff"), (end := end + len(line.encode()))


def lines_of(path: Path) -> Iterator[str]:
    """Those that are not empty, without their ends."""
    return filter(None, (line.rstrip("\r\n") for line, _ in lines_with_ends(path)))


class Pieces:
    """The records of several files, of which just the offsets are in memory."""

    def __init__(self) -> None:
        self.sizes: list[int] = []
        self._files: list[tuple[Path, int | None]] = []
        self._firsts: list[int] = []
        self._offsets = array.array("q")  # a start and an end for each record

    def __len__(self) -> int:
        return len(self._offsets) // 2

    def add(self, path: Path, spans: Iterable[tuple[int, int]], copy: int | None = None) -> None:
        """`copy` is the descriptor of a file to read in the place of `path`."""
        self._files.append((path, copy))
        self._firsts.append(len(self))
        with naming(path):
            for span in spans:
                self._offsets.extend(span)
        self.sizes.append(len(self) - self._firsts[-1])

    def parsed(self, index: int, parse: Callable[[bytes], Any]) -> tuple[str, Any]:
        """Where the record is, in words, and what `parse` makes of it."""
        place = bisect.bisect_right(self._firsts, index) - 1
        (path, copy), (start, end) = self._files[place], self._offsets[2 * index : 2 * index + 2]
        with naming(origin := f"{path} (record {index - self._firsts[place] + 1})"):
            descriptor = os.open(path, os.O_RDONLY) if copy is None else os.dup(copy)
            try:
                data = os.pread(descriptor, end - start, start)
            finally:
                os.close(descriptor)
            if len(data) < end - start:
                raise EOFError("the file has become shorter")
            return origin, parse(data)


class PiecesDataset(MappableDataset):
    """A row for each piece. A shard is a run of the rows, in the epoch's order."""

    def __init__(
        self,
        columns: list[str],
        pieces: Pieces,
        parse: Callable[[bytes], Row],
        num_samples: int | None,
        num_parallel_workers: int | None,
        shuffle: bool | Shuffle,
        num_shards: int | None,
        shard_id: int | None,
    ) -> None:
        super().__init__(
            columns,
            len(pieces),
            lambda index: from_file(*pieces.parsed(index, parse)),
            samplers._chosen(num_samples, shuffle, None, num_shards, shard_id, pieces.sizes, True),
            Workers(num_parallel_workers),
        )
