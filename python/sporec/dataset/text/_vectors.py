"""Pretrained word vectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from sporec.dataset._checks import at_least
from sporec.dataset._files import lines_of
from sporec.dataset.text._strings import strings
from sporec_dialects.tensors import Array

__all__ = ["CharNGram", "FastText", "GloVe", "ToVectors", "Vectors"]


class Vectors:
    def __init__(self, table: dict[str, Array]) -> None:
        self._table, self._width = table, len(next(iter(table.values())))

    @classmethod
    def from_file(cls, file_path: str | Path, max_vectors: int | None = None) -> Self:
        """A token and its numbers on each line, perhaps after a line with the table's two sizes."""
        most, width = at_least(0, max_vectors or 0, "max_vectors"), 0
        table: dict[str, Array] = {}
        for line in filter(str.strip, lines_of(Path(file_path))):
            # Once the width is known, a token may hold spaces, as some of GloVe's do.
            token, *numbers = line.rstrip().rsplit(" ", width or -1)
            if not width and len(numbers) == 1:
                continue
            width = width or len(numbers) or 1
            is_too_long = " " in token and token[-1].isdigit()  # its "token" ends in a number
            try:
                vector = np.array([] if is_too_long else numbers, np.float32).reshape(width)
            except ValueError:
                raise RuntimeError(f"{file_path}: {line!r:.40} needs {width} numbers") from None
            table.setdefault(token, vector)
            if len(table) == most:
                break
        if not table:
            raise RuntimeError(f"{file_path} has no vectors")
        return cls(table)

    def _vector(self, token: str) -> Array | None:
        return self._table.get(token)


class GloVe(Vectors):
    pass


class FastText(Vectors):
    pass


class CharNGram(Vectors):
    """A token's vector is the mean of those of its runs of 2, 3 and 4 characters."""

    def _vector(self, token: str) -> Array | None:
        parts = ["#BEGIN#", *token, "#END#"]
        runs = [parts[at : at + n] for n in (2, 3, 4) for at in range(len(parts) - n + 1)]
        keys = [f"{len(run)}gram-{''.join(run)}" for run in runs]
        found = [self._table[key] for key in keys if key in self._table]
        return np.mean(found, 0) if found else None


class ToVectors:
    """A row for each token, or a bare vector for just one."""

    def __init__(
        self,
        vectors: Vectors,
        unk_init: Sequence[float] | None = None,
        lower_case_backup: bool = False,
    ) -> None:
        if not isinstance(vectors, Vectors):
            raise TypeError(f"'vectors' must be Vectors, got a {type(vectors).__name__}")
        self.vectors, self.lower_case_backup = vectors, lower_case_backup
        self._unknown = np.zeros(vectors._width) if unk_init is None else np.array(unk_init)
        if self._unknown.shape != (vectors._width,):
            raise RuntimeError(f"'unk_init' needs {vectors._width} numbers, got {unk_init!r:.60}")

    def __call__(self, tokens: Any) -> Array:
        rows = np.array([self._row(x) for x in strings(tokens).ravel().tolist()], np.float32)
        return rows[0] if len(rows) == 1 else rows.reshape(-1, self.vectors._width)

    def _row(self, token: str) -> Array:
        if (row := self.vectors._vector(token)) is None and self.lower_case_backup:
            row = self.vectors._vector(token.lower())
        return self._unknown if row is None else row
