"""Names for transforms.txt."""

import numpy as np
from PIL import Image

from compatibility.cases.dataset import ds, encoded, noise, path, rows  # noqa: F401

data, vision, text = ds.transforms, ds.vision, ds.text
Inter, Border = vision.Inter, vision.Border


def pil(*shape):
    return Image.fromarray(noise(*shape))


def seen(image):
    """Whether it is Pillow's, and its pixels."""
    return isinstance(image, Image.Image), np.array(image)


def vocabulary():
    return text.Vocab.from_list(["a", "b"], ["<unk>"])


def numbered(vocab):
    return sorted(vocab.vocab().items())
