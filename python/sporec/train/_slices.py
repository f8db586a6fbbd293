"""Joins the slices that ranks have saved, and cuts them anew for other ranks."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sporec._advice import warn
from sporec._parallel import context, strategy_files
from sporec._parallel.slices import Deferred, Placement, part_of, whole_box
from sporec._parallel.strategy_files import Cut, Saved
from sporec._public import public
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.nn.cell import Cell
from sporec.ops._arguments import refuse
from sporec.train import _ckpt
from sporec.train._checkpoints import FileName, checked_file, save_checkpoint
from sporec.train._parameters import load_param_into_net
from sporec_dialects import TensorType
from sporec_dialects.mesh import whole
from sporec_dialects.tensors import Array
from sporec_runtime._collectives import Box, common_part

__all__ = """
    build_searched_strategy convert_checkpoint_by_rank convert_checkpoints
    load_distributed_checkpoint merge_sliced_parameter rank_list_for_convert rank_list_for_transform
    transform_checkpoint_by_rank transform_checkpoints
""".split()  # noqa: PLE0605


class _Slice(NamedTuple):
    placement: Placement
    dtype: np.dtype[Any]
    read: Callable[[], Array]


def _joined(name: str, slices: Sequence[_Slice]) -> Tensor:
    """The whole tensor, of which only the box that is asked for is ever made."""
    first = slices[0]
    if any((s.placement[:3], s.dtype) != (first.placement[:3], first.dtype) for s in slices):
        raise ValueError(f"the checkpoints hold slices of {name} that do not belong together")
    distinct = {tuple(side.start for side in s.placement.box): s for s in reversed(slices)}
    shape = first.placement.shape
    if len(distinct) * math.prod(first.placement.slice_shape) < math.prod(shape):
        ranks = sorted(s.placement.rank for s in slices)
        raise ValueError(
            f"the checkpoints lack slices of {name}: they are those of ranks {ranks} "
            f"of {first.placement.devices}"
        )

    def make(box: Box) -> Array:
        result = np.empty([side.stop - side.start for side in box], first.dtype)
        for each in distinct.values():
            if (place := common_part(box, each.placement.box)) is not None:
                result[place] = each.read()[common_part(each.placement.box, box)]
        return result

    return Tensor._of(Deferred(TensorType(shape, first.dtype), make))


def _placement(
    own: Placement | None, cut: Cut | None, shape: tuple[int, ...], rank: int
) -> Placement:
    """A slice says what it is. MindSpore's do not, and need the strategy."""
    return own or (cut.of_slice(shape, rank) if cut else Placement.of_whole(shape))


def _merged(files: Mapping[int, FileName], saved: Saved) -> dict[str, Tensor | str]:
    slices: dict[str, list[_Slice]] = {}
    texts: dict[str, Tensor | str] = {}
    for rank, file in files.items():
        for name, stored in checked_file(Path(file), "ckpt", _ckpt.index).items():
            if isinstance(stored, str):
                texts.setdefault(name, stored)
                continue
            cut = saved.cuts.get(name) if len(files) > 1 else None
            placement = _placement(stored.placement, cut, stored.type.shape, rank)
            slices.setdefault(name, []).append(_Slice(placement, stored.type.dtype, stored.read))
    if not slices:
        raise ValueError("there is no checkpoint to load")
    return {name: _joined(name, each) for name, each in slices.items()} | texts


def _strategy(given: Any) -> Saved:
    """From a file, from `build_searched_strategy` or from `parameter_layout_dict`."""
    if not isinstance(given, Mapping):
        return strategy_files.read(given) if given else Saved()
    cuts = {
        name: each if isinstance(each, Cut) else strategy_files.cut_of(tuple(each[0]), each[1])
        for name, each in given.items()
    }
    return Saved("the strategy", cuts)


@public("build_searched_strategy")
def build_searched_strategy(strategy_filename: FileName) -> dict[str, Any]:
    """Each parameter's layout, for `merge_sliced_parameter`."""
    return dict(strategy_files.read(strategy_filename).cuts)


@public("merge_sliced_parameter")
def merge_sliced_parameter(
    sliced_parameters: Sequence[Parameter], strategy: Mapping[str, Any] | None = None
) -> Parameter:
    """Joins one parameter's slices, in the order of their ranks.

    Slices that do not say what they are need the strategy, or else lie along the first axis.
    """
    if len({p.name for p in sliced_parameters}) != 1:
        raise ValueError("needs the slices of one parameter, which all have its name")
    first, count = sliced_parameters[0], len(sliced_parameters)
    if strategy and not first._placement and first.name not in strategy:
        raise KeyError(f"the strategy has no parameter {first.name!r}")
    along_first = Cut((count,), ((0,), *whole(first.ndim - 1)))
    cut = _strategy(strategy).cuts.get(first.name, along_first)
    slices = [
        _Slice(_placement(p._placement, cut, p.shape, rank), p._type.dtype, p.asnumpy)
        for rank, p in enumerate(sliced_parameters)
    ]
    return Parameter(_joined(first.name, slices).asnumpy(), first.name, first.requires_grad)


