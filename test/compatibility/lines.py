"""Reads the cases."""

import re
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parent / "cases"
FLOATS = ["float32", "float64", "float16", "bfloat16"]
DTYPES = [*FLOATS[:3], "int32", "int64", "int16", "int8", "uint8", "uint16", "uint32", "uint64"]
DTYPES += ["bool", "bfloat16"]

_CHOICES = re.compile(r"\{([^{}]*\|[^{}]*)\}")
_SWEPT = re.compile(r"(?<![\w.])(?:[xt]\((?![^()]*dtype=)|T\b)")
_REMARK = re.compile(r"no gradient|differs(?: in ([\w ]+))?: (.+)")


@dataclass(frozen=True)
class Case:
    family: str
    line: int
    ours: str
    theirs: str
    raises: bool
    has_gradient: bool
    reason: str | None
    differs_in: tuple[str, ...]  # empty: in anything

    @property
    def dtypes(self):
        return DTYPES if _SWEPT.search(self.ours) and not self.raises else DTYPES[:1]

    def may_differ(self, dtype, aspect):
        """A case that has the right answer beside it is held to that."""
        if not self.reason or self.ours != self.theirs:
            return False
        return not self.differs_in or dtype in self.differs_in or aspect in self.differs_in

    def __str__(self):
        return f"{self.family}.txt:{self.line}: {self.ours}"


def families():
    return sorted(path.stem for path in FOLDER.glob("*.txt"))


def _expanded(text):
    """Equal lists of choices vary together."""
    if not (found := _CHOICES.search(text)):
        return [text]
    variants = [text.replace(found[0], choice) for choice in found[1].split("|")]
    return [line for variant in variants for line in _expanded(variant)]


def read(family):
    cases = []
    for number, line in enumerate((FOLDER / f"{family}.txt").read_text().splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        code, *remarks = (part.strip() for part in line.split("  # "))
        parsed = [_REMARK.fullmatch(remark) for remark in remarks]
        if not all(parsed):
            raise ValueError(f"{family}.txt:{number}: cannot read the remark")
        where, reason = next((found.groups() for found in parsed if found[2]), (None, None))
        raises = code.startswith("raises ")
        for text in _expanded(code.removeprefix("raises ")):
            ours, _, theirs = text.partition(" => ")
            has_gradient = not raises and "no gradient" not in remarks
            differs_in = tuple((where or "").split())
            cases.append(
                Case(family, number, ours, theirs or ours, raises, has_gradient, reason, differs_in)
            )
    return cases
