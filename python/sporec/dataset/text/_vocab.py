"""Vocabularies."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from sporec.common.dtype import Type, int32
from sporec.dataset._checks import Names, at_least
from sporec.dataset._dataset import Dataset
from sporec.dataset._files import lines_of
from sporec.dataset.text._strings import strings, text_argument
from sporec.dataset.transforms import TypeCast
from sporec_dialects.tensors import Array

__all__ = ["Lookup", "Vocab"]


class Vocab:
    """Numbers tokens. Special tokens are numbered before the others, or after them."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}
        self._tokens: dict[int, str] = {}

    @classmethod
    def from_dict(cls, word_dict: Mapping[str, int]) -> Self:
        vocab = cls()
        vocab._ids = {text_argument(w, "word"): at_least(0, n, "id") for w, n in word_dict.items()}
        vocab._tokens = {number: word for word, number in vocab._ids.items()}
        return vocab

    @classmethod
    def from_list(
        cls,
        word_list: Sequence[str],
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Self:
        special = special_tokens or []
        if isinstance(word_list, str) or isinstance(special, str):
            raise TypeError("a vocabulary needs lists of tokens, got a str")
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
        """One token on each line, up to any character of `delimiter`."""
        count = None if vocab_size in (None, -1) else at_least(1, vocab_size, "vocab_size")
        words = list(itertools.islice(lines_of(Path(file_path)), count))
        for character in delimiter:
            words = [word.partition(character)[0] for word in words]
        try:
            return cls.from_list(words, special_tokens, special_first)
        except ValueError as error:
            raise RuntimeError(f"{file_path}: {error}") from None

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
        least, most = freq_range or (None, None)
        least = at_least(0, least or 0, "freq_range")
        most = np.iinfo(np.int64).max if most is None else at_least(least, most, "freq_range")
        top_k = None if top_k is None else at_least(1, top_k, "top_k")
        counts = Counter[str]()
        for row in (dataset.project(columns) if columns else dataset)._first_epoch():
            for cell in row:
                counts.update(strings(cell).ravel().tolist())
        known = {word for word, n in counts.items() if least <= n <= most}
        words = sorted(known - set(special_tokens or ()), key=lambda word: (-counts[word], word))
        return cls.from_list(words[:top_k], special_tokens, special_first)

    def vocab(self) -> dict[str, int]:
        return dict(self._ids)

    def tokens_to_ids(self, tokens: Any) -> int | list[int]:
        """-1 for an unknown token. A list of one gives a bare id."""
        ids = [self._ids.get(token, -1) for token in strings(tokens).ravel().tolist()]
        return ids[0] if len(ids) == 1 else ids

    def ids_to_tokens(self, ids: Any) -> str | list[str]:
        """An empty string for an unknown id. A list of one gives a bare token."""
        tokens = [self._tokens.get(number, "") for number in np.ravel(ids).tolist()]
        return tokens[0] if len(tokens) == 1 else tokens


def ids_of(vocab: Any) -> dict[str, int]:
    if not isinstance(vocab, Vocab):
        raise TypeError(f"'vocab' must be a Vocab, got a {type(vocab).__name__}")
    return vocab._ids


class Lookup:
    def __init__(
        self, vocab: Vocab, unknown_token: str | None = None, data_type: Type = int32
    ) -> None:
        self.vocab, self.unknown_token, self._cast = vocab, unknown_token, TypeCast(data_type)
        self._ids = ids_of(vocab)
        if unknown_token is not None and unknown_token not in self._ids:
            raise RuntimeError(f"the vocabulary lacks the unknown_token {unknown_token!r}")
        if self._cast(largest := max(vocab._tokens, default=0)).item() != largest:
            raise RuntimeError(f"{data_type} cannot hold the vocabulary's id {largest}")

    def __call__(self, tokens: Any) -> Array:
        words = strings(tokens).ravel().tolist()
        unknown = None if self.unknown_token is None else self._ids[self.unknown_token]
        if None in (ids := [self._ids.get(word, unknown) for word in words]):
            word = words[ids.index(None)]
            raise RuntimeError(f"the vocabulary lacks {word!r:.60}, and there is no unknown_token")
        return self._cast(ids).reshape(np.shape(tokens))
