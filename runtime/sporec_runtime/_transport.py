"""The host function through which a program reaches the other ranks.

A payload is JSON. Its "step" is "rank", "run", or "start" and later "wait" with one "number". Its
other fields are the attributes of the "op". The first operand and result are a token. Where ranks
may take different branches, "is_confirmed" has them compare notices before each collective.
"""

import functools
import json
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from enum import IntEnum
from typing import Any, Protocol

import numpy as np

from sporec_runtime._collectives import OPS, Arrays, Group, Swap, label, members
from sporec_runtime._notices import NOTICE_BYTES, check_agreement, notice


class Channel(IntEnum):
    """Messages keep their order within each."""

    NOTICES = 0
    FOREGROUND = 1
    BACKGROUND = 2


class Link(Protocol):
    rank: int
    size: int
    is_awaited: bool  # the background's work holds the program up

    def swap(
        self, channel: Channel, sends: Mapping[int, np.ndarray], receives: Mapping[int, np.ndarray]
    ) -> None: ...


class Transport:
    def __init__(self, link: Link) -> None:
        self.link = link
        self._sent = dict.fromkeys(Channel, 0)
        self._background = ThreadPoolExecutor(1, "sporec-transport")
        self._started: dict[tuple[str, int], Future[Arrays]] = {}
        self._read = functools.lru_cache(1 << 16)(self._read)  # type: ignore[method-assign]
        self._confirmation = functools.lru_cache(1 << 12)(
            lambda payload: self.notices([payload], stage="collective")
        )

    @property
    def bytes_sent(self) -> int:
        """By this rank, in the collectives of programs."""
        return sum(self._sent.values())

    def _read(self, payload: str) -> tuple[dict[str, Any], list[int], str]:
        """Its fields, its group, and the same text for a start and its wait."""
        fields = json.loads(payload)
        if fields["step"] == "rank":
            return fields, [], ""
        if fields["op"] not in OPS:
            raise ValueError(f"the program asks for the unknown collective {fields['op']!r}")
        ranks = members(fields, self.link.rank, self.link.size)
        return fields, ranks, json.dumps({**fields, "step": "", "where": "", "number": 0})

    def __call__(self, payload: str, arrays: list[np.ndarray]) -> Arrays:
        fields, ranks, key = self._read(payload)
        step, token, operands = fields["step"], arrays[:1], arrays[1:]
        if step == "rank":
            return [np.array(self.link.rank, np.int64)]
        if step != "wait" and fields.get("is_confirmed"):
            self.agree(self._confirmation(payload))
        if step == "run":
            return [*token, *self._counted(Channel.FOREGROUND, fields, ranks, operands)]
        if step == "start":
            future = self._background.submit(
                self._counted, Channel.BACKGROUND, fields, ranks, operands
            )
            self._started[key, fields["number"]] = future
            return token
        self.link.is_awaited = True
        try:
            return [*token, *self._started.pop((key, fields["number"])).result()]
        finally:
            self.link.is_awaited = False

    def _counted(
        self, channel: Channel, fields: Mapping[str, Any], ranks: list[int], operands: Arrays
    ) -> Arrays:
        def swap(sends: Mapping[int, np.ndarray], receives: Mapping[int, np.ndarray]) -> None:
            self._sent[channel] += sum(array.nbytes for array in sends.values())
            self.link.swap(channel, sends, receives)

        return _run(fields, ranks, operands, self.link.rank, swap)

    def notices(
        self, payloads: Iterable[str], identity: str = "", stage: str = "program", about: str = ""
    ) -> dict[int, np.ndarray]:
        """For each rank that a program meets, a digest of what the two do, and some words.

        With an `identity`, every rank must be about to run that same program.
        """
        keys: dict[int, list[str]] = {}
        words: dict[int, str] = {}
        for rank in range(self.link.size) if identity else ():
            keys[rank] = [identity]
        # Each channel has an order of its own.
        for fields, ranks, key in sorted(map(self._read, payloads), key=lambda x: x[0]["step"]):
            for rank in ranks if fields["step"] != "wait" else ():
                keys.setdefault(rank, []).append(key)
                words.setdefault(rank, label(fields))
        keys.pop(self.link.rank, None)

        def text(rank: int) -> str:
            more = len(keys[rank]) - bool(identity) - 1
            return about + words.get(rank, "no collective") + f", then {more} more" * (more > 0)

        return {rank: notice([stage, *own], text(rank)) for rank, own in keys.items()}

    def agree(self, notices: Mapping[int, np.ndarray]) -> None:
        """Comes before each run of a program, so that a mismatch is an error and not a hang."""
        theirs = {rank: np.empty(NOTICE_BYTES, np.uint8) for rank in notices}
        self.link.swap(Channel.NOTICES, notices, theirs)
        for rank, own in notices.items():
            check_agreement(self.link.rank, own, rank, theirs[rank])

    def run_alone(self, op: str, arrays: Arrays, **attributes: Any) -> Arrays:
        """One collective, outside any program. It may overwrite the arrays."""
        tensors = [f"{x.dtype.name}{list(x.shape)}" for x in arrays]
        payload = json.dumps(
            {"step": "run", "op": op, "tensors": tensors, "ranks": [], **attributes}
        )
        self.agree(self._confirmation(payload))
        fields, ranks, _ = self._read(payload)
        return _run(
            fields,
            ranks,
            arrays,
            self.link.rank,
            functools.partial(self.link.swap, Channel.FOREGROUND),
        )


def _run(
    fields: Mapping[str, Any], ranks: list[int], operands: Arrays, rank: int, swap: Swap
) -> Arrays:
    results: Arrays = getattr(Group(ranks, rank, swap), fields["op"])(operands, **fields)
    return results
