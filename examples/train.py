"""Trains one of the model families, by default on generated data.

ms-run examples/train.py transformer --steps 500
ms-run examples/train.py lenet --size full --data /usr/share/datasets/fashion-mnist
"""

import argparse
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import train

from families import FAMILIES, build

STEPS, HELD_OUT_STEPS = 200, 8


def positive(kind):
    def number(text):
        if not 0 < kind(text) < np.inf:
            raise argparse.ArgumentTypeError(f"{text} is no positive number")
        return kind(text)

    return number


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("family", choices=FAMILIES)
    add("--size", choices=("reduced", "full"), default="reduced")
    add("--device", choices=("CPU", "GPU", "Ascend"), default="CPU")
    add("--mode", choices=("graph", "pynative"), default="graph")
    source = parser.add_mutually_exclusive_group().add_argument
    source(
        "--data", type=Path, help="MNIST's or CIFAR-10's files, or train/CLASS/* and val/CLASS/*"
    )
    source("--steps", type=positive(int), help=f"in an epoch of generated data (default: {STEPS})")
    add("--epochs", type=positive(int), default=3)
    add("--batch", type=positive(int))
    add("--rate", type=positive(float), help="the learning rate")
    add("--seed", type=positive(int), default=1)
    add("--save", type=Path, metavar="FILE.ckpt", help="for the trained weights")
    return parser.parse_args()


def main():
    options = parse_options()
    mode = ms.GRAPH_MODE if options.mode == "graph" else ms.PYNATIVE_MODE
    ms.set_context(mode=mode, device_target=options.device)
    ms.set_seed(options.seed)
    size = getattr(FAMILIES[options.family], options.size)
    size = size._replace(batch=options.batch or size.batch, rate=options.rate or size.rate)
    try:
        task = size.task.reading(options.data) if options.data else size.task
        training = task.batches(options.steps or STEPS, size.batch, options.seed, True)
        held_out = task.batches(HELD_OUT_STEPS, size.batch, options.seed, False)
        if not (steps := training.get_dataset_size()):
            raise ValueError(f"{options.data} has too few images for a batch of {size.batch}")
        if options.save and not options.save.parent.is_dir():
            raise ValueError(f"there is no folder {options.save.parent} to save in")
    except (ValueError, RuntimeError) as error:
        sys.exit(str(error))

    network, step = build(options.family, size._replace(task=task))
    weights = sum(x.size for x in network.trainable_params())
    print(
        f"{options.family}: {weights:,} weights, on {options.data or 'generated data'}", flush=True
    )
    # MindSpore has no progress bar.
    monitor = train.ProgressBar() if hasattr(train, "ProgressBar") else train.LossMonitor(steps)
    train.Model(step).train(options.epochs, training, [monitor], dataset_sink_mode=False)
    if options.save:
        ms.save_checkpoint(network, str(options.save))

    network.set_train(False)
    hits = [task.hits(network, x).ravel() for x in held_out.create_tuple_iterator(num_epochs=1)]
    print(f"held-out accuracy: {np.concatenate(hits).mean():.2%}")
    task.show(network, next(held_out.create_tuple_iterator(num_epochs=1)))


if __name__ == "__main__":
    main()
