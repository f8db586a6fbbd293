"""Runs each (row, peer) in its own process and prints Markdown tables. Linux only."""

import argparse
import json
import os
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import spec

HERE = Path(__file__).resolve().parent
HOME = Path(os.environ.get("PEERS_HOME", "~/.cache/ms-peers")).expanduser().absolute()
FP32_PEERS = ["mindspore", "torch", "torch-compile", "jax", "ort"]
PEERS = [*FP32_PEERS, "ort-int8"]  # int8 runs only on request and is never the fastest peer


def commands(row, peer, product):
    """The processes to run in order, the last one timed; none if the pair does not apply."""

    def script(name, *args, venv="peers"):
        return [HOME / venv / "bin" / "python", HERE / f"{name}_workloads.py", row, *args]

    if peer == "product":
        return [[*shlex.split(product), HERE / "ms_workloads.py", row]]
    if peer == "product-int8":
        int8 = [*shlex.split(product), HERE / "int8_workloads.py", row]
        return [int8] if commands(row, "ort-int8", product) else []
    if peer == "mindspore":
        return [script("ms", venv="mindspore")]
    if peer == "jax":
        return [script("jax")]
    if peer == "torch":
        return [script("torch", "eager")]
    if peer == "torch-compile":  # Dynamo traces neither nn.LSTM nor SparseAdam
        return [] if row in ("lstm_train", "sparse_adam") else [script("torch", "compile")]
    if not row.endswith("_infer") or (peer, row) == ("ort-int8", "bert_infer"):
        return []
    actions = ["quantize", "run"] if peer == "ort-int8" else ["run"]
    return [script("torch", "export", "m.onnx")] + [script("ort", a, "m.onnx") for a in actions]


