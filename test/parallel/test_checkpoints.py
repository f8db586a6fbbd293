"""Slices on disk. Each rank is played in turn, since only compiling cuts a parameter."""

from pathlib import Path

import numpy as np
import pytest

import sporec as ms
from sporec import nn

X = np.zeros((24, 48), np.float32)
MINDSPORES = Path(__file__).with_name("mindspore_strategy.ckpt")


def network(seed, devices=1, rank=0, strategy=None, **settings):
    ms.reset_auto_parallel_context()
    if devices > 1:
        ms.set_auto_parallel_context(
            parallel_mode="semi_auto_parallel", device_num=devices, global_rank=rank, **settings
        )
    ms.set_seed(seed)
    net = nn.Dense(48, 24)
    net.matmul.shard(strategy)
    return net


WHOLE = network(1).weight.asnumpy()


@pytest.fixture
def saved(tmp_path):
    """Four ranks' files, with the weight in quarters, and their strategy file."""
    files, strategy = [tmp_path / f"old/rank_{r}/net.ckpt" for r in range(4)], tmp_path / "s.ckpt"
    for rank, file in enumerate(files):
        net = network(1, 4, rank, ((1, 2), (2, 2)), strategy_ckpt_save_file=strategy)
        net.compile(X)
        file.parent.mkdir(parents=True)
        ms.save_checkpoint(net, file, integrated_save=False, append_dict={"epoch": 3, "tag": "a"})
    ms.reset_auto_parallel_context()
    return files, strategy


def test_slices_merge(saved):
    files, strategy = saved
    slices = [ms.load_checkpoint(file)["weight"] for file in files]
    assert slices[0].shape == (12, 24)
    np.testing.assert_array_equal(ms.merge_sliced_parameter(slices[::-1]).asnumpy(), WHOLE)
    bare = [ms.Parameter(each.asnumpy(), "weight") for each in slices]
    merged = ms.merge_sliced_parameter(bare, ms.build_searched_strategy(strategy))
    np.testing.assert_array_equal(merged.asnumpy(), WHOLE)
    assert ms.merge_sliced_parameter(bare).shape == (48, 24)


def test_slices_load_on_one_device(saved):
    ms.load_distributed_checkpoint(net := network(2), saved[0])
    np.testing.assert_array_equal(net.weight.asnumpy(), WHOLE)
    np.testing.assert_array_equal(net.bias.asnumpy(), network(1).bias.asnumpy())


@pytest.mark.parametrize("compiles_first", [False, True])
def test_slices_load_under_another_count_and_strategy(saved, compiles_first):
    for rank in range(3):
        net = network(2, 3, rank, ((1, 1), (3, 1)))
        if compiles_first:
            net.compile(X)
        ms.load_distributed_checkpoint(net, saved[0])
        net.compile(X)
        np.testing.assert_array_equal(net.weight.asnumpy(), np.split(WHOLE, 3)[rank])


def test_a_rank_resumes_from_its_own_file_and_refuses_another(saved):
    files, _ = saved
    ms.load_checkpoint(files[1], net := network(2, 4, 1))
    net.compile(X)
    np.testing.assert_array_equal(net.weight.asnumpy(), WHOLE[12:, :24])
    for other in (net, network(2)):
        with pytest.raises(RuntimeError, match=r"slice of rank 2 of 4 .* load_distributed_check"):
            ms.load_checkpoint(files[2], other)


def test_a_sliced_parameter_takes_a_whole_checkpoint(tmp_path):
    ms.save_checkpoint(network(1), tmp_path / "whole.ckpt")
    (net := network(2, 2, 1, ((1, 2), (1, 2)))).compile(X)
    ms.load_checkpoint(tmp_path / "whole.ckpt", net)
    np.testing.assert_array_equal(net.weight.asnumpy(), WHOLE[:, 24:])


def test_files_convert_to_another_strategy_and_to_none(saved, tmp_path):
    new = tmp_path / "new.ckpt"
    network(2, 6, 0, ((1, 6), (1, 6)), strategy_ckpt_save_file=new).compile(X)
    ms.transform_checkpoints(tmp_path / "old", tmp_path / "new", "net", saved[1], new)
    for rank in range(6):
        loaded = ms.load_checkpoint(tmp_path / f"new/rank_{rank}/net{rank}.ckpt")
        np.testing.assert_array_equal(loaded["weight"].asnumpy(), np.split(WHOLE, 6, 1)[rank])
    ms.transform_checkpoints(tmp_path / "new", tmp_path / "one", "net")
    loaded = ms.load_checkpoint(tmp_path / "one/rank_0/net0.ckpt")
    np.testing.assert_array_equal(loaded["weight"].asnumpy(), WHOLE)
    assert (loaded["epoch"].item(), loaded["tag"]) == (3, "a")


