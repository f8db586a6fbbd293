"""Random ops against their distributions. The seeds are fixed, so a result never varies."""

import math

import numpy as np
import pytest

import sporec as ms
from sporec import Tensor, nn, ops
from sporec.nn.probability import distribution as msd

N = 20_000
WEIGHTS = np.array([1, 0, 5, 2], "f4")


@pytest.fixture(autouse=True)
def seeded():
    ms.set_seed(0)


def zeros(*shape, dtype="f4"):
    return Tensor(np.zeros(shape or N, dtype))


def assert_same_distribution(drawn, reference):
    """Kolmogorov and Smirnov's test of two samples, at a level of 0.1%."""
    a, b = np.sort(drawn.ravel().astype("f8")), np.sort(reference)
    points = np.concatenate([a, b])
    gap = abs(a.searchsorted(points, "right") / a.size - b.searchsorted(points, "right") / b.size)
    assert gap.max() < 1.95 * math.sqrt(1 / a.size + 1 / b.size)


def weighted(rng, size):
    return rng.choice(4, size, p=WEIGHTS / 8)


def clipped_normal(rng, size):
    drawn = rng.normal(size=size)
    return drawn[abs(drawn) <= 2]


def rows():
    return Tensor(np.tile(WEIGHTS, (N, 1)))


