"""The generated pages may lack what is new, but may say nothing that has become untrue."""

import pytest

from manual.reference import COMMAND, DOCS, PAGES


@pytest.mark.parametrize("name", PAGES)
def test_each_row_is_what_the_code_says(name):
    rows = [line for line in (DOCS / name).read_text().splitlines() if line.startswith("| `")]
    current = PAGES[name]().splitlines()
    assert len(rows) > 20
    assert [row for row in rows if row not in current] == [], f"run: {COMMAND}"
