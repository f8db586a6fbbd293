import numpy as np
import pytest

import sporec as ms
from sporec import Tensor, mint, nn


@pytest.mark.parametrize(
    "view",
    [
        lambda x: mint.transpose(x, 0, 1)[:, 0],
        lambda x: mint.permute(x, (1, 0))[:, 0],
        lambda x: mint.flatten(x)[:3],
        lambda x: mint.select(x, 0, 0),
        lambda x: mint.squeeze(mint.narrow(x, dim=0, start=0, length=1), dim=0),
    ],
)
def test_a_write_to_a_view_reaches_its_base(view):
    x = mint.zeros((2, 3))
    view(x).fill_(1)
    assert x.tolist() == [[1, 1, 1], [0, 0, 0]]


def test_a_clone_does_not_follow_writes():
    x = mint.zeros(2)
    copy = mint.clone(x)
    x.fill_(1)
    assert copy.tolist() == [0, 0]


@pytest.mark.parametrize("wrap", [lambda layer: layer, ms.jit], ids=["eager", "compiled"])
def test_batch_norm_without_momentum_averages_all_batches(wrap):
    layer = mint.nn.BatchNorm1d(1, momentum=None).set_train(True)
    call = wrap(layer)
    for mean in (1.0, 2.0, 6.0):
        call(Tensor([[mean - 1], [mean + 1]]))
    assert layer.num_batches_tracked.item() == 3
    np.testing.assert_allclose([layer.running_mean.item(), layer.running_var.item()], [3, 2])


def test_dropout_follows_its_mode_and_draws_anew():
    layer, x = mint.nn.Dropout(0.5).set_train(True), mint.ones(200)
    draws = [tuple(layer(x).tolist()) for _ in range(4)]
    assert len(set(draws)) == 4 and set(draws[0]) == {0, 2}
    assert layer.set_train(False)(x).tolist() == x.tolist()


def test_a_layer_in_place_writes_at_every_call_and_keeps_the_gradient():
    layer = mint.nn.ReLU6(inplace=True)
    for _ in range(3):
        x = Tensor([-1.0, 7.0])
        layer(x)
        assert x.tolist() == [0, 6]
    gradient = ms.grad(lambda x: layer(2 * x).sum())
    assert gradient(Tensor([-1.0, 1.0, 7.0])).tolist() == [0, 2, 0]


def test_a_network_learns():
    ms.set_seed(0)
    layers = mint.nn.Conv2d(1, 4, 3), mint.nn.BatchNorm2d(4), mint.nn.ReLU(), mint.nn.Flatten()
    net = nn.SequentialCell(*layers, mint.nn.Linear(16, 2)).set_train(True)
    x, labels, criterion = mint.randn(8, 1, 4, 4), mint.arange(8) % 2, mint.nn.CrossEntropyLoss()
    optimizer = mint.optim.AdamW(net.trainable_params(), lr=0.05)
    step = ms.value_and_grad(lambda: criterion(net(x), labels), None, optimizer.parameters)
    for _ in range(20):
        loss, gradients = step()
        optimizer(gradients)
    assert loss < 0.05


def test_what_cannot_be_honoured_is_refused():
    with pytest.raises(ValueError, match="device"):
        mint.rand(2, device="npu")
    with pytest.raises(NotImplementedError, match="sparse"):
        mint.nn.Embedding(3, 2, sparse=True)
    with pytest.raises(AttributeError, match=r"sporec lacks mint\.linalg\.qr"):
        mint.linalg.qr  # noqa: B018


def test_the_nuclear_norm_of_a_matrix_needs_no_dim():
    assert mint.norm(Tensor([[3.0, 0.0], [0.0, -4.0]]), "nuc").item() == pytest.approx(7)


def test_scaling_an_embeddings_gradient_leaves_its_rows_as_they_are():
    def rows(table):
        return mint.nn.functional.embedding(Tensor([0, 1, 1]), table, scale_grad_by_freq=True)

    table = Tensor([[1.0, np.inf], [-np.inf, 2.0]])
    assert rows(table).tolist() == [[1, np.inf], [-np.inf, 2], [-np.inf, 2]]
    assert ms.grad(rows)(table).tolist() == [[1, 1], [1, 1]]
    assert rows(Tensor([[0], [2**40 + 1]])).tolist() == [[0], [2**40 + 1], [2**40 + 1]]
