"""What the comparisons with MindSpore cannot see: graph mode, compilations and random draws."""

import copy

import numpy as np
import pytest

import sporec as ms
from sporec import Parameter, Tensor, _backends, amp, mint, nn, ops
from sporec.experimental import optim


@pytest.fixture(params=[ms.GRAPH_MODE, ms.PYNATIVE_MODE], ids=["graph", "pynative"])
def each_mode(request):
    ms.set_context(mode=request.param)
    yield
    ms.set_context(mode=ms.PYNATIVE_MODE)


def test_a_changed_rate_compiles_nothing(each_mode, monkeypatch):
    weight, gradient = Parameter(ops.zeros(5000), "weight"), Tensor(np.ones(5000, np.float32))
    optimizer = nn.Momentum([weight], 1.0, 0.0)
    for rate in (1.0, 2.0, 0.0, 4.0):
        optimizer.learning_rate.set_data(rate)
        optimizer((gradient,))
        weight.asnumpy()
        monkeypatch.setattr(_backends, "compile_graph", None)
    assert (weight.asnumpy() == -7).all()


def test_a_list_of_rates_ends_with_an_error():
    weight = Parameter(ops.zeros(2), "weight")
    optimizer = nn.SGD([weight], [0.1])
    optimizer((ops.ones(2),))
    with pytest.raises(IndexError):
        optimizer((ops.ones(2),))
        weight.asnumpy()


def test_a_gradient_of_another_shape_is_refused():
    with pytest.raises(ValueError, match=r"float32\[2\] for weight"):
        nn.Adam([Parameter(ops.zeros(2), "weight")])((ops.ones(1),))


def test_a_copy_of_a_step_trains_on_its_own():
    net = nn.Dense(1, 1, "ones", has_bias=False)
    step = amp.build_train_network(net, nn.SGD(net.trainable_params(), 0.25), nn.MSELoss(), "O3")
    other = copy.deepcopy(step)
    other(ops.ones((1, 1)), ops.zeros((1, 1)))
    assert (net.weight.item(), other.weights[0].item()) == (1, 0.5)


def test_an_update_maps_over_examples():
    weights, rates = Parameter(ops.ones((2, 3)), "weights"), Tensor([0.5, 1.0])
    ms.vmap(ops.ApplyGradientDescent())(weights, rates, ops.ones((2, 3)))
    assert weights.tolist() == [[0.5] * 3, [0.0] * 3]


def test_a_compiled_function_steps_a_scheduler():
    weight = Parameter(Tensor(0.0), "weight")
    optimizer = optim.SGD([weight], 1.0)
    scheduler, traces = optim.lr_scheduler.StepLR(optimizer, 2, 0.5), []

    @ms.jit
    def step(gradient):
        traces.append(None)
        optimizer((gradient,))
        scheduler.step()

    for _ in range(5):
        step(Tensor(1.0))
    assert (weight.item(), len(traces)) == (-3.25, 1)


def test_a_scheduler_takes_over_a_rate_that_was_set_as_a_number():
    weight = Parameter(Tensor(0.0), "weight")
    optimizer = optim.SGD([weight], 1.0)
    optimizer.param_groups[0]["lr"] = 4.0
    optim.lr_scheduler.ExponentialLR(optimizer, 0.5).step()
    optimizer((Tensor(1.0),))
    assert weight.item() == -2


class Tenth(nn.Cell):
    def construct(self, global_step):
        return (global_step + 1) * 0.1


@pytest.mark.parametrize("decay", [0.1, Tenth()])
def test_a_loss_scale_leaves_the_decay_of_adafactor_alone(decay):
    weight = Parameter(Tensor([2.0]), "weight")
    groups = [{"params": [weight], "weight_decay": decay}]
    nn.AdaFactor(groups, 0.5, relative_step=False, loss_scale=128.0)((ops.zeros(1),))
    assert weight.item() == pytest.approx(1.8)


def test_adafactor_does_not_scale_a_schedule_by_the_parameter():
    weight = Parameter(Tensor([4.0]), "weight")
    with pytest.warns(UserWarning, match="scale_parameter"):
        optimizer = nn.AdaFactor([weight], [0.5], beta1=None, relative_step=False)
    optimizer((ops.ones(1),))
    assert weight.item() == pytest.approx(3.5)


