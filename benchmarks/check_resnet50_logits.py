"""Compares the logits of examples/resnet50_classify.py with those of plain PyTorch.

    ms-run benchmarks/check_resnet50_logits.py

PyTorch comes from the environment that benchmarks/setup.sh makes, where this file runs again as
`python check_resnet50_logits.py INPUTS.npz LOGITS.npy`.
"""

import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "resnet50_classify.py"
HOME = Path(os.environ.get("PEERS_HOME", "~/.cache/ms-peers")).expanduser().absolute()
TOLERANCE = 1e-3


def torch_logits(arrays):
    import torch
    from torch.nn import functional

    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}

    def conv_norm(x, conv, norm, stride=1):
        filters = tensors[f"{conv}.weight"]
        x = functional.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(tensors[f"{norm}.{part}"] for part in parts))

    x = conv_norm(tensors["images"], "conv1", "bn1", 2).relu()
    x = functional.max_pool2d(x, 3, stride=2, padding=1)
    for layer, count, stride in ((1, 3, 1), (2, 4, 2), (3, 6, 2), (4, 3, 2)):
        for block in range(count):
            name = f"layer{layer}.{block}"
            y = conv_norm(x, f"{name}.conv1", f"{name}.bn1").relu()
            y = conv_norm(y, f"{name}.conv2", f"{name}.bn2", 1 if block else stride).relu()
            if block == 0:
                x = conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
            x = (x + conv_norm(y, f"{name}.conv3", f"{name}.bn3")).relu()
    return functional.linear(x.mean((2, 3)), tensors["fc.weight"], tensors["fc.bias"]).numpy()


def compare():
    python = HOME / "peers" / "bin" / "python"
    if not python.exists():
        sys.exit(f"Cannot find {python}. Run benchmarks/setup.sh, or set PEERS_HOME.")
    example = runpy.run_path(str(EXAMPLE))
    weights, images = example["load_file"](example["weights_path"]()), example["photograph"]()
    ours = example["logits_of"](weights, images)
    with tempfile.TemporaryDirectory() as folder:
        inputs, logits = Path(folder) / "inputs.npz", Path(folder) / "logits.npy"
        np.savez(inputs, images=images, **weights)
        subprocess.run([python, __file__, inputs, logits], check=True)
        theirs = np.load(logits)
    difference = abs(ours - theirs).max()
    print(f"class: {ours.argmax()} (PyTorch: {theirs.argmax()})")
    print(f"largest logit difference: {difference:.1e} (allowed: {TOLERANCE:.0e})")
    return 0 if difference <= TOLERANCE else 1


if __name__ == "__main__":
    if len(sys.argv) == 3:
        np.save(sys.argv[2], torch_logits(np.load(sys.argv[1])))
    else:
        sys.exit(compare())
