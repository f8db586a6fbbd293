"""Each rewrite for speed takes place, and gives what the plain ops give."""

from dataclasses import replace

import numpy as np
import pytest

import sporec_runtime
from compiler.programs import SCHEDULES, assert_same, compile_function, gradients, unfolded
from compiler.transforming import scan
from sporec_dialects import Function, TensorType, Value, new_context, ops
from sporec_dialects.interpreter import Interpreter
from sporec_dialects.mlir import ir
from sporec_dialects.ops.views import pad
from sporec_passes.autodiff import autodiff
from sporec_runtime import plan

pytestmark = pytest.mark.cpu_only

TARGET = SCHEDULES["avx2"]
SAME = ((1, 1), (1, 1), (1, 1), (1, 1), 1)
EPSILON = np.finfo(np.float32).eps


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def exact(build, arrays):
    """Op by op on numpy, in float64."""
    arrays = [x.astype(np.float64) for x in arrays]
    with new_context(), ir.Location.unknown():
        arguments = [Value(TensorType(x.shape, x.dtype)) for x in arrays]
        function = autodiff(Function("main", arguments, list(build(*arguments))))
        return Interpreter(function).run(arrays, None)


def checked(build, arrays, target=TARGET, **roles):
    """The summaries of the kernels that each run launches."""
    compiled = compile_function(build, arrays, target, **roles)
    results = sporec_runtime.Program(compiled.plan).run(arrays)
    for actual, expected in zip(results, exact(build, arrays), strict=True):
        np.testing.assert_allclose(actual, expected, atol=40 * EPSILON * abs(expected).max())
    work = compiled.work()
    launches = [task for task in plan.walk(compiled.plan.tasks) if isinstance(task, plan.Launch)]
    return [work[launch.kernel].summary for launch in launches]


def spread(x, like):
    return x.broadcast(range(x.type.rank), like.shape)


def attention(q, k, v):
    scores = ops.MatMul(2, 1)(q.transpose(0, 2, 1, 3), k.transpose(0, 2, 3, 1)) * 0.125
    largest = ops.Reduce("max", (3,))(ops.StopGradient()(scores))
    weights = ops.Exp()(scores - spread(largest, scores))
    return ops.MatMul(2, 1)(weights / spread(weights.sum([3]), scores), v.transpose(0, 2, 1, 3))


def attention_step(q, k, v, dy):
    return [y := attention(q, k, v), *gradients(y, dy, q, k, v)]


ATTENTION = normal(*[(3, 100, 4, 40)] * 3, (3, 4, 100, 40))


@pytest.mark.parametrize("target", SCHEDULES.values(), ids=SCHEDULES.keys())
def test_attention_is_one_kernel_each_way(target):
    assert len(checked(lambda *xs: [attention(*xs)], ATTENTION[:3], target)) == 1
    assert len(checked(attention_step, ATTENTION, target)) <= 2


def test_attention_stores_no_matrix_of_scores():
    arrays = normal(*[(1, 1536, 2, 32)] * 3)
    compiled = compile_function(lambda *xs: [attention(*xs)], arrays, TARGET)
    memory = compiled.plan.arena_bytes + max(k.scratch_bytes for k in compiled.plan.kernels)
    assert memory < 1536 * 1536 * 4 / 4


def test_a_layer_norm_is_one_kernel():
    def norm(x, weight):
        centred = x - spread(x.sum([1]) / x.shape[1], x)
        deviation = ops.Sqrt()(ops.Variance((1,))(x) + 1e-5)
        return [centred / spread(deviation, x) * weight.broadcast([1], x.shape)]

    assert len(checked(norm, normal((390, 301), (301,)))) == 1


