"""The checks of arguments that model code borrows from MindSpore. Each gives its value back."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sporec import _lacking

EQ, NE, LT, LE, GT, GE, INC_NEITHER, INC_LEFT, INC_RIGHT, INC_BOTH, IN, NOT_IN = range(1, 13)

_RELATIONS: dict[int, tuple[str, Callable[[Any, Any], Any]]] = {
    EQ: ("= {}", operator.eq),
    NE: ("!= {}", operator.ne),
    LT: ("< {}", operator.lt),
    LE: ("<= {}", operator.le),
    GT: ("> {}", operator.gt),
    GE: (">= {}", operator.ge),
    INC_NEITHER: ("in ({0[0]}, {0[1]})", lambda x, ends: ends[0] < x < ends[1]),
    INC_LEFT: ("in [{0[0]}, {0[1]})", lambda x, ends: ends[0] <= x < ends[1]),
    INC_RIGHT: ("in ({0[0]}, {0[1]}]", lambda x, ends: ends[0] < x <= ends[1]),
    INC_BOTH: ("in [{0[0]}, {0[1]}]", lambda x, ends: ends[0] <= x <= ends[1]),
    IN: ("one of {}", lambda x, values: x in values),
    NOT_IN: ("none of {}", lambda x, values: x not in values),
}
_Name = str | None


def _subject(arg_name: _Name, prim_name: _Name) -> str:
    return f"'{arg_name or 'the value'}'" + (f" of {prim_name}" if prim_name else "")


def check_value_type(
    arg_name: _Name, arg_value: Any, valid_types: Any, prim_name: _Name = None
) -> Any:
    types = tuple(valid_types) if isinstance(valid_types, tuple | list) else (valid_types,)
    if not isinstance(arg_value, types) or (isinstance(arg_value, bool) and bool not in types):
        wanted = " or ".join(kind.__name__ for kind in types)
        raise TypeError(f"{_subject(arg_name, prim_name)} must be {wanted}, got {arg_value!r}")
    return arg_value


def check(
    arg_name: _Name,
    arg_value: Any,
    value_name: str,
    value: Any,
    rel: int = EQ,
    prim_name: _Name = None,
    excp_cls: type[Exception] = ValueError,
) -> Any:
    words, holds = _RELATIONS[rel]
    if not holds(arg_value, value):
        wanted = words.format(value) + (f" ({value_name})" if value_name else "")
        raise excp_cls(f"{_subject(arg_name, prim_name)} must be {wanted}, got {arg_value!r}")
    return arg_value


class _NumberChecks:
    """Those of ints or of floats. Only a range may hold an infinity or a numpy scalar."""

    def __init__(self, kind: type, numpy_kind: type) -> None:
        self._kind, self._numpy_kind = kind, numpy_kind

    def is_one(self, arg_value: Any, arg_name: _Name = None, prim_name: _Name = None) -> Any:
        check_value_type(arg_name, arg_value, self._kind, prim_name)
        return check_number(arg_name, arg_value, (-math.inf, math.inf), INC_NEITHER, prim_name)

    def compared(
        self, arg_value: Any, value: Any, rel: int, arg_name: _Name = None, prim_name: _Name = None
    ) -> Any:
        self.is_one(arg_value, arg_name, prim_name)
        return check_number(arg_name, arg_value, value, rel, prim_name)

    def positive(self, arg_value: Any, arg_name: _Name = None, prim_name: _Name = None) -> Any:
        return self.compared(arg_value, 0, GT, arg_name, prim_name)

    def non_negative(self, arg_value: Any, arg_name: _Name = None, prim_name: _Name = None) -> Any:
        return self.compared(arg_value, 0, GE, arg_name, prim_name)

    def in_range(
        self,
        arg_value: Any,
        lower_limit: Any,
        upper_limit: Any,
        rel: int,
        arg_name: _Name = None,
        prim_name: _Name = None,
    ) -> Any:
        check_value_type(arg_name, arg_value, (self._kind, self._numpy_kind), prim_name)
        return check_number(arg_name, arg_value, (lower_limit, upper_limit), rel, prim_name)


_INTS, _FLOATS = _NumberChecks(int, np.integer), _NumberChecks(float, np.floating)
check_is_int, check_is_float = _INTS.is_one, _FLOATS.is_one
check_int, check_float = _INTS.compared, _FLOATS.compared
check_positive_int, check_positive_float = _INTS.positive, _FLOATS.positive
check_non_negative_int, check_non_negative_float = _INTS.non_negative, _FLOATS.non_negative
check_int_range, check_float_range = _INTS.in_range, _FLOATS.in_range


def check_equal_int(
    arg_value: Any, value: int, arg_name: _Name = None, prim_name: _Name = None
) -> Any:
    return check_int(arg_value, value, EQ, arg_name, prim_name)


def check_number(arg_name: _Name, arg_value: Any, value: Any, rel: int, prim_name: _Name) -> Any:
    return check(arg_name, arg_value, "", value, rel, prim_name)


def check_bool(arg_value: Any, arg_name: _Name = None, prim_name: _Name = None) -> Any:
    return check_value_type(arg_name, arg_value, bool, prim_name)


def check_string(
    arg_value: Any, valid_values: Sequence[str], arg_name: _Name = None, prim_name: _Name = None
) -> Any:
    return check(arg_name, arg_value, "", valid_values, IN, prim_name)


__getattr__ = _lacking.in_module(__name__)
