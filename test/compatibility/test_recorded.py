import zlib

import pytest

from compatibility import judging, lines


@pytest.mark.parametrize("family", lines.families())
def test_cases_agree_with_what_mindspore_gave(family):
    answers, failures = judging.recorded(family), []
    for case in lines.read(family):
        is_sampled = zlib.crc32(case.ours.encode()) % 60 == 0
        faults = judging.faults(case, answers, lambda dtype, is_first, chosen=is_sampled: chosen)
        failures += [f"{case}: {fault}" for fault in faults]
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize(
    "wrong", ["ops.cos(f(3))", "ops.sin(f(3)).half()", "ops.sin(f(3, 1))", "ops.sin(1, 2)"]
)
def test_a_wrong_result_is_noticed(wrong):
    from compatibility.running import outcome

    right, other = (outcome("none", text, "float32", "value") for text in ("ops.sin(f(3))", wrong))
    assert judging.difference(right, right) is None
    assert judging.difference(other, right)
