"""MASS: a Transformer whose decoder restores a span that its encoder does not see."""

import mindspore as ms
import numpy as np
from mindspore.common.initializer import Normal, initializer

from .transformer import FIRST_WORD, MASK, Transformer


def hide_span(sentence, words, random):
    """Hides half of a sentence. Gives it, the decoder's input and its places, and the span."""
    size = len(sentence) // 2
    places = np.arange(size) + random.randint(len(sentence) - size + 1)
    span, source = sentence[places], sentence.copy()
    kind, others = random.rand(size), random.randint(FIRST_WORD, words, size)
    source[places] = np.select([kind < 0.8, kind < 0.9], [MASK, others], span)
    return source, np.append(MASK, span[:-1]), places, span


class Mass(Transformer):
    """Its places are learned, and the decoder is told those of the span."""

    def __init__(self, words, length, width=1024, heads=16, layers=6):
        super().__init__(words, length, width, heads, layers, "gelu")
        del self.places
        self.places = ms.Parameter(initializer(Normal(1.0), (length, width)), "places")

    def construct(self, source, target, places):
        memory, bias = self.encode(source)
        return self.logits(self.decode(memory, bias, target, places))
