"""Transforms of each string in an array."""

import re
import unicodedata
from enum import IntEnum
from typing import Any

import numpy as np

from sporec.common.dtype import Type, _to_numpy
from sporec.dataset.text._strings import compiled, each_string, strings, template, text_argument
from sporec_dialects.tensors import Array

__all__ = [
    "CaseFold",
    "FilterWikipediaXML",
    "NormalizeForm",
    "NormalizeUTF8",
    "RegexReplace",
    "ToNumber",
    "to_bytes",
    "to_str",
]

_DIGITS = "zero one two three four five six seven eight nine".split()


class NormalizeForm(IntEnum):
    NONE = 0
    NFC = 1
    NFKC = 2
    NFD = 3
    NFKD = 4


def checked_form(form: Any) -> NormalizeForm:
    if not isinstance(form, NormalizeForm):
        raise TypeError(f"the form must be a NormalizeForm, got {form!r}")
    return form


def normalized(text: str, form: NormalizeForm) -> str:
    name: Any = form.name
    return unicodedata.normalize(name, text) if form else text


def folded(text: str) -> str:
    """Unicode's NFKC_Casefold."""
    if text.isascii():
        return text.lower()
    text = compiled(r"\p{Default_Ignorable_Code_Point}").sub("", text)
    letters = (unicodedata.normalize("NFKD", letter).casefold() for letter in text)
    return unicodedata.normalize("NFKC", "".join(letters))


class CaseFold:
    def __call__(self, text: Any) -> Array:
        return each_string(folded, text)


class NormalizeUTF8:
    def __init__(self, normalize_form: NormalizeForm = NormalizeForm.NFKC) -> None:
        self.normalize_form = checked_form(normalize_form)

    def __call__(self, text: Any) -> Array:
        return each_string(lambda line: normalized(line, self.normalize_form), text)


class RegexReplace:
    def __init__(self, pattern: str, replace: str, replace_all: bool = True) -> None:
        self._pattern = compiled(text_argument(pattern, "pattern"))
        self._template = template(text_argument(replace, "replace"), self._pattern)
        self._count = 0 if replace_all else 1

    def __call__(self, text: Any) -> Array:
        return each_string(lambda line: self._pattern.sub(self._template, line, self._count), text)


class FilterWikipediaXML:
    """Leaves lower-case English words, with digits spelled out, and nothing of a redirection."""

    def __call__(self, text: Any) -> Array:
        return each_string(self._words, text)

    @staticmethod
    def _words(text: str) -> str:
        if "#redirect" in text or "#REDIRECT" in text:
            return ""
        text = re.sub("<[^>]*>", "", re.sub("<.*>", "", re.sub("&[^;]*;", " ", text)))
        text = re.sub("[0-9]", lambda digit: f" {_DIGITS[int(digit[0])]} ", text)
        return " ".join(re.findall("[a-zA-Z]+", text)).lower()


class ToNumber:
    """For an integer type, a fraction is cut off."""

    def __init__(self, data_type: Type) -> None:
        if not isinstance(data_type, Type) or _to_numpy(data_type).kind not in "iuf":
            raise TypeError(f"'data_type' must be an integer or float type, got {data_type!r}")
        self._dtype = _to_numpy(data_type)

    def __call__(self, text: Any) -> Array:
        array = strings(text)
        numbers = [self._number(item) for item in array.ravel().tolist()]
        return np.array(numbers, self._dtype).reshape(array.shape)

    def _number(self, text: str) -> Any:
        try:
            with np.errstate(over="raise"):
                is_float = self._dtype.kind == "f"
                return self._dtype.type(
                    float(text) if is_float else int(re.sub(r"\.\d*\s*$", "", text))
                )
        except (ValueError, ArithmeticError):
            raise RuntimeError(f"{text!r:.60} is no number that {self._dtype} holds") from None


def to_bytes(array: Array, encoding: str = "utf8") -> Array:
    if not isinstance(array, np.ndarray):
        raise ValueError(f"to_bytes needs a numpy array, got a {type(array).__name__}")
    return np.char.encode(array, encoding)


def to_str(array: Array, encoding: str = "utf8") -> Array:
    """Strings stay as they are, since older scripts expect bytes from every column of text."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"to_str needs a numpy array, got a {type(array).__name__}")
    return array if array.dtype.kind == "U" else np.char.decode(array, encoding)
