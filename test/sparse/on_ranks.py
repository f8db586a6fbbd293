"""Trains tables on several processes, and compares with one. Run it under mpiexec.

mpiexec -n 3 ms-run on_ranks.py ranks
MS_SERVER_NUM=2 mpiexec -n 4 ms-run on_ranks.py servers FOLDER
"""

import sys
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import Tensor, communication, nn, ops

HEIGHT, WIDTH, BATCH = 601, 6, 12
OPTIMIZERS = {
    "LazyAdam": lambda p: nn.LazyAdam(p, 0.05, use_nesterov=True, weight_decay=0.1),
    "Adam": lambda p: nn.Adam(p, 0.05, eps=1e-4),
    "FTRL": lambda p: nn.FTRL(p, learning_rate=0.3, l1=0.01, l2=0.02),
    "Adagrad": lambda p: nn.Adagrad(p, learning_rate=0.1),
}


class Model(nn.Cell):
    def __init__(self, height=HEIGHT, **options):
        super().__init__()
        ms.set_seed(0)
        self.table, self.head = nn.EmbeddingLookup(height, WIDTH, **options), nn.Dense(WIDTH, 1)

    def construct(self, ids, target):
        """A sum, so that shares of any size add up."""
        return (self.head(self.table(ids).sum(1)) - target).square().sum()


def batches():
    random = np.random.default_rng(0)
    for _ in range(4):
        ids = random.choice([0, 1, 2, 299, 300, 301, 599], (BATCH, 3)).astype(np.int32)
        yield ids, random.standard_normal((BATCH, 1), np.float32)


def train(net, optimizer, share=lambda step, x: x, sens=None):
    step = nn.TrainOneStepCell(net, optimizer, sens).set_train()
    for number, batch in enumerate(batches()):
        step(*(Tensor(share(number, x)) for x in batch))
    return step


def state_of(step):
    return {p.name: p.asnumpy() for p in step.get_parameters()}


def alone(name, **options):
    net = Model(**options)
    return state_of(train(net, OPTIMIZERS[name](net.trainable_params())))


def check(found, expected):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-4, atol=1e-5, err_msg=name)


