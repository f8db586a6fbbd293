"""Tokenizers. `with_offsets` adds where each token starts and ends, in bytes of UTF-8."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sporec._extras import library
from sporec.dataset._checks import at_least, function
from sporec.dataset.text._characters import NormalizeForm, checked_form, folded, normalized
from sporec.dataset.text._strings import compiled, ranked, strings, text_argument
from sporec.dataset.text._vocab import Vocab, ids_of
from sporec_dialects.tensors import Array

__all__ = [
    "BasicTokenizer",
    "BertTokenizer",
    "PythonTokenizer",
    "RegexTokenizer",
    "UnicodeCharTokenizer",
    "UnicodeScriptTokenizer",
    "WhitespaceTokenizer",
    "WordpieceTokenizer",
]

Token = tuple[str, int, int]
Piece = tuple[str, bool]
"""A stretch of the text, and whether it is a token."""

_SPACE = r"(?:(?![\x1c-\x1f])\s)"  # Unicode's white space, which is less than Python's
_SPECIAL = r"\[(?:CLS|SEP|UNK|PAD|MASK)\]"
_IDEOGRAPHS = (
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f"
)
_ALONE = rf"[\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e\p{{P}}{_IDEOGRAPHS}]"


def _located(pieces: Iterable[Piece]) -> Iterator[Token]:
    end = 0
    for text, is_token in pieces:
        start, end = end, end + len(text.encode())
        if is_token and text:
            yield text, start, end


def _columns(tokens: Iterable[Token], with_offsets: bool) -> Array | tuple[Array, ...]:
    """No token at all is given as one empty token."""
    texts, *offsets = zip(*(list(tokens) or [("", 0, 0)]), strict=True)
    return (np.array(texts), *np.array(offsets, np.uint32)) if with_offsets else np.array(texts)


class Tokenizer:
    """A subclass cuts one string into pieces."""

    def __init__(self, with_offsets: bool = False) -> None:
        self.with_offsets = with_offsets

    def __call__(self, text: Any) -> Array | tuple[Array, ...]:
        return _columns(self._tokens(strings(ranked(text, (0,))).item()), self.with_offsets)

    def _tokens(self, text: str) -> Iterable[Token]:
        return _located(self._pieces(text))

    def _pieces(self, text: str) -> Iterable[Piece]:
        raise NotImplementedError


class PythonTokenizer:
    def __init__(self, tokenizer: Callable[[str], Sequence[str]]) -> None:
        self.tokenizer = function(tokenizer, "tokenizer")
        self._users_functions = (tokenizer,)  # so that `map` does not take it as safe for threads

    def __call__(self, text: Any) -> Array:
        array = strings(text)
        tokens = np.array([list(self.tokenizer(line)) for line in array.ravel().tolist()], str)
        return tokens.reshape(*array.shape, tokens.shape[-1])


class WhitespaceTokenizer(Tokenizer):
    def _pieces(self, text: str) -> Iterable[Piece]:
        return zip(re.split(f"({_SPACE}+)", text), itertools.cycle((True, False)))


class UnicodeCharTokenizer(Tokenizer):
    def _pieces(self, text: str) -> Iterable[Piece]:
        return zip(text, itertools.repeat(True))


class UnicodeScriptTokenizer(Tokenizer):
    """Cuts where the script changes, and around white space."""

    def __init__(self, keep_whitespace: bool = False, with_offsets: bool = False) -> None:
        self.keep_whitespace, self.with_offsets = keep_whitespace, with_offsets
        self._script = library("fontTools.unicodedata").script

    def _pieces(self, text: str) -> Iterable[Piece]:
        for at, stretch in enumerate(re.split(f"({_SPACE}+)", text)):
            for _, run in itertools.groupby(stretch, self._script):
                yield "".join(run), self.keep_whitespace or at % 2 == 0


class RegexTokenizer(Tokenizer):
    """Cuts at `delim_pattern`. A delimiter is a token too if it matches `keep_delim_pattern`."""

    def __init__(
        self, delim_pattern: str, keep_delim_pattern: str = "", with_offsets: bool = False
    ) -> None:
        self._delimiter = compiled(text_argument(delim_pattern, "delim_pattern"))
        self._kept = compiled(text_argument(keep_delim_pattern, "keep_delim_pattern"))
        self.with_offsets = with_offsets

    def _pieces(self, text: str) -> Iterable[Piece]:
        end = 0
        for found in self._delimiter.finditer(text):
            yield text[end : found.start()], True
            yield found[0], bool(self._kept.fullmatch(found[0]))
            end = found.end()
        yield text[end:], True


class BasicTokenizer(RegexTokenizer):
    """Normalizes, and cuts at white space and around each punctuation mark and ideograph.

    `lower_case` folds case and drops accents, in place of `normalization_form`.
    """

    def __init__(
        self,
        lower_case: bool = False,
        keep_whitespace: bool = False,
        normalization_form: NormalizeForm = NormalizeForm.NONE,
        preserve_unused_token: bool = True,
        with_offsets: bool = False,
    ) -> None:
        kept = rf"{_SPECIAL}|\[unused\d+\]|{_ALONE}" if preserve_unused_token else _ALONE
        delimiter = rf"{kept}|\s+"
        super().__init__(delimiter, delimiter if keep_whitespace else kept, with_offsets)
        self.lower_case, self.preserve_unused_token = lower_case, preserve_unused_token
        self.normalization_form = checked_form(normalization_form)

    def _pieces(self, text: str) -> Iterable[Piece]:
        if self.lower_case:
            parts = re.split(f"({_SPECIAL})", text) if self.preserve_unused_token else [text]
            parts[::2] = map(folded, parts[::2])
            text = compiled(r"\p{Mn}").sub("", normalized("".join(parts), NormalizeForm.NFD))
        else:
            text = normalized(text, self.normalization_form)
        return super()._pieces(compiled(r"[\p{Cc}\p{Cf}]").sub(" ", text))


class WordpieceTokenizer:
    """Cuts each word into the longest pieces that the vocabulary has, from the left.

    Offsets count from the word's start, unless an earlier tokenizer's offsets are given too.
    """

    def __init__(
        self,
        vocab: Vocab,
        suffix_indicator: str = "##",
        max_bytes_per_token: int = 100,
        unknown_token: str = "[UNK]",
        with_offsets: bool = False,
    ) -> None:
        self._known, self.with_offsets = ids_of(vocab), with_offsets
        self.suffix_indicator = text_argument(suffix_indicator, "suffix_indicator")
        self.max_bytes_per_token = at_least(0, max_bytes_per_token, "max_bytes_per_token")
        self.unknown_token = text_argument(unknown_token, "unknown_token")

    def __call__(self, words: Any, *offsets: Any) -> Array | tuple[Array, ...]:
        texts = strings(ranked(words, (0, 1))).ravel().tolist()
        starts = np.ravel(offsets[0]).tolist() if offsets else [0] * len(texts)
        tokens = itertools.starmap(self._tokens, zip(texts, starts, strict=True))
        return _columns(itertools.chain.from_iterable(tokens), self.with_offsets)

    def _tokens(self, word: str, start: int) -> list[Token]:
        size = len(word.encode())
        unknown = [(self.unknown_token or word, start, start + size)]
        if size > self.max_bytes_per_token:
            return unknown
        tokens: list[Token] = []
        while word:
            mark = self.suffix_indicator if tokens else ""
            heads = (word[:end] for end in range(len(word), 0, -1))
            if not (head := next((head for head in heads if mark + head in self._known), "")):
                return unknown
            tokens.append((mark + head, start, start := start + len(head.encode())))
            word = word[len(head) :]
        return tokens


class BertTokenizer(Tokenizer):
    """A BasicTokenizer, and then a WordpieceTokenizer."""

    def __init__(
        self,
        vocab: Vocab,
        suffix_indicator: str = "##",
        max_bytes_per_token: int = 100,
        unknown_token: str = "[UNK]",
        lower_case: bool = False,
        keep_whitespace: bool = False,
        normalization_form: NormalizeForm = NormalizeForm.NONE,
        preserve_unused_token: bool = True,
        with_offsets: bool = False,
    ) -> None:
        self._words = BasicTokenizer(
            lower_case, keep_whitespace, normalization_form, preserve_unused_token
        )
        self._parts = WordpieceTokenizer(
            vocab, suffix_indicator, max_bytes_per_token, unknown_token
        )
        self.with_offsets = with_offsets

    def _tokens(self, text: str) -> Iterable[Token]:
        for word, start, _ in self._words._tokens(text):
            yield from self._parts._tokens(word, start)