def test_lars_takes_the_decay_from_an_optimizer_that_reads_its_flags():
    class Decaying(nn.Optimizer):
        def construct(self, gradients):
            (weight,), decay = self.parameters, self.get_weight_decay() * self.decay_flags[0]
            ops.assign_sub(weight, gradients[0] + weight * decay)

    weight = Parameter(Tensor([1.0]), "weight")
    nn.LARS(Decaying(1.0, [weight], 0.5), 0.0, 0.25)((ops.ones(1),))
    assert weight.item() == pytest.approx(0.75)


@pytest.mark.parametrize(("make", "eps"), [(mint.optim.Adam, 1), (optim.Adam, 2)])
def test_where_adam_adds_its_epsilon(make, eps):
    weight = Parameter(Tensor(0.0), "weight")
    make([weight], 1.0, (0.5, 0.75), 1.0)((Tensor(1.0),))
    assert weight.item() == pytest.approx(-1 / (1 + eps))


def test_adamw_rounds_once():
    """The decay and the step are each less than half of float16's spacing, and together more."""
    weight = Parameter(Tensor(1.0, ms.float16), "weight")
    optim.AdamW([weight], 2e-4, weight_decay=1.0)((Tensor(1.0, ms.float16),))
    assert weight.item() == 1 - 2**-11


class Product(nn.Cell):
    def __init__(self, dtype):
        super().__init__()
        self.weight = Parameter(Tensor(0.0, dtype), "weight")

    def construct(self, x):
        return self.weight.float() * x


@pytest.mark.parametrize("scale", [2.0**25, [2.0**25]])
def test_half_precision_is_unscaled_by_a_scale_beyond_its_range(scale):
    net = Product(ms.float16)
    nn.TrainOneStepWithLossScaleCell(net, nn.SGD([net.weight], 1.0), Tensor(scale))(Tensor(2**-10))
    assert net.weight.item() == -(2**-10)
    optimizer = nn.Optimizer(1.0, [net.weight], loss_scale=2.0**25)
    assert optimizer.scale_grad((Tensor(2.0**15, ms.float16),))[0].item() == 2**-10


def test_a_dynamic_scale_stays_finite():
    scale, update = Parameter(Tensor(2.0**126), "scale"), nn.DynamicLossScaleUpdateCell(1, 2, 1)
    for overflow in (False, False, False, True):
        update(scale, Tensor(overflow))
    assert scale.item() == 2.0**126


class Noisy(nn.Cell):
    def __init__(self):
        super().__init__()
        self.scale = Parameter(Tensor(1.0), "scale")
        self.calls = Parameter(Tensor(0.0), "calls", requires_grad=False)

    def construct(self, x):
        ops.assign_add(self.calls, 1)
        return (ops.rand_like(x) * self.scale * self.calls).sum()


class LossThenGradient(nn.Cell):
    def __init__(self, has_same_input):
        super().__init__()
        self.network, self.has_same_input = Noisy().set_grad(), has_same_input
        self.grad = ops.GradOperation(get_by_list=True)

    def construct(self, x):
        loss = self.network(x)
        again = x if self.has_same_input else x + 1
        return loss, self.grad(self.network, (self.network.scale,))(again)[0]


@pytest.mark.parametrize("has_same_input", [True, False])
def test_a_call_and_its_gradient_count_as_one_call(each_mode, has_same_input):
    step = LossThenGradient(has_same_input).set_train()
    results = [step(ops.ones(8)) for _ in range(2)]
    for loss, gradient in results:
        assert np.isclose(loss.item(), gradient.item(), 1e-6) == has_same_input
    assert results[1][0].item() != 2 * results[0][0].item()
    assert step.network.calls.item() == (2 if has_same_input else 4)


def test_a_graph_keeps_the_dtypes_that_it_chose():
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.weight, self.constant = Parameter(ops.ones(2), "weight"), ops.ones(2)

        def construct(self, x):
            return x, self.weight * 2, self.constant * 2, x.float() * 2

    net = Net()
    assert {y.dtype for y in net.compile_and_run(ops.ones(2))} == {ms.float32}
    results = net.to_float(ms.bfloat16).compile_and_run(ops.ones(2))
    assert [y.dtype for y in results] == [ms.bfloat16] * 3 + [ms.float32]


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Conv1dTranspose(2, 2, 3, has_bias=True),
        lambda: nn.GroupNorm(1, 2),
        lambda: nn.LSTM(4, 2),
        lambda: nn.TransformerEncoderLayer(4, 2, 4),
    ],
)
def test_a_layer_computes_in_half_precision(make):
    layer, x = make(), Tensor(np.linspace(-1, 1, 8, dtype=np.float32).reshape(1, 2, 4))
    full, half = layer(x)[0].asnumpy(), layer.to_float(ms.float16)(x)[0].asnumpy()
    assert half.dtype == np.float16
    np.testing.assert_allclose(half, full, atol=1e-2)


