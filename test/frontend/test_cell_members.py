"""What a Cell holds stays whole beside a program's own attributes and tuples."""

import numpy as np

import sporec as ms
from sporec import nn, ops


def test_a_subclass_keeps_private_attributes_of_its_own(mode):
    names = "_hooks", "_precision", "_graphs", "_training", "_flags"

    class Own(nn.Cell):
        def __init__(self):
            super().__init__()
            for name in names:
                setattr(self, name, [2])

        def construct(self, x):
            return x * self._precision[0]

    net = Own()
    assert net.training is False
    net.set_train().to_float(ms.float16).register_forward_hook(lambda cell, args, y: y + 1)
    result = net(ops.ones(2))
    assert (result.tolist(), result.dtype) == ([3, 3], ms.float16)
    assert [getattr(net, name) for name in names] == [[2]] * len(names)


def test_an_older_pickle_keeps_its_settings():
    saved = vars(nn.Identity().set_train().to_float(ms.float16))
    net = object.__new__(nn.Identity)
    net.__setstate__({name.replace("_cell_", "_"): value for name, value in saved.items()})
    assert net.training and net.get_flags()["fp16"]
    assert net(ops.ones(2)).dtype == ms.float16


def test_replacing_a_tuple_keeps_what_another_holds():
    a, b, c = (ms.Parameter(1.0, name) for name in "abc")
    net = nn.Cell()
    net.first, net.second = ms.ParameterTuple([a, b]), ms.ParameterTuple([a])
    net.first = ms.ParameterTuple([c])
    assert [parameter.name for parameter in net.trainable_params()] == ["a", "c"]


def test_clones_with_a_childs_paths_are_saved(tmp_path):
    def averaged(weight, average):
        net = nn.Cell()
        net.fc = nn.Dense(1, 1, weight_init=weight, has_bias=False)
        net.averages = ms.ParameterTuple([net.fc.weight.clone(average)])
        return net

    ms.save_checkpoint(averaged(2.0, 3.0), path := tmp_path / "net.ckpt")
    saved = ms.load_checkpoint(path, net := averaged(0.0, 0.0))
    assert (net.fc.weight.item(), net.averages[0].item(), saved["fc.weight"].item()) == (2, 3, 2)


def test_accumulation_sums_each_of_several_results(mode):
    class Several(nn.Cell):
        def construct(self, x):
            return x.sum(), {"top": x.max(), "none": None}

    total, rest = nn.GradAccumulationCell(Several(), 2)(ms.Tensor(np.float32([1, 2, 3, 4])))
    assert (total.item(), rest["top"].item(), rest["none"]) == (10, 6, None)
