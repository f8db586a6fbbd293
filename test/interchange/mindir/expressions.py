"""The expressions of `test/compatibility`, as models. Under real MindSpore, this exports them.

python -m interchange.mindir.expressions FOLDER PATTERN [dynamic]
"""

import hashlib
import os
import re
import sys
from pathlib import Path
from types import ModuleType

from compatibility import judging, lines, running
from compatibility.library import ms

_FAMILIES = """activations arithmetic attention convolution creation diagonals functions indexing
    logic losses mint mint_nn normalization norms order padding pooling products recurrent
    reductions resizing shapes tensor_methods"""


def cases(pattern):
    """Each with MindSpore's answer, by its file's name. Of those with the same names, the first."""
    found, seen = {}, set()
    for family in _FAMILIES.split():
        answers = judging.recorded(family)
        for case in lines.read(family):
            answer = answers.get((case.theirs, "float32", "value"), {}).get("result")
            is_subscript = re.search(r"\)\[", case.ours)
            names = case.ours if is_subscript else frozenset(re.findall(r"[A-Za-z_]\w+", case.ours))
            if answer and not (case.reason or "form(" in case.ours or names in seen):
                seen.add(names)
                if re.search(pattern, str(case)):
                    found[hashlib.sha256(case.ours.encode()).hexdigest()[:12]] = case, answer[0]
    return found


def prepared(case):
    """A function, its arguments and its parameters."""
    return running._prepared(case.family, case.ours, "float32")


class Model(ms.nn.Cell):
    def __init__(self, function, parameters):
        super().__init__(auto_prefix=False)
        self.function, self.weights = function, ms.ParameterTuple(parameters)

    def construct(self, *inputs):
        return self.function(*inputs)


def export(case, path, is_dynamic):
    function, inputs, parameters = prepared(case)
    module = sys.modules[function.__module__] = ModuleType(function.__module__)
    vars(module).update(function.__globals__)  # where MindSpore's parser looks
    if is_dynamic:
        inputs = [ms.Tensor(shape=[None] * x.ndim, dtype=x.dtype) if x.ndim else x for x in inputs]
    ms.export(Model(function, parameters), *inputs, file_name=str(path), file_format="MINDIR")


def export_until_failure(folder, chosen, is_dynamic):
    for name, (case, _) in chosen.items():
        if not (tried := folder / f"{name}.tried").exists():
            tried.touch()
            try:
                export(case, folder / name, is_dynamic)
            except Exception as error:
                tried.write_text(str(error))
                return


if __name__ == "__main__":
    folder, chosen = Path(sys.argv[1]), cases(sys.argv[2])
    # A failure may crash MindSpore, or spoil its later exports.
    while not all((folder / f"{name}.tried").exists() for name in chosen):
        if not os.fork():
            export_until_failure(folder, chosen, "dynamic" in sys.argv[3:])
            os._exit(0)
        os.wait()
