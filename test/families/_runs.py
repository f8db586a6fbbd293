"""What check_families.py asks of the examples. It runs on sporec and on MindSpore alike.

ms-run _runs.py RESULTS.json PART/FAMILY...
"""

import json
import resource
import sys
import time
from itertools import product
from pathlib import Path
from unittest import mock

import mindspore as ms
import numpy as np
from mindspore import nn, train

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples"))
from models.transformer import END, FIRST_WORD, PAD, START, BeamSearch, Transformer

from families import FAMILIES, build

COMPARED_STEPS, TRAINED_STEPS = 5, 100


def fill(network):
    """Gives the same weights on any library. None is zero, so that each has a gradient at once."""
    random = np.random.RandomState(0)
    for weight in network.trainable_params():
        scale = np.prod(weight.shape[1:]) ** -0.5 if weight.ndim > 1 else 0.1
        values = weight.name.endswith("gamma") + scale * random.randn(*weight.shape)
        weight.set_data(ms.Tensor(values.astype(np.float32)))
    return network


def losses(step, size, steps):
    seen = []
    note = train.LambdaCallback(
        on_train_step_end=lambda run: seen.append(float(run.original_args().net_outputs.asnumpy()))
    )
    batches = size.task.batches(steps, size.batch, 1, True)
    train.Model(step).train(1, batches, [note], dataset_sink_mode=False)
    return seen


def first_steps(name):
    """The losses from given weights with no dropout, and how far each weight has moved by then."""
    size = FAMILIES[name].reduced
    with mock.patch.object(nn, "Dropout", lambda p: nn.Identity()):
        network, step = build(name, size)
    weights = fill(network).trainable_params()
    before = [x.asnumpy().copy() for x in weights]
    seen = losses(step, size, COMPARED_STEPS)
    moves = (x.asnumpy() - old for x, old in zip(weights, before, strict=True))
    return {"losses": seen, "moves": [float(np.linalg.norm(x)) for x in moves]}


def training(name):
    """The losses as train.py has them: from the network's own weights, and with dropout."""
    size = FAMILIES[name].reduced
    return {"losses": losses(build(name, size)[1], size, TRAINED_STEPS)}


def search(_):
    """For two sources, the log-chances of the word after each prefix, and what the beams find."""
    ms.set_context(mode=ms.PYNATIVE_MODE)
    words, length = range(FIRST_WORD, FIRST_WORD + 3), 3
    model = fill(Transformer(words.stop, 4, width=8, heads=2, layers=1)).set_train(False)
    sources = np.array([[4, 6, 5, END], [6, END, PAD, PAD]], np.int32)
    targets = np.array([(START, *x) for x in product(words, repeat=length - 1)], np.int32)
    logits = model(ms.Tensor(sources.repeat(len(targets), 0)), ms.Tensor(np.tile(targets, (2, 1))))
    logits = logits.asnumpy().astype(float).reshape(2, *targets.shape, -1)
    chances = logits - np.log(np.exp(logits).sum(-1, keepdims=True))
    beams = [BeamSearch(model, length, 2, 2.0)(ms.Tensor(sources))]
    ms.set_context(mode=ms.GRAPH_MODE)
    beams.append(BeamSearch(model, length, 40, 2.0)(ms.Tensor(sources)))
    return {
        "targets": targets.tolist(),
        "chances": chances.tolist(),
        "beams": [[x.asnumpy().tolist() for x in found] for found in beams],
    }


def compilation(name, target):
    size = FAMILIES[name].full
    network, step = build(name, size)
    batch = next(size.task.batches(1, size.batch, 1, True).create_tuple_iterator())
    start = time.process_time()
    ms.compile(step.set_train(), *batch, target=target)
    return {
        "weights": sum(x.size for x in network.trainable_params()),
        "seconds": time.process_time() - start,
        "mebibytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10,
    }


PARTS = {
    "match": first_steps,
    "train": training,
    "search": search,
    "cpu": lambda name: compilation(name, "cpu"),
    "gpu": lambda name: compilation(name, "gpu"),
    "ascend": lambda name: compilation(name, "ascend"),
}

if __name__ == "__main__":
    path, *jobs = sys.argv[1:]
    results = {}
    for job in jobs:
        part, name = job.split("/")
        ms.set_context(mode=ms.GRAPH_MODE)
        ms.set_seed(1)
        try:
            results[job] = PARTS[part](name)
        except Exception as error:  # the other jobs still run
            results[job] = {"error": f"{type(error).__name__}: {error}"}
        Path(path).write_text(json.dumps(results))
