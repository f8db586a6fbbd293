import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

MS_RUN = Path(sysconfig.get_path("scripts")) / "ms-run"

# A stand-in keeps these tests to the aliasing. The script's first line puts it in place.
STAND_IN = {
    "__init__.py": "print('importing sporec')\nfrom sporec.shadowed import shadowed",
    "shadowed.py": "def shadowed(): return 'the function'",
    "lazy/__init__.py": "",
    "lazy/deep.py": "print('importing deep')",
    "broken.py": "import an_absent_dependency",
}
USE_STAND_IN = """
import importlib.util, sys
spec = importlib.util.spec_from_file_location("sporec", "stand_in/__init__.py")
sys.modules["sporec"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["sporec"])
"""


@pytest.fixture
def run(tmp_path):
    """Writes files, and runs a command among them where another `mindspore` is installed."""

    def run(files, *arguments, command=MS_RUN):
        stand_in = {f"stand_in/{name}": text for name, text in STAND_IN.items()}
        for name, text in {"installed/mindspore/__init__.py": "", **stand_in, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        process = subprocess.run(
            [command, *arguments],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(tmp_path / "installed")},
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        return process.returncode, process.stdout, process.stderr

    return run


def test_mindspore_is_sporec_only_under_ms_run(run):
    files = {"a.py": "import mindspore; print(mindspore.__name__)"}
    assert run(files, "a.py") == (0, "sporec\n", "")
    assert run(files, "a.py", command=sys.executable) == (0, "mindspore\n", "")


def test_submodules_are_the_same_objects_and_are_imported_once(run):
    script = """
import mindspore.lazy.deep as deep
import sporec.lazy.deep
from mindspore.lazy import deep as again
print(deep is again is sporec.lazy.deep, deep.__name__, deep.__spec__.name)
from mindspore.shadowed import shadowed
print(sporec.shadowed())"""
    assert run({"a.py": USE_STAND_IN + script}, "a.py")[1].splitlines() == [
        "importing sporec",
        "importing deep",
        "True sporec.lazy.deep sporec.lazy.deep",
        "the function",
    ]


def test_a_missing_submodule_is_blamed_on_sporec(run):
    status, _, errors = run({"a.py": "import mindspore.absent"}, "a.py")
    assert status == 1
    assert errors.endswith("No module named 'mindspore.absent': sporec lacks it\n")
    assert errors.count('File "') == 1


def test_a_submodules_own_import_error_is_kept(run):
    errors = run({"a.py": USE_STAND_IN + "import mindspore.broken"}, "a.py")[2]
    assert errors.endswith("No module named 'an_absent_dependency'\n")


def test_children_see_sporec(run):
    script = """
import multiprocessing, subprocess, sys

def report():
    import mindspore
    print(mindspore.__name__, flush=True)

if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        child = multiprocessing.get_context(method).Process(target=report)
        child.start()
        child.join()
    subprocess.run([sys.executable, "-c", "import mindspore; print(mindspore.__name__)"])"""
    assert run({"a.py": script}, "a.py") == (0, "sporec\n" * 4, "")


@pytest.mark.parametrize("target", [["folder/a.py"], ["-m", "folder.a"]])
@pytest.mark.parametrize(("ending", "status"), [("", 0), ("sys.exit(7)", 7), ("1 / 0", 1)])
def test_behaves_like_python(run, target, ending, status):
    files = {"folder/a.py": f"import sys\nprint(__name__, sys.argv, sys.path[0])\n{ending}"}
    arguments = [*target, "--help", "-m", "two words"]
    outcome = run(files, *arguments)
    assert outcome == run(files, *arguments, command=sys.executable)
    assert outcome[0] == status


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py"], "cannot open 'absent.py': No such file or directory"),
        ([], "nothing to run"),
        (["-m"], "nothing to run"),
        (["--fast", "a.py"], "unknown option '--fast'"),
    ],
)
def test_bad_arguments_are_one_line(run, arguments, message):
    status, output, errors = run({}, *arguments)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert errors.startswith(f"ms-run: error: {message}")