def execute(command, scratch, cwd, timeout):
    """Returns the output of command, or raises RuntimeError. Compiler caches are in scratch."""
    env = dict(
        os.environ,
        OMP_NUM_THREADS=str(spec.THREADS),
        JAX_PLATFORMS="cpu",
        TMPDIR=scratch,
        TORCHINDUCTOR_CACHE_DIR=scratch,
        XDG_CACHE_HOME=scratch,
        SPOREC_CACHE_DIR=f"{scratch}/sporec",
        PYTHONPATH=os.pathsep.join(filter(None, [str(HERE), os.getenv("PYTHONPATH")])),
    )
    with subprocess.Popen(
        command,
        cwd=cwd,
        env=env,
        text=True,
        errors="replace",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(timeout=timeout)[0]
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode:
        print(output[-2000:], file=sys.stderr)
        raise RuntimeError(f"exit status {process.returncode}")
    return output


def measure(steps, timeout, keep_cwd, keep_caches):
    with tempfile.TemporaryDirectory() as scratch:
        try:
            for command in steps + steps[-1:] * keep_caches:
                output = execute(command, scratch, None if keep_cwd else scratch, timeout)
        except subprocess.TimeoutExpired:
            return {"error": f"no result within {timeout:g} s"}
        except (OSError, RuntimeError) as error:
            return {"error": str(error)}
    tagged = dict(
        line.split(" ", 1) for line in output.splitlines() if line.startswith(("RESULT ", "NOTE "))
    )
    if "RESULT" not in tagged:
        return {"error": "printed no result"}
    return dict(json.loads(tagged["RESULT"]), note=tagged.get("NOTE"))


def peak_flops():
    with tempfile.TemporaryDirectory() as scratch:
        program = f"{scratch}/peak"
        subprocess.run(
            ["cc", "-O2", "-march=native", "-fopenmp", HERE / "peak.c", "-o", program], check=True
        )
        return float(subprocess.check_output([program]))


def number(x):
    return f"{x:.0f}" if x >= 100 else f"{x:.1f}" if x >= 10 else f"{x:.2f}"


def table(title, header, lines):
    print(f"{title}\n")
    for cells in [header, ["---"] + ["---:"] * (len(header) - 1), *lines]:
        print("| " + " | ".join(cells) + " |")
    print()


def report(results, columns):
    """results[row][column] is a measurement or {"error": ...}; absent if it does not apply."""

    def cells(row, show):
        found = [results[row].get(c) for c in columns]
        return ["-" if r is None else "failed" if "error" in r else show(r) for r in found]

    peak = peak_flops()
    print(f"Measured float32 peak: {peak / 1e9:.0f} GFLOP/s on two threads.\n")
    has_product, lines, ratios, notes = "product" in columns, [], [], []
    for row, found in results.items():
        medians = {c: r["median_ms"] for c, r in found.items() if "error" not in r}
        best = min((c for c in medians if c in FP32_PEERS), key=medians.get, default=None)
        ceiling = 1e3 * spec.flops(row) / peak
        line = [
            row,
            *cells(
                row,
                lambda r: f"{number(r['median_ms'])} ({number(r['min_ms'])})" + "†" * r["noisy"],
            ),
            best or "-",
        ]
        line += [number(spec.flops(row) / 1e9), number(ceiling)] if ceiling else ["-", "-"]
        line.append(f"{ceiling / medians[best]:.0%}" if ceiling and best else "-")
        if has_product and best and "product" in medians:
            ratios.append(medians["product"] / medians[best])
            line.append(f"{ratios[-1]:.2f}")
        elif has_product:
            line.append("-")
        lines.append(line)
        if {"ort-int8", "product", "product-int8"} <= medians.keys():
            over = [medians["product-int8"] / medians[c] for c in ("ort-int8", "product")]
            notes.append(f"- {row}: int8 takes {over[0]:.2f} of ort-int8, {over[1]:.2f} of float")
        notes += [
            f"- {row}, {c}: {r.get('error') or r['note']}"
            for c, r in found.items()
            if r.get("error") or r.get("note")
        ]
        counts = {c: r["params"] for c, r in found.items() if r.get("params")}
        if len(set(counts.values())) > 1:
            notes.append(f"- {row}: parameter counts differ: {counts}")

    table(
        "Milliseconds per step: median (minimum). † = other processes were using the CPU.",
        ["row", *columns, "fastest peer", "GFLOP", "ceiling ms", "fastest, % of peak"]
        + ["product / fastest"] * has_product,
        lines,
    )
    table(
        "First call in seconds / peak RSS in MiB.",
        ["row", *columns],
        [
            [row, *cells(row, lambda r: f"{r['first_s']:.2f} / {r['rss_mib']:.0f}")]
            for row in results
        ],
    )
    if notes:
        print("\n".join(notes) + "\n")
    if has_product:
        mean = f"{statistics.geometric_mean(ratios):.3f}" if ratios else "none"
        print(
            f"Geometric mean of product time / fastest peer time, over {len(ratios)} of "
            f"{len(results)} rows (lower is better): {mean}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default=",".join(spec.ROWS))
    parser.add_argument("--peers", default=",".join(FP32_PEERS), help="from " + ",".join(PEERS))
    parser.add_argument("--product", help="command prefix that runs ms_workloads.py")
    parser.add_argument("--timeout", type=float, default=400, help="seconds per process")
    parser.add_argument(
        "--keep-caches", action="store_true", help="time a second process, with the first's caches"
    )
    args = parser.parse_args()
    rows, peers = args.rows.split(","), args.peers.split(",")
    if unknown := (set(rows) - set(spec.ROWS)) | (set(peers) - set(PEERS)):
        parser.error(f"unknown row or peer: {', '.join(sorted(unknown))}")

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: spec.THREADS])
    products = ["product", *["product-int8"] * ("ort-int8" in peers)]
    columns = peers + products * bool(args.product)
    results = {row: {} for row in rows}
    for row in rows:
        for column in columns:
            if steps := commands(row, column, args.product):
                results[row][column] = measure(
                    steps, args.timeout, column in products, args.keep_caches
                )
                print(row, column, json.dumps(results[row][column]), file=sys.stderr, flush=True)
    report(results, columns)
    return any("error" in r for found in results.values() for r in found.values())


if __name__ == "__main__":
    sys.exit(main())
