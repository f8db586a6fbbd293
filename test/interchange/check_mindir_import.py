"""Has real MindSpore export models, and compares what they give here with what they gave there.

It needs `bash benchmarks/setup.sh`. The models are `networks`, or the `expressions` of
test/compatibility, or those with `dynamic` sizes. An expression may be refused by name.
"""

import argparse
import re
import shutil
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import sporec as ms
from compatibility import judging, peer, running
from interchange.mindir import expressions, recordings

RECORDED = """lenet_small bert_dynamic lstm mint indexing_dynamic counter branches loop
    jumps halves nested mutable checked skips momentum split corners"""

# MindSpore exports these with another meaning than it gives them when it runs them.
EXPORTED_OTHERWISE = [
    r"mint\.equal\(.*for other in",  # folded, as if the shapes were the same
    r"mint\.cumsum\(i|one_hot\(Tensor\(\[0, 2\], ms.int32\)\)|\.(sort|argmin)\(dim=0",  # the dtype
    r"\)\.argmax\(\)|\)\.(max|min)\(1, True|\)\.std\((dim=1\)|1, keepdim)",  # an older method
    r'written\(f\(3\), "sub_", f\(3\)\)',  # not in place
    r'einsum\("ii"',  # the shape [1]
]


def export(module, *arguments):
    if (worker := peer.run("-m", f"interchange.mindir.{module}", *arguments)).returncode:
        sys.exit(f"MindSpore failed:\n{worker.stderr[-2000:]}")


def network_outcomes(folder, pattern):
    export("networks", folder, pattern)
    for name in sorted(x.stem for x in folder.glob("*.npz") if re.search(pattern, x.stem)):
        error = recordings.error_of(name, folder)
        yield "passed" if error < recordings.TOLERANCE else "wrong", f"{name}: {error:.1e}"


def expression_outcomes(folder, pattern, is_dynamic):
    export("expressions", folder, pattern, "dynamic" * is_dynamic)
    for name, (case, answer) in expressions.cases(pattern).items():
        path = folder / f"{name}.mindir"
        kind, message = outcome(case, answer, path) if path.exists() else ("not exported", "")
        if kind in ("wrong", "crashed") and re.search("|".join(EXPORTED_OTHERWISE), case.ours):
            kind = "exported otherwise"
        yield kind, message and f"{case} ({name}): {message.replace(str(path), '')}"


def outcome(case, answer, path):
    try:
        cell = ms.nn.GraphCell(ms.load(path))
    except ValueError as error:
        return "refused", str(error)
    _, inputs, _ = expressions.prepared(case)
    try:
        result = running.described(cell(*inputs))
    except Exception as error:
        return "crashed", f"{type(error).__name__}: {error}"
    words = judging.difference({"result": result}, {"result": answer})
    return ("wrong", words) if words else ("passed", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", choices=("networks", "expressions", "dynamic"))
    parser.add_argument("-k", default="", help="a pattern of networks' names or of lines")
    parser.add_argument("--folder", type=Path, help="keeps the files, for the next run")
    parser.add_argument("--record", action="store_true", help="saves the networks of `pytest`")
    options, counts = parser.parse_args(), Counter()
    warnings.simplefilter("ignore")  # some shapes depend on data, and so run eagerly
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(options.folder or temporary, options.models).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        if options.models == "networks":
            outcomes = network_outcomes(folder, options.k)
        else:
            outcomes = expression_outcomes(folder, options.k, options.models == "dynamic")
        for kind, message in outcomes:
            counts[kind] += 1
            if message:
                print(kind, message, flush=True)
        for name in RECORDED.split() * options.record:
            weights = folder.glob(f"{name}_variables/*")
            for path in (recordings.model_of(name, folder), folder / f"{name}.npz", *weights):
                (copy := recordings.FOLDER / path.relative_to(folder)).parent.mkdir(exist_ok=True)
                shutil.copyfile(path, copy)
    print(dict(counts))
    return bool(counts["wrong"] or counts["crashed"] or not counts["passed"])


if __name__ == "__main__":
    sys.exit(main())
