"""Effects beyond tensors, in program order: each takes a token from the one before it."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sporec import _host, _lazy, _placeholders
from sporec._scopes import open_scopes
from sporec._state import state
from sporec._terms import Term, record
from sporec.common.tensor import Tensor
from sporec_dialects import ops

TOKEN = Tensor(np.int32(0))
"""Graphs read and write it like a parameter, which threads it through branches and loops."""
TOKEN_NAME = vars(TOKEN)["name"] = "ms.token"  # by which a reader of MLIR tells it from a weight


def perform(function: str, text: Sequence[str | Tensor], **payload: Any) -> None:
    """Calls a host function on text and tensors: at once, or where the trace has come to."""
    scopes = {scope.start: scope.formatted for scope in open_scopes()}
    parts: list[Any] = []
    terms = []
    for item in text:
        pieces = (
            _placeholders.split(item, scopes) if isinstance(item, str) else [(item._read(), "")]
        )
        for piece in pieces:
            if isinstance(piece, str):
                parts += [piece] if piece else []
            else:
                parts.append({"format": piece[1]} if piece[1] else None)
                terms.append(piece[0])
    message = json.dumps({**payload, "parts": parts})
    if state.is_tracing:
        call = ops.HostCall(function, message, (TOKEN._type,))
        TOKEN._write(record(call, [TOKEN._read(), *terms])[0])
    else:
        arrays = [_lazy.value_of(item) for item in text if isinstance(item, Tensor)]
        _host.call(function, message, [TOKEN._term.data, *arrays])


def pass_on(writes: Mapping[Tensor, Term]) -> None:
    """Takes over the writes of a scope that has ended. Outside a trace, its effects happen now."""
    for tensor, term in writes.items():
        if tensor is not TOKEN or state.is_tracing:
            tensor._write(term)
    if TOKEN in writes and not state.is_tracing:
        _lazy.computed(Tensor._of(writes[TOKEN]))
