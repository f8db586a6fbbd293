"""MindRecord files as a source."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sporec._records import Files
from sporec.dataset import _checks, samplers
from sporec.dataset._readers import LabelledDataset
from sporec.dataset._rows import Row, from_file
from sporec.dataset._sources import AnySampler
from sporec.dataset._workers import Workers
from sporec.dataset.samplers import Shuffle
from sporec.mindrecord._columns import Columns
from sporec.mindrecord._reading import Records
from sporec_dialects.tensors import Array

__all__ = ["MindDataset"]


def _cell(value: Any, kind: str) -> Array:
    if kind == "bytes":
        return np.array([value])
    return np.array(value, np.str_ if kind == "string" else kind)


class MindDataset(LabelledDataset):
    """The rows of the listed files, or of all that were written with the one file given.

    `num_padded` copies of `padded_sample` follow them, so that shards are equal without repeats.
    """

    def __init__(
        self,
        dataset_files: Files = (),
        columns_list: Sequence[str] | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        sampler: AnySampler = None,
        padded_sample: Mapping[str, Any] | None = None,
        num_padded: int | None = None,
        num_samples: int | None = None,
        cache: Any = None,
        *,
        dataset_file: Files = (),  # as MindSpore spelt it up to 1.5
    ) -> None:
        if (padded_sample is None) != (num_padded is None):
            raise RuntimeError("padded_sample and num_padded must be given together")
        records = Records(dataset_files or dataset_file)
        schema, names = records.columns.schema, _checks.column_names(records.names(columns_list))
        padded = _checks.at_least(0, num_padded or 0, "num_padded")
        sizes = [*(shard.size for shard in records.shards), padded]
        chosen = samplers._chosen(num_samples, shuffle, sampler, num_shards, shard_id, sizes)
        shards = getattr(sampler, "num_shards", num_shards) or 1
        if padded and sum(sizes) % shards:
            raise RuntimeError(
                f"{shards} shards cannot share {len(records)} + {padded} padded rows"
            )

        def padding(wanted: Sequence[str]) -> dict[str, Any]:
            try:
                return Columns({name: schema[name] for name in wanted}).checked(padded_sample or {})
            except ValueError as error:
                raise ValueError(f"'padded_sample' does not suit the schema: {error}") from None

        filler = {} if padded_sample is None else padding(names)

        def read(index: int) -> Row:
            if index >= len(records):
                return tuple([_cell(filler[name], schema[name]["type"]) for name in names])
            shard, number = records.find(index)
            values = shard.row(number, names)
            cells = [_cell(values[name], schema[name]["type"]) for name in names]
            return from_file(f"{shard.path} (row {number})", tuple(cells))

        @functools.cache
        def labels(name: str) -> Array:
            if name not in records.columns.scalars:
                raise RuntimeError(f"'{name}' is not among the scalars {records.columns.scalars}")
            rows = itertools.chain(
                records.rows([name]), [padding([name])] * padded if padded else ()
            )
            return np.array([row[name] for row in rows])

        super().__init__(names, sum(sizes), read, chosen, labels, Workers(num_parallel_workers))
