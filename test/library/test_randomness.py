"""How the hidden key passes through graphs and transforms, and what seeds mean."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sporec as ms
import sporec_runtime
from sporec import Tensor, nn, ops

SIZE = 2000  # large enough to be compiled in PyNative too


@pytest.fixture(autouse=True)
def seeded():
    ms.set_seed(0)


def ones(*shape):
    return Tensor(np.ones(shape or SIZE, "f4"))


def calls(function, *args, count=3, seed=0):
    ms.set_seed(seed)
    return np.stack([function(*args).asnumpy() for _ in range(count)])


def are_distinct(rows):
    return len({row.tobytes() for row in rows}) == len(rows)


def branches_and_loops(x, steps):
    while steps > 0:
        x = x + ops.rand(x.shape)
        if steps % 2 == 0:
            x = ops.dropout(x)
        steps = steps - 1
    return x + ops.randint(0, 9, x.shape)


@pytest.mark.parametrize("size", [5, SIZE])
def test_both_modes_draw_the_same_new_values_at_each_call(size):
    args = ones(size), Tensor(3)
    compiled = calls(ms.jit(branches_and_loops, fullgraph=True), *args)
    assert are_distinct(compiled)
    np.testing.assert_array_equal(compiled, calls(branches_and_loops, *args))


def test_seeding_repeats_a_graph_without_tracing_it_again(monkeypatch):
    @ms.jit(fullgraph=True)
    def coin():
        return ops.rand(4) if ops.rand(()) < 0.5 else ops.rand(4, seed=7) + 1

    first = calls(coin, count=20)
    assert {*first[:, 0].astype(int)} == {0, 1}
    monkeypatch.delattr("sporec._traced.Recording")
    np.testing.assert_array_equal(first, calls(coin, count=20))
    assert are_distinct([*first, *calls(coin, count=20, seed=1)])


def dropped_in_a_loop(x):
    steps = ops.stop_gradient(x[0]) * 2
    while steps > 0:
        x, steps = ops.dropout(x), steps - 1
    return x


@pytest.mark.parametrize("mode", [lambda f: f, ms.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    "function",
    [nn.Dropout(p=0.5).set_train(), lambda x: ms.recompute(ops.dropout, x), dropped_in_a_loop],
    ids=["layer", "recomputed", "loop"],
)
def test_the_gradient_sees_the_mask_of_the_forward_pass(function, mode):
    step, masks = mode(ms.value_and_grad(function)), []
    for _ in range(3):
        value, gradient = step(ones())
        masks.append(value.asnumpy())
        np.testing.assert_array_equal(masks[-1], gradient.asnumpy())
    assert are_distinct(masks)


def test_each_example_of_a_vmap_draws_its_own_values():
    def sometimes(x):
        return x + ops.rand(40) if x[0] > 0 else x

    nested = calls(ms.vmap(ms.vmap(ops.dropout)), ones(2, 3, 40))
    assert are_distinct(nested.reshape(-1, 40))
    x = Tensor(np.array([[1], [0], [1]], "f4") * np.ones(40, "f4"))
    branching = calls(ms.vmap(sometimes), x)
    assert are_distinct(branching[:, ::2].reshape(-1, 40))
    assert not branching[:, 1].any()
    gradients = calls(ms.vmap(ms.grad(ops.dropout)), ones(3, 40))
    np.testing.assert_array_equal(gradients, calls(ms.vmap(ops.dropout), ones(3, 40)))


def test_a_saved_model_goes_on_from_the_saved_key(tmp_path):
    executable = ms.compile(nn.Dropout(p=0.5).set_train(), ones())
    executable(ones())
    executable.save(tmp_path / "model.spx")
    loaded = sporec_runtime.load(tmp_path / "model.spx")
    rows = [loaded(np.ones(SIZE, "f4")) for _ in range(2)]
    assert are_distinct(rows)
    np.testing.assert_array_equal(rows, [executable(ones()).asnumpy() for _ in range(2)])


def test_a_seeded_primitive_has_a_stream_of_its_own():
    first, second = ops.StandardNormal(seed=3), ops.StandardNormal(seed=3)
    values = calls(first, (4,))
    ops.rand(1)
    assert are_distinct([*values, ops.StandardNormal(seed2=3)((4,)).asnumpy()])
    np.testing.assert_array_equal(values, calls(copy.deepcopy(second), (4,), seed=1))
    np.testing.assert_array_equal(values, calls(second, (4,), seed=1))
    assert are_distinct(calls(ms.jit(lambda: ops.UniformReal(seed=3)((4,)), fullgraph=True)))


@pytest.mark.parametrize(
    "draw",
    [
        lambda seed: ops.randperm(30, seed),
        lambda seed: ops.bernoulli(ones(40), seed=seed),
        lambda seed: ops.random_categorical(ones(2, 9), 20, seed),
    ],
)
def test_some_seeds_fix_the_values(draw):
    assert not are_distinct(calls(draw, 3, count=2))
    assert are_distinct([*calls(draw, -1), draw(3).asnumpy(), draw(4).asnumpy()])


def test_a_state_can_be_saved_and_restored():
    own = ms.Generator().manual_seed(5)
    for generator in (ms.default_generator, own):
        ones(3).normal_(generator=generator)
        saved = generator.get_state()
        first = ones(3).uniform_(generator=generator)
        generator.seed()
        generator.set_state(saved)
        assert first.tolist() == ones(3).uniform_(generator=generator).tolist()
    assert (ms.initial_seed(), own.initial_seed()) == (0, 5)


def test_eager_threads_draw_different_values():
    with ThreadPoolExecutor(3) as pool:
        assert are_distinct(list(pool.map(lambda _: ops.rand(4).asnumpy(), range(200))))


def test_distinct_candidates_appear_as_often_as_they_are_expected_to():
    sampler, true = ops.LogUniformCandidateSampler(6, 3, True, 6), ms.Tensor([list(range(6))])
    samples = [sampler(true) for _ in range(300)]
    classes = np.array([sample[0].asnumpy() for sample in samples])
    expected = np.mean([sample[1].asnumpy()[0] for sample in samples], 0)
    assert all(len(set(row)) == 3 for row in classes)
    seen = np.bincount(classes.ravel(), minlength=6) / len(samples)
    np.testing.assert_allclose(seen[1:], expected[1:], atol=0.15)
    assert seen[0] > seen[2] > seen[5]


def test_a_tensor_of_probabilities_is_checked():
    with pytest.raises(ValueError, match=r"probabilities in \[0, 1\]"):
        ms.Tensor([0.5, 1.5]).bernoulli()


def test_a_negative_rate_gives_no_events():
    assert not ops.random_poisson(Tensor([4]), Tensor([-1.0, -20.0])).any()
