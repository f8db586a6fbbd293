"""Draws a report's graph as SVG: a box for each row, in order, and an arc for each value."""

import math
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from sporec_passes.parallel.rows import Row, size_text

_MARGIN, _PITCH, _HEIGHT, _LETTER = 220, 44, 32, 7.3  # pixels
_MOVING, _STILL, _SPLIT, _WHOLE = "#c0392b", "#9aa5b1", "#dcebfa", "#f1f1f1"


def _add(parent: ElementTree.Element, tag: str, text: str | None = None, **attributes: Any) -> Any:
    named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
    element = ElementTree.SubElement(parent, tag, named)
    element.text = text and "".join(c if c.isprintable() else "\ufffd" for c in text)
    return element


def _in_reading_order(rows: Sequence[Row]) -> list[int]:
    """An argument stands just before the first op that reads it."""
    order: dict[int, None] = {}
    for number, row in enumerate(rows):
        if row.source:
            order.update(dict.fromkeys([*(at for at in row.inputs if not rows[at].source), number]))
    return list(order | dict.fromkeys(range(len(rows))))


def svg(title: str, rows: Sequence[Row]) -> str:
    title += " (red arcs move bytes, and blue boxes are split)"
    tops = {number: (1 + at) * _PITCH for at, number in enumerate(_in_reading_order(rows))}
    labels = [
        (
            f"{row.name}  {row.strategy_text}",
            f"moves {size_text(row.bytes_moved)}, keeps {size_text(row.memory)}  {row.source}",
        )
        for row in rows
    ]
    width = round(max((len(line) for pair in labels for line in pair), default=0) * _LETTER) + 16
    size = {
        "width": str(max(_MARGIN + width, round(len(title) * _LETTER)) + 20),
        "height": str((len(rows) + 1) * _PITCH),
    }
    style = "font: 12px monospace; background: white"
    root = ElementTree.Element("svg", size, xmlns="http://www.w3.org/2000/svg", style=style)
    _add(root, "text", title, x=10, y=24)
    for number, top in tops.items():
        row = rows[number]
        for source, moved in row.inputs.items():
            start, end = tops[source] + _HEIGHT * 3 // 4, top + _HEIGHT // 4
            bulge = _MARGIN - min(round(4 * math.sqrt(abs(end - start))), _MARGIN)
            path = f"M{_MARGIN} {start} C{bulge} {start} {bulge} {end} {_MARGIN} {end}"
            colour, thickness = (_MOVING, 2.5) if moved else (_STILL, 1)
            arc = _add(root, "path", d=path, fill="none", stroke=colour, stroke_width=thickness)
            _add(arc, "title", f"{rows[source].name} to {row.name}: {size_text(moved)}")
        fill = _SPLIT if any(max(slices, default=1) > 1 for slices in row.strategy) else _WHOLE
        _add(root, "rect", x=_MARGIN, y=top, width=width, height=_HEIGHT, rx=4, fill=fill)
        _add(root, "text", labels[number][0], x=_MARGIN + 8, y=top + 13, font_weight="bold")
        _add(root, "text", labels[number][1], x=_MARGIN + 8, y=top + 27)
    return ElementTree.tostring(root, "unicode") + "\n"
