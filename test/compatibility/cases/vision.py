"""Names for vision.txt."""

import importlib
import io
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from compatibility.cases.dataset import ds, noise

data, vision = ds.transforms, ds.vision
Inter, Border, Mode = vision.Inter, vision.Border, vision.ImageReadMode
SQUARE, SKEWED = [[0, 0], [5, 0], [5, 4], [0, 4]], [[1, 0], [5, 1], [4, 3], [0, 4]]


def pil(*shape):
    return Image.fromarray(noise(*shape))


def unit(*shape):
    return noise(*shape, dtype="float32") / 255


def dim(*shape):
    return noise(*shape) // 3 + 40


def seen(*images):
    """Whether each is Pillow's, and its pixels."""
    return [(isinstance(image, Image.Image), np.array(image)) for image in images]


def boxes():
    return np.array([[1, 1, 3, 2, 7], [0, 0.5, 0.5, 1, 8], [2.5, 0, 3.5, 4, 9]], np.float32)


def saved(mode, kind, **options):
    """A file's bytes. Its EXIF says that the picture lies on its side."""
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 6
    pil(9, 12, 3).convert(mode).save(file, kind, exif=exif, **options)
    return np.frombuffer(file.getvalue(), np.uint8)


def through_file(write, content, read, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        write(path := str(Path(folder, "é.image")), content)
        return read(path, *arguments)


def classic(path):
    return importlib.import_module(f"{ds.__name__}.{path}_transforms")


def mapped(transform, *columns):
    """In a pipeline, which MindSpore needs for boxes."""
    names = [f"c{number}" for number in range(len(columns))]
    rows = ds.GeneratorDataset([columns], names).map(transform, names)
    return list(next(rows.create_tuple_iterator(num_epochs=1, output_numpy=True)))


def outcomes(transform, image, tries=400):
    """Every result that it can give. With these tries, the odds of missing one are below 1e-4."""
    return sorted({transform(image).tobytes().hex() for _ in range(tries)})


def unshifted(transform):
    """Undoes the results that have a black row or column, as those of a translation do."""

    def call(image):
        result = transform(image)
        return result if result.any((0, 2)).all() and result.any((1, 2)).all() else image

    return call
