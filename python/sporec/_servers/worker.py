"""A worker's requests. Its programs make them through the host function "servers"."""

import atexit
import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sporec import _host, _lazy
from sporec._parallel.slices import Deferred, whole_box
from sporec._servers import context
from sporec._servers.messages import Create, Goodbye, Key, Pull, Push, shares
from sporec._terms import Term
from sporec_dialects.tensors import Array
from sporec_runtime._mpi import Post

FUNCTION = "servers"

_pushed = Counter[Key]()  # for each weight, with the state of its optimizer


def _post() -> Post:
    assert context.post
    return context.post


def _shares(height: int) -> list[tuple[int, range]]:
    servers = _post().servers
    return list(zip(servers, shares(height, len(servers)), strict=True))


def create(key: Key, name: str, term: Term) -> None:
    """Data that no one has made yet is made by the servers. A scalar is one row."""
    post, shape = _post(), term.type.shape or (1,)
    make = term.make if isinstance(term, Deferred) else None
    for server, rows in _shares(shape[0]):
        box = (slice(rows.start, rows.stop), *whole_box(shape[1:]))
        data = make or term.data.reshape(shape)[box] if post.rank == post.workers[0] else None
        post.send(server, Create(key, name, str(term.type), data, box))
    post.finish()


def _pull(key: Key, height: int, indices: Array | None) -> Array:
    """Each row travels once. An index outside the table gives zeros."""
    post, parts = _post(), _shares(height)
    distinct, places = np.unique(
        [] if indices is None else indices.clip(-1, height), return_inverse=True
    )
    for server, rows in parts:
        own = distinct[(rows.start <= distinct) & (distinct < rows.stop)] - rows.start
        post.send(server, Pull(key, None if indices is None else own))
    found = [post.receive(server)[1] for server, _ in parts]
    if indices is None:
        return np.concatenate(found)
    below, above = (
        np.zeros((int(end in distinct), *found[0].shape[1:]), found[0].dtype)
        for end in (-1, height)
    )
    return np.asarray(np.concatenate([below, *found, above])[places.reshape(indices.shape)])


def _push(fields: dict[str, Any], height: int, arrays: list[Array]) -> None:
    """The arrays are scalars, then any indices, then a gradient or a new value."""
    values, rule = np.atleast_1d(arrays.pop()), fields["rule"]
    indices = arrays.pop() if rule and {"gradient": "rows"} in rule["operands"] else None
    for server, rows in _shares(height):
        if indices is None:
            own, listed = values[rows.start : rows.stop], None
        else:
            is_own = (rows.start <= indices) & (indices < rows.stop)
            own, listed = values[is_own], indices[is_own].astype(np.int64) - rows.start
        _post().send(server, Push(fields["key"], rule, arrays, own, listed, fields["where"]))
    _post().finish()


def _call(payload: str, arrays: list[Array]) -> Sequence[Array]:
    """The first operand counts the weight's changes, and a push gives the next count."""
    fields, (version, *operands) = json.loads(payload), arrays
    weight, shape = fields["weight"], fields["shape"]
    if version != _pushed[weight]:
        raise RuntimeError(
            f"{fields['name']} is read as it was before an update, but the servers have only its "
            "new value: read it before the optimizer's step"
        )
    height = shape[0] if shape else 1
    if "rule" in fields:
        _push(fields, height, operands)
        _pushed[weight] += 1
        _post().count_push()
        return [np.asarray(version + 1)]
    if operands:
        return [_pull(fields["key"], height, *operands)]
    return [_pull(fields["key"], height, None).reshape(shape)]


def say_goodbye_at_exit() -> None:
    @atexit.register
    def say_goodbye() -> None:
        try:
            _lazy.flush()  # the other workers may be waiting for a step that is still on the tape
        finally:
            for server in _post().servers:
                _post().send(server, Goodbye())
            _post().finish()


_host.FUNCTIONS[FUNCTION] = _call
