"""Passes emitted AI Core kernels through the vendor's `bishengir-opt`, and counts what it accepts.

It needs `pip install ascendnpu-ir`. It fails if an elementwise kernel is refused.
"""

import argparse
import importlib.util
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Its auto-scheduler would tile a kernel itself. With this option it takes ours as they are tiled.
PIPELINES = ("lower-hfusion", "convert-to-hivm", "optimize-hivm")
OPTIONS = ["--hacc-append-device-spec=target=Ascend910B1"]
OPTIONS += [f"--{name}-pipeline=enable-triton-kernel-compile=true" for name in PIPELINES]
ENTRY = "hacc.entry, hacc.function_kind = #hacc.function_kind<DEVICE>"
# The 910B's cube and vector cores are apart, and its compiler hands tiles over through these.
SHARED = ", ".join(
    f"%{name}: memref<?xi8> {{hacc.arg_type = #hacc.arg_type<{name}>}}"
    for name in ("sync_block_lock", "workspace")
)


def for_vendor(text):
    """Marks the entry, adds its shared buffers, and spells two ops as LLVM 19 did."""
    text = re.sub(r"attributes \{.*?\} \{", f"attributes {{{ENTRY}}} {{", text, count=1)
    text = text.replace("(", f"({SHARED}, ", 1)
    text = re.sub(r"(to_tensor .*) to tensor<.*>", r"\1", text)
    return re.sub(r"to_buffer (%\S+) read_only : tensor<.*> to ", r"to_memref \1 : ", text)


def kind_of(path):
    text = path.read_text()
    if "linalg.matmul" in text:
        return "cube"
    if "linalg.reduce" in text or re.match("Reduce|AtomicSum|OverlapAdd", path.name):
        return "reduction"
    return "TransData" if path.name.startswith("TransData") else "elementwise"


def refusal(tool, path):
    """Why the tool refuses the kernel, or None."""
    text = for_vendor(path.read_text())
    done = subprocess.run([tool, *OPTIONS], input=text, capture_output=True, text=True, check=False)
    if not done.returncode:
        return None
    errors = re.findall(r"error: (.*)", done.stderr)
    return errors[0][:160] if errors else f"it ends with the status {done.returncode}"


def report(tool, name, folder):
    """Returns whether all elementwise kernels were accepted."""
    paths = sorted(Path(folder, "kernels").glob("*.mlir"))
    with ThreadPoolExecutor(2) as pool:
        refusals = list(pool.map(lambda path: refusal(tool, path), paths))
    kinds = list(map(kind_of, paths))
    totals, refused = Counter(kinds), Counter(k for k, r in zip(kinds, refusals, strict=True) if r)
    counts = ", ".join(f"{kind} {n - refused[kind]} of {n}" for kind, n in sorted(totals.items()))
    print(f"{name}: {refusals.count(None)} of {len(paths)} kernels accepted ({counts})")
    for path, cause in zip(paths, refusals, strict=True):
        if cause:
            print(f"  {path.stem}: {cause}")
    return bool(paths) and not refused["elementwise"]


def installed_tool():
    spec = importlib.util.find_spec("ascendnpuir")
    return spec and Path(spec.submodule_search_locations[0], "bin", "bishengir-opt")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", help="of save_tasks (default: ResNet-50 and BERT)")
    parser.add_argument("--tool", default=installed_tool(), help="the path of bishengir-opt")
    options = parser.parse_args()
    if not options.tool:
        parser.error("needs `pip install ascendnpu-ir`, or --tool")
    passed = [report(options.tool, folder, folder) for folder in options.folders]
    if not options.folders:
        import sporec as ms
        from ascend import networks

        for name, step in (("ResNet-50", networks.resnet50_step), ("BERT", networks.bert_step)):
            with tempfile.TemporaryDirectory() as folder:
                ms.compile(*step(), target="ascend").save_tasks(folder)
                passed.append(report(options.tool, name, folder))
    return not all(passed)


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    sys.exit(main())
