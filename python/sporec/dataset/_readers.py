"""Datasets whose rows come from files."""

import glob
import gzip
import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from sporec.dataset import samplers
from sporec.dataset._checks import listed
from sporec.dataset._dataset import Dataset
from sporec.dataset._epochs import Epoch
from sporec.dataset._pixels import decoded
from sporec.dataset._rows import Row, Rows, from_file
from sporec.dataset._sources import AnySampler, MappableDataset
from sporec.dataset._workers import Workers
from sporec_dialects.tensors import Array

__all__ = [
    "Cifar10Dataset",
    "Cifar100Dataset",
    "FashionMnistDataset",
    "ImageFolderDataset",
    "KMnistDataset",
    "MnistDataset",
    "Shuffle",
    "TextFileDataset",
]

Files = str | Path | Sequence[str | Path]

_IMAGE_SUFFIXES = (
    ".bmp",
    ".gif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
)


def _folder(path: str | Path) -> Path:
    if not Path(path).is_dir():
        raise ValueError(f"{path} is not a folder")
    return Path(path)


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


class _ImagesInMemory(MappableDataset):
    """Small images with their labels, in a part for training and a part for testing."""

    _labels: tuple[str, ...] = ("label",)
    _parts: ClassVar[
        Mapping[str, str]
    ]  # how the names of each part's files start, in the order of "all"

    def __init__(
        self,
        dataset_dir: str | Path,
        usage: str | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: AnySampler = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
    ) -> None:
        if usage not in (None, "all", "train", "test"):
            raise ValueError(f"'usage' must be 'train', 'test' or 'all', got {usage!r}")
        folder = _folder(dataset_dir)
        starts = [start for part, start in self._parts.items() if usage in (None, "all", part)]
        if not (found := [pair for start in starts for pair in self._load(folder, start)]):
            names = " or ".join(f"{start}*" for start in starts)
            raise RuntimeError(f"{folder} has no binary files of {type(self).__name__} ({names})")
        images, labels = (np.concatenate(part) for part in zip(*found, strict=True))
        super().__init__(
            ["image", *self._labels],
            len(images),
            lambda i: (images[i].copy(), *[np.array(label, np.uint32) for label in labels[i]]),
            samplers._chosen(num_samples, shuffle, sampler, num_shards, shard_id),
        )

    def _load(self, folder: Path, start: str) -> Iterator[tuple[Array, Array]]:
        """Images of (N, H, W, C) with labels of (N, columns)."""
        raise NotImplementedError


def _idx_array(path: Path, rank: int) -> Array:
    data = path.read_bytes()
    try:
        # By content, as browsers unpack a download and keep its name.
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (EOFError, OSError, zlib.error) as error:
        raise RuntimeError(f"{path} is damaged: {error}") from error
    header = 4 + 4 * rank
    if len(data) < header or data[:4] != bytes([0, 0, 8, rank]):
        raise RuntimeError(f"{path} is not an IDX file of bytes with {rank} axes")
    shape = np.frombuffer(data, ">u4", rank, 4).tolist()
    if len(data) - header != math.prod(shape):
        raise RuntimeError(f"{path} has {len(data) - header} bytes for its shape {shape}")
    return np.frombuffer(data, np.uint8, offset=header).reshape(shape)


class MnistDataset(_ImagesInMemory):
    """IDX files, gzipped or not: `train-images-idx3-ubyte`, `t10k-labels.idx1-ubyte.gz`..."""

    _parts: ClassVar = {"test": "t10k", "train": "train"}

    def _load(self, folder: Path, start: str) -> Iterator[tuple[Array, Array]]:
        def named(kind: str) -> list[Path]:
            pattern = f"{start}-{kind}[-.]idx?-ubyte*"
            return sorted(path for path in folder.glob(pattern) if path.is_file())

        if image_files := named("images"):
            if not (label_files := named("labels")):
                raise RuntimeError(f"{image_files[0]} has no {start}-labels-idx1-ubyte beside it")
            images, labels = _idx_array(image_files[0], 3), _idx_array(label_files[0], 1)
            if len(images) != len(labels):
                raise RuntimeError(
                    f"{label_files[0]} has {len(labels)} labels for {len(images)} images"
                )
            yield images[..., None], labels[:, None]


class FashionMnistDataset(MnistDataset):
    """Its files are like MNIST's."""


class KMnistDataset(MnistDataset):
    """Its files are like MNIST's."""


