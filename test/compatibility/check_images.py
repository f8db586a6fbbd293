"""Prints the largest differences from MindSpore's image transforms, for docs/vision.md.

PYTHONPATH=test python test/compatibility/check_images.py
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from compatibility import peer
from compatibility.cases import vision as names

INPUTS = {
    "uint8": lambda image: image,
    "float32": lambda image: image.astype(np.float32),
    "Pillow": names.Image.fromarray,
}
CORNERS = "[[0, 0], [90, 0], [90, 70], [0, 70]], [[9, 4], [80, 11], [85, 66], [3, 60]]"
TRANSFORMS = [
    *(f"Resize({size}, Inter.{mode.name})" for mode in names.Inter for size in (50, (224, 200))),
    *(
        transform.replace("MODE", f"Inter.{mode}")
        for transform in (
            "RandomRotation((33, 33), MODE, True)",
            "RandomAffine((20, 20), None, (1.2, 1.2), (10, 10), MODE)",
            f"Perspective({CORNERS}, MODE)",
        )
        for mode in ("NEAREST", "BILINEAR", "BICUBIC")
    ),
    *(
        f"Adjust{name}(0.37)"
        for name in "Brightness Contrast Saturation Sharpness Hue Gamma".split()
    ),
    *["AutoContrast(5)", "Equalize()", "GaussianBlur(5)", "Posterize(3)", "Solarize(99)"],
    *["Normalize([120.0], [58.0])", "Rescale(1 / 255, -0.5)", "ToTensor()"],
]


def results():
    found, image = {}, names.noise(97, 131, 3)
    for transform in TRANSFORMS:
        for kind, convert in INPUTS.items():
            try:
                result = eval(f"vision.{transform}", vars(names))(convert(image.copy()))
            except (RuntimeError, TypeError):
                continue
            found[f"{transform} of {kind}"] = np.array(result, np.float64)
    for mode in ("RGB", "L", "CMYK"):
        found[f"Decode() of {mode}"] = names.vision.Decode()(names.saved(mode, "JPEG")) * 1.0
    return found


if len(sys.argv) > 1:
    np.savez(sys.argv[1], **results())
else:
    with tempfile.TemporaryDirectory() as folder:
        peer.run(Path(__file__).absolute(), path := Path(folder, "theirs.npz")).check_returncode()
        ours, theirs = results(), dict(np.load(path))
    for name, expected in theirs.items():
        if name not in ours:
            print(f"sporec refuses {name}")
            continue
        gaps = np.abs(ours[name] - expected)
        print(f"{gaps.max():8.2g} in {gaps.astype(bool).mean():7.2%} of the values  {name}")