def test_a_function_takes_a_flag_of_precision():
    assert ops.add_flags(lambda x: x * 2, fp16=True)(ops.ones(2)).dtype == ms.float16


def test_an_overflowing_step_is_skipped(each_mode):
    net = nn.Dense(1, 1, "ones", has_bias=False)
    optimizer = nn.SGD(net.trainable_params(), 0.25)
    manager = amp.DynamicLossScaleManager(2**16, 4, 100)
    step = amp.build_train_network(net, optimizer, nn.MSELoss(), "O2", loss_scale_manager=manager)
    seen = [(step(ops.ones((1, 1)), ops.zeros((1, 1)))[1].item(), net.weight.item()) for _ in "12"]
    assert seen == [(True, 1), (False, 0.5)]


def test_the_float_status_tells_of_overflow_since_it_was_cleared(each_mode):
    class Step(nn.Cell):
        def construct(self, x, before, scale):
            status = ops.NPUAllocFloatStatus()()
            earlier = before * before
            ops.NPUClearFloatStatus()(status)
            slope = ops.GradOperation(sens_param=True)(ops.square)(x, scale)
            pooled = ops.max_pool2d(x.reshape(1, 1, 1, 1), 3, 1, 1)  # pads with an infinity
            zeros = ops.NPUGetFloatStatus()(status)
            return status.sum(), zeros.sum(), slope, earlier, pooled

    def flags(*values):
        return [x.item() for x in step(*(Tensor([v], ms.float16) for v in values))[:2]]

    step = Step()
    assert [flags(2, 1, 8), flags(2, 1, 6e4), flags(2, 6e4, 8)] == [[0, 0], [8, 0], [0, 0]]
    with pytest.raises(RuntimeError, match="needs NPUClearFloatStatus before it"):
        ops.NPUGetFloatStatus()(ops.NPUAllocFloatStatus()())


def test_a_state_dict_holds_the_persistent_buffers():
    def made(value):
        cell = nn.Cell()
        cell.register_buffer("kept", Tensor([value]))
        cell.register_buffer("own", Tensor([value]), persistent=False)
        return cell

    loaded = made(1.0)
    loaded.load_state_dict(made(2.0).state_dict())
    assert (loaded.kept.item(), loaded.own.item()) == (2, 1)


def test_a_cell_may_have_its_own_forward_method(each_mode):
    class Net(nn.Cell):
        def _forward(self, x):
            return x + 1

        def construct(self, x):
            return self._forward(x) * 2

    assert nn.SequentialCell(Net())(Tensor(1.0)).item() == 4


@pytest.mark.parametrize("wrap", [lambda function: function, ms.jit], ids=["eager", "jit"])
def test_a_scale_need_not_fit_the_half_precision_that_it_scales(wrap):
    scaler, small, large = amp.StaticLossScaler(2.0**25), [0, 2.0**-10], [0, 2.0**15]
    both = wrap(lambda a, b: (scaler.scale(a), scaler.unscale(b)))
    results = both(Tensor(small, ms.float16), Tensor(large, ms.float16))
    assert [(x.dtype, x.tolist()) for x in results] == [(ms.float16, large), (ms.float16, small)]


@pytest.mark.parametrize("order", [np.inf, -np.inf])
def test_clipping_by_an_extreme_passes_over_empty_gradients(order):
    values = np.array([3, -8, -2, 5], "f4")
    clipped = ops.clip_by_norm([Tensor(x) for x in np.split(values, [2, 2])], 1.0, order)
    expected = values / np.linalg.norm(values, order)
    np.testing.assert_allclose(ops.cat(clipped).asnumpy(), expected, 1e-5)
    assert ops.clip_by_norm(ops.zeros(0), 1.0, order).shape == (0,)


def test_a_count_is_no_norm_to_clip_by():
    with pytest.raises(ValueError, match="'norm_type' other than 0"):
        ops.clip_by_norm(ops.ones(2), 1.0, 0)
