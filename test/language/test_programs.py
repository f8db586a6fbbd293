"""A fixed slice of the generated programs, and that the checker can fail."""

import functools
import signal
import time

import pytest

from language import check_programs, workers
from language.checker import INPUTS, check
from language.generator import FEATURES, Program, generate
from language.shrinking import shrunk
from language.ways import WAYS, ways_for
from sporec import ops
from sporec._state import state
from sporec_dialects import ops as core

SEEDS = [7, 13, 18, 71, 91, 92, 102, 120, 135, 139, 165, 226, 228, 244, 379, 391, 423, 424, 480]
SEEDS += [507, 556, 693, 718, 750, 799, 894, 920, 976]
MODES = ("PyNative", "compiled")
PLAIN = """\
def entry(x, m, n, idx):
    unrelated = m * 2
    if x.sum() > 0.13:
        unrelated += 1
    ops.assign(net.w, ops.tanh(x))
    m[0] = ops.sin(x)
    print(ops.stack([x, x]))
    return grad(lambda u: (u * ops.stop_gradient(u)).sum())(x)
"""


@functools.cache
def report_of(seed):
    return check(generate(seed))


def program_of(source):
    return Program(0, source, frozenset(), "float64", is_cell=False)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_program_means_what_it_does_in_numpy(seed):
    assert report_of(seed).differences == [], generate(seed).source


def features_of(seed):
    program = generate(seed)
    return {*program.features, *ways_for(program)}


def covering(seeds):
    """Few seeds that have all the features of these."""
    usable = (seed for seed in seeds if check(generate(seed), ["PyNative"]).inputs == INPUTS)
    features = {seed: features_of(seed) for seed in usable}
    lacking, chosen = set().union(*features.values()), []
    while lacking:
        chosen.append(max(features, key=lambda seed: len(features[seed] & lacking)))
        lacking -= features[chosen[-1]]
    return sorted(chosen)


def test_the_slice_has_every_feature():
    found = set().union(*map(features_of, SEEDS))
    assert found == FEATURES | WAYS.keys(), f"try the seeds {covering(range(1000))}"


def test_the_slice_is_compiled_and_takes_several_paths():
    reports = list(map(report_of, SEEDS))
    assert all(report.inputs for report in reports)
    assert {way for report in reports for way in report.ways} == WAYS.keys()
    assert not any(report.fallbacks for report in reports)
    assert sum(len(report.discards) for report in reports) <= 0.1 * sum(r.inputs for r in reports)
    assert sum(report.paths > 1 for report in reports) >= 0.5 * len(SEEDS)


def test_a_seed_always_gives_the_same_program():
    ((_, elsewhere),) = workers.results(generate, [7], jobs=1, seconds=60)
    assert elsewhere == generate(7) != generate(8)


def plant(monkeypatch, name, wrong):
    """Makes an op wrong in compiled code only."""
    right = getattr(ops, name)
    monkeypatch.setattr(ops, name, lambda x: wrong(right, x) if state.is_tracing else right(x))


def slightly_off(right, x):
    return right(x) * 1.0001


@pytest.mark.parametrize(
    ("name", "wrong", "part"),
    [
        ("stop_gradient", lambda right, x: x, "result"),
        ("sin", slightly_off, "arguments"),
        ("tanh", slightly_off, "parameters"),
        ("stack", slightly_off, "printed text"),
        ("sin", lambda right, x: right(x)[:2], "ShapeError"),
    ],
)
def test_the_checker_notices_a_planted_fault(monkeypatch, name, wrong, part):
    assert check(program_of(PLAIN), MODES).differences == []
    plant(monkeypatch, name, wrong)
    assert [kind for kind, _ in check(program_of(PLAIN), MODES).differences] == [
        f"compiled: {part}"
    ]


@pytest.mark.parametrize("way", WAYS)
def test_each_way_notices_a_wrong_kernel_unless_it_has_none(monkeypatch, tmp_path, way):
    monkeypatch.setenv("SPOREC_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(core.Floor, "lower", lambda self, x: x)
    # The number keeps this graph apart from those that other tests have compiled.
    source = f"def entry(x, m, n, idx):\n    return ops.floor(m * 1.{len(way)}{ord(way[0])})\n"
    kinds = [kind for kind, _ in check(program_of(source), [way]).differences]
    assert kinds == ([] if way == "PyNative" else [f"{way}: result"])


def test_a_tie_that_a_product_s_rounding_breaks_is_no_difference():
    source = (
        "def entry(x, m, n, idx):\n"
        "    def codes(u):\n"
        "        return ops.FakeQuantPerLayer(4)(u, Tensor([-1.0]), Tensor([0.875]))\n"
        "    w = codes(ops.concat([m * 0.3, m * -0.9, m * 1.7], 1))\n"
        "    return grad(lambda u: ops.amin(codes(u) @ w + 0.0137, (0,), False))(x[:2] * 0.01)\n"
    )
    program = Program(0, source, frozenset(), "float32", is_cell=False)
    floats, integers = (check(program, [way]) for way in ("compiled", "int8"))
    assert floats.inputs and floats.differences == integers.differences == []
    assert len(integers.discards) > len(floats.discards)


def test_a_failing_program_shrinks_to_its_cause(monkeypatch):
    plant(monkeypatch, "tanh", slightly_off)
    smallest = shrunk(program_of(PLAIN), "compiled: parameters", seconds=60).source
    assert "ops.tanh(x)" in smallest
    assert "unrelated" not in smallest


def test_the_checker_notices_a_fallback():
    source = (
        "def entry(x, m, n, idx):\n"
        "    rows = [x]\n"
        "    if n > 1:\n"
        "        rows.append(x * 2)\n"
        "    return sum(rows)\n"
    )
    report = check(program_of(source), MODES)
    assert report.fallbacks
    assert report.differences == []


def test_a_crash_or_a_hang_is_one_task_s_result():
    crashed = dict(workers.results(signal.raise_signal, [signal.SIGKILL, signal.SIGCONT], 1, 60))
    assert crashed == {
        signal.SIGKILL: workers.Died("it crashed with the exit status -9"),
        signal.SIGCONT: None,
    }
    assert dict(workers.results(time.sleep, [60], 1, 0.2)) == {60: workers.Died("it hung")}


def test_the_command_sums_up_and_fails_on_a_difference(capsys):
    assert check_programs.main(["--first", "7", "--count", "1"]) == 0
    assert capsys.readouterr().out.endswith("no difference\n")
    assert check_programs.main(["--first", "7", "--count", "1", "--timeout", "0"]) == 1
    assert generate(7).source in capsys.readouterr().out
