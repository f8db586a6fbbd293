"""The checks of arguments that model code borrows from MindSpore. Each gives its value back."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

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
        wanted = words.format(value)
        raise excp_cls(f"{_subject(arg_name, prim_name)} must be {wanted}, got {arg_value!r}")
    return arg_value


def _number_check(kind: type, *fixed: Any) -> Callable[..., Any]:
    """Takes a number, a bound (or two) and a relation unless they are `fixed`, and two names."""

    def checked(value: Any, *args: Any, arg_name: _Name = None, prim_name: _Name = None) -> Any:
        given = [*fixed, *args]
        count = next((n for n, x in enumerate(given) if isinstance(x, str | None)), len(given))
        arg_name, prim_name = (*given[count:], *(arg_name, prim_name)[len(given) - count :])
        check_value_type(arg_name, value, kind, prim_name)
        check(arg_name, value, "", (-math.inf, math.inf), INC_NEITHER, prim_name)
        if not count:
            return value
        *bounds, rel = given[:count]
        return check(arg_name, value, "", bounds if count == 3 else bounds[0], rel, prim_name)

    return checked


check_is_int = check_int = check_int_range = _number_check(int)
check_is_float = check_float = check_float_range = _number_check(float)
check_positive_int, check_positive_float = _number_check(int, 0, GT), _number_check(float, 0, GT)
check_non_negative_int = _number_check(int, 0, GE)
check_non_negative_float = _number_check(float, 0, GE)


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
