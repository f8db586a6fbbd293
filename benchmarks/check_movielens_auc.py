"""Compares the test AUC of examples/wide_deep_movielens.py with that of the model in PyTorch.

    ms-run benchmarks/check_movielens_auc.py

Both start from the same weights and take the same batches. PyTorch comes from the environment
that benchmarks/setup.sh makes, where this file runs again as `python FILE INPUTS.npz SCORES.npy`.
"""

import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "wide_deep_movielens.py"
HOME = Path(os.environ.get("PEERS_HOME", "~/.cache/ms-peers")).expanduser().absolute()
TOLERANCE = 0.005


def torch_scores(arrays):
    import torch
    from torch.nn import functional

    data = {name: torch.from_numpy(array) for name, array in arrays.items()}
    tables = [data[f"{part}.embedding_table"].requires_grad_() for part in ("wide", "deep")]
    dense = [
        data[f"mlp.{n}.{part}"].requires_grad_() for n in (0, 2) for part in ("weight", "bias")
    ]
    rate, fields = data["rate"].item(), data["deep_fields"].item()
    optimizers = torch.optim.SparseAdam(tables, rate), torch.optim.Adam(dense, rate)

    def logits(ids):
        wide = functional.embedding(ids, tables[0], sparse=True).sum(1)
        deep = functional.embedding(ids[:, :fields], tables[1], sparse=True).flatten(1)
        return wide + functional.linear(functional.linear(deep, *dense[:2]).relu(), *dense[2:])

    for ids, labels in zip(data["ids"].long(), data["labels"], strict=True):
        functional.binary_cross_entropy_with_logits(logits(ids), labels).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    return logits(data["test_ids"].long()).detach().numpy()


def main():
    import mindspore as ms

    example = runpy.run_path(str(EXAMPLE))
    ids, labels = example["read_ratings"]()
    test = slice(example["TEST_ROWS"])
    ms.set_seed(0)
    net = example["WideDeep"](ids)
    arrays = {name: weight.asnumpy() for name, weight in net.parameters_and_names()}
    arrays |= {
        "rate": example["RATE"],
        "deep_fields": example["DEEP_FIELDS"],
        "test_ids": ids[test],
    }
    batches = list(example["batches"](ids, labels))
    arrays["ids"], arrays["labels"] = map(np.stack, zip(*batches, strict=True))
    step = example["training_step"](net)
    for batch in batches:
        step(*map(ms.Tensor, batch))
    ours = net.set_train(False)(ms.Tensor(ids[test])).asnumpy()
    with tempfile.TemporaryDirectory() as folder:
        inputs, scores = Path(folder, "inputs.npz"), Path(folder, "scores.npy")
        np.savez(inputs, **arrays)
        subprocess.run([HOME / "peers" / "bin" / "python", __file__, inputs, scores], check=True)
        theirs = np.load(scores)
    own, peer = (example["area_under_curve"](x, labels[test]) for x in (ours, theirs))
    print(f"test AUC: sporec {own:.5f}, PyTorch {peer:.5f}")
    sys.exit(0 if abs(own - peer) <= TOLERANCE else f"they differ by more than {TOLERANCE}")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        np.save(sys.argv[2], torch_scores(np.load(sys.argv[1])))
    else:
        main()
