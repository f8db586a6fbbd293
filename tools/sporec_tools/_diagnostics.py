"""Diagnostics as plain values, and their check against `expected-error` comments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_EXPECTATION = re.compile(
    r"expected-(?P<severity>error|warning|remark|note)(?P<regex>-re)?"
    r" *(?:@(?P<where>[+-]\d+|above|below))? *\{\{(?P<text>.*)\}\}\s*$"
)


@dataclass(frozen=True)
class Diagnostic:
    file: str
    line: int
    column: int
    severity: str
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}: {self.severity}: {self.message:.1000}"


@dataclass(frozen=True)
class _Expectation:
    line: int
    severity: str
    pattern: str
    unmet: Diagnostic

    def matches(self, diagnostic: Diagnostic) -> bool:
        place = (diagnostic.file, diagnostic.line, diagnostic.severity)
        return place == (self.unmet.file, self.line, self.severity) and bool(
            re.search(self.pattern, diagnostic.message)
        )


def mismatches(file: str, text: str, emitted: list[Diagnostic]) -> list[Diagnostic]:
    """An error for each diagnostic that `text` does not expect, or expects in vain."""
    expectations = list(_expectations(file, text))
    unexpected = [
        Diagnostic(d.file, d.line, d.column, "error", f"unexpected {d.severity}: {d.message}")
        for d in emitted
        if not any(expectation.matches(d) for expectation in expectations)
    ]
    return unexpected + [e.unmet for e in expectations if not any(map(e.matches, emitted))]


def _expectations(file: str, text: str) -> Iterator[_Expectation]:
    found = {
        number: match
        for number, line in enumerate(text.split("\n"), 1)
        if (match := _EXPECTATION.search(line))
    }
    for number, match in found.items():
        severity, where, wanted = match["severity"], match["where"], match["text"]
        if step := {"above": -1, "below": 1}.get(where):
            line = number
            while line in found:  # a stack of comments refers to the line beyond it
                line += step
        else:
            line = number + int(where or 0)
        pattern = _pattern(wanted) if match["regex"] else re.escape(wanted)
        message = f'expected {severity} "{wanted}" was not produced'
        unmet = Diagnostic(file, number, match.start() + 1, "error", message)
        yield _Expectation(line, severity, pattern, unmet)


def _pattern(text: str) -> str:
    """Text is literal, except within double braces."""
    parts = re.split(r"\{\{(.*?)\}\}", text)
    return "".join(f"(?:{part})" if i % 2 else re.escape(part) for i, part in enumerate(parts))
