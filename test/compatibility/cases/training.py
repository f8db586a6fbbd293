"""Small training runs and checkpoints, each giving all that can be seen of it."""

import contextlib
import io
import re
import tempfile
from pathlib import Path

import numpy as np

from compatibility.library import ms

nn = ms.nn
HOOKS = ("begin", "epoch_begin", "step_begin", "step_end", "epoch_end", "end")
FIELDS = ("mode", "cur_epoch_num", "cur_step_num", "epoch_num", "batch_num", "dataset_sink_mode")


def network(seed=0):
    net = nn.SequentialCell(nn.Dense(3, 4), nn.BatchNorm1d(4), nn.Dense(4, 2))
    random = np.random.RandomState(seed)
    for parameter in net.trainable_params():
        parameter.set_data(ms.Tensor(random.randn(*parameter.shape), ms.float32))
    return net


def data(batches=3, columns=2):
    random = np.random.RandomState(batches)
    rows = random.randn(4 * batches, 3).astype(np.float32)
    labels = random.randint(0, 2, 4 * batches).astype(np.int32)
    return ms.dataset.NumpySlicesDataset((rows, labels, labels)[:columns], shuffle=False).batch(4)


def loss():
    return nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")


def model(rate=0.1, **options):
    net = network()
    options.setdefault("metrics", {"acc": nn.Accuracy(), "mean": nn.Loss()})
    return ms.Model(net, loss(), nn.Momentum(net.trainable_params(), rate, 0.9), **options)


def wrapped(**options):
    """A Model of cells that the user has joined."""
    net = network()
    optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, loss()), optimizer)
    return ms.Model(step, eval_network=nn.WithEvalCell(net, loss()), **options)


def recorder(prefix="on_train_", stop_at=None):
    """A callback whose `log` gets a line of text at each hook with that prefix."""

    def hook(name):
        def record(self, run_context):
            state = run_context.original_args()
            self.log.append(f"{name} {[state.get(f) for f in FIELDS]} {'metrics' in state}")
            if name.endswith("step_end") and state.cur_step_num == stop_at:
                run_context.request_stop()

        return record

    hooks = {prefix + name: hook(prefix + name) for name in HOOKS}
    return type("Recorder", (ms.Callback,), hooks | {"log": []})()


def run(model, method, *args, **options):
    """The result, the printed words and numbers, the callbacks' records and the final weights."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        result = getattr(model, method)(*args, **options)
    parts = re.split(r"(\d+\.\d+)", re.sub(r"[\d.]+ ms", "some ms", printed.getvalue()))
    parts[1::2] = map(np.float32, parts[1::2])
    callbacks = options.get("callbacks", [])
    records = [
        [getattr(callback, name, None) for name in ("log", "epoch", "stopped_epoch")]
        + [single(getattr(callback, "history", None))]
        for callback in (callbacks if isinstance(callbacks, list) else [callbacks])
    ]
    return single(result), parts, records, weights(model.train_network)


def single(value):
    """Means of float32 losses are only that exact."""
    return {k: np.float32(v) for k, v in value.items()} if isinstance(value, dict) else value


def weights(net):
    return {parameter.name: parameter.value() for parameter in net.get_parameters()}


def files(*epochs, prefix="net", callbacks=(), **config):
    """The checkpoints that some runs leave in one folder, and the last one's contents."""
    with tempfile.TemporaryDirectory() as folder:
        for count in epochs:
            saver = ms.ModelCheckpoint(prefix, folder, ms.CheckpointConfig(**config))
            with contextlib.suppress(ZeroDivisionError):
                model().train(count, data(), callbacks=[saver, *callbacks])
        names = sorted(path.name for path in Path(folder).iterdir() if path.suffix != ".meta")
        format = config.get("format", "ckpt")
        last = ms.load_checkpoint(saver.latest_ckpt_file_name, format=format)
        return names, Path(saver.latest_ckpt_file_name).name, last


def failing(step):
    return ms.LambdaCallback(
        on_train_step_end=lambda c: 1 / (c.original_args().cur_step_num - step)
    )


def reloaded(saved, name="x.ckpt", save=None, **load):
    with tempfile.TemporaryDirectory() as folder:
        ms.save_checkpoint(saved, f"{folder}/x", **save or {})
        loaded = ms.load_checkpoint(f"{folder}/{name}", **load)
    return loaded, weights(load["net"]) if "net" in load else None


def parameters(prefix="", without=(), **replaced):
    """Another network's. In a keyword, `_2_bias` stands for "2.bias"."""
    found = weights(network(1)) | {k[1:].replace("_", ".", 1): v for k, v in replaced.items()}
    return {prefix + k: ms.Parameter(v, prefix + k) for k, v in found.items() if k not in without}


def loaded(load, *args, **options):
    net = network()
    return load(net, *args, **options), weights(net)
