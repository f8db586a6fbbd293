"""Fits a line through Model.fit with a loss, a metric and a callback of its own."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import dataset as ds
from mindspore import nn, ops
from mindspore.common.initializer import Normal
from mindspore.train import Callback, History, LossMonitor, Metric, Model, rearrange_inputs


def points(rng, count):
    for _ in range(count):
        x = rng.uniform(-3, 3)
        yield np.array([x], np.float32), np.array([2 * x + 3 + rng.normal(0, 0.3)], np.float32)


def create_dataset(rng, count):
    source = list(points(rng, count))
    return ds.GeneratorDataset(source, column_names=["data", "label"], shuffle=False).batch(8)


class LinearNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.fc = nn.Dense(1, 1, Normal(0.02), Normal(0.02))

    def construct(self, x):
        return self.fc(x)


class LogCoshLoss(nn.LossBase):
    def __init__(self, reduction="mean"):
        super().__init__(reduction)

    def construct(self, prediction, target):
        return self.get_loss(ops.log(ops.cosh(prediction - target)))


class WorstError(Metric):
    def __init__(self):
        super().__init__()
        self.clear()

    def clear(self):
        self.worst = 0.0

    @rearrange_inputs
    def update(self, *inputs):
        prediction, target = (self._convert_data(value) for value in inputs)
        self.worst = max(self.worst, float(np.abs(prediction - target).max()))

    def eval(self):
        return self.worst


class StopWhenClose(Callback):
    def __init__(self, limit):
        super().__init__()
        self.limit, self.steps, self.scores = limit, [], []

    def on_train_step_end(self, run_context):
        state = run_context.original_args()
        line = [param.asnumpy().item() for param in state.train_network.trainable_params()[-2:]]
        place = [state.cur_epoch_num, state.cur_step_num, state.batch_num]
        self.steps.append([*place, state.net_outputs.asnumpy().item(), *line])

    def on_train_epoch_end(self, run_context):
        scores = run_context.original_args().eval_results
        self.scores.append([scores["mae"], scores["worst"]])
        if scores["mae"] < self.limit:
            run_context.request_stop()


def run():
    ms.set_context(mode=ms.GRAPH_MODE, device_target="CPU")
    rng = np.random.RandomState(119)
    net = fill(LinearNet(), rng)
    train, valid = create_dataset(rng, 32), create_dataset(rng, 16)
    optimizer = nn.Momentum(net.trainable_params(), learning_rate=0.1, momentum=0.6)
    metrics = {"mae": nn.MAE(), "worst": WorstError().set_indexes([0, 1]), "loss": nn.Loss()}
    model = Model(net, LogCoshLoss(), optimizer, metrics=metrics)
    watcher, history = StopWhenClose(0.6), History()
    model.fit(10, train, valid, callbacks=[LossMonitor(4), watcher, history])
    final = model.eval(valid, dataset_sink_mode=False)
    return {
        "steps": np.array(watcher.steps),
        "scores": np.array(watcher.scores),
        "epochs": np.array(history.epoch["epoch"]),
        "final": np.array([final[name] for name in sorted(final)]),
        "prediction": model.predict(ms.Tensor([[-1.0], [4.0]])).asnumpy(),
    }
