"""Checkpoint files. MindSpore 2.10 wrote those in `checkpoints/`."""

import errno
import os
import threading
from pathlib import Path

import numpy as np
import pytest

import sporec as ms
from sporec import nn
from sporec.train import _ckpt

FILES = Path(__file__).parent / "checkpoints"
FORMATS = pytest.mark.parametrize("format", ["ckpt", "safetensors"])


def contents(values):
    return {
        name: v if isinstance(v, str) else (v.dtype, v.shape, v.asnumpy().tobytes())
        for name, v in values.items()
    }


def network():
    return nn.SequentialCell(nn.Dense(2, 3), nn.Dense(3, 1))


@pytest.mark.parametrize("name", ["tiny.ckpt", "tiny_crc.ckpt"])
def test_reads_mindspores_ckpt(name):
    loaded = ms.load_checkpoint(FILES / name)
    with np.load(FILES / "tiny.ckpt.expected.npz") as expected:
        assert set(loaded) == set(expected)
        assert loaded.pop("note") == "héllo"
        assert loaded["brain"].dtype == ms.bfloat16
        for key, value in loaded.items():
            array = value.asnumpy().astype(np.float32) if key == "brain" else value.asnumpy()
            assert value.name == key
            np.testing.assert_array_equal(array, expected[key], strict=True)


def test_writes_mindspores_bytes_but_for_its_own_field(tmp_path):
    ms.save_checkpoint(ms.load_checkpoint(FILES / "tiny.ckpt"), tmp_path / "all")
    parts = []
    for name, value in ms.load_checkpoint(tmp_path / "all.ckpt").items():
        ms.save_checkpoint({name: value}, tmp_path / "one")
        parts.append((tmp_path / "one.ckpt").read_bytes())
    assert b"".join(parts) == (FILES / "tiny.ckpt").read_bytes()


def test_verifies_mindspores_safetensors_checksum():
    loaded = ms.load_checkpoint(FILES / "dtypes_crc.safetensors", format="safetensors")
    assert (loaded["i"].item(), loaded["uint162"].tolist()) == (3, [[3, 4, 0], [1, 2, 3]])


@FORMATS
@pytest.mark.parametrize("crc_check", [False, True])
def test_every_dtype_and_shape_comes_back(tmp_path, monkeypatch, format, crc_check):
    monkeypatch.setattr(_ckpt, "_SLICE_BYTES", 20)
    saved = {
        f"{dtype}{shape}": ms.Tensor(np.arange(np.prod(shape)).reshape(shape) - 1, dtype)
        for dtype in (ms.bool_, *ms.dtype.number_type)
        for shape in [(1,), (0,), (0, 3), (2, 5)]
    }
    saved |= {"scalar": ms.Tensor(-7), "view": ms.Tensor([[1.0, 2], [3, 4]]).T}
    ms.save_checkpoint(saved, tmp_path / "x", crc_check=crc_check, format=format)
    loaded = ms.load_checkpoint(tmp_path / f"x.{format}", format=format)
    assert contents(loaded) == contents(saved)


@FORMATS
def test_a_cut_anywhere_is_refused(tmp_path, format):
    path = tmp_path / f"cut.{format}"
    ms.save_checkpoint(network(), path, append_dict={"epoch": 3}, format=format)
    whole, net = path.read_bytes(), network()
    before = contents(net.parameters_dict())
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=f"cannot load {path}"):
            ms.load_checkpoint(path, net, format=format)
    assert contents(net.parameters_dict()) == before


@FORMATS
def test_a_changed_byte_is_refused_or_harmless_with_a_checksum(tmp_path, format):
    path, net = tmp_path / f"x.{format}", nn.Dense(2, 2)
    ms.save_checkpoint(net, path, crc_check=True, format=format)
    whole, refused = path.read_bytes(), 0
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x84]) + whole[at + 1 :])
        try:
            loaded = ms.load_checkpoint(path, format=format)
        except ValueError as error:
            assert str(path) in str(error)
            refused += 1
        else:
            assert contents(loaded) == contents(net.parameters_dict())
    assert refused > len(whole) // 2


