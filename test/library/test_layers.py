"""What a comparison of one expression cannot show of recurrent layers, attention and losses."""

import copy
import pickle

import numpy as np
import pytest

import sporec as ms
from sporec import Tensor, nn, ops


def random(*shape, dtype="f4"):
    return Tensor(np.random.default_rng(sum(shape)).normal(size=shape).astype(dtype))


def check(got, want, tolerance=1e-5):
    want = want.asnumpy() if isinstance(want, Tensor) else want
    np.testing.assert_allclose(got.asnumpy(), want, rtol=tolerance, atol=tolerance)


def ctc(scores):
    return ops.ctc_loss(scores.log_softmax(-1), Tensor([[1, 2]]), [len(scores)], [2])[0]


@pytest.mark.parametrize("function", [lambda x, net=nn.LSTM(3, 2): net(x)[0].sum(), ctc])  # noqa: B008
def test_the_graph_does_not_grow_with_time(function):
    texts = [ms.compile(ms.grad(function), random(steps, 1, 3)).ir("ms") for steps in (4, 400)]
    assert "ms.scan" in texts[0]
    assert texts[0].count("\n") == texts[1].count("\n")


def test_a_long_gru_equals_its_cell_step_by_step():
    layer, cell, x = nn.GRU(3, 8), nn.GRUCell(3, 8), random(30, 2, 3)
    for own, theirs in zip(cell.get_parameters(), layer.get_parameters(), strict=True):
        own.set_data(theirs)
    h = ops.zeros((2, 8))
    for frame in x:
        h = cell(frame, h)
    check(layer(x)[1][0], h)


def test_a_recurrent_layer_maps_and_has_a_second_derivative():
    net, x = nn.GRU(2, 2, dtype=ms.float64), random(3, 4, 1, 2, dtype="f8")
    slope = ms.grad(lambda x: (net(x, None, Tensor([3]))[0] ** 2).sum())
    check(ms.vmap(slope)(x), ops.stack([slope(example) for example in x]))
    curve = ms.grad(lambda x: (slope(x) * direction).sum())
    direction, step = x[1], 1e-5
    ahead, behind = (slope(x[0] + sign * step * direction) for sign in (1, -1))
    check(curve(x[0]), (ahead - behind) / (2 * step))


def test_a_recurrent_layer_takes_new_lists_of_weights():
    net, x = nn.RNN(3, 2, has_bias=False), random(1, 1, 3)
    net(x)
    net.w_ih_list = ms.ParameterTuple([ms.Parameter(ops.ones((2, 3)), name="weight_ih_l0")])
    check(net(x)[0], x.sum().tanh().broadcast_to((1, 1, 2)))
    assert len(net.trainable_params()) == 2
    check(ms.jit(lambda: net.weight_ih_l0.sum())(), 6)  # noqa: PLW0108


def test_dropout_between_layers_is_drawn_anew_and_only_in_training():
    deep, flat, x = nn.LSTM(3, 8, 2, dropout=0.5), nn.LSTM(3, 8, dropout=0.5), random(4, 2, 3)

    def varies(net):
        return bool((net(x)[0] != net(x)[0]).any())

    assert not varies(deep)
    assert varies(deep.set_train())
    assert not varies(flat.set_train())


def test_scan_without_unrolling_is_one_loop():
    def run(w, unroll):
        def step(carry, item):
            return {"h": ops.tanh(carry["h"] * w + item[0])}, (carry["h"] * item[1], "tag")

        last, outputs = ops.Scan()(step, {"h": w}, [(w * n, 2) for n in range(5)], unroll=unroll)
        assert [tag for _, tag in outputs] == ["tag"] * 5
        return last["h"] + outputs[1][0] * outputs[4][0]

    rolled = ms.compile(lambda w: ms.grad(run)(w, False), w := random(3))
    assert rolled.ir("ms").count("ms.tanh") == 1
    check(rolled(w), ms.grad(run)(w, True))


