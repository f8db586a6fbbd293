"""The formats that are fuzzed."""

import operator
from collections.abc import Callable
from typing import NamedTuple

from fuzzing import damage, readers, seeds
from fuzzing.mutations import (
    any_of,
    of_attributes,
    of_bytes,
    of_database,
    of_json,
    of_protobuf,
    of_text,
    of_types,
)
from fuzzing.readers import Refusal
from sporec_runtime.ascend import ranks


class Format(NamedTuple):
    share: int  # of a hundred cases
    seeds: Callable
    mutate: Callable
    read: Callable
    error: type | tuple[type, ...] = ValueError
    # With checksums: whether a damaged file may give this result, where its seed gave that one.
    may_give: Callable | None = None
    file: int = 0  # which of a seed's is mutated


def _nothing(result, original):
    return False


_load, _in_c = readers.model, readers.through_c
_of_plan = any_of(*[damage.of_spx_metadata] * 4, damage.of_spx_bytes)
_of_message = any_of(of_protobuf, of_protobuf, of_bytes)
_of_rows = any_of(damage.of_mindrecord_header, damage.of_mindrecord_row, of_bytes)
_of_tasks = any_of(damage.of_task_list, damage.of_task_list, _of_plan)
_of_module = any_of(*[of_text, of_types, of_attributes] * 4, of_bytes)
_of_index = any_of(of_database, of_bytes)

FORMATS = {
    "spx": Format(6, seeds.models, of_bytes, _load, may_give=_nothing),
    "spx-c": Format(5, seeds.models, of_bytes, _in_c, Refusal, _nothing),
    "plan": Format(8, seeds.cpu_models, _of_plan, _load),
    "plan-c": Format(8, seeds.models, _of_plan, _in_c, Refusal),
    "plan-gpu": Format(6, seeds.gpu_models, _of_plan, _load),
    "plan-ascend": Format(6, seeds.ascend_models, _of_tasks, _load),
    "elf": Format(8, seeds.cpu_models, damage.of_kernel, _load),
    "elf-c": Format(6, seeds.cpu_models, damage.of_kernel, _in_c, Refusal),
    "ckpt": Format(7, seeds.checkpoints, _of_message, readers.checkpoint),
    "ckpt-crc": Format(
        5, seeds.checkpoints_with_checksums, of_bytes, readers.checkpoint, may_give=_nothing
    ),
    "mindir": Format(8, seeds.mindirs, _of_message, readers.mindir),
    "mindrecord": Format(
        4, seeds.mindrecords, _of_rows, readers.mindrecords, (RuntimeError, ValueError)
    ),
    "mindrecord-db": Format(
        2, seeds.mindrecords, _of_index, readers.mindrecords, RuntimeError, file=1
    ),
    # Nothing in the format shows that whole records are lost at the end.
    "tfrecord": Format(2, seeds.tfrecords, of_bytes, readers.tfrecords, RuntimeError, operator.le),
    "tfrecord-packed": Format(
        2, seeds.packed_tfrecords, of_bytes, readers.tfrecords, RuntimeError, operator.eq
    ),
    "tfrecord-example": Format(
        2, seeds.tfrecords, damage.of_tfrecord, readers.tfrecords, RuntimeError
    ),
    "rank-table": Format(4, seeds.rank_tables, any_of(of_json, of_json, of_bytes), ranks.read),
    "strategy": Format(4, seeds.strategies, _of_message, readers.strategy),
    "options": Format(2, seeds.commands, damage.of_arguments, readers.command, Refusal, file=1),
    "mlir": Format(5, seeds.modules, _of_module, readers.command, Refusal),
}


def table():
    return FORMATS
