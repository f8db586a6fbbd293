"""Checks that the image transforms differ from MindSpore's no more than docs/vision.md says.

PYTHONPATH=test python test/compatibility/check_images.py
"""

import re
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
# The largest gap and the share of values that may differ. Every other transform is exact.
ALLOWED = {
    r"Decode.*CMYK": (1, 1),
    r"RandomAffine.*(BILINEAR|BICUBIC)\) of (uint8|float32)": (4.6, 3e-4),
    r"Perspective.*NEAREST\) of Pillow": (255, 6e-4),
    r"(AdjustContrast|AdjustSaturation|AdjustSharpness|GaussianBlur).* of float32": (5e-5, 1),
    r"ToTensor.* of Pillow": (6e-8, 1),
}
# We refuse the first, and MindSpore scrambles the second.
NOT_COMPARED = r"(Resize.*PILCUBIC|AdjustHue).* of float32"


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


def main():
    with tempfile.TemporaryDirectory() as folder:
        peer.run(Path(__file__).absolute(), path := Path(folder, "theirs.npz")).check_returncode()
        ours, theirs = results(), dict(np.load(path))
    failed = []
    for name, expected in theirs.items():
        if re.match(NOT_COMPARED, name):
            continue
        gaps = np.abs(ours[name] - expected)
        gap, share = gaps.max(), gaps.astype(bool).mean()
        print(f"{gap:8.2g} in {share:7.2%} of the values  {name}")
        limits = next((ALLOWED[kind] for kind in ALLOWED if re.match(kind, name)), (0, 0))
        if not (gap <= limits[0] and share <= limits[1]):
            failed.append(name)
    print("\n".join(["These differ too much:", *failed]) if failed else "All are within the table")
    return bool(failed)


if len(sys.argv) > 1:
    np.savez(sys.argv[1], **results())
else:
    sys.exit(main())
