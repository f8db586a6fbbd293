"""What a user sees of an uncaught error."""

import subprocess
import sys

SCRIPT = """
import sporec as ms
from sporec import nn, ops

dense = nn.Dense(4, 3)

@ms.jit
def twice(x):
    if x.sum() > 0:
        x = dense(dense(x))
    return x

ms.grad(twice)(ops.ones((2, 4)))
"""


def stderr_of(tmp_path, source, *options):
    script = tmp_path / "model.py"
    script.write_text(source)
    command = [sys.executable, *options, script]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 1
    return run.stderr


def test_an_error_in_the_program_shows_only_its_frames(tmp_path):
    *frames, message = stderr_of(tmp_path, SCRIPT).splitlines()
    places = [line.rpartition("model.py")[2] for line in frames if "File " in line]
    assert places == ['", line 13, in <module>', '", line 10, in twice']
    assert "model.py:10: Dense" in message and "[3, 4]" in message and "[2, 3]" in message
    assert "_jit.py" in stderr_of(tmp_path, SCRIPT, "-X", "dev")


def test_an_error_that_was_not_meant_keeps_every_frame(tmp_path):
    broken = SCRIPT.replace("dense = ", "ms._backends.load = None\ndense = ")
    assert "_jit.py" in stderr_of(tmp_path, broken.replace("ms.grad(twice)", "ms.jit(dense)"))
