"""Metrics of language models and translations."""

import functools
import math
import operator
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sporec._public import public
from sporec.nn.metrics._base import Summing
from sporec_dialects.tensors import Array

__all__ = ["BleuScore", "Perplexity"]


class Perplexity(Summing):
    """Of probabilities whose classes lie along the last axis."""

    @public("Perplexity")
    def __init__(self, ignore_label: int | None = None) -> None:
        super().__init__()
        self.ignore_label = ignore_label

    def _measure(self, y_pred: Array, y: Array) -> tuple[Any, ...]:
        rows, labels = y_pred.reshape(-1, y_pred.shape[-1]), y.ravel().astype(np.int64)
        if len(rows) != len(labels):
            raise RuntimeError(f"Perplexity got {len(rows)} predictions and {len(labels)} labels")
        (counted,) = np.nonzero(labels != self.ignore_label)
        chances = rows[counted, labels[counted]].astype(np.float64)
        return -np.log(np.maximum(chances, 1e-10)).sum(), len(counted)

    def eval(self) -> float:
        return math.exp(super().eval())


def _grams(words: Sequence[Any], size: int) -> Counter[tuple[Any, ...]]:
    return Counter(tuple(words[at : at + size]) for at in range(len(words) - size + 1))


class BleuScore(Summing):
    """Of a list of sentences, and for each a list of references. A sentence is a list of words."""

    @public("BleuScore")
    def __init__(self, n_gram: int = 4, smooth: bool = False) -> None:
        if not 1 <= n_gram <= 4:
            raise ValueError(f"'n_gram' must be from 1 to 4, got {n_gram}")
        super().__init__()
        self.n_gram, self.smooth = n_gram, smooth

    def _convert_data(self, data: Any) -> Any:
        return data.tolist() if hasattr(data, "tolist") else data  # sentences differ in length

    def _measure(self, candidates: Any, references: Any) -> tuple[Any, ...]:
        if len(candidates) != len(references):
            raise ValueError(
                f"got {len(candidates)} sentences and references for {len(references)}"
            )
        matched, total, reference_length = np.zeros(self.n_gram), np.zeros(self.n_gram), 0
        for words, others in zip(candidates, references, strict=True):
            reference_length += min(map(len, others), key=lambda size: abs(size - len(words)))
            for at in range(self.n_gram):
                found = _grams(words, at + 1)
                allowed = functools.reduce(operator.or_, (_grams(x, at + 1) for x in others))
                matched[at] += (found & allowed).total()
                total[at] += found.total()
        return matched, total, reference_length

    def eval(self) -> Any:
        matched, total, reference_length = self._sums()
        if not matched.all():
            return np.float64(0)
        precisions = (matched + self.smooth) / (total + self.smooth)
        brevity = min(1 - reference_length / total[0], 0)
        return np.exp(brevity + np.log(precisions).mean())