class Cifar10Dataset(_ImagesInMemory):
    """The binary version: `data_batch_1.bin`... and `test_batch.bin`."""

    _parts: ClassVar = {"train": "data_batch", "test": "test_batch"}

    def _load(self, folder: Path, start: str) -> Iterator[tuple[Array, Array]]:
        record = np.dtype([("labels", "u1", (len(self._labels),)), ("planes", "u1", (3, 32, 32))])
        for path in sorted(folder.glob(f"{start}*.bin")):
            if path.stat().st_size % record.itemsize:
                raise RuntimeError(f"{path} is not made of records of {record.itemsize} bytes")
            records = np.fromfile(path, record)
            yield records["planes"].transpose(0, 2, 3, 1), records["labels"]


class Cifar100Dataset(Cifar10Dataset):
    """The binary version: `train.bin` and `test.bin`."""

    _labels = ("coarse_label", "fine_label")
    _parts: ClassVar = {"test": "test", "train": "train"}


class ImageFolderDataset(MappableDataset):
    """Each subfolder is a class, numbered in the order of their names."""

    def __init__(
        self,
        dataset_dir: str | Path,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: AnySampler = None,
        extensions: Sequence[str] | None = None,
        class_indexing: Mapping[str, int] | None = None,
        decode: bool = False,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
        decrypt: Callable[[str], bytes] | None = None,
    ) -> None:
        folders = [path for path in _entries(_folder(dataset_dir)) if path.is_dir()]
        self._classes = dict(class_indexing or {path.name: n for n, path in enumerate(folders)})
        suffixes = tuple(suffix.lower() for suffix in extensions or _IMAGE_SUFFIXES)
        files = [
            (str(path), self._classes[folder.name])
            for folder in folders
            if folder.name in self._classes
            for path in _entries(folder)
            if path.name.lower().endswith(suffixes) and path.is_file()
        ]
        if not files:
            raise RuntimeError(f"{dataset_dir} has no subfolder with files ending in {suffixes}")

        def read(index: int) -> Row:
            path, label = files[index]
            data = decrypt(path) if decrypt else Path(path).read_bytes()
            try:
                image = decoded(data) if decode else np.frombuffer(data, np.uint8)
            except RuntimeError as error:
                raise RuntimeError(f"{path}: {error}") from error
            return from_file(path, (np.array(image), np.array(label, np.int32)))

        chosen = samplers._chosen(num_samples, shuffle, sampler, num_shards, shard_id)
        workers = Workers(num_parallel_workers, is_ours=not decrypt)
        super().__init__(["image", "label"], len(files), read, chosen, workers)

    def num_classes(self) -> int:
        return len(self._classes)

    def get_class_indexing(self) -> dict[str, int]:
        return dict(self._classes)


class Shuffle(Enum):
    FALSE, GLOBAL, FILES = "false", "global", "files"


def lines_of(path: Path) -> Iterator[str]:
    """Those that are not empty, without their ends."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from filter(None, (line.removesuffix("\n") for line in file))
    except UnicodeDecodeError as error:
        raise RuntimeError(f"{path} is not UTF-8: {error.reason}") from error


def files_matching(patterns: Files) -> list[Path]:
    paths: list[Path] = []
    for pattern in map(str, listed(patterns)):
        found = [pattern] if Path(pattern).is_file() else glob.glob(pattern)  # noqa: PTH207
        if not found:
            raise ValueError(f"no file matches {pattern}")
        paths += map(Path, found)
    return sorted(paths)


def rows_of_files(
    files: list[list[Any]],
    as_row: Callable[[Any], Row],
    num_samples: int | None,
    shuffle: bool | Shuffle,
    num_shards: int | None,
    shard_id: int | None,
) -> tuple[Callable[[Epoch], Rows], int]:
    """What gives an epoch's rows from each file's lines, and how many it gives."""
    is_global = shuffle in (True, Shuffle.GLOBAL)
    sampler = samplers._chosen(num_samples, is_global, None, num_shards, shard_id)
    size = sum(map(len, files))

    def produce(epoch: Epoch) -> Rows:
        order = list(files)
        if shuffle is Shuffle.FILES:
            (epoch.shared() if num_shards else epoch).generator("files").shuffle(order)
        lines = [line for file in order for line in file]
        return (as_row(lines[index]) for index in sampler._indices(size, epoch))

    return produce, len(sampler._indices(size, Epoch.start()))


class TextFileDataset(Dataset):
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
        files = [list(lines_of(path)) for path in files_matching(dataset_files)]
        produce, size = rows_of_files(
            files, lambda line: (np.array(line),), num_samples, shuffle, num_shards, shard_id
        )
        super().__init__("TextFileDataset", ["text"], produce, lambda: size)
