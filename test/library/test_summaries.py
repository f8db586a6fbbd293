"""Summaries, as TensorBoard's own reader sees them."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import sporec as ms
from sporec import nn, ops
from sporec.dataset import NumpySlicesDataset

RATES = [0.5 / (step + 1) for step in range(8)]


def read(folder):
    return EventAccumulator(str(folder)).Reload()


def scalars(folder, tag):
    return {event.step: event.value for event in read(folder).Scalars(tag)}


def tensors(folder, tag):
    return {event.step: make_ndarray(event.tensor_proto) for event in read(folder).Tensors(tag)}


def test_each_kind_of_value_is_read_back(tmp_path):
    folder = tmp_path / "größe"
    images = np.arange(9 * 3 * 2 * 4, dtype=np.uint8).reshape(9, 3, 2, 4)
    table = np.arange(6, dtype=np.int16).reshape(2, 3)
    with ms.SummaryRecord(folder, export_options={"tensor_format": "npy"}) as summary:
        summary.add_value("scalar", "zero", ms.Tensor([0.0]))
        summary.add_value("image", "images", ms.Tensor(images))
        summary.add_value("image", "grey", ms.Tensor([[[[-2.0, 0.0, 8.0]]]]))
        summary.add_value("histogram", "x", ms.Tensor([1, 1, 4, np.nan, np.inf]))
        summary.add_value("histogram", "alike", ms.Tensor([3.0, 3.0], ms.bfloat16))
        summary.add_value("tensor", "x", ms.Tensor(table).T)
        summary.add_value("tensor", "../up", ms.Tensor(table))
        assert summary.record(7)
        events = read(folder)  # while it is open, as after a kill
    assert scalars(folder, "zero") == {7: 0}
    grid = np.array(Image.open(io.BytesIO(events.Images("images")[0].encoded_image_string)))
    assert grid.shape == (4, 32, 3)
    np.testing.assert_array_equal(grid[2:, :4], images[8].transpose(1, 2, 0))
    grey = Image.open(io.BytesIO(events.Images("grey")[0].encoded_image_string))
    assert np.array(grey).tolist() == [[0, 51, 255]]
    x = events.Histograms("x")[0].histogram_value
    assert (x.min, x.max, x.num, x.sum, x.bucket[0], x.bucket[-1]) == (1, 4, 3, 6, 2, 1)
    assert events.Histograms("alike")[0].histogram_value.bucket == [2]
    np.testing.assert_array_equal(tensors(folder, "x/tensor")[7], table.T, strict=True)
    (exported,) = folder.glob("export_*/tensor/..%2Fup_7.npy")
    np.testing.assert_array_equal(np.load(exported), table)


def test_a_file_that_is_cut_short_keeps_its_whole_records(tmp_path):
    with ms.SummaryRecord(tmp_path) as summary:
        for step in range(3):
            summary.add_value("scalar", "x", ms.Tensor(step))
            summary.record(step)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-2])
    assert scalars(tmp_path, "x") == {0: 0, 1: 1}


def test_a_failure_to_write_warns_or_raises(tmp_path):
    with ms.SummaryRecord(tmp_path, max_file_size=200) as summary:
        summary.add_value("tensor", "x", ms.Tensor(np.ones(100)))
        with pytest.warns(UserWarning, match="max_file_size"):
            assert not summary.record(1)
    with ms.SummaryRecord(tmp_path / "gone", raise_exception=True) as summary:
        shutil.rmtree(tmp_path / "gone")
        summary.add_value("scalar", "x", ms.Tensor(1))
        with pytest.raises(RuntimeError, match=r"no more summaries are written to .*gone"):
            summary.record(1)


def test_bad_arguments_are_named(tmp_path):
    with ms.SummaryRecord(tmp_path) as summary:
        with pytest.raises(ValueError, match="'x' must have one element"):
            summary.add_value("scalar", "x", ms.Tensor([1, 2]))
        with pytest.raises(NotImplementedError, match="plugin"):
            summary.add_value("graph", "x", b"")
    with pytest.raises(ValueError, match=r"'x' must be \[N, 1 or 3, H, W\]"):
        ops.ImageSummary()("x", ms.Tensor([1.0]))
    with pytest.raises(ValueError, match="prefix"):
        ms.SummaryRecord(tmp_path, "../x")
    with pytest.raises(NotImplementedError, match="collect_landscape"):
        ms.SummaryCollector(tmp_path, collect_specified_data={"collect_landscape": {"unit": "x"}})


class Watched(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(4, 2, "ones", "zeros")
        self.scalar, self.tensor = ops.ScalarSummary(), ops.TensorSummary()

    def construct(self, x):
        ops.ImageSummary()("seen", x)
        y = self.dense(x.reshape(-1, 4))
        self.scalar("first", x[0, 0, 0, 0])
        self.tensor("logits", y)
        ops.HistogramSummary()("spread", y)
        return y


def trained(*callbacks, initial_epoch=0):
    images = np.arange(32, dtype=np.float32).reshape(8, 1, 2, 2) / 32
    data = NumpySlicesDataset((images, np.arange(8, dtype=np.int32) % 2), shuffle=False).batch(2)
    network, loss = Watched(), nn.CrossEntropyLoss()
    model = ms.Model(network, loss, nn.SGD(network.trainable_params(), RATES), {"accuracy"})
    model.fit(2, data, data, callbacks=list(callbacks), initial_epoch=initial_epoch)
    return model, data, network.dense.weight.asnumpy()


def test_the_collector_records_a_run_and_leaves_it_the_same(tmp_path, mode):
    losses = [None]
    noting = ms.LambdaCallback(
        on_train_step_end=lambda run: losses.append(float(run.original_args().net_outputs))
    )
    collector = ms.SummaryCollector(
        tmp_path, 3, custom_lineage_data={"fold": 2}, collect_tensor_freq=4
    )
    model, data, weights = trained(collector, noting)
    np.testing.assert_array_equal(weights, trained()[2])
    steps, events = [1, 3, 6], read(tmp_path)
    assert scalars(tmp_path, "loss/auto") == {n: losses[n] for n in steps}
    assert scalars(tmp_path, "learning_rate/auto") == {n: np.float32(RATES[n - 1]) for n in steps}
    assert scalars(tmp_path, "first") == {1: 0, 3: 0.5, 6: 0.25}
    assert list(logits := tensors(tmp_path, "logits")) == [1, 4, 8]
    assert logits[1].tolist() == [[6 / 32] * 2, [22 / 32] * 2]
    assert {*events.Tags()["histograms"]} == {"spread", "dense.weight/auto", "dense.bias/auto"}
    assert {*events.Tags()["images"]} == {"seen", "input_data/auto"}
    assert b"fold: 2" in tensors(tmp_path, "lineage")[1].item()
    assert b"batch" in tensors(tmp_path, "dataset")[1].item()
    score = model.eval(data, ms.SummaryCollector(tmp_path / "eval"))["accuracy"]
    assert scalars(tmp_path / "eval", "eval/accuracy") == {0: score}
    assert list(scores := scalars(tmp_path, "eval/accuracy")) == [4, 8]
    assert scores[8] == score


def test_a_resumed_run_counts_on(tmp_path):
    wanted = {"collect_metric": True, "histogram_regular": ".*bias"}
    collector = ms.SummaryCollector(
        tmp_path, 2, collect_specified_data=wanted, keep_default_action=False
    )
    trained(collector, initial_epoch=1)
    assert list(scalars(tmp_path, "loss/auto")) == [5, 6, 8]
    assert {*read(tmp_path).Tags()["histograms"]} == {"spread", "dense.bias/auto"}
    assert read(tmp_path).Tags()["images"] == ["seen"]


def test_a_compiled_function_calls_out_only_while_a_record_is_open(tmp_path):
    @ms.jit
    def halved(x):
        while x > 1:
            ops.ScalarSummary()("last", x)
            x = x / 2
        return x

    assert halved(ms.Tensor(12.0)) == 0.75
    with ms.SummaryRecord(tmp_path) as summary:
        for step, x in enumerate([12.0, 0.5, 5.0]):
            halved(ms.Tensor(x))
            summary.record(step)
    assert scalars(tmp_path, "last") == {0: 1.5, 2: 1.25}
    assert "host_call" not in ms.compile(Watched(), ops.ones((2, 1, 2, 2))).ir("ms")
