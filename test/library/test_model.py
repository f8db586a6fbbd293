"""What `Model` does that MindSpore on the CPU does not, so that no recorded case can show it."""

import errno
import os
import re

import numpy as np
import pytest

import sporec as ms
from compatibility.cases.training import data, model, weights
from sporec import _backends, _lazy, nn


@pytest.fixture
def graph_mode():
    ms.set_context(mode=ms.GRAPH_MODE)
    yield
    ms.set_context(mode=ms.PYNATIVE_MODE)


def counting(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: calls.append(args) or function(*args))
    return calls


def test_a_pynative_step_is_one_graph(monkeypatch):
    trainer = model()
    _lazy.flush()
    runs = counting(monkeypatch, _lazy, "_run")
    trainer.train(2, data(3), ms.LossMonitor(0))
    assert len(runs) == 6


def test_build_compiles_and_changes_nothing(graph_mode, monkeypatch):
    trainer = model()
    before = str(weights(trainer.train_network))
    trainer.build(data(), data(2))
    assert str(weights(trainer.train_network)) == before
    loads = counting(monkeypatch, _backends, "load")
    trainer.fit(1, data(), data(2))
    assert not loads
    assert str(weights(trainer.train_network)) != before


def test_a_resumed_run_ends_as_the_whole_one(tmp_path):
    whole, resumed = model(), model()
    whole.train(2, data(), ms.ModelCheckpoint("net", tmp_path, ms.CheckpointConfig(3)))
    ms.load_checkpoint(tmp_path / "net-1_3.ckpt", resumed.train_network)
    resumed.train(2, data(), initial_epoch=1)
    for name, value in weights(whole.train_network).items():
        np.testing.assert_array_equal(weights(resumed.train_network)[name], value)


def test_a_dynamic_loss_scale_grows_and_leaves_the_training_as_it_is():
    manager = ms.DynamicLossScaleManager(8, 2, 2)
    plain, scaled = model(), model(loss_scale_manager=manager)
    for trainer in (plain, scaled):
        trainer.train(1, data(), ms.LossMonitor(0))
    assert manager.get_loss_scale() == 16
    for name, value in weights(plain.predict_network).items():
        np.testing.assert_allclose(weights(scaled.predict_network)[name], value, atol=1e-5)


def test_a_failed_save_deletes_no_older_checkpoint(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    saver = ms.ModelCheckpoint("net", tmp_path, ms.CheckpointConfig(keep_checkpoint_max=1))
    spoiler = ms.LambdaCallback(on_train_step_end=lambda _: monkeypatch.setattr(os, "fsync", fail))
    with pytest.raises(OSError, match=r"net-1_2\.ckpt"):
        model().train(1, data(), [saver, spoiler])
    assert [path.name for path in tmp_path.iterdir()] == ["net-1_1.ckpt"]


def test_one_callback_saves_each_run(tmp_path):
    trainer, saver = model(), ms.ModelCheckpoint("net", tmp_path, ms.CheckpointConfig(3))
    for _ in range(2):
        trainer.train(1, data(), saver)
    assert ms.load_checkpoint(saver.latest_ckpt_file_name)["global_step"].item() == 6


@pytest.mark.parametrize("jit_config", [None, ms.JitConfig()])
def test_data_sink_goes_on_from_epoch_to_epoch(jit_config):
    rows = ms.dataset.NumpySlicesDataset(np.arange(3, dtype=np.float32), shuffle=False)
    step = ms.data_sink(lambda x: x * 2, rows, 2, jit_config)
    assert [step().item() for _ in range(4)] == [2, 0, 4, 2]


def test_a_sinking_helper_gives_sink_size_batches():
    helper, net = ms.DatasetHelper(data(3), sink_size=4), nn.Identity()
    assert ms.connect_network_with_dataset(net, helper) is net
    assert (len(list(helper)), helper.sink_size()) == (4, 4)
    assert helper.types_shapes() == ([ms.float32, ms.int32], [[4, 3], [4]])


def test_early_stopping_needs_to_pass_its_baseline():
    stoppers = [ms.EarlyStopping("loss", patience=2, baseline=value) for value in (1e-9, 100)]
    for stopper in stoppers:
        model(0.01).train(3, data(), stopper)
    assert [stopper.stopped_epoch for stopper in stoppers] == [2, 0]


def test_roc_of_several_batches_and_classes_is_that_of_each_column():
    random = np.random.default_rng(0)
    scores, labels = random.random((20, 3)), random.integers(0, 3, 20)
    metric = nn.ROC(class_num=3)
    metric.update(scores[:8], labels[:8])
    metric.update(scores[8:], labels[8:])
    for label, curve in enumerate(zip(*metric.eval(), strict=True)):
        np.testing.assert_array_equal(curve, nn.ROC(pos_label=label)(scores[:, label], labels))


def test_a_progress_bar_ends_each_epoch_with_its_mean_loss(capsys):
    losses = []
    watch = ms.train.LambdaCallback(
        on_train_step_end=lambda context: losses.append(float(context.original_args().net_outputs))
    )
    model().fit(2, data(3), data(2), callbacks=[watch, ms.ProgressBar()])
    lines = capsys.readouterr().err.splitlines()
    for epoch, (line, own) in enumerate(zip(lines, (losses[:3], losses[3:]), strict=True), 1):
        assert re.match(rf"epoch {epoch}: loss {np.mean(own):.4f}, [\d,]+ samples/s, \w+ \d", line)


def test_training_resumes_within_an_epoch(capsys):
    (rest := data(3)).set_init_step(4)
    model().train(3, rest, ms.LossMonitor(), initial_epoch=1)
    steps = re.findall(r"epoch: (\d) step: (\d)", capsys.readouterr().out)
    assert ["".join(pair) for pair in steps] == ["22", "23", "31", "32", "33"]


def test_a_subclass_of_early_stopping_keeps_its_count_through_evaluations():
    class Stopper(ms.EarlyStopping):
        pass

    model().fit(3, data(), data(2), callbacks=(stopper := Stopper(min_delta=100, patience=1)))
    assert stopper.stopped_epoch == 2


def test_a_validation_leaves_the_sink_mode_of_the_training(monkeypatch):
    monkeypatch.setattr("sporec.train._plans.has_sink", lambda: True)
    seen = []
    watch = ms.train.LambdaCallback(
        on_train_epoch_begin=lambda context: seen.append(context.original_args().dataset_sink_mode)
    )
    model().fit(2, data(), data(2), callbacks=[watch], dataset_sink_mode=True)
    assert seen == [True, True]


def test_the_mean_of_many_bfloat16_losses():
    class Losses(nn.Cell):
        def construct(self, *batch):
            return ms.ops.ones(1024, ms.bfloat16)

    ms.Model(Losses()).train(1, data(), history := ms.History())
    assert history.history["net_output"] == [1]


def test_metrics_do_not_overflow_narrow_dtypes():
    cosines = nn.CosineSimilarity()(np.array([[300, 400], [400, 300], [0, 0]], "f2"))
    np.testing.assert_allclose(cosines, [[0, 0.96, 0], [0.96, 0, 0], [0, 0, 0]], 1e-6)
    assert nn.auc(np.array([2, 1, 0], "u1"), np.full(3, 200, "u1")) == 400
    *_, thresholds = nn.ROC()(np.array([255, 0], "u1"), np.array([1, 0]))
    assert thresholds.tolist() == [256, 255, 0]
