"""An MLIR compiler for neural networks, with MindSpore's Python API."""

# The tape and Tensor import each other, which works only from this end.
from sporec import common

# isort: split
from sporec import _lacking, _paths, _tracebacks, amp, context, nn, ops, patterns
from sporec._derivatives import jacfwd, jacrev, jvp, vjp
from sporec._executable import Executable, compile
from sporec._installation import run_check
from sporec._print_file import parse_print
from sporec.amp import (
    DynamicLossScaleManager,
    FixedLossScaleManager,
    LossScaleManager,
    build_train_network,
)
from sporec.common import *
from sporec.common.generator import *
from sporec.common.tensor import tensor
from sporec.context import *
from sporec.ops.primitive import constexpr
from sporec.parallel import *
from sporec.train import *

__version__ = "2.10.0"  # of the MindSpore that it follows, which is what programs ask
__all__ = list({*_paths.public_names(globals()), *common.__all__})
__all__ += ["amp", "common", "context", "nn", "ops", "patterns"]
__getattr__ = _lacking.in_module(__name__)

for _class in (common.Tensor, common.Parameter, nn.Cell, ops.Primitive):
    _lacking.in_class(_class)
_paths.install()
_tracebacks.install()

bool, int, float = common.bool_, common.int32, common.float32  # `*` would hide the builtins