def test_scan_with_side_effects_keeps_them():
    total = ms.Parameter(Tensor(0.0))

    @ms.jit
    def run(x):
        return ops.Scan()(lambda c, _: (c + 1, ops.assign_add(total, c)), x, None, 3, False)[0]

    with pytest.warns(UserWarning, match="side effects"):
        check(run(Tensor(1.0)), 4)
    check(total, 6)


@pytest.mark.parametrize("wrap", [lambda function: function, ms.jit])
@pytest.mark.parametrize("loss", [nn.NLLLoss(), nn.SoftmaxCrossEntropyWithLogits(True, "mean")])
def test_a_label_out_of_range_names_the_line(loss, wrap):
    with pytest.raises(IndexError, match=r"test_layers.py:\d+: .*class label: index 3 "):
        wrap(lambda x, labels: 2 * loss(x, labels))(random(2, 3), Tensor([0, 3])).asnumpy()


def test_ctc_can_ignore_labels_that_outnumber_the_frames():
    indices, lengths = Tensor([[0, 0], [1, 0], [1, 1]]), Tensor([3, 1], ms.int32)
    arguments = random(3, 2, 3), indices, Tensor([0, 1, 0], ms.int32), lengths
    assert ops.CTCLoss()(*arguments)[0][1] == np.inf
    loss, gradient = ops.CTCLoss(ignore_longer_outputs_than_inputs=True)(*arguments)
    assert loss[0] > 0
    assert loss[1] == 0
    assert not gradient[:, 1].any()


def test_max_norm_shortens_the_rows_that_were_read():
    table = ms.Parameter(Tensor([[3.0, 4.0], [0.3, 0.4], [6.0, 8.0]]))
    check(ops.embedding(Tensor([0, 1]), table, max_norm=1.0), [[0.6, 0.8], [0.3, 0.4]])
    check(table, [[0.6, 0.8], [0.3, 0.4], [6, 8]])


def test_rrelu_draws_a_slope_for_each_element():
    slopes = -nn.RReLU(0.2, 0.3)(-ops.ones(100)).asnumpy()
    assert 0.2 <= slopes.min() < 0.22
    assert 0.28 < slopes.max() <= 0.3


@pytest.mark.parametrize("wrap", [lambda function: function, ms.jit])
def test_a_layer_of_a_function_follows_its_attributes(wrap):
    layer = pickle.loads(pickle.dumps(copy.deepcopy(nn.LeakyReLU(0.5))))
    run = wrap(lambda x: layer(-x))
    check(run(Tensor(1.0)), -0.5)
    layer.alpha = 0.25
    check(run(Tensor(1.0)), -0.25)


def test_the_layers_of_a_stack_start_equal_and_part():
    stack = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6), 2)
    first, second = (layer.dense1.weight for layer in stack.layers)
    check(first, second)
    first.set_data(first + 1)
    check(first, second + 1)


@pytest.mark.parametrize(("max_norm", "row"), [(1.0, [0.6, 0.8]), (1000.0, [300, 400])])
def test_a_lookup_shortens_half_rows_whose_squares_overflow(max_norm, row):
    table = Tensor([[300, 400], [0, 0]], ms.float16)
    rows = nn.EmbeddingLookup(2, 2, table, max_norm=max_norm, dtype=ms.float16)(Tensor([0, 1]))
    assert rows.dtype == ms.float16
    check(rows, [row, [0, 0]], 1e-3)


def test_a_finite_mask_stays_finite_in_half_attention():
    attention, x = nn.MultiheadAttention(2, 1, dtype=ms.float16), random(2, 2, dtype="f2")
    y, weights = attention(x, x, x, attn_mask=Tensor([[0, -1e9], [-1e9, -1e9]], ms.float32))
    assert y.dtype == weights.dtype == ms.float16
    check(weights, [[1, 0], [0.5, 0.5]])
