"""MindRecord files, which `dataset.MindDataset` reads too."""

from sporec import _lacking, _paths
from sporec.mindrecord._reading import FileReader
from sporec.mindrecord._writing import FileWriter

__all__ = list(_paths.public_names(globals()))
__getattr__ = _lacking.in_module(__name__)
