"""What the manual points to exists: pages, headings, and the files that it names."""

import re

import pytest

from manual.pages import PAGES, ROOT, name_of, tokens_of

ALL_PAGES = [*PAGES, ROOT / "runtime/README.md", *sorted(ROOT.glob("test/*/README.md"))]
FOLDERS = r"\.ci|benchmarks|dialects|docs|examples|passes|python|runtime|test|tools"
PATH = re.compile(rf"(?<![\w/.-])(?:{FOLDERS})/[\w./*-]*(?![\w./*{{-])")


def inline(page):
    return [child for token in tokens_of(page) for child in token.children or ()]


def links(page):
    """The file and the anchor of each relative one."""
    for token in inline(page):
        if token.type == "link_open" and "://" not in token.attrs["href"]:
            path, _, anchor = token.attrs["href"].partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    tokens = tokens_of(page)
    titles = [tokens[at + 1].content for at, x in enumerate(tokens) if x.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", ALL_PAGES, ids=name_of)
def test_links_and_paths_lead_somewhere(page):
    dead = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    kinds = ("fence", "code_block", "code_inline")
    code = [token.content for token in (*tokens_of(page), *inline(page)) if token.type in kinds]
    paths = [path.rstrip("./") for path in PATH.findall("\n".join(code))]
    assert dead + [path for path in paths if not any(ROOT.glob(path))] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_what_is_indented_and_so_never_run_only_installs_or_runs_our_scripts(page):
    blocks = [token.content for token in tokens_of(page) if token.type == "code_block"]
    lines = [line for block in blocks for line in block.replace("\\\n", "").splitlines() if line]
    is_tool = re.compile(r"\b(pip|apt-get|venv|pytest|cibuildwheel|cmake)\b").search
    assert [line for line in lines if not (PATH.search(line) or is_tool(line))] == []


def test_the_contents_list_every_page():
    contents = ROOT / "docs/README.md"
    assert set(PAGES) - {file for file, _ in links(contents)} == {contents}


def test_contributing_leads_to_every_long_check():
    contributing = ROOT / "CONTRIBUTING.md"
    linked = {file for file, _ in links(contributing) if file.suffix == ".md"}
    text = "".join(page.read_text() for page in {contributing, *linked})
    assert [x for x in ROOT.glob("test/*/check_*.py") if name_of(x) not in text] == []
