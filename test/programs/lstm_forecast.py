"""A stacked LSTM that forecasts a noisy wave from sliding windows, validated every epoch."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops
from mindspore.train import MAE, MSE, EarlyStopping, Model

WINDOW = 6


class Forecaster(nn.Cell):
    def __init__(self, hidden=6, layers=2):
        super().__init__()
        self.hidden, self.layers = hidden, layers
        self.lstm = nn.LSTM(1, hidden, num_layers=layers, batch_first=True, dropout=0.0)
        self.fc = nn.Dense(hidden, 1)

    def construct(self, x):
        h0 = ops.zeros((self.layers, x.shape[0], self.hidden), x.dtype)
        output, _ = self.lstm(x, (h0, ops.zeros_like(h0)))
        return self.fc(output[:, -1, :]) + 0.5 * x[:, -1]


class Validation(ms.Callback):
    def __init__(self):
        super().__init__()
        self.rows = []

    def on_train_epoch_end(self, run_context):
        results = run_context.original_args().eval_results
        self.rows.append([results["mae"], results["mse"]])


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(111)
    raw = Tensor(20 + 5 * np.sin(0.5 * np.arange(30)) + 0.3 * rng.randn(30), ms.float32)
    low, high = raw.min(), raw.max()
    series = (2 * (raw - low) / (high - low) - 1).reshape(-1, 1)
    windows = ops.stack([series[i : i + WINDOW] for i in range(len(series) - WINDOW)])
    columns = windows.asnumpy(), series[WINDOW:].asnumpy()

    def source():
        return ds.NumpySlicesDataset(columns, column_names=["window", "following"], shuffle=False)

    training, held_out = source().take(16).batch(8), source().skip(16).batch(4)
    net = fill(Forecaster(), rng)
    optimizer = nn.Adam(net.trainable_params(), learning_rate=0.01, eps=1e-5)
    model = Model(net, nn.MSELoss(), optimizer, metrics={"mae": MAE(), "mse": MSE()})
    validation = Validation()
    stop = EarlyStopping(monitor="mse", min_delta=1.0, patience=2, mode="min")
    model.fit(5, training, held_out, callbacks=[validation, stop])
    net.set_train(False)
    window, future = series[-WINDOW:].expand_dims(0), []
    for _ in range(4):
        future.append(net(window))
        window = ops.concat((window[:, 1:], future[-1].unsqueeze(1)), 1)
    forecast = (ops.cat(future).ravel() + 1) / 2 * (high - low) + low
    return {
        "validation": np.array(validation.rows),
        "forecast": forecast.asnumpy(),
        "changes": ops.diff(forecast).asnumpy(),
        "rmse": nn.RMSELoss()(net(windows), series[WINDOW:]).asnumpy(),
        "recurrent": net.lstm.trainable_params()[0].asnumpy(),
    }
