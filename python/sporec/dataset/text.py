"""Vocabularies, and transforms of strings."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from sporec import _lacking
from sporec.common.dtype import Type, int32
from sporec.dataset._checks import Names
from sporec.dataset._dataset import Dataset
from sporec.dataset._readers import lines_of
from sporec.dataset.transforms import TypeCast
from sporec_dialects.tensors import Array

__all__ = [
    "Lookup",
    "PythonTokenizer",
    "Truncate",
    "UnicodeCharTokenizer",
    "Vocab",
    "WhitespaceTokenizer",
]
__getattr__ = _lacking.in_module(__name__)


class Vocab:
    """Numbers tokens. Special tokens are numbered before the others, or after them."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}
        self._tokens: dict[int, str] = {}

    @classmethod
    def from_dict(cls, word_dict: Mapping[str, int]) -> Self:
        vocab = cls()
        vocab._ids, vocab._tokens = dict(word_dict), {n: word for word, n in word_dict.items()}
        return vocab

    @classmethod
    def from_list(
        cls,
        word_list: Sequence[str],
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Self:
        special = special_tokens or []
        words = [*special, *word_list] if special_first else [*word_list, *special]
        if twice := [word for word, count in Counter(words).items() if count > 1]:
            raise ValueError(f"the vocabulary has {twice[0]!r} more than once")
        return cls.from_dict({word: number for number, word in enumerate(words)})

    @classmethod
    def from_file(
        cls,
        file_path: str | Path,
        delimiter: str = "",
        vocab_size: int | None = None,
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Self:
        """One token on each line, up to `delimiter`."""
        lines = list(lines_of(Path(file_path)))[:vocab_size]
        words = [line.partition(delimiter)[0] if delimiter else line for line in lines]
        return cls.from_list(words, special_tokens, special_first)

    @classmethod
    def from_dataset(
        cls,
        dataset: Dataset,
        columns: Names | None = None,
        freq_range: tuple[int | None, int | None] | None = None,
        top_k: int | None = None,
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Self:
        """The most frequent tokens first, and equally frequent ones in alphabetical order."""
        rows = (dataset.project(columns) if columns else dataset)._first_epoch()
        counts = Counter(word for row in rows for cell in row for word in cell.ravel().tolist())
        least, most = freq_range or (None, None)
        words = [word for word, n in counts.items() if (least or 0) <= n <= (most or n)]
        words = sorted(set(words) - set(special_tokens or ()), key=lambda w: (-counts[w], w))
        return cls.from_list(words[:top_k], special_tokens, special_first)

    def vocab(self) -> dict[str, int]:
        return dict(self._ids)

    def tokens_to_ids(self, tokens: Any) -> int | list[int]:
        """-1 for an unknown token. A list of one gives a bare id."""
        ids = [self._ids.get(token, -1) for token in np.ravel(tokens).tolist()]
        return ids[0] if len(ids) == 1 else ids

    def ids_to_tokens(self, ids: Any) -> str | list[str]:
        """An empty string for an unknown id. A list of one gives a bare token."""
        tokens = [self._tokens.get(number, "") for number in np.ravel(ids).tolist()]
        return tokens[0] if len(tokens) == 1 else tokens


class Lookup:
    def __init__(
        self, vocab: Vocab, unknown_token: str | None = None, data_type: Type = int32
    ) -> None:
        self.vocab, self.unknown_token, self._cast = vocab, unknown_token, TypeCast(data_type)

    def __call__(self, tokens: Any) -> Array:
        known = self.vocab._ids
        try:
            words = np.ravel(tokens).tolist()
            ids = [known[w if w in known else self.unknown_token or w] for w in words]
        except KeyError as error:
            raise RuntimeError(
                f"the vocabulary lacks {error}, and no unknown_token in it"
            ) from None
        return self._cast(ids).reshape(np.shape(tokens))


class Truncate:
    def __init__(self, max_seq_len: int) -> None:
        self.max_seq_len = max_seq_len

    def __call__(self, tokens: Any) -> Array:
        return np.asarray(tokens)[..., : self.max_seq_len]


class PythonTokenizer:
    def __init__(self, tokenizer: Callable[[str], Sequence[str]]) -> None:
        self.tokenizer = tokenizer

    def __call__(self, text: Any) -> Array:
        return np.array(self.tokenizer(np.asarray(text).item()))


class _PatternTokenizer:
    """`with_offsets` adds where each token starts and ends, in bytes of UTF-8."""

    _token: str

    def __init__(self, with_offsets: bool = False) -> None:
        self.with_offsets = with_offsets

    def __call__(self, text: Any) -> Array | tuple[Array, ...]:
        line = np.asarray(text).item()
        spans = [match.span() for match in re.finditer(self._token, line)] or [(0, 0)]
        tokens = np.array([line[start:end] for start, end in spans])
        if not self.with_offsets:
            return tokens
        offsets = np.cumsum([0, *(len(letter.encode()) for letter in line)], dtype=np.uint32)
        return tokens, *offsets[np.transpose(spans)]


class WhitespaceTokenizer(_PatternTokenizer):
    _token = r"\S+"


class UnicodeCharTokenizer(_PatternTokenizer):
    _token = r"(?s)."