def test_a_strategy_file_gives_the_same_plan_again(saved):
    net = network(1, 4, 1, strategy_ckpt_load_file=saved[1])
    report = ms.compile(net, X).parallel_report()
    np.testing.assert_array_equal(net.weight.asnumpy(), WHOLE[12:, :24])
    assert [row.strategy for row in report.rows if row.name == "Dense"] == [((1, 2), (2, 2))]
    with pytest.raises(ValueError, match=r"s.ckpt is for 4 devices, not for 8"):
        network(1, 8, strategy_ckpt_load_file=saved[1]).compile(X)


def test_a_layout_whose_axes_are_out_of_order_survives_the_file(tmp_path):
    def sharded(**settings):
        net = network(1, 4, 1, **settings)
        if "strategy_ckpt_save_file" in settings:
            layout = ms.Layout((2, 2), ("a", "b"))
            net.shard(
                (None,), None, {"weight": layout(("b", "a"), "None"), "bias": layout(("b", "a"))}
            )
        net.compile(X)
        return net

    for key in ("strategy_ckpt_save_file", "strategy_ckpt_load_file"):
        net = sharded(**{key: tmp_path / "s.ckpt"})
        np.testing.assert_array_equal(net.weight.asnumpy(), WHOLE[12:18])
        assert net.bias.shape == (6,)


def test_a_strategy_file_of_mindspores_classes():
    """Its weight has the device matrix [2, 3] and the tensor map [0, 1]."""
    blocks = [
        WHOLE[8 * (r % 3) : 8 * (r % 3 + 1), 24 * (r // 3) : 24 * (r // 3 + 1)] for r in range(6)
    ]
    slices = [ms.Parameter(block, "weight") for block in blocks]
    merged = ms.merge_sliced_parameter(slices, ms.build_searched_strategy(MINDSPORES))
    np.testing.assert_array_equal(merged.asnumpy(), WHOLE)


def test_missing_slices_and_bad_files_are_named(saved, tmp_path):
    files, strategy = saved
    with pytest.raises(ValueError, match=r"lack slices of weight: .* ranks \[0, 1, 2\] of 4"):
        ms.load_distributed_checkpoint(network(2), files[:3])
    (cut := tmp_path / "cut.ckpt").write_bytes(strategy.read_bytes()[:-3])
    for path in (cut, files[0], tmp_path / "absent.ckpt"):
        with pytest.raises(ValueError, match=f"cannot load the strategy file {path}"):
            ms.build_searched_strategy(path)
    files[1].write_bytes(files[1].read_bytes()[:100])
    with pytest.raises(ValueError, match=f"cannot load {files[1]}"):
        ms.load_distributed_checkpoint(network(2), files)


def test_every_way_of_loading_checks_which_slice_it_gets(saved):
    (net := network(2, 4, 1, ((1, 2), (2, 2)))).compile(X)
    own, other = (ms.load_checkpoint(saved[0][r], filter_prefix=["epoch", "tag"]) for r in (1, 2))
    for load in (net.load_state_dict, lambda values: net.weight.set_data(values["weight"])):
        with pytest.raises(RuntimeError, match="cannot load the slice of rank 2"):
            load(other)
        for values in (own, {"weight": ms.Tensor(WHOLE), "bias": own["bias"]}):
            net.weight.set_data(0)
            load(values)
            np.testing.assert_array_equal(net.weight.asnumpy(), WHOLE[12:, :24])
    assert ms.Parameter(net.weight).sliced


def test_a_layerwise_parameter_goes_back_to_its_own_rank(tmp_path):
    files = [tmp_path / f"{rank}.ckpt" for rank in range(2)]
    for rank, file in enumerate(files):
        ms.save_checkpoint(network(rank), file)
    (net := network(2)).weight.layerwise_parallel = True
    with pytest.raises(ValueError, match="weight is layerwise_parallel"):
        ms.load_distributed_checkpoint(net, files)
    ms.set_auto_parallel_context(parallel_mode="hybrid_parallel", device_num=2, global_rank=1)
    ms.load_distributed_checkpoint(net, files)
    np.testing.assert_array_equal(net.weight.asnumpy(), WHOLE)
