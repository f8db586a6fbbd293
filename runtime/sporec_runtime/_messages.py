"""Protobuf message classes, from a table of their fields."""

from collections.abc import Mapping
from typing import Any


def message_classes(
    package: str, schema: Mapping[str, str], syntax: str = "proto3"
) -> dict[str, Any]:
    """`schema` lists each message's fields, as in "1 id, 2 name string, 3 parts *Part".

    A star marks a repeated field, and a field with no type is a uint32.
    """
    from google.protobuf import descriptor_pb2, message_factory

    file = descriptor_pb2.FileDescriptorProto(name=package, package=package, syntax=syntax)
    for name, fields in schema.items():
        message = file.message_type.add(name=name)
        for number, field, kind, *_ in (f"{x} uint32".split() for x in fields.split(",")):
            label = "LABEL_REPEATED" if kind.startswith("*") else "LABEL_OPTIONAL"
            kind = kind.lstrip("*")
            type_ = {"type_name": kind} if kind in schema else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(name=field, number=int(number), label=label, **type_)
    made = message_factory.GetMessages([file])
    return {name: made[f"{package}.{name}"] for name in schema}
