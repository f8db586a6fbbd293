"""Text that stands for a traced tensor, so that a formatted string can be printed at run time."""

import re

from sporec._sites import current_site
from sporec._state import state
from sporec._terms import Term

_PLACEHOLDER = re.compile(r"<traced [^<>#]*#(\d+)\.(\d+)>")


def stand_for(term: Term, spec: str) -> str:
    assert term.scope
    term.scope.formatted.append((term, spec))
    text = f"<traced {term.type} #{term.scope.start}.{len(term.scope.formatted) - 1}>"
    state.notes.unprinted[text] = current_site("")
    return text


def split(text: str, scopes: dict[int, list[tuple[Term, str]]]) -> list[str | tuple[Term, str]]:
    """The text as strings, and terms with their format specifications."""
    parts: list[str | tuple[Term, str]] = []
    end = 0
    for match in _PLACEHOLDER.finditer(text):
        formatted, at = scopes.get(int(match[1]), []), int(match[2])
        if at < len(formatted):
            parts += [text[end : match.start()], formatted[at]]
            end = match.end()
            state.notes.unprinted.pop(match[0], None)
    return [*parts, text[end:]]
