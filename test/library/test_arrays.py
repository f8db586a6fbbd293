"""What the cases beside MindSpore cannot say of the array ops: transforms, views and bad data."""

import numpy as np
import pytest

import sporec as ms
from sporec import Tensor, ops

IDS = Tensor([2, 0, -1, 2])
ON_MATRICES = {
    "tril": lambda x: ops.tril(x, 1),
    "diag_embed": lambda x: ops.diag_embed(x, 1, 0, 2),
    "band": lambda x: ops.matrix_diag_part(x, (-1, 2), 7.0),
    "roll": lambda x: ops.roll(x, (1, -1), (0, 1)),
    "repeat": lambda x: ops.repeat_interleave(x, [2, 0, 1, 3], 1),
    "reverse_sequence": lambda x: ops.reverse_sequence(x, Tensor([4, 0, 2, 3]), 1),
    "blocks": lambda x: ops.space_to_batch_nd(x[None], [2, 3], [[0, 0], [1, 1]]),
    "segment_max": lambda x: ops.unsorted_segment_max(x, IDS, 3)[::2],
    "segment_prod": lambda x: ops.unsorted_segment_prod(x, IDS, 3),
    "masked_scatter": lambda x: x.masked_scatter(x > 0, x.T),
    "index_fill": lambda x: ops.index_fill(x, 1, IDS, x[0, 1]),
    "pad": lambda x: ops.pad(x, (2, -1, 1, 3), "reflect"),
}


def matrices(count):
    return Tensor(np.random.default_rng(0).normal(size=(count, 4, 4)))


@pytest.mark.parametrize("function", ON_MATRICES.values(), ids=ON_MATRICES)
def test_vmap_is_a_loop(function):
    batch = matrices(3)
    looped = np.stack([function(x).asnumpy() for x in batch])
    np.testing.assert_allclose(ms.vmap(function)(batch).asnumpy(), looped, rtol=1e-12)


@pytest.mark.parametrize("function", ON_MATRICES.values(), ids=ON_MATRICES)
def test_the_second_derivative_is_the_slope_of_the_first(function):
    (x, direction), step = matrices(2), 1e-5
    first = ms.grad(lambda x: (function(x) ** 3).sum())
    second = ms.grad(lambda x: (first(x) * direction).sum())(x)
    slope = (first(x + step * direction) - first(x - step * direction)) / (2 * step)
    np.testing.assert_allclose(second.asnumpy(), slope.asnumpy(), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("error", [RuntimeError, IndexError])
@pytest.mark.parametrize("wrap", [ms.jit, lambda f: f], ids=["jit", "pynative"])
def test_an_index_out_of_range_is_both_errors(wrap, error):
    summed = wrap(lambda x, ids: ops.unsorted_segment_sum(x, ids, 2))
    with pytest.raises(error, match="index 2 is out of bounds"):
        summed(ops.ones(4), IDS)


def test_data_that_does_not_fit_is_a_value_error():
    with pytest.raises(ValueError, match="an element for each"):
        ops.ones(3).masked_scatter(Tensor([True]), ops.ones(2))
    for index in (9, -1):
        with pytest.raises(ValueError, match=r"indices in \[0, 9\)"):
            ops.UnravelIndex()(Tensor([index]), Tensor([3, 3]))


@pytest.mark.parametrize(
    ("view", "written"),
    [
        (lambda x: x.movedim(0, 1)[0], [[9, 0], [9, 0]]),
        (lambda x: x.mT[1], [[0, 9], [0, 9]]),
        (ops.diagonal, [[9, 0], [0, 9]]),
        (lambda x: x.ravel().unflatten(0, (4, 1))[1], [[0, 9], [0, 0]]),
        (lambda x: ops.Unstack(1)(x)[1], [[0, 9], [0, 9]]),
    ],
)
def test_a_write_goes_through_a_view(view, written):
    x = ops.zeros((2, 2))
    view(x).fill_(9)
    assert x.tolist() == written


@pytest.mark.parametrize(
    "copied",
    [
        lambda x: ops.tensor_split(x, 1)[0],
        lambda x: ops.atleast_1d([x])[0],
        lambda x: ops.meshgrid(x)[0],
        lambda x: ops.SplitV([2], 0, 1)(x)[0],
        lambda x: x.roll(0),
    ],
)
def test_an_op_with_nothing_to_do_still_copies(copied):
    x = ops.zeros(2)
    copied(x).fill_(9)
    assert x.tolist() == [0, 0]


def test_set_dtype_converts_a_parameter_that_a_graph_has_read():
    weight = ms.Parameter(Tensor([1.5]), name="weight")
    doubled = ms.jit(lambda: weight * 2)
    assert doubled().dtype == ms.float32
    assert weight.set_dtype(ms.float16) == ms.float16
    assert (doubled().dtype, doubled().tolist()) == (ms.float16, [3.0])
    with pytest.raises(NotImplementedError, match="view"):
        weight[:1].set_dtype(ms.int32)


def test_a_graph_does_not_unravel_a_negative_index():
    unravel = ms.jit(lambda index: ops.UnravelIndex()(index, Tensor([2, 3])))
    assert unravel(Tensor([5])).tolist() == [[1], [2]]
    with pytest.raises(IndexError, match=r"needs indices in \[0, 6\)"):
        unravel(Tensor([-1])).asnumpy()


@pytest.mark.parametrize("split", [ops.tensor_split, ms.numpy.array_split, ms.numpy.split])
@pytest.mark.parametrize("cuts", [np.array([1, 3]), np.array([2])])
def test_a_line_of_cuts_is_not_a_count_of_pieces(split, cuts):
    expected = [piece.tolist() for piece in np.split(np.arange(6), cuts)]
    for given in (cuts, Tensor(cuts)):
        assert [piece.tolist() for piece in split(ops.arange(6), given)] == expected
