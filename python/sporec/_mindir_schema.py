"""The messages of a MindIR file, with the field numbers of MindSpore 2.10. Enums are int32."""

import enum
import functools
from typing import Any

import numpy as np

from sporec_dialects.tensors import BF16, DType
from sporec_runtime._messages import message_classes

_SCHEMA = {
    "ModelProto": """1 ir_version string, 2 producer_name string, 3 producer_version string,
        5 model_version string, 7 graph GraphProto, 8 functions *GraphProto,
        9 preprocessor bytes, 10 little_endian bool, 11 parallel bytes,
        12 primitives *PrimitiveProto, 13 mind_ir_version int64""",
    "GraphProto": """1 node *NodeProto, 2 name string, 3 parameter *TensorProto,
        5 input *ValueInfoProto, 6 output *ValueInfoProto, 7 bprop_hash string,
        8 attribute *AttributeProto, 9 bprop_filepath string, 10 map_parameter *bytes""",
    "NodeProto": """1 input *string, 2 output *string, 3 name string, 4 op_type string,
        5 attribute *AttributeProto, 6 doc_string string, 7 domain string,
        8 node_attr *AttributeProto, 9 primal_attr *AttributeProto""",
    "PrimitiveProto": """1 name string, 2 op_type string, 3 attribute *AttributeProto,
        4 instance_name string, 5 prim_type int32""",
    "ValueInfoProto": """1 name string, 2 tensor *TensorProto, 4 denotation string,
        5 attr_info AttributeProto""",
    "AttributeProto": """1 name string, 2 f float, 3 i int64, 4 d double, 5 s bytes,
        6 t TensorProto, 7 g GraphProto, 8 floats *float, 9 doubles *double, 10 ints *int64,
        11 strings *bytes, 12 tensors *TensorProto, 15 ref_attr_name string, 16 type int32,
        17 values *AttributeProto, 18 seq_info SeqInfoProto""",
    "SeqInfoProto": "1 is_dyn_len bool, 2 tuple_elem_item AttributeProto",
    "TensorProto": """1 dims *int64, 2 data_type int32, 7 name string, 9 raw_data bytes,
        12 external_data ExternalDataProto, 13 ref_key string, 16 compression_type int32,
        17 quant_params *bytes""",
    "ExternalDataProto": "1 location string, 2 offset int64, 3 length int64",
}


class Kind(enum.IntEnum):
    """The `type` of an attribute. Up to BFLOAT16, these are a tensor's `data_type` too."""

    UNDEFINED, FLOAT, UINT8, INT8, UINT16, INT16, INT32, INT64, STRING, BOOL = range(10)
    FLOAT16, DOUBLE, UINT32, UINT64, COMPLEX64, COMPLEX128, BFLOAT16 = range(10, 17)
    TENSOR, GRAPH, TENSORS, TUPLE, LIST, DICT, UMONAD, IOMONAD, NONE = range(17, 26)
    PRIMITIVE_CLOSURE, GRAPH_CLOSURE, PARTIAL_CLOSURE, UNION_CLOSURE = range(26, 30)
    CSR_TENSOR, COO_TENSOR, ROW_TENSOR, CLASS_TYPE, NAME_SPACE, SYMBOL = range(30, 36)
    TYPE_NULL, MAP_TENSOR, FUNCTOR, SCALAR, SCALAR_GRAPH_HOLDER = range(36, 41)


PRIMITIVE, PRIMITIVE_FUNCTION = 1, 2  # a `prim_type`; the second takes its attributes as inputs

DATA_TYPES: dict[DType, int] = {
    np.dtype(np.bool_): Kind.BOOL,
    np.dtype(np.int8): Kind.INT8,
    np.dtype(np.int16): Kind.INT16,
    np.dtype(np.int32): Kind.INT32,
    np.dtype(np.int64): Kind.INT64,
    np.dtype(np.uint8): Kind.UINT8,
    np.dtype(np.uint16): Kind.UINT16,
    np.dtype(np.uint32): Kind.UINT32,
    np.dtype(np.uint64): Kind.UINT64,
    np.dtype(np.float16): Kind.FLOAT16,
    np.dtype(BF16): Kind.BFLOAT16,
    np.dtype(np.float32): Kind.FLOAT,
    np.dtype(np.float64): Kind.DOUBLE,
}
"""The `data_type` that is written for each dtype."""

_FLOAT64 = 17  # a second code for doubles
DTYPES = {code: dtype for dtype, code in DATA_TYPES.items()} | {_FLOAT64: np.dtype(np.float64)}


@functools.cache
def _classes() -> dict[str, Any]:
    return message_classes("mind_ir", _SCHEMA, "proto2")


def message_class(name: str = "ModelProto") -> Any:
    """Its constructor takes inner messages as dicts. A file is one `ModelProto`."""
    return _classes()[name]
