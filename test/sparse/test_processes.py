"""Tables across ranks and on parameter servers, under mpiexec."""

import re
from pathlib import Path

import numpy as np
import pytest

import sporec as ms
from parallel.ranks import launch

HERE = Path(__file__).parent


def test_ranks_train_a_table_as_one_process_does():
    assert launch(3, HERE / "on_ranks.py", "ranks").stdout.count("all checks passed") == 3


def test_servers_train_a_table_as_one_process_does(tmp_path, monkeypatch):
    monkeypatch.setenv("MS_SERVER_NUM", "2")
    done = launch(4, HERE / "on_ranks.py", "servers", tmp_path)
    assert done.stdout.count("all checks passed") == 2


@pytest.mark.parametrize(
    ("way", "cause", "has_saved"),
    [
        ("lost server", r"rank 2 \(MS_PSERVER\) died: Killed \(signal 9\)", True),
        ("lost worker", r"rank 1 \(MS_WORKER\) died: Killed \(signal 9\)", True),
        (
            "collective",
            r"worker 0 has changed .* but worker 1 has .* gone on to a collective",
            True,
        ),
        (
            "shapes",
            r"different weights .* of float32\[1[02], 2\], .* of float32\[1[02], 2\]",
            False,
        ),
        ("exception", r"worker 1 of 2 failed:.*KeyError: 'a bad batch'", True),
        ("fewer steps", r"worker 0 has changed .* but worker 1 has ended", True),
        ("own values", r"failing.py:\d+: workers 0 and 1 change embedding_table differently", True),
        ("Lamb", r"cannot have the servers run Lamb on embedding_table", False),
        ("count", r"needs 1 server\(s\) and 3 worker\(s\), but the launch has 1 .* and 2", False),
        ("init first", r"must come before communication.init", False),
    ],
)
def test_a_failure_ends_the_job_with_its_cause(way, cause, has_saved, tmp_path, monkeypatch):
    monkeypatch.setenv("MS_SERVER_NUM", "1")
    done = launch(3, HERE / "failing.py", way, path := tmp_path / "last.ckpt", check=False)
    assert done.returncode
    assert re.search(cause, done.stdout + done.stderr, re.DOTALL), done.stderr
    assert "went on" not in done.stdout
    if has_saved:
        table = ms.load_checkpoint(str(path))["embedding_table"].asnumpy()
        np.testing.assert_allclose(table[:3, 0], [1, 0.5, 1], rtol=1e-5)


def test_a_weight_needs_servers_to_move_to():
    with pytest.raises(RuntimeError, match=r"needs a call of set_ps_context\(enable_ps=True\)"):
        ms.nn.Dense(1, 1).set_param_ps()
