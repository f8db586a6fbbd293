"""Checks of an op's values: at once if they are at hand, and else when the graph runs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sporec import _effects
from sporec._flow.branches import choose
from sporec._flow.merging import OPERATOR
from sporec._tape import current_site, known
from sporec.common.tensor import Tensor
from sporec_dialects import ShapeError


def require_at_hand(
    holds: Callable[..., Any], *given: Any, cause: str, error: type[Exception] = ShapeError
) -> bool:
    """Says whether it could check. It leaves a graph fit for export, as one that raises is not."""
    values = [known(x) if isinstance(x, Tensor) else x for x in given]
    if any(x is None for x in values):
        return False
    if not np.all(holds(*values)):
        raise error(cause)
    return True


def is_fraction(x: Any) -> Any:
    return (x >= 0) & (x <= 1)


def require_values(
    holds: Callable[..., Any], *given: Any, cause: str, error: type[Exception] = ShapeError
) -> None:
    """`holds` gives flags, for arrays or for tensors. A ShapeError follows its op's name."""

    def fail() -> None:
        if error is ShapeError:
            _effects.perform("raise", [f"{current_site('an op')} {cause}"], error="ValueError")
        else:
            _effects.perform("raise", [cause], error=error.__name__)

    if not require_at_hand(holds, *given, cause=cause, error=error):
        choose(holds(*given).all(), lambda: None, fail, OPERATOR)
