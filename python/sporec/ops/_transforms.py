"""The function transforms, which `ops` has too."""

from sporec._derivatives import jacfwd, jacrev, jvp, vjp
from sporec.common.api import get_grad, grad, value_and_grad, vmap
from sporec.ops._spellings import export

for _transform in (get_grad, grad, jacfwd, jacrev, jvp, value_and_grad, vjp, vmap):
    export()(_transform)
