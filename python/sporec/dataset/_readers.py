"""Images with labels: MNIST, CIFAR and image folders."""

import fnmatch
import gzip
import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from sporec._advice import warn
from sporec.dataset import samplers
from sporec.dataset._epochs import Epoch
from sporec.dataset._files import IMAGE_SUFFIXES, Decrypt, entries, existing_folder, image_at
from sporec.dataset._rows import Row, from_file, positions
from sporec.dataset._sources import AnySampler, MappableDataset
from sporec.dataset._workers import Workers
from sporec_dialects.tensors import Array

__all__ = [
    "Cifar10Dataset",
    "Cifar100Dataset",
    "FashionMnistDataset",
    "ImageFolderDataset",
    "ImageFolderDatasetV2",
    "KMnistDataset",
    "MnistDataset",
]


class LabelledDataset(MappableDataset):
    """A source whose sampler may ask for a column's value in every row."""

    def __init__(
        self,
        columns: list[str],
        size: int,
        read: Callable[[int], Row],
        sampler: samplers.Sampler,
        labels: Callable[[str], Array],
        workers: Workers | None = None,
    ) -> None:
        super().__init__(columns, size, read, sampler, workers)
        self._labels_of = labels

    def _indices(self, epoch: Epoch) -> Array:
        return self.sampler._indices(self._source_size, epoch, self._labels_of)


def _label_column(table: Array, names: Sequence[str]) -> Callable[[str], Array]:
    """The name "label" always stands for the first."""
    return lambda name: table[:, 0 if name == "label" else positions([name], names)[0]]


class _ImagesInMemory(LabelledDataset):
    """Small images with their labels, in a part for training and a part for testing."""

    _labels: tuple[str, ...] = ("label",)
    # How the names of each part's files start, in the order of "all".
    _parts: ClassVar[Mapping[str, str]]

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
        folder = existing_folder(dataset_dir)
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
            _label_column(labels, self._labels),
        )

    def _load(self, folder: Path, start: str) -> Iterator[tuple[Array, Array]]:
        """Images of (N, H, W, C) with labels of (N, columns)."""
        raise NotImplementedError


def _matching(folder: Path, pattern: str) -> list[Path]:
    """The files whose names do, in any case."""
    return [
        p for p in entries(folder) if fnmatch.fnmatchcase(p.name.lower(), pattern) and p.is_file()
    ]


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
            return _matching(folder, f"{start}-{kind}[-.]idx?-ubyte*")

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
        for path in _matching(folder, f"{start}*.bin"):
            if not (size := path.stat().st_size) or size % record.itemsize:
                raise RuntimeError(f"{path} is not made of records of {record.itemsize} bytes")
            records = np.fromfile(path, record)
            yield records["planes"].transpose(0, 2, 3, 1), records["labels"]


class Cifar100Dataset(Cifar10Dataset):
    """The binary version: `train.bin` and `test.bin`."""

    _labels = ("coarse_label", "fine_label")
    _parts: ClassVar = {"test": "test", "train": "train"}


class ImageFolderDataset(LabelledDataset):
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
        decrypt: Decrypt = None,
    ) -> None:
        folders = [path for path in entries(existing_folder(dataset_dir)) if path.is_dir()]
        self._classes = dict(class_indexing or {path.name: n for n, path in enumerate(folders)})
        if missing := sorted(self._classes.keys() - {path.name for path in folders}):
            warn(f"{dataset_dir} has no folder for these of 'class_indexing': {missing}")
        suffixes = tuple(suffix.lower() for suffix in extensions or IMAGE_SUFFIXES)
        files = [
            (str(path), self._classes[folder.name])
            for folder in folders
            if folder.name in self._classes
            for path in entries(folder)
            if path.name.lower().endswith(suffixes) and path.is_file()
        ]
        if not files:
            raise RuntimeError(f"{dataset_dir} has no subfolder with files ending in {suffixes}")

        def read(index: int) -> Row:
            path, label = files[index]
            return from_file(path, (image_at(path, decode, decrypt), np.array(label, np.int32)))

        chosen = samplers._chosen(num_samples, shuffle, sampler, num_shards, shard_id)
        workers = Workers(num_parallel_workers, is_ours=not decrypt)
        labels = _label_column(np.array([label for _, label in files])[:, None], ["label"])
        super().__init__(["image", "label"], len(files), read, chosen, labels, workers)

    def num_classes(self) -> int:
        return len(self._classes)

    def get_class_indexing(self) -> dict[str, int]:
        return dict(self._classes)


ImageFolderDatasetV2 = ImageFolderDataset  # its name in MindSpore 0.x
