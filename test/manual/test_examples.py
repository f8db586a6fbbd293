"""Runs the examples of each page, in a process and a folder of its own."""

import contextlib
import multiprocessing
import os
import signal
import sysconfig

import pytest

from manual.pages import PAGES, ROOT, blocks_of, name_of
from manual.running import run_page

pytestmark = pytest.mark.cpu_only

WITH_EXAMPLES = [page for page in PAGES if any(not x.why_not_run for x in blocks_of(page))]
# These blocks are changes to the source, which compiler/test_extending.py tries.
WITH_EXAMPLES.remove(ROOT / "docs/architecture.md")

# Each page is forked from a process that has imported sporec, which takes longer than most pages.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["sporec", "sporec.dataset", "pytest"])


def run(page, folder):
    """The exit status, and the log."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    process = PROCESSES.Process(target=run_page, args=(page, folder, os.environ | {"PATH": path}))
    process.start()
    process.join(300)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)  # whatever it has left running, such as a server
    return process.exitcode, (folder / "log").read_text()


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=name_of)
def test_the_examples_run_and_print_what_the_page_shows(page, tmp_path):
    status, log = run(page, tmp_path)
    assert status == 0, log


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```python\nprint(1)\n```\n\n```output\n2\n```", "page.md:2 printed"),
        ("```python\nimport warnings\nwarnings.warn('slow')\n```", "UserWarning: slow"),
        ("```sh\nfalse | cat\necho on\n```", "non-zero exit status"),
        ("```\nls\n```", "cannot run a block"),
    ],
)
def test_a_wrong_example_fails(text, cause, tmp_path):
    (page := tmp_path / "page.md").write_text(text)
    status, log = run(page, tmp_path)
    assert status == 1
    assert cause in log
