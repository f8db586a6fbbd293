"""The manual's pages, and their blocks of code. CONTRIBUTING.md says how blocks are marked."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


@dataclass
class Block:
    line: int  # of its first line of code
    language: str
    code: str
    why_not_run: str
    output: str | None = None

    @property
    def file(self):
        """The name that its first line gives it, as `# train.py` does."""
        named = re.match(r"(?:#|//) ([\w-]+\.\w+)\n", self.code)
        return named and named[1]


def name_of(page):
    return str(page.relative_to(ROOT))


@functools.cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def blocks_of(page):
    """The fenced ones, each with the `output` that follows it."""
    blocks = []
    for token in tokens_of(page):
        if token.type == "fence" and token.info == "output":
            blocks[-1].output = token.content
        elif token.type == "fence" and token.info != "text":
            language, _, reason = token.info.partition(" not-run: ")
            blocks.append(Block(token.map[0] + 2, language, token.content, reason))
    return blocks
