"""The modules that define ops. Importing one enters its ops in the namespaces."""

from sporec.ops import (
    _activations,
    _arithmetic,
    _control,
    _convolution,
    _creation,
    _cumulative,
    _custom,
    _diagonals,
    _effects,
    _flips,
    _gathers,
    _gradient_hooks,
    _logic,
    _losses,
    _masks,
    _matmul,
    _normalization,
    _padding,
    _pooling,
    _printing,
    _python_values,
    _queries,
    _ranges,
    _reduction_methods,
    _reductions,
    _repeats,
    _scatters,
    _searching,
    _segments,
    _shapes,
    _slices,
    _sorting,
    _transforms,
)

# isort: split
# These read `functional` as they are imported.
from sporec.ops import (
    _array_primitives,
    _indexing_primitives,
    _math_primitives,
    _methods,
    _nn_primitives,
    _reduction_primitives,
    _row_primitives,
)
