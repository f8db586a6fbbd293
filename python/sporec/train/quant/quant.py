"""Where MindSpore 0.6 has quantization."""

from sporec.compression.quant import convert_quant_network
from sporec.train._export import export

__all__ = ["convert_quant_network", "export"]
