"""What programs take from beneath MindSpore's public API."""

import pytest

import sporec as ms
from sporec import Parameter, Tensor, nn, ops
from sporec._c_expression import security
from sporec.common._utils import is_dim_unknown, is_shape_unknown
from sporec.common.api import _cell_graph_executor, _pynative_executor
from sporec.ops._primitive_cache import _get_cache_prim

X = Tensor([1.0, 2.0])


class Counter(nn.Cell):
    def __init__(self):
        super().__init__()
        self.count = Parameter(0)

    def construct(self, x):
        self.count += 1
        return x * Tensor([3.0, 4.5])


def test_sync_raises_the_errors_of_waiting_ops():
    waiting = X[ops.arange(2000.0).argmax()]
    with pytest.raises(IndexError):
        _pynative_executor.sync()
    del waiting


def test_compiling_saves_the_graphs_and_runs_nothing(tmp_path):
    net = Counter()
    ms.set_context(save_graphs=True, save_graphs_path=str(tmp_path / "graphs"), jit_level="O0")
    try:
        _cell_graph_executor.compile(net, X, phase="train")
    finally:
        ms.set_context(save_graphs=False, save_graphs_path=".")
    assert '"ms.mul"' in min(tmp_path.glob("graphs/*.mlir")).read_text()
    assert (net.count.item(), net.count.dtype) == (0, ms.int32)
    assert _cell_graph_executor(net, X).tolist() == [3, 9] and net.count.item() == 1


@pytest.mark.parametrize("shape", [[None], [-1], None, [-2]])
def test_a_cell_compiles_for_an_open_shape(shape):
    net, declared = Counter(), Tensor(shape=shape, dtype=ms.float32)
    assert is_shape_unknown(declared.shape) and not is_shape_unknown(X.shape)
    assert is_dim_unknown(declared.shape) == (shape in (None, [-2]))
    net.set_inputs(declared)
    net.compile(declared)
    assert net(X).tolist() == [3, 9]


def test_helpers_on_python_values():
    assert not security.enable_security()
    assert _get_cache_prim(ops.Neg)()(X).tolist() == [-1, -2]
    assert ops.tuple_setitem((1, 2), -1, 5) == (1, 5) and ops.bool_not(ops.in_dict("a", {}))
    assert ops.zip_operation(ops.tail((1, 2, 3)), "ab") == ((2, "a"), (3, "b"))


def test_composite_has_its_classic_functions_and_a_bad_shape_is_both_errors():
    from sporec.ops import composite

    x = ms.Tensor([[1.0, 2.0]])
    assert composite.matmul(x, x.T).item() == 5
    for kind in (ValueError, RuntimeError):
        with pytest.raises(kind, match="cannot multiply"):
            composite.matmul(x, x)
