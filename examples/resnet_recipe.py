"""Trains a ResNet on CIFAR-10, or on folders of images such as ImageNet's.

    ms-run examples/resnet_recipe.py cifar10 cifar-10-batches-bin
    mpiexec -n 8 ms-run examples/resnet_recipe.py imagenet ILSVRC --data-parallel

Given again, a command goes on from its last checkpoint, and ends with the same weights.
"""

import argparse
import json
import math
import shutil
import sys
from pathlib import Path

import mindspore as ms
from mindspore import communication, dataset, nn
from mindspore.dataset import transforms, vision
from models import resnet

MEAN, DEVIATION = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)
# "small" is for folders of images of `size` pixels. A rate is that for a batch of 256.
RECIPES = {
    "cifar10": {"model": "resnet50", "size": 224, "epochs": 90, "warmup": 5, "batch": 32},
    "imagenet": {"model": "resnet50", "size": 224, "epochs": 90, "warmup": 5, "batch": 256},
    "small": {"model": "resnet8", "size": 28, "epochs": 6, "warmup": 1, "batch": 64, "rate": 0.8},
}


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("recipe", choices=RECIPES)
    add("data", type=Path, help="CIFAR-10's .bin files, or train/CLASS/* and val/CLASS/*")
    add("--output", type=Path, default="resnet-run", help="for the checkpoint and the summaries")
    add("--model", choices=("resnet50", "resnext50", "resnet8"))
    add("--size", type=int, help="of the images that the network sees")
    add("--epochs", type=int)
    add("--warmup", type=float, help="epochs in which the rate rises")
    add("--batch", type=int, help="of each rank")
    add("--rate", type=float, default=0.1, help="the highest, for a batch of 256")
    add("--smoothing", type=float, default=0.1)
    add("--decay", type=float, default=1e-4)
    add("--amp", choices=("O0", "O2"), default="O0", help="O2 computes in float16")
    add("--seed", type=int, default=0)
    add("--data-parallel", action="store_true", help="under mpiexec")
    add("--save-every", type=int, default=200, metavar="STEPS")
    add("--device", choices=("CPU", "GPU", "Ascend"), default="CPU")
    parser.set_defaults(**RECIPES[parser.parse_args().recipe])
    return parser.parse_args()


