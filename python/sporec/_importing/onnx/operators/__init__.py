"""The rules, a module for each family."""

from sporec._importing.onnx.operators import (
    control,
    elementwise,
    indexing,
    normalization,
    products,
    quantization,
    recurrent,
    reductions,
    resizing,
    sampling,
    selection,
    sequences,
    shapes,
    sources,
    spectra,
    windows,
)
