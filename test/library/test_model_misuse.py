"""`Model` names what is wrong with its arguments before it trains."""

import pytest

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