def _of_this_rank(names: Sequence[str], files: Sequence[FileName]) -> dict[str, Tensor | str]:
    """Nothing says how `layerwise_parallel` parameters join, so each rank takes its own back."""
    devices, rank = map(context.get_auto_parallel_context, ("device_num", "global_rank"))
    if len(files) != devices:
        raise ValueError(
            f"{names[0]} is layerwise_parallel, so it needs a file for each of the {devices} "
            f"rank(s), got {len(files)}"
        )
    return {name: x for name, x in _merged({0: files[rank]}, Saved()).items() if name in names}


@public("load_distributed_checkpoint")
def load_distributed_checkpoint(
    network: Cell,
    checkpoint_filenames: Sequence[FileName],
    predict_strategy: Any = None,
    train_strategy_filename: FileName | None = None,
    strict_load: bool = False,
    dec_key: bytes | None = None,
    dec_mode: str = "AES-GCM",
) -> bool:
    """Loads the files of all the ranks that trained, in order, under any number of devices.

    A rank reads only what overlaps its own slices. Those follow `predict_strategy`, or else the
    network's first graph.
    """
    refuse("load_distributed_checkpoint", dec_key=dec_key is not None)
    if isinstance(checkpoint_filenames, str):
        raise TypeError("needs a list of files, one for each rank that trained")
    source = train_strategy_filename or context.get_auto_parallel_context("strategy_ckpt_load_file")
    values = _merged(dict(enumerate(checkpoint_filenames)), _strategy(source))
    if own := [p.name for p in network.get_parameters() if p.layerwise_parallel]:
        values |= _of_this_rank(own, checkpoint_filenames)
    wanted, job = _strategy(predict_strategy), context.job
    for p in network.get_parameters() if job else ():
        assert job
        mesh = job.settings.mesh
        if not p._placement and (layout := wanted.layout_on(mesh, p.name, p.shape)) is not None:
            p._place(Placement(mesh, layout, p.shape, job.rank))
    if wanted.cuts and not job:
        warn("predict_strategy splits parameters only in the semi-auto and auto modes")
    load_param_into_net(network, values, strict_load)
    return True


def _devices(saved: Saved) -> int:
    return max((math.prod(cut.mesh) for cut in saved.cuts.values()), default=1)


def _save_for(rank: int, values: Mapping[str, Tensor | str], target: Saved, path: Path) -> None:
    if rank not in range(_devices(target)):
        raise ValueError(f"the target strategy has {_devices(target)} ranks, and no rank {rank}")
    own: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, Tensor):  # a copy, so that the whole stays deferred
            value = Parameter(Tensor._of(part_of(value._term, whole_box(value.shape))), name)
            if cut := target.cuts.get(name):
                target.layout_on(cut.mesh, name, value.shape)
                value._place(Placement(cut.mesh, cut.layout, value.shape, rank))
        own[name] = value
    path.parent.mkdir(parents=True, exist_ok=True)
    save_checkpoint(own, path, integrated_save=False)


@public("rank_list_for_transform")
def rank_list_for_transform(
    rank_id: int,
    src_strategy_file: FileName | None = None,
    dst_strategy_file: FileName | None = None,
) -> list[int]:
    """The ranks whose files `transform_checkpoint_by_rank` needs: all of them."""
    return list(range(_devices(_strategy(src_strategy_file))))


@public("transform_checkpoint_by_rank")
def transform_checkpoint_by_rank(
    rank_id: int,
    checkpoint_files_map: Mapping[int, FileName],
    save_checkpoint_file_name: FileName,
    src_strategy_file: FileName | None = None,
    dst_strategy_file: FileName | None = None,
) -> None:
    """Writes one rank's file under the new strategy. With none, it holds whole parameters."""
    values = _merged(checkpoint_files_map, _strategy(src_strategy_file))
    _save_for(rank_id, values, _strategy(dst_strategy_file), Path(save_checkpoint_file_name))


@public("transform_checkpoints")
def transform_checkpoints(
    src_checkpoints_dir: FileName,
    dst_checkpoints_dir: FileName,
    ckpt_prefix: str,
    src_strategy_file: FileName | None = None,
    dst_strategy_file: FileName | None = None,
) -> None:
    """From the one file in each folder `rank_N`, to each new rank's `rank_N/{prefix}N.ckpt`."""
    files: dict[int, FileName] = {}
    for file in sorted(Path(src_checkpoints_dir).glob("rank_*/*.ckpt")):
        match = re.fullmatch(r"rank_(\d+)", file.parent.name)
        if match and files.setdefault(int(match[1]), file) is not file:
            raise ValueError(f"{file.parent} holds several checkpoints, and must hold one")
    if not files:
        raise ValueError(f"{src_checkpoints_dir} has no folder rank_N with a .ckpt file")
    values, target = _merged(files, _strategy(src_strategy_file)), _strategy(dst_strategy_file)
    for rank in range(_devices(target)):
        path = Path(dst_checkpoints_dir, f"rank_{rank}", f"{ckpt_prefix}{rank}.ckpt")
        _save_for(rank, values, target, path)


convert_checkpoints, convert_checkpoint_by_rank = (
    transform_checkpoints,
    transform_checkpoint_by_rank,
)
rank_list_for_convert = rank_list_for_transform
