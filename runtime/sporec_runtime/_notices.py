"""What a rank tells another that it is about to do: a digest, and some words for an error."""

import hashlib
from collections.abc import Iterable

import numpy as np

NOTICE_BYTES = 512
_DIGEST_BYTES = 16
ENDED = np.zeros(NOTICE_BYTES, np.uint8)
"""The notice of a rank that will run no more programs."""


def notice(plan: Iterable[str], words: str) -> np.ndarray:
    digest = hashlib.sha256("\n".join(plan).encode()).digest()[:_DIGEST_BYTES]
    data = digest + words.encode(errors="replace")
    return np.frombuffer(data[:NOTICE_BYTES].ljust(NOTICE_BYTES, b"\0"), np.uint8)


def _words(notice: np.ndarray) -> str:
    return notice[_DIGEST_BYTES:].tobytes().rstrip(b"\0").decode(errors="replace")


def check_agreement(rank: int, own: np.ndarray, other: int, theirs: np.ndarray) -> None:
    if own[:_DIGEST_BYTES].tobytes() == theirs[:_DIGEST_BYTES].tobytes():
        return
    if not theirs.any():
        raise RuntimeError(f"rank {other} has ended, but rank {rank} needs it for {_words(own)}")
    difference = f"rank {other} has {_words(theirs)}"
    if _words(theirs) == _words(own):
        difference = "they differ in something else, such as a constant"
    raise RuntimeError(
        f"ranks {rank} and {other} compiled different programs, or took different branches: "
        f"rank {rank} has {_words(own)}, and {difference}"
    )