def batches(options, is_training, **shard):
    size, flip = options.size, vision.RandomHorizontalFlip()
    if options.recipe == "cifar10":
        usage = "train" if is_training else "test"
        rows = dataset.Cifar10Dataset(options.data, usage, shuffle=is_training, **shard)
        steps = [vision.RandomCrop(32, 4), flip] * is_training + [vision.Resize(size)]
    else:
        # The classes are numbered as in training, even if one has no image for validation.
        classes = dataset.ImageFolderDataset(options.data / "train").get_class_indexing()
        folder = options.data / ("train" if is_training else "val")
        rows = dataset.ImageFolderDataset(
            folder, shuffle=is_training, class_indexing=classes, **shard
        )
        if options.recipe == "small":
            steps = [vision.Decode(), *[vision.RandomCrop(size, size // 14), flip] * is_training]
        elif is_training:
            steps = [vision.RandomCropDecodeResize(size), flip]
        else:
            steps = [vision.Decode(), vision.Resize(size * 8 // 7), vision.CenterCrop(size)]
    rows = rows.map([*steps, vision.Normalize(MEAN, DEVIATION), vision.HWC2CHW()], "image")
    rows = rows.map(transforms.TypeCast(ms.int32), "label")
    return rows.batch(options.batch, drop_remainder=is_training)


def rates(options, steps, ranks):
    """For each step: a straight rise, and then half a cosine."""
    top = options.rate * options.batch * ranks / 256
    rise, total = min(options.warmup, options.epochs) * steps, options.epochs * steps
    return [
        top * (at + 1) / rise
        if at + 1 <= rise
        else top * (1 + math.cos(math.pi * (at - rise) / (total - rise))) / 2
        for at in range(total)
    ]


def training_step(options, network, loss, rates):
    """All that changes in training is among its Parameters, so that a checkpoint holds it."""
    parameters = network.trainable_params()
    groups = [
        {"params": [x for x in parameters if x.ndim > 1], "weight_decay": options.decay},
        {"params": [x for x in parameters if x.ndim <= 1]},
    ]
    optimizer = nn.Momentum(groups, rates, momentum=0.9, use_nesterov=True)
    scaler = nn.DynamicLossScaleUpdateCell(2.0**12, scale_factor=2, scale_window=2000)
    return nn.TrainOneStepWithLossScaleCell(nn.WithLossCell(network, loss), optimizer, scaler)


class Checkpoint(ms.Callback):
    """One file, which each save replaces at once. It holds the step, and the run's settings."""

    def __init__(self, options, ranks, steps):
        self.path, self.every = options.output / "last.ckpt", options.save_every
        free = ("data", "output", "save_every", "device")
        own = {name: x for name, x in vars(options).items() if name not in free}
        self.settings = own | {"ranks": ranks, "steps": steps}
        self.step = 0

    def restore(self, cell):
        if not self.path.exists():
            return
        saved = ms.load_checkpoint(self.path)
        for name, before in json.loads(saved.pop("settings")).items():
            if before != (now := self.settings[name]):
                sys.exit(f"{self.path} was trained with {name} = {before}, not {now}")
        self.step = int(saved.pop("step"))
        ms.load_param_into_net(cell, saved, strict_load=True)

    def on_train_begin(self, run_context):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        for unfinished in self.path.parent.glob(".*.partial"):  # left by a kill during a save
            shutil.rmtree(unfinished)

    def on_train_step_end(self, run_context):
        self.step += 1
        if self.step % self.every == 0 or self.step % self.settings["steps"] == 0:
            notes = {"step": self.step, "settings": json.dumps(self.settings)}
            cell = run_context.original_args().train_network
            ms.save_checkpoint(cell, self.path, append_dict=notes, crc_check=True)


def main():
    options, rank, ranks = parse_options(), 0, 1
    ms.set_context(mode=ms.GRAPH_MODE, device_target=options.device)
    ms.set_seed(options.seed)
    if options.data_parallel:
        communication.init()
        rank, ranks = communication.get_rank(), communication.get_group_size()
        ms.set_auto_parallel_context(parallel_mode="data_parallel", gradients_mean=True)
    try:
        training = batches(options, True, num_shards=ranks, shard_id=rank)
        validation = batches(options, False)
    except (ValueError, RuntimeError) as error:
        sys.exit(str(error))
    if not (steps := len(training)):
        sys.exit(f"{options.data} has too few images for a batch of {options.batch}")

    network = getattr(resnet, options.model)(training.num_classes() or 10)
    network = ms.amp.auto_mixed_precision(network, options.amp)
    loss = nn.CrossEntropyLoss(label_smoothing=options.smoothing)
    step = training_step(options, network, loss, rates(options, steps, ranks))
    checkpoint = Checkpoint(options, ranks, steps)
    checkpoint.restore(step)
    training.set_init_step(checkpoint.step)

    metrics = {"top-1": nn.Top1CategoricalAccuracy(), "top-5": nn.Top5CategoricalAccuracy()}
    scoring = nn.WithEvalCell(network, loss)
    model = ms.Model(step, metrics=metrics, eval_network=scoring, eval_indexes=[0, 1, 2])
    if (done := checkpoint.step // steps) < options.epochs:
        if rank:
            model.train(options.epochs, training, initial_epoch=done)
        else:
            wanted = {"collect_input_data": False}  # which would take gigabytes
            summaries = ms.SummaryCollector(
                options.output / "summaries", collect_freq=20, collect_specified_data=wanted
            )
            callbacks = [summaries, checkpoint, ms.ProgressBar()]
            model.fit(options.epochs, training, validation, callbacks=callbacks, initial_epoch=done)
    if not rank:
        print(", ".join(f"{name} {x:.2%}" for name, x in model.eval(validation).items()))


if __name__ == "__main__":
    main()
