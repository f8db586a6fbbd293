"""Vocabularies, tokenizers, word vectors, and transforms of strings."""

from sporec import _lacking, _paths
from sporec.dataset.text._characters import *
from sporec.dataset.text._jieba import *
from sporec.dataset.text._sequences import *
from sporec.dataset.text._tokenizers import *
from sporec.dataset.text._vectors import *
from sporec.dataset.text._vocab import *

__all__ = list(_paths.public_names(globals()))
__getattr__ = _lacking.in_module(__name__)
