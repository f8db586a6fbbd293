"""Names for tutorials.txt."""

import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np

from compatibility.cases.dataset import ds, noise, path, rows, thinned  # noqa: F401
from compatibility.cases.transforms import Inter, pil, seen, vision  # noqa: F401

_scratch = tempfile.TemporaryDirectory()


def table(text, **settings):
    file = Path(_scratch.name, "table.csv")
    file.write_text(text)
    dataset = ds.CSVDataset(str(file), shuffle=False, **settings)
    size, names, found = rows(dataset)
    return size, names, [[c.item() if c.dtype.kind == "U" else c for c in row] for row in found]


def printed(function):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        function()
    return output.getvalue()


def erased(transform):
    """The values in each channel, and the size of the rectangle."""
    image = transform(np.full((3, 8, 8), -1.0, "float32"))
    changed = image[0] != -1
    return [np.unique(plane) for plane in image], int(changed.any(1).sum()), int(changed.sum())
