"""MindSpore's files of tensors: one protobuf message, whose field 1 repeats an entry.

Entries are written and parsed one by one, as protobuf stops at 2 GB.
"""

import contextlib
import functools
import io
from collections.abc import Iterator
from typing import Any

_TAG = b"\x0a"
_TENSOR = """
message_type {
  name: "Tensor"
  field { number: 1 name: "shape" type: TYPE_INT64 label: LABEL_REPEATED }
  field { number: 2 name: "dtype" type: TYPE_STRING label: LABEL_REQUIRED }
  field { number: 3 name: "data" type: TYPE_BYTES label: LABEL_REQUIRED }
}
"""


@functools.cache
def _entry_class(schema: str) -> Any:
    from google.protobuf import descriptor_pb2, message_factory, text_format

    described = text_format.Parse(schema + _TENSOR, descriptor_pb2.FileDescriptorProto())
    return message_factory.GetMessages([described])["Entry"]


def encoded(schema: str, **fields: Any) -> memoryview:
    """One entry's bytes. `schema` describes the message `Entry`, which may hold a `Tensor`."""
    from google.protobuf import proto

    output = io.BytesIO()
    output.write(_TAG)
    proto.serialize_length_prefixed(_entry_class(schema)(**fields), output)
    return output.getbuffer()


def serialized(schema: str, **fields: Any) -> bytes:
    """A file that is one `Entry`."""
    return bytes(_entry_class(schema)(**fields).SerializeToString())


def parsed(schema: str, data: bytes) -> Any:
    from google.protobuf import message

    with contextlib.suppress(message.DecodeError):
        if (entry := _entry_class(schema).FromString(data)).IsInitialized():
            return entry
    raise ValueError("it is cut short, damaged or of another kind")


def entries(schema: str, file: Any, end: int) -> Iterator[Any]:
    """Those up to the byte `end`. Raises ValueError at one that is not whole."""
    from google.protobuf import message, proto

    while (start := file.tell()) < end:
        try:
            is_entry = file.read(1) == _TAG
            entry = proto.parse_length_prefixed(_entry_class(schema), file) if is_entry else None
        except (message.DecodeError, ValueError, OverflowError):
            entry = None
        if entry is None or not entry.IsInitialized():
            raise ValueError(f"no whole tensor at byte {start}: it is cut short, or damaged")
        yield entry
