"""Tensors to and from other libraries. numpy stands in for one, on the simulator's memory too."""

import gc
import weakref

import ml_dtypes
import numpy as np
import pytest

import sporec as ms
from sporec.utils.dlpack import from_dlpack, to_dlpack
from sporec_runtime.gpu._dlpack import _tensor_in

TABLE = np.arange(24, dtype=np.float32).reshape(4, 6)


class Foreign:
    """A numpy array that claims to lie on a device, by default the simulator."""

    def __init__(self, array, device=(12, 0)):
        self.array, self.device = array, device

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream):
        capsule = self.array.__dlpack__()
        _tensor_in(capsule).device_type = self.device[0]
        return capsule


def aligned(values):
    memory = np.empty(values.nbytes + 16, np.uint8)
    array = np.ndarray(values.shape, values.dtype, memory, -memory.ctypes.data % 16)
    array[...] = values
    return array


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint32, np.float16, np.float64])
def test_host_tensors_go_both_ways(dtype):
    values = TABLE.astype(dtype)
    for found in (np.from_dlpack(ms.Tensor(values)), from_dlpack(values.T).asnumpy().T):
        np.testing.assert_array_equal(found, values, strict=True)


@pytest.mark.parametrize("values", [TABLE.astype(ml_dtypes.bfloat16), np.array(True), TABLE[:0]])
def test_a_device_tensor_comes_back_as_it_went(gpu, values):
    tensor = ms.Tensor(values).to("GPU")
    for back in (from_dlpack(tensor), from_dlpack(to_dlpack(tensor))):
        assert back.device == "GPU:0"
        assert back._term.array.address == tensor._term.array.address or not values.size
        np.testing.assert_array_equal(back.asnumpy(), values, strict=True)


@pytest.mark.parametrize(
    "view",
    [lambda x: x, np.transpose, lambda x: x[::-1, ::2], lambda x: x.ravel()[1:]],
    ids=["dense", "transposed", "reversed", "misaligned"],
)
def test_only_dense_aligned_memory_is_shared(gpu, view):
    array = view(whole := aligned(TABLE))
    tensor = from_dlpack(Foreign(array))
    assert (tensor._term.array.address == array.ctypes.data) == (array is whole)
    np.testing.assert_array_equal((tensor * 2).asnumpy(), array * 2)


def test_borrowed_memory_lives_as_long_as_the_tensor(gpu):
    alive = weakref.ref(array := aligned(TABLE))
    tensor = from_dlpack(Foreign(array))
    del array
    gc.collect()
    assert alive() is not None
    del tensor
    assert alive() is None


def test_an_update_leaves_what_was_lent_alone(gpu, mode):
    weight = ms.Parameter(TABLE)
    double = ms.jit(lambda: ms.ops.assign(weight, weight * 2))
    double()
    capsule = weight.to_dlpack()
    double()
    np.testing.assert_array_equal(from_dlpack(capsule).asnumpy(), TABLE * 2)
    np.testing.assert_array_equal(np.from_dlpack(weight, device="cpu"), TABLE * 4)


def test_refusals(gpu):
    tensor = ms.Tensor(TABLE).to("GPU")
    from_dlpack(used := tensor.to_dlpack())
    for source in (used, [1.0]):
        with pytest.raises(TypeError, match="capsule that has not been used"):
            from_dlpack(source)
    with pytest.raises(BufferError, match=r"device \(2, 1\), but sporec runs on"):
        from_dlpack(Foreign(TABLE, (2, 1)))
    with pytest.raises(TypeError, match="complex"):
        from_dlpack(np.zeros(2, np.complex64))
    with pytest.raises(BufferError, match="cannot be lent"):
        tensor.__dlpack__(dl_device=(1, 0), copy=False)
    with pytest.raises(ValueError, match="DLPack stream"):
        tensor.__dlpack__(stream=0)
