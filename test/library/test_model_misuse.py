"""`Model` and checkpoints name what went wrong, and leave the older state."""

import pytest
import safetensors.numpy

import sporec as ms
from compatibility.cases.training import data, model, weights


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda m: m.train(1, [1, 2]), TypeError, "a Dataset, got a list"),
        (lambda m: m.fit(1, data(), [1, 2]), TypeError, "a Dataset, got a list"),
        (lambda m: m.fit(1, data(), data().skip(99)), ValueError, "has no batch"),
        (lambda m: m.train(1, data(), ms.LossMonitor), TypeError, "got <class .*LossMonitor"),
    ],
)
def test_a_wrong_argument_is_named_and_nothing_is_trained(call, error, cause):
    trainer = model()
    before = str(weights(trainer.train_network))
    with pytest.raises(error, match=cause):
        call(trainer)
    assert str(weights(trainer.train_network)) == before


def test_a_failed_safetensors_save_names_the_file_and_keeps_it(tmp_path, monkeypatch):
    def fail(*args):
        raise safetensors.SafetensorError("no space left")

    path = tmp_path / "net.safetensors"
    path.write_bytes(b"older")
    monkeypatch.setattr(safetensors.numpy, "save_file", fail)
    with pytest.raises(OSError, match=r"cannot save .*net.safetensors: no space left"):
        ms.save_checkpoint({"step": 1}, path, format="safetensors")
    assert path.read_bytes() == b"older"