@pytest.mark.parametrize(("batch", "groups", "channels"), [(1, 32, 96), (6, 4, 28), (3, 6, 36)])
def test_a_group_norm_of_few_images_is_one_kernel(batch, groups, channels):
    def norm(x, weight):
        grouped = x.reshape(batch, groups, channels // groups, 2500)
        centred = grouped - spread(grouped.sum([2, 3]) / (channels // groups * 2500), grouped)
        deviation = ops.Sqrt()(ops.Variance((2, 3))(grouped) + 1e-5)
        y = (centred / spread(deviation, grouped)).reshape(*x.shape)
        return [y * weight.broadcast([1], x.shape)]

    assert len(checked(norm, normal((batch, channels, 2500), (channels,)))) == 1


@pytest.mark.parametrize("depth", [1024, 1026, 1027])
@pytest.mark.parametrize("target", SCHEDULES.values(), ids=SCHEDULES.keys())
def test_unrolling_a_large_product_loses_no_step(target, depth):
    def product(x, w):
        return [ops.MatMul(0, 1)(x, w)]

    checked(product, normal((1030, depth), (depth, 1040)), target)


def convolution_step(x, w, dy):
    return [y := ops.Conv(*SAME)(x, w), *gradients(y, dy, x, w)]


@pytest.mark.parametrize("image", [(12, 14, 16), (5, 19, 17)])
def test_winograd_stays_within_its_bound(image):
    arrays = normal((*image, 64), (3, 3, 64, 72), (*image, 72))
    compiled = compile_function(convolution_step, arrays, TARGET)
    flops = sum(work.flops for work in compiled.work())
    assert flops < 0.6 * 3 * 2 * 9 * 64 * arrays[2].size
    results = sporec_runtime.Program(compiled.plan).run(arrays)
    sizes = exact(convolution_step, list(map(abs, arrays)))
    for actual, expected, size in zip(results, exact(convolution_step, arrays), sizes, strict=True):
        assert (abs(actual - expected) <= 4 * EPSILON * size).all()


def test_winograd_spreads_no_nan():
    x, w = normal((2, 24, 24, 64), (3, 3, 64, 64))
    x[0, 5, 6, 0] = x[1, 0, 23, 9] = np.nan
    compiled = compile_function(lambda x, w: [ops.Conv(*SAME)(x, w)], [x, w], TARGET)
    assert "ms.mix" in compiled.ir("fused")
    (y,) = sporec_runtime.Program(compiled.plan).run([x, w])
    assert_same(np.isnan(y), np.isnan(ops.Conv(*SAME).run(x, w)))


@pytest.mark.parametrize("groups", [1, 24])
def test_a_norm_folds_into_constant_weights_and_the_next_layer_needs_no_pad(groups):
    def layers(x, w, mean, scale, second):
        y = ops.Conv(*SAME[:4], groups)(x, w)
        y = (y - mean.broadcast([3], y.shape)) * scale.broadcast([3], y.shape)
        return [ops.Conv((2, 2), *SAME[1:])(ops.Relu()(y), second)]

    arrays = normal((2, 9, 11, 24), (3, 3, 24 // groups, 24), (24,), (24,), (3, 3, 24, 5))
    _, first, *_ = checked(layers, arrays, parameters={1: "w", 2: "m", 3: "s", 4: "second"})
    assert first.endswith("add, relu, pad, materialize")
    assert ("mul" in first.partition("+")[2]) == (groups > 1)  # the reduction's own product


def test_a_scale_that_varies_by_row_is_not_folded():
    def scaled(x, w, scale):
        return [ops.MatMul(0, 1)(x, w) * scale.broadcast([0], (8, 8))]

    (kernel,) = checked(scaled, normal((8, 8), (8, 8), (8,)), parameters={1: "w", 2: "scale"})
    assert kernel.endswith("+ mul")


def test_a_weights_update_is_the_epilogue_of_its_gradient():
    def step(x, dy, w, moment):
        (dw,) = gradients(ops.MatMul(0, 1)(x, w.transpose(1, 0)), dy, w)
        return [w - (new := moment * 0.9 + dw) * 0.1, new]

    arrays = normal((40, 64), (40, 48), (48, 64), (48, 64))
    roles = {"parameters": {2: "w", 3: "moment"}, "updates": {0: 2, 1: 3}}
    expected, compiled = exact(step, arrays), compile_function(step, arrays, TARGET, **roles)
    sporec_runtime.Program(compiled.plan).run(arrays)
    np.testing.assert_allclose(arrays[2:], expected, atol=1e-4)
    assert [work.summary for work in compiled.work()] == ["matmul 48x40x64 + mul, add, sub"]


@pytest.mark.parametrize("backward", [False, True])
def test_a_backward_scan_has_one_matmul_in_its_step(backward):
    def step(h, x, w):
        return [h := ops.Tanh()(ops.MatMul(0, 1)(h, w.transpose(1, 0)) * 0.1 + x), h]

    def both(h, xs, w, dy):
        _, ys = scan(step, [h], [xs], w, backward=backward)
        return [ys, *gradients(ys, dy, h, xs, w)]

    arrays = normal((8, 32), (5, 8, 32), (32, 32), (5, 8, 32))
    products = [kernel.split()[1] for kernel in checked(both, arrays) if "matmul" in kernel]
    assert products == ["8x32x32", "8x32x32", "32x40x32"]


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "int8", "bool"])
@pytest.mark.parametrize("target", SCHEDULES.values(), ids=SCHEDULES.keys())
def test_transposes_by_squares_and_into_a_border(dtype, target):
    def build(x):
        turned = x.transpose(0, 2, 1)
        return [turned, *unfolded(ops.Materialize(), pad(turned, (1, 0, 2), (0, 3, 1), 1))]

    x = (normal((3, 75, 130))[0] * 3).astype(int).astype(dtype)
    results = sporec_runtime.Program(compile_function(build, [x], target).plan).run([x])
    assert_same(results[0], x.swapaxes(1, 2))
    assert_same(results[1], np.pad(results[0], [(1, 0), (0, 3), (2, 1)], constant_values=1))


@pytest.mark.parametrize(
    ("build", "arrays"),
    [
        (attention_step, ATTENTION),
        (convolution_step, normal((6, 20, 20, 64), (3, 3, 64, 64), (6, 20, 20, 64))),
    ],
)
def test_the_number_of_threads_changes_no_bit(build, arrays):
    plans = [
        compile_function(build, arrays, replace(TARGET, threads=n)).plan for n in (1, 2, 3, 16)
    ]
    first, *others = (sporec_runtime.Program(each).run(arrays) for each in plans)
    for other in others:
        for a, b in zip(first, other, strict=True):
            assert_same(a, b)
