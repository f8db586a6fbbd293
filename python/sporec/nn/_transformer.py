"""The Transformer, its two stacks and their layers."""

import copy
from collections.abc import Callable
from typing import Any

from sporec._capture import converted
from sporec._tape import public
from sporec.common.dtype import Type, float32
from sporec.common.initializer import initializer
from sporec.common.tensor import Tensor
from sporec.nn._attention import MultiheadAttention
from sporec.nn._containers import CellList
from sporec.nn._dropout import Dropout
from sporec.nn._linear import Dense
from sporec.nn._normalization import LayerNorm
from sporec.nn.cell import Cell
from sporec.ops import functional as F
from sporec.ops._arguments import choice, positive

__all__ = [
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]

_Block = Callable[[Tensor], Tensor]
_Mask = Tensor | None


class _Layer(Cell):
    """A residual block for each of its attentions, and then one that feeds forward."""

    _attentions: tuple[str, ...]

    @public("a Transformer layer")
    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | _Block = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        dtype: Type = float32,
    ) -> None:
        super().__init__()
        for name in self._attentions:
            attention = MultiheadAttention(
                d_model, nhead, dropout, batch_first=batch_first, dtype=dtype
            )
            setattr(self, name, attention)
        self.dense1 = Dense(d_model, dim_feedforward, dtype=dtype)
        self.dropout = Dropout(p=dropout)
        self.dense2 = Dense(dim_feedforward, d_model, dtype=dtype)
        numbers = range(1, len(self._attentions) + 2)
        for number in numbers:
            setattr(
                self, f"norm{number}", LayerNorm((d_model,), epsilon=layer_norm_eps, dtype=dtype)
            )
        for number in numbers:
            setattr(self, f"dropout{number}", Dropout(p=dropout))
        if not callable(activation):
            choice(activation, "activation", ("relu", "gelu"))
        self.activation = getattr(F, activation) if isinstance(activation, str) else activation
        self.d_model, self.nhead, self.dim_feedforward = d_model, nhead, dim_feedforward
        self.batch_first, self.norm_first = batch_first, norm_first

    def _attending(self, name: str, memory: Tensor | None, mask: _Mask, padding: _Mask) -> _Block:
        """With no memory, the sequence attends to itself."""

        def block(x: Tensor) -> Any:
            source = x if memory is None else memory
            return getattr(self, name)(x, source, source, padding, False, mask)[0]

        return block

    def _feed_forward(self, x: Tensor) -> Any:
        return self.dense2(self.dropout(converted(self.activation)(self.dense1(x))))

    def _through(self, x: Tensor, *attentions: _Block) -> Tensor:
        for number, block in enumerate([*attentions, self._feed_forward], 1):
            norm, drop = getattr(self, f"norm{number}"), getattr(self, f"dropout{number}")
            x = x + drop(block(norm(x))) if self.norm_first else norm(x + drop(block(x)))
        return x


class TransformerEncoderLayer(_Layer):
    _attentions = ("self_attn",)

    def construct(
        self, src: Tensor, src_mask: _Mask = None, src_key_padding_mask: _Mask = None
    ) -> Tensor:
        return self._through(
            src, self._attending("self_attn", None, src_mask, src_key_padding_mask)
        )


class TransformerDecoderLayer(_Layer):
    _attentions = ("self_attn", "multihead_attn")

    def construct(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: _Mask = None,
        memory_mask: _Mask = None,
        tgt_key_padding_mask: _Mask = None,
        memory_key_padding_mask: _Mask = None,
    ) -> Tensor:
        return self._through(
            tgt,
            self._attending("self_attn", None, tgt_mask, tgt_key_padding_mask),
            self._attending("multihead_attn", memory, memory_mask, memory_key_padding_mask),
        )


class _Stack(Cell):
    """Copies of a layer, which all get the stack's arguments, and then a normalization."""

    @public("a Transformer stack")
    def __init__(self, layer: Cell, num_layers: int, norm: Cell | None) -> None:
        super().__init__()
        self.num_layers = positive(num_layers, "num_layers")
        self.layers = CellList([copy.deepcopy(layer) for _ in range(num_layers)])
        self.norm = norm

    def _through(self, x: Tensor, *args: Any, **kwargs: Any) -> Any:
        for layer in self.layers:
            x = layer(x, *args, **kwargs)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    def __init__(self, encoder_layer: Cell, num_layers: int, norm: Cell | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def construct(self, src: Tensor, *masks: _Mask, **named_masks: _Mask) -> Any:
        return self._through(src, *masks, **named_masks)


class TransformerDecoder(_Stack):
    def __init__(self, decoder_layer: Cell, num_layers: int, norm: Cell | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def construct(self, tgt: Tensor, memory: Tensor, *masks: _Mask, **named_masks: _Mask) -> Any:
        return self._through(tgt, memory, *masks, **named_masks)


class Transformer(Cell):
    @public("Transformer")
    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | _Block = "relu",
        custom_encoder: Cell | None = None,
        custom_decoder: Cell | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        dtype: Type = float32,
    ) -> None:
        super().__init__()
        settings = dropout, activation, layer_norm_eps, batch_first, norm_first, dtype

        def stack(kind: type[_Stack], layer: type[_Layer], count: int) -> Cell:
            norm = LayerNorm((d_model,), epsilon=layer_norm_eps, dtype=dtype)
            return kind(layer(d_model, nhead, dim_feedforward, *settings), count, norm)

        if custom_encoder is None:
            custom_encoder = stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if custom_decoder is None:
            custom_decoder = stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        for weight in self.get_parameters():
            if weight.ndim > 1:
                weight.set_data(initializer("xavier_uniform", weight.shape, weight.dtype))

    def construct(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: _Mask = None,
        tgt_mask: _Mask = None,
        memory_mask: _Mask = None,
        src_key_padding_mask: _Mask = None,
        tgt_key_padding_mask: _Mask = None,
        memory_key_padding_mask: _Mask = None,
    ) -> Any:
        memory = self.encoder(src, src_mask=src_mask, src_key_padding_mask=src_key_padding_mask)
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
        )
