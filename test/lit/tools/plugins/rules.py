from sporec_dialects import ops
from sporec_passes import patterns


@patterns.rule(lambda x: ops.Log()(ops.Exp()(x)))
def log_of_exp(x):
    """Cancel a logarithm against an exponential"""
    return x


@patterns.rule(lambda x: -x)
def negate_by_product(x):
    return x * -1
