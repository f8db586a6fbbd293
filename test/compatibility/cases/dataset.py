"""Small datasets and files for dataset.txt and transforms.txt."""

import functools
import importlib
import io
import struct
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from compatibility.library import ms

ds = importlib.import_module(f"{ms.__name__}.dataset")
_scratch = tempfile.TemporaryDirectory()


def rows(dataset):
    """Each row's columns, in their order."""
    names = dataset.get_col_names()
    iterator = dataset.create_dict_iterator(num_epochs=1, output_numpy=True)
    return [len(dataset), names, [[row[name] for name in names] for row in iterator]]


def thinned(dataset):
    """Rows with some of each image's pixels."""
    return rows(dataset.map(lambda image: image[1::9, 2::7], "image"))


def ranks(dataset):
    """The values of a shuffled column, sorted."""
    return sorted(int(value) for (value,) in dataset)


def counted(size=5):
    return ds.NumpySlicesDataset(list(range(size)), ["a"], shuffle=False)


def table():
    return ds.NumpySlicesDataset(([1, 2], [3, 4], [5, 6]), ["a", "b", "c"], shuffle=False)


def ragged():
    return ds.GeneratorDataset([np.arange(n) + 1 for n in (1, 4, 2, 5, 1, 3)], "a", shuffle=False)


def sampled(sampler):
    return ds.GeneratorDataset(range(5), "a", sampler=sampler)


def resampled(method):
    dataset = sampled(ds.SubsetSampler([4, 2, 0]))
    getattr(dataset, method)(ds.SequentialSampler(1, 2))
    return dataset


def lengths(iterator, epochs):
    return [len(list(iterator)) for _ in range(epochs)]


class Rewinding:
    def __iter__(self):
        self.left = 3
        return self

    def __next__(self):
        if not self.left:
            raise StopIteration
        self.left -= 1
        return np.float32(self.left), self.left


class Evens(ds.Sampler):
    def __iter__(self):
        yield from range(0, self.dataset_size, 2)


def noise(*shape, dtype="uint8"):
    return np.random.default_rng(sum(shape)).integers(0, 256, shape).astype(dtype)


def encoded(array, kind="PNG"):
    file = io.BytesIO()
    Image.fromarray(array).save(file, kind)
    return file.getvalue()


def _contents():
    for start, count in (("train", 3), ("t10k", 2)):
        images = struct.pack(">4I", 2051, count, 28, 28) + noise(count, 784).tobytes()
        yield f"mnist/{start}-images-idx3-ubyte", images
        labels = struct.pack(">2I", 2049, count) + bytes(range(count, 2 * count))
        yield f"mnist/{start}-labels-idx1-ubyte", labels
    for path, labels in {
        "cifar10/data_batch_1.bin": [1],
        "cifar10/test_batch.bin": [2],
        "cifar100/test.bin": [3, 4],
    }.items():
        yield path, (bytes(labels) + noise(3072).tobytes()) * 10_000  # MindSpore needs them whole
    yield "images/dog/2.png", encoded(noise(3, 4))
    yield "images/dog/10.png", encoded(noise(3, 4, 4))
    yield "images/cat/a.jpg", encoded(noise(4, 3, 3), "JPEG")
    yield "text/b.txt", "é b\n\n \nc".encode()
    yield "text/a.txt", b"z\ny\n"
    yield "words.csv", b"a,1\nb,2\nc,3\n"


@functools.cache
def _written():
    for name, data in _contents():
        (path := Path(_scratch.name, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return Path(_scratch.name)


def path(name):
    return str(_written() / name)
