"""Chinese words, from the two model files of cppjieba. Python's jieba cannot load the HMM's."""

import itertools
import math
import re
import statistics
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from pathlib import Path

from sporec.dataset._checks import at_least
from sporec.dataset._files import lines_of
from sporec.dataset.text._strings import text_argument
from sporec.dataset.text._tokenizers import Piece, Tokenizer

__all__ = ["JiebaMode", "JiebaTokenizer"]

_STATES = _BEGIN, _END, _MIDDLE, _SINGLE = range(4)  # a character's place in its word
_NEVER = -3.14e100  # the files' logarithm of zero
_ASCII_WORD = re.compile(r"([a-zA-Z][a-zA-Z0-9]*|[0-9][0-9.]*|[\0-\x7f])")
_SEPARATOR = re.compile("([ \t\n，。])")


class JiebaMode(IntEnum):
    MIX = 0
    MP = 1
    HMM = 2


def _lines(path: str | Path) -> list[str]:
    if not Path(path).is_file():
        raise ValueError(f"there is no file {path}")
    return [line.strip() for line in lines_of(Path(path)) if line.strip()]


class _Dictionary:
    """Finds the likeliest sequence of known words."""

    def __init__(self, path: str | Path) -> None:
        try:
            counts = [(word, float(n)) for word, n, *_ in (x.split(" ") for x in _lines(path))]
            self._total = sum(count for _, count in counts)
            weights = [(word, math.log(count / self._total)) for word, count in counts]
            self._rarest = min(weight for _, weight in weights)
        except (ValueError, ZeroDivisionError) as error:
            raise ValueError(f"{path} needs lines of a word and its count: {error}") from None
        self._usual = statistics.median_high(weight for _, weight in weights)
        self._weights = dict(weights)
        self._longest = max(map(len, self._weights))

    def add(self, word: str, count: int) -> None:
        self._weights[word] = math.log(count / self._total) if count else self._usual
        self._longest = max(self._longest, len(word))

    def cut(self, text: str) -> Iterator[str]:
        scores, ends = [0.0] * (len(text) + 1), list(range(1, len(text) + 1))
        for start in reversed(range(len(text))):
            scores[start] = scores[start + 1] + self._weights.get(text[start], self._rarest)
            for end in range(start + 2, min(start + self._longest, len(text)) + 1):
                score = scores[end] + self._weights.get(text[start:end], -math.inf)
                if score > scores[start]:
                    scores[start], ends[start] = score, end
        start = 0
        while start < len(text):
            yield text[start : ends[start]]
            start = ends[start]


class _HiddenMarkovModel:
    """Its file has a line of starts, four of transitions and four of emissions, as logarithms."""

    def __init__(self, path: str | Path) -> None:
        lines = [line for line in _lines(path) if not line.startswith("#")]
        try:
            self._starts, *self._moves = ([*map(float, line.split())] for line in lines[:5])
            self._emissions = [
                {key: float(x) for key, x in (item.split(":") for item in line.split(","))}
                for line in lines[5:9]
            ]
            sizes = {len(self._starts), len(self._emissions), *map(len, self._moves)}
            if sizes != {len(_STATES)}:
                raise ValueError("it must have four states")
        except ValueError as error:
            raise ValueError(f"{path} is no hidden Markov model of jieba's: {error}") from None

    def cut(self, text: str) -> Iterator[str]:
        for at, stretch in enumerate(_ASCII_WORD.split(text)):
            if at % 2:
                yield stretch
            elif stretch:
                ends = [n + 1 for n, x in enumerate(self._states(stretch)) if x in (_END, _SINGLE)]
                yield from (stretch[start:end] for start, end in itertools.pairwise([0, *ends]))

    def _states(self, text: str) -> list[int]:
        """Viterbi's algorithm. After a character that the model lacks, a word ends."""
        first, *rest = ([table.get(x, _NEVER) for table in self._emissions] for x in text)
        scores, steps = [self._starts[state] + first[state] for state in _STATES], []
        for emitted in rest:
            best = [(_NEVER, _END)] * len(_STATES)
            for state, before in itertools.product(_STATES, _STATES):
                score = scores[before] + self._moves[before][state] + emitted[state]
                if score > best[state][0]:
                    best[state] = score, before
            scores = [score for score, _ in best]
            steps.append([before for _, before in best])
        states = [_END if scores[_END] >= scores[_SINGLE] else _SINGLE]
        for step in reversed(steps):
            states.append(step[states[-1]])
        return states[::-1]


class JiebaTokenizer(Tokenizer):
    """MP cuts by the dictionary, HMM by the model, and MIX gives the model what MP leaves alone."""

    def __init__(
        self,
        hmm_path: str | Path,
        mp_path: str | Path,
        mode: JiebaMode = JiebaMode.MIX,
        with_offsets: bool = False,
    ) -> None:
        if not isinstance(mode, JiebaMode):
            raise TypeError(f"'mode' must be a JiebaMode, got {mode!r}")
        self.mode, self.with_offsets = mode, with_offsets
        self._model, self._dictionary = _HiddenMarkovModel(hmm_path), _Dictionary(mp_path)

    def add_word(self, word: str, freq: int | None = None) -> None:
        """Without `freq`, it is as frequent as the dictionary's median word."""
        self._dictionary.add(text_argument(word, "word"), at_least(0, freq or 0, "freq"))

    def add_dict(self, user_dict: str | Path | Mapping[str, int]) -> None:
        """Each line of a file is a word, and perhaps its count."""
        if isinstance(user_dict, str | Path):
            found = (re.fullmatch(r"([^\s*]+?)\s*([0-9]*)", line) for line in _lines(user_dict))
            user_dict = {entry[1]: int(entry[2] or 0) for entry in found if entry}
        for word, count in user_dict.items():
            self.add_word(word, count)

    def _pieces(self, text: str) -> Iterable[Piece]:
        cut = (self._mixed, self._dictionary.cut, self._model.cut)[self.mode]
        return ((word, True) for stretch in _SEPARATOR.split(text) for word in cut(stretch))

    def _mixed(self, text: str) -> Iterator[str]:
        for is_alone, run in itertools.groupby(self._dictionary.cut(text), lambda w: len(w) == 1):
            words = list(run)
            yield from self._model.cut("".join(words)) if is_alone else words
