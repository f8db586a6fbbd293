"""The ops of the `ms` dialect, by family."""

from sporec_dialects.ops.arithmetic import *
from sporec_dialects.ops.bits import *
from sporec_dialects.ops.branch import *
from sporec_dialects.ops.calls import *
from sporec_dialects.ops.collectives import *
from sporec_dialects.ops.convolution import *
from sporec_dialects.ops.gamma import *
from sporec_dialects.ops.host import *
from sporec_dialects.ops.indexing import *
from sporec_dialects.ops.logic import *
from sporec_dialects.ops.loops import *
from sporec_dialects.ops.markers import *
from sporec_dialects.ops.matmul import *
from sporec_dialects.ops.mixing import *
from sporec_dialects.ops.presence import *
from sporec_dialects.ops.random_bits import *
from sporec_dialects.ops.reductions import *
from sporec_dialects.ops.running import *
from sporec_dialects.ops.scan import *
from sporec_dialects.ops.sorting import *
from sporec_dialects.ops.sources import *
from sporec_dialects.ops.sparse import *
from sporec_dialects.ops.transcendental import *
from sporec_dialects.ops.transforms import *
from sporec_dialects.ops.views import *
from sporec_dialects.ops.windows import *
