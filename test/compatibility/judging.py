"""Decides whether sporec's outcomes agree with MindSpore's."""

import gzip
import json

import numpy as np

from compatibility.lines import FOLDER

# Relative to each element, and to the tensor's largest finite one for what cancellation leaves.
_TOLERANCES = {
    "bfloat16": (4e-2, 2e-2),
    "float16": (5e-3, 3e-3),
    "float32": (1e-4, 1e-5),
    "float64": (1e-6, 1e-7),  # MindSpore's attributes are float32
    "float": (1e-6, 0),
}


def questions(case):
    gradient = [(case.theirs, "float32", "gradient")] if case.has_gradient else []
    return [*((case.theirs, dtype, "value") for dtype in case.dtypes), *gradient]


def answered(case, answers):
    """The (dtype, aspect, answer) that sporec is held to."""
    found = [(*q[1:], answers[q]) for q in questions(case) if q in answers]
    return found if case.raises else [one for one in found if one[2].get("result") is not None]


def _mismatch(ours, theirs):
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        return next(filter(None, map(_mismatch, ours, theirs)), None)
    if not (isinstance(ours, dict) and isinstance(theirs, dict)):
        is_same = type(ours) is type(theirs) and ours == theirs
        return None if is_same else f"{str(ours)[:150]} against {str(theirs)[:150]}"
    for key in ("dtype", "shape"):
        if ours[key] != theirs[key]:
            return f"{key} {ours[key]} against {theirs[key]}"
    a, b = ours["data"], theirs["data"]
    if ours["dtype"] in _TOLERANCES:
        relative, overall = _TOLERANCES[ours["dtype"]]
        largest = np.abs(b)[np.isfinite(b)].max(initial=0.1)
        is_close = np.isclose(a, b, relative, overall * largest, equal_nan=True).tolist()
    else:
        is_close = [x == y for x, y in zip(a, b, strict=True)]
    if all(is_close):
        return None
    n = is_close.index(False)
    return f"from element {n}, {a[n : n + 4]} against {b[n : n + 4]}"


def difference(ours, theirs):
    """In words, or None."""
    if "error" in ours or "error" in theirs:
        if ours.get("error") == theirs.get("error"):
            return None
        said = [
            f"{x['error']} ({x['message']})" if "error" in x else "a result" for x in (ours, theirs)
        ]
        return " against ".join(said)
    return _mismatch(ours["result"], theirs["result"])


def faults(case, answers, compiles=lambda dtype, is_first: False):
    """Each way in which the case fails, in words."""
    from compatibility.running import outcome

    held = answered(case, answers)
    first = answers.get(questions(case)[0], {})
    if case.raises and first.get("error") in (None, "NameError", "SyntaxError", "AttributeError"):
        if not case.reason:
            return [f"MindSpore does not refuse it: {first.get('message', 'it gives a result')}"]
    elif not held:
        return [f"MindSpore gives no result: {first.get('error')} ({first.get('message')})"]
    found, has_differed = [], False
    for dtype, aspect, theirs in held:
        for compiled in (False, True)[: 1 + compiles(dtype, dtype == held[0][0])]:
            ours = outcome(case.family, case.ours, dtype, aspect, compiled)
            if words := difference(ours, theirs):
                has_differed = True
                if not case.may_differ(dtype, aspect):
                    found.append(f"{dtype} {aspect}{' compiled' * compiled}: {words}")
    is_whole = all(question in answers for question in questions(case))
    if case.reason and case.ours == case.theirs and is_whole and not has_differed:
        found.append("it is marked as differing, but agrees")
    return found


def _record_of(family):
    return FOLDER.with_name("recorded") / f"{family}.json.gz"


def record(family, cases, answers):
    """Keeps each case's first dtype, its gradient, and one other dtype in turn."""
    kept = {}
    for number, case in enumerate(cases):
        held = answered(case, answers)
        others = [one for one in held if one[0] != held[0][0]]
        chosen = [one for one in held if one not in others]
        for dtype, aspect, answer in chosen + others[number % max(len(others), 1) :][:1]:
            kept[case.theirs, dtype, aspect] = answer | ({"message": ""} if case.raises else {})
    text = json.dumps(list(kept.items()), separators=(",", ":"))
    _record_of(family).write_bytes(gzip.compress(text.encode(), mtime=0))


def recorded(family):
    pairs = json.loads(gzip.decompress(_record_of(family).read_bytes()))
    return {tuple(question): answer for question, answer in pairs}
