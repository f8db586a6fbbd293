"""Your own rewrite rules, written on the compiler's values and `ops`."""

from sporec_dialects import TensorType, Value, ops
from sporec_passes.matching import PatternError
from sporec_passes.patterns import Rule, rule, rules, unregister

__all__ = ["PatternError", "Rule", "TensorType", "Value", "ops", "rule", "rules", "unregister"]
