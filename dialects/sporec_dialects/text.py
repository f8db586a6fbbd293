"""Refuses the text that MLIR's parser or its bindings would end the process over."""

import re

import numpy as np

from sporec_dialects.errors import IRError
from sporec_dialects.mlir import ir

BYTECODE_MAGIC = b"ML\xefR"
_DEEPEST = 1000  # the parser recurses at each bracket
_STRING_OR_COMMENT = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"?|//.*')
_STEPS = bytes(1 if x in b"([{<" else 255 if x in b")]}>" else 0 for x in range(256))
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2})|\\.")
_ODD_ARRAY = re.compile(
    rb"array(?<![\w.]array)\s*<\s*(?!(?:i1|i8|i16|i32|i64|f32|f64)\b)[a-z]\w*\s*[:>]"
)


def check_text(name: str, contents: bytes) -> None:
    """Raises IRError. Call this in a context."""

    def refuse(text: bytes, offset: int, message: str) -> None:
        raise IRError(ir.Location.file(name, 1 + text.count(b"\n", 0, offset), 1), message)

    def dropped(found: re.Match[bytes]) -> bytes:
        if found[0].startswith(b'"') and not _is_utf8(found[0]):
            line = contents[contents.rfind(b"\n", 0, found.start()) + 1 : found.start()]
            if b"llvm.mlir." not in line:  # whose strings are data, which no Python reads
                refuse(contents, found.start(), "a string is not UTF-8")
        return b" "

    if contents.startswith(BYTECODE_MAGIC):
        return
    code = _STRING_OR_COMMENT.sub(dropped, contents)
    if found := re.search(rb"[\x80-\xff]", code):
        refuse(code, found.start(), "it is neither MLIR text nor MLIR bytecode")
    if found := _ODD_ARRAY.search(code):
        refuse(code, found.start(), "an array must be of i1, i8, i16, i32, i64, f32 or f64")
    steps = np.frombuffer(re.sub(rb"->|[<>]=", b"  ", code).translate(_STEPS), np.int8)
    brackets = np.flatnonzero(steps)
    for offset in brackets[steps[brackets].cumsum() > _DEEPEST][:1]:
        refuse(code, offset, f"brackets nest more than {_DEEPEST} deep")


def _is_utf8(string: bytes) -> bool:
    data = _ESCAPE.sub(lambda x: bytes.fromhex((x[1] or b"").decode()), string)
    return data.isascii() or data.decode(errors="ignore").encode() == data