def on_ranks():
    communication.init()
    rank, size = communication.get_rank(), communication.get_group_size()

    def uneven(step, x):  # rank 0 has nothing in the third step, and others' counts change
        return np.split(x, [*range(2 * (step != 2), BATCH, 2 + step % 2)][: size - 1])[rank]

    expected = alone("LazyAdam")
    ms.set_auto_parallel_context(parallel_mode="data_parallel")
    for mode in (ms.PYNATIVE_MODE, ms.GRAPH_MODE):
        ms.set_context(mode=mode)
        net, before = Model(), communication.bytes_sent()
        check(
            state_of(train(net, OPTIMIZERS["LazyAdam"](net.trainable_params()), uneven)), expected
        )
        assert communication.bytes_sent() - before < net.table.embedding_table.nbytes

    plain = {"target": "DEVICE", "sparse": False}
    for name, mode, options, shape in (
        (
            "LazyAdam",
            "semi_auto_parallel",
            {"slice_mode": "table_row_slice"},
            (6000 // size, WIDTH),
        ),
        ("FTRL", "semi_auto_parallel", {"slice_mode": "table_column_slice"}, (6000, WIDTH // size)),
        ("Adagrad", "semi_auto_parallel", plain, (6000, WIDTH)),
        ("Adam", "auto_parallel", {}, None),
    ):
        ms.set_auto_parallel_context(parallel_mode="stand_alone")
        expected = alone(name, height=6000, **options)
        ms.set_auto_parallel_context(parallel_mode=mode, search_mode="dynamic_programming")
        net, before = Model(6000, **options), communication.bytes_sent()
        step = train(
            net, OPTIMIZERS[name](net.trainable_params()), lambda _, x: np.split(x, size)[rank]
        )
        table = net.table.embedding_table
        assert table.shape == shape if shape else table.sliced, (name, table.shape)
        assert communication.bytes_sent() - before < 6000 * WIDTH, name
        boxes = {p.name: p._placement.box for p in step.get_parameters() if p.sliced}
        check(state_of(step), {key: x[boxes.get(key, ...)] for key, x in expected.items()})


def by_hand():
    """The classic form of an optimizer, whose state only the servers have."""
    weight = ms.Parameter(np.ones((3, 2), np.float32), name="weight")
    weight.set_param_ps()
    gradient = ops.ones((3, 2)) * (1.0 + 2 * communication.get_rank())  # whose mean is 2
    for _ in range(2):
        ops.Pull()(ops.Push("ApplyMomentum", [])((0.25, gradient, 0.5), ()), weight)
    assert (weight.asnumpy() == 1 - 0.25 * 2 - 0.25 * 3).all()

    values, indices = Tensor([[1.0, 2], [3, 4], [5, 6]]), Tensor([2, 0, 2])
    settings = 0.9, 0.99, 0.1, 0.9, 0.99, 1e-8
    for kind, op, starts, scalars in (
        ("Adam", ops.FusedSparseAdam(), (1, 0, 0), settings),
        ("Ftrl", ops.FusedSparseFtrl(0.3, 0.0, 0.0, -0.5), (1, 0.1, 0), ()),
    ):
        local = [ms.Parameter(np.full((3, 2), start, np.float32)) for start in starts]
        (weight := local[0].clone()).set_param_ps()
        push = ops.Push(kind, [0, 1, 2]).add_prim_attr("lr", 0.3)
        for _ in range(2):
            op(*local, *scalars, values, indices)
            ops.Pull()(push((*scalars, values, indices), ()), weight)
        np.testing.assert_allclose(weight.asnumpy(), local[0].asnumpy(), rtol=1e-5)


def with_servers(folder):
    ms.set_ps_context(enable_ps=True)
    rank, size = communication.get_rank(), communication.get_group_size()
    assert (ms.get_ps_context("server_num"), ms.get_ps_context("worker_num")) == (2, size)

    def share(_, x):
        return np.split(x, size)[rank]

    for name, mode in zip(OPTIMIZERS, (ms.GRAPH_MODE, ms.PYNATIVE_MODE) * 2, strict=True):
        ms.set_context(mode=mode)
        expected, net = alone(name), Model()
        net.set_param_ps(init_in_server=True)
        step = train(net, OPTIMIZERS[name](net.trainable_params()), share, sens=size)
        check(state_of(step), expected)

    # The servers' state goes into a checkpoint, and training goes on from it.
    ms.save_checkpoint(step, path := str(Path(folder, f"{rank}.ckpt")))
    check({key: p.asnumpy() for key, p in ms.load_checkpoint(path).items()}, expected)
    expected = state_of(train(net, step.optimizer, share, sens=size))
    ms.load_checkpoint(path, step)
    check(state_of(train(net, step.optimizer, share, sens=size)), expected)

    # The table is on the servers, and the rest is data-parallel.
    ms.set_context(mode=ms.GRAPH_MODE)
    expected = alone("LazyAdam")
    ms.set_auto_parallel_context(parallel_mode="data_parallel", gradients_mean=True)
    net = Model()
    net.table.set_param_ps(init_in_server=True)
    step = train(net, OPTIMIZERS["LazyAdam"](net.trainable_params()), share, sens=size)
    check(state_of(step), expected)
    text = ms.compile(step, *(Tensor(share(0, x)) for x in next(batches()))).ir("simplified")
    assert '"ms.pull"' in text
    assert f"tensor<{HEIGHT}x" not in text
    by_hand()


if __name__ == "__main__":
    on_ranks() if sys.argv[1] == "ranks" else with_servers(sys.argv[2])
    print("all checks passed")
