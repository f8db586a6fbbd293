"""Checks the model families of examples/train.py.

match             at reduced size, the first steps are those that MindSpore took
train             at reduced size, the loss falls
search            beam search finds what an exhaustive search does
cpu, gpu, ascend  at full size, the training step compiles; no device is needed
"""

import argparse
import json
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).resolve().parent
MS_RUN = Path(sysconfig.get_path("scripts")) / "ms-run"
RECORDED = FOLDER / "recorded.json"
NAMES = """lenet alexnet vgg16 resnet50 resnext50 mobilenetv2 lstm bert transformer mass gcn gat
wide_deep deepfm""".split()
TARGETS = ("cpu", "gpu", "ascend")
PARTS = ("match", "train", "search", *TARGETS)
PAD, END, WORDS, PENALTY = 0, 2, (4, 5, 6), 2.0  # as in `search` of _runs.py


def run(jobs, on_mindspore=False):
    """The result of each PART/FAMILY, from one new process."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "results.json")
        arguments = [FOLDER / "_runs.py", path, *jobs]
        if on_mindspore:
            from compatibility import peer

            done = peer.run(*arguments)
        else:
            done = subprocess.run([MS_RUN, *arguments], capture_output=True, text=True, check=False)
        results = json.loads(path.read_text()) if path.exists() else {}
    ended = {"error": f"exit status {done.returncode}: {done.stderr[-500:]}"}
    return {job: results.get(job, ended) for job in jobs}


def check_match(name, result):
    recorded = json.loads(RECORDED.read_text())[name]
    np.testing.assert_allclose(result["losses"], recorded["losses"], rtol=1e-4)
    # Some weights, such as the bias of attention's keys, have only rounding for a gradient.
    noise = 1e-3 * max(recorded["moves"])
    np.testing.assert_allclose(result["moves"], recorded["moves"], rtol=1e-3, atol=noise)
    error = np.abs(np.divide(result["losses"], recorded["losses"]) - 1).max()
    return f"the losses differ by {error:.0e}"


def check_fall(losses):
    first, last = np.mean(losses[:5]), np.mean(losses[-10:])
    outcome = f"the loss goes from {first:.2f} to {last:.2f}"
    assert last < 0.85 * first, outcome
    return outcome


def ranked(sentences, chances):
    """With their scores, the best first. `chances` has the next word's for each prefix."""

    def score(words):
        total = sum(chances[words[:at]][word] for at, word in enumerate(words))
        return total / ((5 + len(words)) / 6) ** PENALTY

    return sorted(((score(words), words) for words in sentences), reverse=True)


def check_search(result):
    """A beam that is wide enough ranks every sentence. A narrow one prunes that search."""
    length = len(result["targets"][0])
    for source, table in enumerate(result["chances"]):
        rows = zip(result["targets"], table, strict=True)
        chances = {tuple(x[1 : at + 1]): row[at] for x, row in rows for at in range(length)}
        for found, scores in result["beams"]:
            best = [(0.0, ())]
            for _ in range(length):
                done = [x for _, x in best if END in x]
                longer = [(*x, word) for _, x in best if END not in x for word in (END, *WORDS)]
                every = ranked(done + longer, chances)
                best = every[: len(found[source])]
            assert found[source] == [[*x] + [PAD] * (length - len(x)) for _, x in best]
            np.testing.assert_allclose(scores[source], [score for score, _ in best], rtol=1e-4)
        assert len(best) == len(every) == 1 + 3 + 9 + 27, "the last beam must have pruned nothing"
    return f"all {len(every)} sentences are in order"


def outcome(job, result):
    """What was found, in words. A failure is an AssertionError."""
    assert "error" not in result, result["error"]
    part, name = job.split("/")
    if part in TARGETS:
        return "{weights:,} weights, {seconds:.0f} s, {mebibytes:,} MiB".format(**result)
    if part == "search":
        return check_search(result)
    return check_match(name, result) if part == "match" else check_fall(result["losses"])


def record(names):
    done = run([f"match/{name}" for name in names], on_mindspore=True)
    results = dict(zip(names, done.values(), strict=True))
    for name, result in results.items():
        if "error" in result:
            sys.exit(f"MindSpore cannot run {name}: {result['error']}")
    known = (json.loads(RECORDED.read_text()) if RECORDED.exists() else {}) | results
    rounded = json.loads(json.dumps(known), parse_float=lambda x: float(f"{float(x):.8g}"))
    lines = (f'"{name}": {json.dumps(rounded[name])}' for name in NAMES if name in known)
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--families", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--record", action="store_true", help="first take MindSpore's steps anew")
    parser.add_argument("--mindspore", action="store_true", help="run MindSpore in sporec's place")
    options = parser.parse_args()
    if options.mindspore and set(options.parts) & set(TARGETS):
        parser.error("--mindspore needs --parts among match, train and search")
    if options.record:
        record(options.families)
    has_failed = False
    for part in options.parts:
        jobs = [f"{part}/{x}" for x in options.families if part != "search" or x == "transformer"]
        # A full size takes gigabytes, which only the end of its process is sure to free.
        for group in [[x] for x in jobs] if part in TARGETS else [jobs]:
            for job, result in run(group, options.mindspore).items():
                try:
                    print(f"{job}: {outcome(job, result)}", flush=True)
                except AssertionError as error:
                    print(f"{job}: FAILED: {error}", flush=True)
                    has_failed = True
    return has_failed


if __name__ == "__main__":
    sys.path.insert(0, str(FOLDER.parent))
    sys.exit(main())