def test_crc_check_warns_of_a_file_without_checksum():
    with pytest.warns(UserWarning, match="tiny.ckpt has no checksum"):
        ms.load_checkpoint(FILES / "tiny.ckpt", crc_check=True)


@FORMATS
def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch, format):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / f"x.{format}"
    ms.save_checkpoint(network(), path, format=format)
    old = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=f"No space left on device: '{path}'"):
        ms.save_checkpoint(network(), path, format=format)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (old, [path])


def test_a_save_in_the_background_holds_the_values_of_its_call(tmp_path, monkeypatch):
    may_write, write = threading.Event(), _ckpt.write
    monkeypatch.setattr(_ckpt, "write", lambda *a, **k: may_write.wait(10) and write(*a, **k))
    weight = ms.Parameter(np.ones(5000, np.float32), "w")
    ms.save_checkpoint([weight], tmp_path / "x", async_save=True)
    ms.ops.assign_add(weight, ms.Tensor(np.ones(5000, np.float32)))
    assert weight.asnumpy()[0] == 2
    assert ms.async_ckpt_thread_status()
    may_write.set()
    assert ms.load_checkpoint(tmp_path / "x.ckpt")["w"].asnumpy()[0] == 1
    assert not ms.async_ckpt_thread_status()


def test_an_error_in_the_background_comes_with_the_next_save_which_still_happens(tmp_path):
    ms.save_checkpoint(network(), tmp_path / "absent" / "x", async_save="thread")
    with pytest.raises(FileNotFoundError, match=r"absent/x\.ckpt"):
        ms.save_checkpoint(network(), tmp_path / "y")
    assert len(ms.load_checkpoint(tmp_path / "y.ckpt")) == 4


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (
            lambda p: ms.save_checkpoint(network(), p, enc_key=b"k" * 16),
            NotImplementedError,
            "enc_key",
        ),
        (lambda p: ms.load_checkpoint(p, dec_key=b"k" * 16), NotImplementedError, "dec_key"),
        (
            lambda p: ms.save_checkpoint({"s": "a"}, p, format="safetensors"),
            TypeError,
            "'s', a str",
        ),
        (lambda p: ms.save_checkpoint([ms.Parameter(1), ms.Parameter(2)], p), ValueError, "two"),
        (ms.load_checkpoint, ValueError, "x.ckpt: there is no such file"),
    ],
)
def test_refusals_name_their_cause_and_write_nothing(tmp_path, call, error, words):
    with pytest.raises(error, match=words):
        call(tmp_path / "x.ckpt")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("load", [ms.load_param_into_net, nn.Cell.load_state_dict])
def test_a_wrong_shape_changes_nothing(load):
    net = network()
    before = contents(net.parameters_dict())
    with pytest.raises(RuntimeError, match=r"float32\[2\] into the parameter 1.bias"):
        load(net, network().parameters_dict() | {"1.bias": ms.Parameter([1.0, 2.0])})
    assert contents(net.parameters_dict()) == before


def test_parameters_that_share_a_name_are_saved_by_path(tmp_path):
    def pair():
        net = nn.Cell(auto_prefix=False)
        net.a, net.b = nn.Dense(2, 2), nn.Dense(2, 2)
        return net

    saved, loaded = pair(), pair()
    ms.save_checkpoint(saved, tmp_path / "x")
    ms.load_checkpoint(tmp_path / "x.ckpt", loaded)
    assert contents(loaded.state_dict()) == contents(saved.state_dict())


def test_converting_a_folder_and_a_file(tmp_path):
    (tmp_path / "rank_0").mkdir()
    net = nn.Dense(2, 2)
    for name in ("a", "b"):
        ms.save_checkpoint(net, tmp_path / "rank_0" / name)
    ms.ckpt_to_safetensors(tmp_path, tmp_path / "out", {"bias": "b"}, "^a", 2)
    (converted,) = (tmp_path / "out" / "rank_0").iterdir()
    ms.safetensors_to_ckpt(converted)
    loaded = ms.load_checkpoint(converted.with_name("a.ckpt"))
    assert contents(loaded) == contents({"weight": net.weight, "b": net.bias})
