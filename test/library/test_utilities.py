"""The argument checks, logger and process settings that programs borrow."""

import logging
import math

import numpy as np
import pytest

import sporec as ms
from sporec import _checkparam as checks
from sporec import context, log


@pytest.mark.parametrize(
    ("check", "rest", "good", "bad", "mistyped"),
    [
        (checks.check_is_float, (), 1.0, math.inf, 1),
        (checks.check_int, (1, checks.GT), 2, 1, 2.0),
        (checks.check_equal_int, (3,), 3, 4, "3"),
        (checks.check_positive_int, (), 1, 0, True),
        (checks.check_non_negative_float, (), 0.0, math.nan, 0),
        (checks.check_int_range, (0, 2, checks.INC_LEFT), np.int64(0), 2, 1.0),
        (checks.check_float_range, (0.0, math.inf, checks.INC_RIGHT), math.inf, 0.0, 1),
    ],
)
def test_a_check_gives_its_value_or_names_it(check, rest, good, bad, mistyped):
    assert check(good, *rest) is good
    with pytest.raises(ValueError, match="'size' of Net must be"):
        check(bad, *rest, "size", "Net")
    with pytest.raises(TypeError, match="'size' of Net must be"):
        check(mistyped, *rest, arg_name="size", prim_name="Net")


def test_the_general_checks():
    assert checks.check_string("a", ["a", "b"]) == "a"
    assert checks.check_bool(False) is False
    with pytest.raises(KeyError, match=r"'rank' must be <= 2 \(the limit\), got 3"):
        checks.check("rank", 3, "the limit", 2, checks.LE, excp_cls=KeyError)


def test_the_log_names_the_callers_line(caplog, monkeypatch):
    logger = logging.getLogger("sporec.log")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    log.critical("%d left", 3)
    assert [(r.pathname, r.getMessage()) for r in caplog.records] == [(__file__, "3 left")]


def test_the_short_setters_change_the_context(monkeypatch):
    monkeypatch.setattr(context, "_settings", dict(context._settings))
    ms.set_device("CPU")
    ms.set_deterministic(True)
    ms.set_recursion_limit(50)
    assert [ms.get_context(key) for key in ("deterministic", "max_call_depth")] == ["ON", 50]
    with pytest.raises(ValueError, match="device_target='TPU'"):
        ms.set_device("TPU")
    with pytest.raises(ValueError, match="a positive int"):
        ms.set_context(deterministic="OFF", max_call_depth=0)
    assert ms.get_context("deterministic") == "ON"
