"""The epochs and steps that the arguments of `Model`'s loops ask for.

The loops cannot be `public` themselves, as every op within would then take their name.
"""

from collections.abc import Sequence
from typing import Any

from sporec._public import public
from sporec.ops._arguments import positive
from sporec.train._data import sink_size_of
from sporec.train._sinking import has_sink


@public("Model")
def plan_of(
    epoch: int, dataset: Any, dataset_sink_mode: bool, sink_size: int, initial_epoch: int
) -> tuple[range, int, bool]:
    """The epochs' numbers, the `batch_num` that callbacks see, and whether that makes an epoch."""
    if not 0 <= initial_epoch < positive(epoch, "epoch"):
        raise ValueError(f"'initial_epoch' must be in [0, {epoch}), got {initial_epoch}")
    size, sink_size = size_of(dataset), sink_size_of(dataset, sink_size)
    epochs = range(initial_epoch + 1, epoch + 1)
    return epochs, sink_size if dataset_sink_mode else size, dataset_sink_mode and has_sink()


def steps_done(dataset: Any) -> int:
    """Of the first epoch, if the dataset resumes within it."""
    step = dataset.get_init_step() if hasattr(dataset, "get_init_step") else 0
    return int(step and step % dataset.get_dataset_size())


def size_of(dataset: Any) -> int:
    if not hasattr(dataset, "create_tuple_iterator"):
        raise TypeError(f"expected a Dataset, got a {type(dataset).__name__}")
    if not (size := dataset.get_dataset_size()):
        raise ValueError("the dataset has no batch")
    return size


@public("Model")
def validated_epochs(
    epoch: int, valid_frequency: int | list[int], valid_dataset_sink_mode: bool
) -> Sequence[int]:
    if isinstance(valid_frequency, Sequence):
        return valid_frequency
    return range(0, epoch + 1, positive(valid_frequency, "valid_frequency"))


@public("Model")
def check_sink_mode(dataset_sink_mode: bool) -> None:
    """Only its type matters: the metrics need the results of every step."""
