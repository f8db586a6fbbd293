"""ONNX models through `ms-compile`, against ONNX Runtime on the same files.

The two take turns, each in processes of its own. It needs `pip install ".[onnx,examples]"`, and
fails if a result differs by more than 1e-4.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import harness
import spec

HOME = Path(os.environ.get("PEERS_HOME", "~/.cache/ms-peers")).expanduser().absolute()
PEER = HOME / "peers" / "bin" / "python"
TOLERANCE = 1e-4


def inputs_of(model):
    rng = np.random.default_rng(0)
    if model == "minilm":
        ids = rng.integers(1000, 30000, (1, 128))
        mask = (np.arange(128) < 100).astype(np.int64)[None]
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    if model == "transformer":
        return {x: rng.standard_normal((1, 64, 512), np.float32) for x in ("source", "target")}
    return {"x": rng.standard_normal((1, 3, 224, 224), np.float32)}


def export(model, path):
    import torch

    import torch_workloads

    class Translator(torch.nn.Transformer):
        def forward(self, source, target):
            causal = self.generate_square_subsequent_mask(target.shape[1])
            return super().forward(source, target, tgt_mask=causal, tgt_is_causal=True)

    torch.manual_seed(0)
    inputs = {name: torch.from_numpy(x) for name, x in inputs_of(model).items()}
    if model == "transformer":
        net = Translator(batch_first=True)
    else:
        net = getattr(torch_workloads, model)()
        with torch.no_grad():  # statistics of real activations, so that the logits do not vanish
            torch.optim.swa_utils.update_bn([torch.randn(8, 3, 224, 224)], net)
    torch.onnx.export(net.eval(), (*inputs.values(),), path, input_names=[*inputs], verbose=False)


def run(model, path):
    """Leaves its result beside the model."""
    inputs = inputs_of(model)
    if path.endswith(".spx"):
        import sporec_runtime

        loaded = sporec_runtime.load(path)
        step = lambda: loaded(*inputs.values())  # noqa: E731
    else:
        import onnxruntime as ort

        options = ort.SessionOptions()
        options.intra_op_num_threads = spec.THREADS
        session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        step = lambda: session.run(None, inputs)[0]  # noqa: E731
    harness.measure(step)
    np.save(path + ".npy", step())


def call(*command, **variables):
    environment = os.environ | {"SPOREC_NUM_THREADS": str(spec.THREADS)} | variables
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def compare(model, folder, turns):
    source, compiled = folder / f"{model}.onnx", folder / f"{model}.spx"
    if model == "minilm" and not source.exists():
        from huggingface_hub import hf_hub_download

        source.symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    if not source.exists():
        call(PEER, __file__, "--export", model, source)
    shapes = (f"{name}={','.join(map(str, x.shape))}" for name, x in inputs_of(model).items())
    command = Path(sys.executable).with_name("ms-compile"), source, "-o", compiled
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        call(*command, *(f"--input-shape={shape}" for shape in shapes), SPOREC_CACHE_DIR=cache)
        seconds = time.perf_counter() - start
    sides, pairs, is_noisy = ((PEER, source), (sys.executable, compiled)), [], False
    for _ in range(turns):
        texts = [call(python, __file__, "--run", model, path) for python, path in sides]
        results = [json.loads(text.rpartition("RESULT")[2]) for text in texts]
        pairs.append([x["median_ms"] for x in results])
        is_noisy |= any(x["noisy"] for x in results)
    theirs, ours = (np.load(f"{path}.npy") for _, path in sides)
    ratios, error = [b / a for a, b in pairs], abs(ours - theirs).max()
    times = " | ".join(f"{statistics.median(each):.2f}" for each in zip(*pairs, strict=True))
    ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    sizes = f"{error:.1e} of {abs(theirs).max():.1f}"
    print(f"| {model} | {times} | {ratio} | {sizes} | {seconds:.1f} |" + " noisy" * is_noisy)
    return error <= TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default="minilm,resnet50,mobilenetv2,transformer")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--folder", type=Path, help="keeps the ONNX files for later runs")
    for name in "--export", "--run":
        parser.add_argument(name, nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.export or options.run:
        return export(*options.export) if options.export else run(*options.run)
    print("| Model | ONNX Runtime, ms | sporec, ms | Ratio | Largest difference | Compile, s |")
    with tempfile.TemporaryDirectory() as spare:
        (folder := options.folder or Path(spare)).mkdir(exist_ok=True)
        return not all([compare(x, folder, options.turns) for x in options.models.split(",")])  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
