"""Tensors, parameters, dtypes and function transforms."""

import sys

from sporec import _lacking, _paths
from sporec._mutable import mutable
from sporec._recomputing import recompute
from sporec.common import dtype, initializer
from sporec.common.api import *
from sporec.common.dtype import *
from sporec.common.generator import Generator
from sporec.common.jit_config import JitConfig
from sporec.common.parameter import Parameter, ParameterTuple
from sporec.common.row_tensor import IndexedSlices
from sporec.common.seed import *
from sporec.common.sparse_tensor import *
from sporec.common.tensor import Tensor, from_numpy, is_tensor

# The classic API had them here, and they are built on that module.
vars(sys.modules[Tensor.__module__]).update(
    IndexedSlices=IndexedSlices, RowTensor=RowTensor, SparseTensor=SparseTensor
)

__all__ = list({*_paths.public_names(globals()), "_no_grad", "dtype", "initializer"})
__getattr__ = _lacking.in_module(__name__)