CASES = {
    "rand": (lambda: ops.rand(N), "random"),
    "rand64": (lambda: ops.rand(N, dtype=ms.float64), "random"),
    "randn": (lambda: ops.randn(N // 2, 2), "normal"),
    "randn64": (lambda: ops.randn(N, dtype=ms.float64), "normal"),
    "randint": (lambda: ops.randint(-3, 4, (N,)), "integers", -3, 4),
    "uniform": (lambda: ops.uniform((N,), Tensor(-1.0), Tensor(3.0)), "uniform", -1, 3),
    "normal": (lambda: ops.normal((1,), zeros() + 2, 3.0), "normal", 2, 3),
    "laplace": (lambda: ops.laplace((N,), Tensor(1.0), Tensor(2.0)), "laplace", 1, 2),
    "bernoulli": (lambda: ops.bernoulli(zeros(), 0.3), "binomial", 1, 0.3),
    "gamma-small": (lambda: ops.gamma((N,), Tensor(0.3), Tensor(2.0)), "gamma", 0.3, 2),
    "gamma-large": (lambda: ops.gamma((N,), Tensor(9.0), Tensor(2.0)), "gamma", 9, 2),
    **{
        f"poisson-{rate}": (lambda rate=rate: ops.poisson((N,), Tensor(rate)), "poisson", rate)
        for rate in (0.0, 0.5, 9.9, 10.0, 1e6)
    },
    "truncated": (lambda: ops.TruncatedNormal()(Tensor([N])), clipped_normal),
    "log_normal": (lambda: zeros().log_normal(0.5, 0.3), "lognormal", 0.5, 0.3),
    "cauchy": (lambda: (zeros().cauchy(1.0, 2.0) - 1) / 2, "standard_cauchy"),
    "exponential_": (lambda: zeros().exponential_(4), "exponential", 0.25),
    "normal_": (lambda: zeros().normal_(1, 2), "normal", 1, 2),
    "random_": (lambda: zeros(dtype="u1").random_(), "integers", 0, 256),
    "multinomial": (lambda: ops.multinomial(Tensor(WEIGHTS), N), weighted),
    "without-replacement": (lambda: ops.multinomial(rows(), 2, False)[:, 0], weighted),
    "categorical": (lambda: ops.random_categorical(rows().log(), 1), weighted),
    "gumbel": (lambda: ops.gumbel_softmax(rows().log(), 0.5, True) @ ops.arange(4.0), weighted),
    "shuffle": (lambda: ms.vmap(ops.shuffle)(zeros(N, 5) + ops.arange(5))[:, 1], "integers", 0, 5),
}


@pytest.mark.parametrize("name", CASES)
def test_distribution(name):
    draw, reference, *parameters = CASES[name]
    if isinstance(reference, str):
        reference = getattr(np.random.Generator, reference)
    expected = reference(np.random.default_rng(0), *parameters, size=10 * N)
    assert_same_distribution(draw().asnumpy(), expected)


def test_neighbouring_elements_calls_and_seeds_are_uncorrelated():
    first, second = ops.randn(N + 1).asnumpy(), ops.randn(N + 1).asnumpy()
    ms.set_seed(1)
    lines = [first[1:], first[:-1], second[1:], ops.randn(N + 1).asnumpy()[1:]]
    assert abs(np.corrcoef(lines) - np.eye(4)).max() < 4 / math.sqrt(N)


@pytest.mark.parametrize("dtype", [ms.float16, ms.bfloat16])
def test_rounding_never_reaches_the_upper_bound(dtype):
    x = ops.rand(N, dtype=dtype)
    assert x.max() < 1
    assert x.uniform_(2, 3).max() < 3


@pytest.mark.parametrize(
    ("layer", "shape", "shared"),
    [
        (nn.Dropout(p=0.25), (N,), 1),
        (nn.Dropout(0.75), (N,), 1),
        (nn.Dropout1d(0.25), (N, 3), 3),
        (nn.Dropout2d(0.25), (4, N // 4, 2, 2), 4),
        (nn.Dropout3d(0.25), (4, N // 4, 2, 1, 3), 6),
    ],
)
def test_dropout_drops_its_share_and_scales_the_rest(layer, shape, shared):
    x = zeros(*shape) + 3
    assert (layer(x).asnumpy() == 3).all()
    groups = layer.set_train()(x).asnumpy().reshape(N, shared)
    assert set(groups.ravel()) == {0, 4}
    assert (groups == groups[:, :1]).all()
    assert abs((groups == 0).mean() - 0.25) < 0.01


def test_dropout_primitives_give_the_mask_that_they_use():
    x = zeros(50, 40) + 3
    y, mask = ops.Dropout(0.75)(x)
    np.testing.assert_array_equal(y.asnumpy(), 4 * mask.asnumpy())
    packed = ops.DropoutGenMask()(x.shape, Tensor(0.75))
    flags = np.unpackbits(packed.asnumpy(), bitorder="little")
    assert flags.size == 2048
    assert abs(flags.mean() - 0.75) < 0.03
    y = ops.DropoutDoMask()(x, packed, Tensor(0.75))
    np.testing.assert_array_equal(y.asnumpy().ravel(), 4 * flags[:2000])


def test_choices_without_replacement_are_distinct():
    assert sorted(ops.randperm(50, -1).tolist()) == list(range(50))
    assert sorted(ops.multinomial(Tensor(WEIGHTS), 3, False).tolist()) == [0, 2, 3]
    padded = ops.Randperm(6)(Tensor([4])).tolist()
    assert (sorted(padded[:4]), padded[4:]) == ([0, 1, 2, 3], [-1, -1])
    mask = np.arange(12).reshape(3, 4) % 3 == 1
    coordinates, exists = (each.tolist() for each in ops.choice_with_mask(Tensor(mask), 14))
    assert exists == [True] * 4 + [False] * 10
    assert (sorted(coordinates[:4]), coordinates[4:]) == (np.argwhere(mask).tolist(), [[0, 0]] * 10)
    firsts = {str(ops.choice_with_mask(Tensor(mask), 1)[0].tolist()) for _ in range(40)}
    assert len(firsts) == 4


def test_a_hard_gumbel_sample_has_the_soft_gradient():
    def gradient(hard):
        ms.set_seed(0)
        return ms.grad(lambda x: ops.gumbel_softmax(x, hard=hard)[0])(Tensor(WEIGHTS)).asnumpy()

    assert gradient(False).any()
    np.testing.assert_array_equal(gradient(True), gradient(False))


def test_distribution_objects_sample_with_their_own_moments():
    ms.set_seed(0)
    made = msd.Normal(1.0, 2.0), msd.Uniform(-1.0, 3.0), msd.Bernoulli(0.3)
    for one in (*made, msd.Categorical([0.2, 0.0, 0.8])):
        drawn = one.sample((20000,)).asnumpy()
        assert drawn.mean() == pytest.approx(one.mean().item(), abs=0.05)
        assert drawn.var() == pytest.approx(one.var().item(), rel=0.05)


def test_bernoulli_scores_grey_values_and_saturated_probabilities():
    scores = msd.Bernoulli([0.3, 0.0, 1.0, 1.0]).log_prob(value=[0.25, 1, 0, 1])
    expected = [0.25 * math.log(0.3) + 0.75 * math.log(0.7), *[math.log(2**-23)] * 2, 0]
    np.testing.assert_allclose(scores.asnumpy(), expected, atol=1e-5)


def test_many_classes_in_half_precision():
    assert msd.Categorical(Tensor([0] * 300 + [0.5, 0.5], ms.float16)).var().tolist() == [0.25]
    rare = msd.Categorical(Tensor([0.75] + [2.0**-12] * 1024, ms.bfloat16))
    assert len(set(rare.sample((2000,)).tolist())) > 300  # 396 are expected
