"""Print, and ops that users define. The texts and bytes are MindSpore 2.10's."""

import numpy as np
import pytest

import sporec as ms
from frontend.values import plain
from sporec import Tensor, ops
from sporec.ops._grad_experimental.grad_base import bprop_getters
from sporec.ops.primitive import PrimitiveWithInfer, prim_attr_register
from sporec.ops.vm_impl_registry import vm_impl_registry

pytestmark = pytest.mark.filterwarnings("error")
X, Y = Tensor([1.0, 2.0]), Tensor([3.0, 4.0])


def test_print_format(wrap, capsys):
    wrap(lambda x: ops.Print()("a", 2.5, (1, x), None, Tensor([[1, 2], [3, 4]]), x[0]))(X)
    assert capsys.readouterr().out.splitlines() == [
        "a",
        "2.5",
        "(1, Tensor(shape=[2], dtype=Float32, value= [ 1.00000000e+00,  2.00000000e+00]))",
        "None",
        "Tensor(shape=[2, 2], dtype=Int64, value=",
        "[[1, 2],",
        " [3, 4]])",
        "Tensor(shape=[], dtype=Float32, value= 1.0)",
    ]


def grow(x):
    while x.sum() < 20:
        if x.sum() > 5:
            ops.print_(f"over: {x.sum():.2f}")
        x = x * 3
    ops.print_(x)
    return x


def test_print_to_the_screen_and_then_to_a_file(wrap, capsys, tmp_path):
    gradient, path = wrap(ms.grad(grow)), tmp_path / "print.pb"
    gradient(X)
    assert capsys.readouterr().out.startswith("over: 9.00\nTensor(shape=[2]")
    ms.set_context(print_file_path=str(path))
    try:
        assert plain(gradient(X)) == plain(gradient(X)) == [9, 9]
    finally:
        ms.set_context(print_file_path="")
    assert plain(ms.parse_print(path)) == ("over: 9.00", [9, 18]) * 2
    assert not capsys.readouterr().out


def test_the_print_file_is_mindspores(tmp_path):
    path = tmp_path / "print.pb"
    ms.set_context(print_file_path=str(path))
    ops.print_("hi", Tensor([[1, 2]], ms.int16))
    ms.set_context(print_file_path="")
    data = path.read_bytes()
    assert data.hex() == "0a040a0268690a131211080108021205496e7431361a0401000200"
    for size in range(7, len(data)):
        path.write_bytes(data[:size])
        with pytest.raises(ValueError, match="cut short"):
            ms.parse_print(path)


def same(first, *_):
    return first


def test_a_custom_op_runs_once_for_each_call(wrap):
    calls = []

    def exp(x):
        calls.append(x.tolist())
        return np.exp(x)

    op = ops.Custom(exp, same, same, "pyfunc", bprop=lambda x, out, dout: (out * dout,))
    both = wrap(ms.value_and_grad(op))
    for x in (X, Y):
        np.testing.assert_allclose(plain(both(x)), [np.exp(plain(x))] * 2, rtol=1e-6)
    assert calls == [[1, 2], [3, 4]]
    rows = ops.stack([X, Y])
    second = wrap(ms.vmap(ms.grad(ms.grad(op))))(rows)
    np.testing.assert_allclose(second.asnumpy(), np.exp(rows.asnumpy()), rtol=1e-6)


def test_a_bprop_may_use_its_own_op(wrap):
    op = ops.Custom(np.exp, same, same, bprop=lambda x, out, dout: op(x) * dout)
    np.testing.assert_allclose(plain(wrap(ms.grad(ms.grad(op)))(X)), np.exp([1, 2]), rtol=1e-6)


def test_custom_ops_with_no_and_several_outputs(wrap):
    seen = []
    note = ops.Custom(lambda x: seen.append(x.tolist()))
    both = ops.Custom(
        lambda x, k: (x * k, x.argmax()), lambda x, k: (x, ()), (ms.float32, ms.int32)
    )

    @wrap
    def f(x):
        note(x)
        note(x)
        return both(x, 3)

    assert plain(f(X)) == ([3, 6], 1)
    assert plain(f(Y)) == ([9, 12], 1)
    assert seen == [[1, 2], [1, 2], [3, 4], [3, 4]]


def test_custom_op_errors(wrap):
    op, line = ops.Custom(np.exp, same, same), r"test_extensions.py:\d+: Custom "
    with pytest.raises(RuntimeError, match=line + "has no gradient"):
        wrap(ms.grad(lambda x: op(x) * x))(X)
    assert plain(wrap(ms.grad(lambda x: op(Y * 0) * x))(X)) == [1, 1]
    with pytest.raises(ValueError, match=line + "must give the declared"):
        wrap(ops.Custom(np.sum, same, same))(X)
    with pytest.raises(ValueError, match="'aot'"):
        ops.Custom("a.so:f", same, same, "aot")


class Scale(PrimitiveWithInfer):
    @prim_attr_register
    def __init__(self, factor=2):
        self.init_prim_io_names(inputs=["x"], outputs=["y"])

    def infer_shape(self, x):
        return x

    def infer_dtype(self, x):
        return x


class Called(Scale):
    def __call__(self, x):
        return Tensor(x.asnumpy() * self.factor)


class Traced(Scale):
    def __call__(self, x):
        return x * self.factor


@vm_impl_registry.register(Scale)
def scale_implementation(self):
    return lambda x: Tensor(x.asnumpy() * self.factor)


@bprop_getters.register(Scale)
def scale_bprop(self):
    return lambda x, out, dout: (dout * self.factor * 10,)


@pytest.mark.parametrize("kind", [Scale, Called, Traced])
def test_a_users_primitive(wrap, kind):
    op = kind(3)
    assert op.attrs == {"factor": 3, "input_names": ["x"], "output_names": ["y"]}
    both = wrap(ms.value_and_grad(op))
    assert plain(both(X)) == ([3, 6], [30, 30])
    op.add_prim_attr("factor", 4)
    assert plain(both(X)) == ([4, 8], [40, 40])


def test_primitives_without_a_gradient_or_an_implementation(wrap):
    class Rank(PrimitiveWithInfer):
        def infer_value(self, shape):
            return len(shape)

    class Opaque(PrimitiveWithInfer):
        infer_shape = infer_dtype = staticmethod(same)

        def __call__(self, x):
            return Tensor(x.asnumpy())

    assert plain(wrap(lambda x: x * Rank()((1, 2)))(X)) == [2, 4]
    with pytest.raises(RuntimeError, match=r"py:\d+: Opaque has no gradient"):
        wrap(ms.grad(Opaque()))(X)
    with pytest.raises(NotImplementedError, match="Empty has no implementation"):
        wrap(ops.Primitive("Empty"))(X)
