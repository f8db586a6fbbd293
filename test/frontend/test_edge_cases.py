"""Kinds of fault that other compilers have had, through the public API and compiled kernels.

Each is tried below and above a vector's width and a thread's share.
"""

import numpy as np
import pytest

import sporec as ms
import sporec.numpy as mnp
import sporec_runtime
from sporec import mint, nn, ops

sizes = pytest.mark.parametrize("size", [3, 37, 100_003])


def compiled(function, *arrays):
    launches = sporec_runtime.launch_count()
    results = ms.jit(function)(*map(ms.Tensor, arrays))
    assert sporec_runtime.launch_count() > launches
    return [result.asnumpy() for result in results]


@sizes
def test_nan_is_not_lost_in_a_maximum_or_minimum(size):
    x = np.ones(size, np.float32)
    x[size // 2] = np.nan
    *elementwise, largest = compiled(
        lambda x: (ops.minimum(x, 2), ops.minimum(x * 0 + 2, x), ops.relu6(x), x.max()), x
    )
    for result in elementwise:
        np.testing.assert_array_equal(result, x)
    assert np.isnan(largest)


@sizes
def test_empty_reductions(size):
    total, mean = compiled(lambda x: (x.sum(1), x.mean(1)), np.zeros((size, 0), np.float32))
    np.testing.assert_array_equal(total, np.zeros(size))
    np.testing.assert_array_equal(mean, np.full(size, np.nan))


@sizes
def test_integer_division_rounds_down_and_never_traps(size):
    smallest = np.iinfo(np.int64).min
    a, b = np.resize([-9, smallest], size), np.resize([4, -1], size)
    quotient, remainder = compiled(lambda a, b: (a // b, a % b), a, b)
    np.testing.assert_array_equal(quotient, np.resize([-3, smallest], size))
    np.testing.assert_array_equal(remainder, np.resize([3, 0], size))


@pytest.mark.parametrize("size", [2, 37, 400])
def test_an_assigned_value_may_overlap_its_parameter(size):
    array = np.arange(1, size * size + 1, dtype=np.float32).reshape(size, size)
    p = ms.Parameter(array)
    compiled(lambda: (ops.assign(p, p.T),))
    np.testing.assert_array_equal(p.asnumpy(), array.T)


@sizes
def test_repeated_indices_add_up_in_a_gradient(size):
    indices = np.resize([1, 1, 0, 1], size + 1)
    gradient = ms.grad(lambda t, at: t[at].sum() + t[[1, 1, 0, 1]].sum())
    (found,) = compiled(lambda t, at: (gradient(t, at),), np.ones(3, np.float32), indices)
    np.testing.assert_array_equal(found, np.bincount(indices, minlength=3) + np.array([1, 3, 0]))


@sizes
def test_a_graph_does_not_go_stale(size):
    config, x = {"scale": 2}, ops.ones(size)
    scaled = ms.jit(lambda x: x * config["scale"])
    assert scaled(x).tolist() == [2] * size
    config["scale"] = 5
    assert scaled(x).tolist() == [5] * size


@sizes
def test_positions_follow_a_fused_transpose(size):
    x = np.zeros((2, size), np.float32)
    x[0, -1] = 7
    assert compiled(lambda x: (ops.argmax(x.T.flatten()),), x) == [2 * (size - 1)]


@sizes
def test_an_epilogue_applies_once_to_a_split_sum(size):
    assert compiled(lambda x: (x.sum() + 1,), np.ones(size, np.float32)) == [size + 1]


@pytest.mark.parametrize("number", [300, -1, np.int64(256)])
def test_a_number_beyond_an_integer_dtype_is_not_wrapped_first(number):
    def results(x, n, library):
        return x == n, x < n, x // n, x % n, library.maximum(x, n), library.minimum(x, n)

    x = np.array([0, 44, 255], np.uint8)
    expected = [y.astype(np.uint8) for y in results(x.astype(np.int64), number, np)]
    at_run_time = ms.jit(lambda x, n: results(x, n, ops))(ms.Tensor(x), ms.mutable(int(number)))
    for found in (results(ms.Tensor(x), number, ops), at_run_time):
        assert [y.dtype for y in found] == [ms.bool_] * 2 + [ms.uint8] * 4
        np.testing.assert_array_equal([y.asnumpy() for y in found], expected)


def test_counts_and_comparisons_beyond_an_integer_dtype():
    small, wide = ms.Tensor([0, 1], ms.uint8), ms.Tensor([-1, 5])
    assert (small >> 256).tolist() == [0, 0]
    assert (small**256).tolist() == [0, 1]
    assert (wide == 2**64 - 1).tolist() == [False, False]
    assert (wide.astype(ms.uint64) > -1).tolist() == [True, True]


def test_rounding_to_decimals_keeps_the_other_digits():
    whole = [123456789, 25, 35, -25, -36, 2**60 + 7]
    assert ops.round(ms.Tensor(whole), decimals=-1).tolist() == [round(n, -1) for n in whole]
    large = np.array([1e37, 1.5, 0], np.float32)
    np.testing.assert_array_equal(ops.round(ms.Tensor(large), decimals=3).asnumpy(), large)


@pytest.mark.parametrize("dtype, number", [(ms.uint64, -1), (ms.int64, 2**63), (ms.int32, 2**63)])
@pytest.mark.parametrize("function", [ops.maximum, ops.minimum, ops.remainder, ops.fmod, ops.pow])
def test_a_number_beyond_64_bits_is_refused(function, dtype, number):
    with pytest.raises(TypeError, match=f"holds both u?int\\d+ and {number}"):
        function(ms.Tensor([3], dtype), number)


def test_python_numbers_keep_their_digits_beside_64_bits():
    x, large = ms.Tensor([0.1, 0.2], ms.float64), ms.Tensor([0, 2**40])
    assert (x - [0.1, 0.2]).tolist() == [0, 0]
    assert mnp.subtract(x, 0.1).tolist() == [0, 0.1]
    assert mnp.where([True, False], 0.3, x).tolist() == [0.3, 0.2]
    assert mnp.equal(large, 2**40).tolist() == mnp.isin(large, [2**40]).tolist() == [False, True]
    assert mnp.array_equal(x, [0.1, 0.2])
    assert mnp.searchsorted(x, 0.2) == mnp.digitize(x[0], [0.1, 0.2]) == 1


@pytest.mark.parametrize("dtype", [ms.float16, ms.bfloat16, ms.float32, ms.float64])
def test_searchsorted_finds_a_number_that_the_tensor_was_made_of(dtype):
    x = ms.Tensor([0.1, 0.7], dtype)
    assert (x.searchsorted(0.1), x.searchsorted(0.7, "right")) == (0, 2)
    assert x.searchsorted([0.1, 0.7]).tolist() == [0, 1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_logarithm_of_a_power_of_its_base_is_whole(dtype):
    def logarithms(twos, tens):
        return ops.log2(twos), ops.log10(tens)

    exponents = np.arange(-120, 120), np.arange(-30, 30)
    powers = [(base**n).astype(dtype) for base, n in zip((2.0, 10.0), exponents, strict=True)]
    eager = [y.asnumpy() for y in logarithms(*map(ms.Tensor, powers))]
    for found, expected in zip(eager + compiled(logarithms, *powers), exponents * 2, strict=True):
        np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(
        ops.log2(ms.Tensor([0, np.inf, -1])).asnumpy(), [-np.inf, np.inf, np.nan]
    )
    beside = ops.log10(ms.Tensor([999_999.0, 1_000_001.0])).asnumpy()
    assert beside[0] < 6 < beside[1]
    beside = ops.log2(ms.Tensor([2.0**19 - 1, 2.0**19 + 1])).asnumpy()
    assert beside[0] < 19 < beside[1]
    assert ms.grad(ops.log2)(ms.Tensor(8.0)).item() == pytest.approx(1 / (8 * np.log(2)))


@pytest.mark.parametrize(
    "function, expected",
    [
        (ops.std, 300),
        (mnp.std, 300),
        (nn.Norm(), 300 * 2**0.5),
        (lambda x: nn.RMSELoss()(x, x * 0), 300),
        (lambda x: nn.DiceLoss()(x, x / 2), 0.2),
        (lambda x: ops.vecdot(x, abs(x)), 0),
        (lambda x: mnp.average(abs(x), weights=abs(x)), 300),
        (lambda x: ops.gaussian_nll_loss(x, x * 0, abs(x)), (np.log(300) + 300) / 2),
        (lambda x: ops.triplet_margin_loss(x, x * 0, x), 300 * 2**0.5 + 1),
        (lambda x: nn.TripletMarginWithDistanceLoss()(x, x * 0, x), 300 * 2**0.5 + 1),
    ],
)
def test_a_square_does_not_overflow_where_the_result_fits(function, expected):
    result = function(ms.Tensor([300, -300], ms.float16))
    assert (result.dtype, result.item()) == (ms.float16, pytest.approx(expected, rel=1e-3))


@pytest.mark.parametrize(
    "function",
    [
        nn.Norm(),
        nn.LPPool1d(2, 2),
        mnp.nanstd,
        lambda x: nn.RMSELoss()(x, ops.zeros_like(x)),
        lambda x: nn.TripletMarginWithDistanceLoss()(x, x, x),
        lambda x: ops.triplet_margin_loss(x, x, x, eps=0.0),
        lambda x: ops.cosine_embedding_loss(x, x, ms.Tensor([1])),
        lambda x: nn.FocalLoss(gamma=0.5)(x + ms.Tensor([200.0, 0]), ms.Tensor([[0]])),
    ],
)
def test_a_root_of_zero_has_the_gradient_zero(function):
    assert ms.grad(function)(ops.zeros((1, 2))).tolist() == [[0, 0]]


@pytest.mark.parametrize("columns", [2, 3])
def test_a_variance_without_the_last_axis_belongs_to_a_row(columns):
    x, var = np.arange(2.0 * columns).reshape(2, columns), np.array([1.0, 4.0])
    losses = nn.GaussianNLLLoss(reduction="none")(*map(ms.Tensor, (x, 0 * x, var)))
    np.testing.assert_allclose(losses.asnumpy(), (np.log(var) + x.T**2 / var).T / 2)


@pytest.mark.parametrize(
    "loss, others, expected",
    [
        (nn.MarginRankingLoss(), ([[1.0, 0]], [[1.0, -1]]), [-0.5, 0.5]),
        (nn.HingeEmbeddingLoss(), ([[-1.0, 1]],), [-0.25, 0.5]),
        (nn.CosineEmbeddingLoss(), ([[0.0, 1]], [-1.0]), [0, 0.5]),
        (nn.TripletMarginWithDistanceLoss(), ([[2.0, 0]], [[1.0, 2]]), [-0.5, 0.5]),
    ],
)
def test_a_pair_on_the_margin_has_mindspores_gradient(loss, others, expected):
    gradient = ms.grad(loss)(ms.Tensor([[1.0, 0]]), *map(ms.Tensor, others))
    assert gradient.tolist() == [expected]


@pytest.mark.parametrize("layer", [nn.BatchNorm1d, nn.InstanceNorm1d])
def test_an_empty_batch_leaves_a_norm_as_it_was(layer):
    norm = layer(2).set_train()
    gradients = ms.grad(norm, None, norm.trainable_params())(ops.zeros((0, 2, 3)))
    assert [gradient.tolist() for gradient in gradients] == [[0, 0], [0, 0]]
    assert (norm.moving_mean.tolist(), norm.moving_variance.tolist()) == ([0, 0], [1, 1])


def test_focal_loss_passes_over_a_masked_class():
    gradient = ms.grad(lambda x: nn.FocalLoss()(x, ms.Tensor([[0]])))
    masked, alone = gradient(ms.Tensor([[1, 0, -np.inf]])), gradient(ms.Tensor([[1.0, 0]]))
    assert masked.tolist() == [[*alone.tolist()[0], 0]]


def test_an_infinite_limit_clips_nothing():
    assert ops.clip_by_global_norm(ms.Tensor([3.0, 4.0]), np.inf).tolist() == [3, 4]


def test_an_element_takes_a_vector_of_one():
    x = ops.zeros((2, 2))
    x[0, 1], x[1][ms.Tensor(0)] = ms.Tensor([3.0]), ms.Tensor([4.0])
    assert x.tolist() == [[0, 3], [4, 0]]


def test_an_axis_may_be_a_numpy_integer():
    x, axis = ms.Tensor([[1, 2]]), np.int64(1)
    assert [y.tolist() for y in x.max(dim=axis)] == [[2], [1]]
    assert x.gather(axis, ms.Tensor([[1]])).tolist() == [[2]]


@pytest.mark.parametrize("dtype", [ms.bool_, ms.uint8, ms.bfloat16, ms.float32])
def test_astype_takes_the_name_that_a_dtype_prints(dtype):
    assert ms.Tensor([1]).astype(str(dtype)).dtype is dtype


def test_bincount_of_nothing():
    assert mint.bincount(ops.zeros(0, ms.int64)).shape == (0,)


def test_the_extremes_of_a_scalar_are_copies():
    x = ms.Tensor(1.0)
    found = ops.max(x)[0], *ops.aminmax(x)
    x.add_(1)
    assert [y.item() for y in found] == [1, 1, 1]


def test_mint_has_pytorchs_gradients_at_kinks():
    x, functional = ms.Tensor([-1.0, 0.0, 1.0]), mint.nn.functional
    assert ms.grad(lambda x: functional.leaky_relu(x, 0.25))(x).tolist() == [0.25, 0.25, 1]
    assert ms.grad(functional.hardtanh)(x).tolist() == [0, 1, 0]
