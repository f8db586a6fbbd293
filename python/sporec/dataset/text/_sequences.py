"""Transforms of a sequence of tokens."""

from typing import Any

import numpy as np

from sporec.dataset._checks import at_least, listed
from sporec.dataset.text._strings import ranked, strings, text_argument
from sporec_dialects.tensors import Array

__all__ = ["AddToken", "Ngram", "SlidingWindow", "Truncate", "TruncateSequencePair"]


class AddToken:
    def __init__(self, token: str, begin: bool = True) -> None:
        self.token, self.begin = text_argument(token, "token"), begin

    def __call__(self, tokens: Any) -> Array:
        array = strings(ranked(tokens, (1, 2)))
        added = np.full((*array.shape[:-1], 1), self.token)
        return np.concatenate([added, array] if self.begin else [array, added], -1)


class Ngram:
    """A pad is a token and a count. Too few tokens for a size give one empty string."""

    def __init__(
        self,
        n: int | list[int],
        left_pad: tuple[str, int] = ("", 0),
        right_pad: tuple[str, int] = ("", 0),
        separator: str = " ",
    ) -> None:
        self._sizes = [at_least(1, size, "n") for size in listed(n)]
        self._left, self._right = (
            (text_argument(token, name), at_least(0, count, name))
            for (token, count), name in ((left_pad, "left_pad"), (right_pad, "right_pad"))
        )
        self.separator = text_argument(separator, "separator")

    def __call__(self, tokens: Any) -> Array:
        words, grams = strings(ranked(tokens, (1,))).tolist(), []
        for n in self._sizes:
            left, right = ([pad] * min(count, n - 1) for pad, count in (self._left, self._right))
            padded = [*left, *words, *right]
            starts = range(len(padded) - n + 1)
            grams += [self.separator.join(padded[at : at + n]) for at in starts] or [""]
        return np.array(grams, str)


class SlidingWindow:
    def __init__(self, width: int, axis: int = 0) -> None:
        if axis not in (0, -1):
            raise RuntimeError(f"SlidingWindow takes one axis, so 'axis' is 0 or -1, got {axis}")
        self.width = at_least(1, width, "width")

    def __call__(self, tokens: Any) -> Array:
        if len(array := ranked(tokens, (1,))) < self.width:
            return array[:0]
        return np.lib.stride_tricks.sliding_window_view(array, self.width).copy()


class Truncate:
    def __init__(self, max_seq_len: int) -> None:
        self.max_seq_len = at_least(1, max_seq_len, "max_seq_len")

    def __call__(self, tokens: Any) -> Array:
        return ranked(tokens, (1, 2))[..., : self.max_seq_len]


class TruncateSequencePair:
    """Shortens the longer of two sequences until both fit. Of equal ones, the second loses."""

    def __init__(self, max_length: int) -> None:
        self.max_length = at_least(0, max_length, "max_length")

    def __call__(self, first: Any, second: Any) -> tuple[Array, Array]:
        first, second = ranked(first, (1,)), ranked(second, (1,))
        second = second[: max(self.max_length // 2, self.max_length - len(first))]
        return first[: self.max_length - len(second)], second
