"""Where MindSpore 0.6 has quantization."""

from sporec.train.quant.quant import convert_quant_network, export

__all__ = ["convert_quant_network", "export"]
