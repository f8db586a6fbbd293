import re
import subprocess
import sys
from pathlib import Path


def test_the_example_trains_saves_and_loads(tmp_path):
    readme = (Path(__file__).parent.parent / "README.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    printed = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)
    assert "ms.matmul" in printed
    assert float(printed.split()[-1]) > 0.9


def test_the_quantization_example_leaves_a_layer_float_and_exports(tmp_path):
    page = (Path(__file__).parent.parent / "docs" / "quantization.md").read_text()
    script = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "stays float, since its weights have no range" in printed
    assert (tmp_path / "net.spx").exists()


def test_the_languages_example_is_one_graph(tmp_path):
    page = (Path(__file__).parent.parent / "docs" / "language.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    *definitions, last = example.splitlines()
    script = tmp_path / "example.py"
    script.write_text("\n".join(["import sporec as ms", *definitions, f"print({last})"]))
    printed = subprocess.check_output([sys.executable, "-W", "error", script], text=True)
    assert abs(float(printed) + 2**-1.5 / 4) < 1e-5  # the second derivative of a square root
