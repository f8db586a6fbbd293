"""`_quant_ops`: where MindSpore keeps the primitives of simulated quantization."""

from sporec.ops import operations as P

__all__ = [name for name in P.__all__ if name.startswith(("FakeQuant", "MinMaxUpdate"))]
globals().update({name: getattr(P, name) for name in __all__})
