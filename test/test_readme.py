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
