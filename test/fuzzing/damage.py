"""Mutations that know a format's framing, and make its lengths and checksums right again."""

import json
import struct
import zlib

import msgpack

from fuzzing.mutations import any_of, of_bytes, of_json, of_protobuf, of_text, of_tree
from sporec._records import framed

_SPX = struct.Struct("<8sIQQ")


def _spx_parts(data):
    _, version, _, size = _SPX.unpack_from(data)
    end = _SPX.size + size
    return version, data[_SPX.size : end], data[end + -end % 64 : -4]


def spx_of(version, metadata, blobs):
    rest = metadata + bytes(-(_SPX.size + len(metadata)) % 64) + blobs
    size = _SPX.size + len(rest) + 4
    return _sealed(_SPX.pack(b"\x89SPX\r\n\x1a\n", version, size, len(metadata)) + rest)


def _sealed(body):
    return body + struct.pack("<I", zlib.crc32(body))


def of_spx_bytes(data, rng):
    return _sealed(of_bytes(data[:-4], rng))


def of_spx_metadata(data, rng):
    version, metadata, blobs = _spx_parts(data)
    return spx_of(version, of_json(metadata, rng), blobs)


def with_blob(data, reference_in, change):
    """`reference_in` finds the blob in the metadata."""
    version, text, blobs = _spx_parts(data)
    offset, size = reference = reference_in(metadata := json.loads(text))
    blob = change(blobs[offset : offset + size])
    reference[:] = len(blobs), len(blob)
    return spx_of(version, json.dumps(metadata).encode(), blobs + blob + bytes(-len(blob) % 64))


def of_task_list(data, rng):
    return with_blob(data, lambda x: x["task_list"], lambda blob: of_protobuf(blob, rng))


def of_kernel(data, rng):
    return with_blob(data, lambda x: rng.choice(x["kernels"])["code"], lambda x: _of_elf(x, rng))


def _of_elf(data, rng):
    """Changes the header, a section's header, or a table of symbols, names or relocations."""
    first, count = struct.unpack_from("<Q12xH", data, 40)
    headers = range(first, first + 64 * count, 64)
    sections = [struct.unpack_from("<4xI16xQQ", data, at) for at in headers]
    tables = [(offset, size) for kind, offset, size in sections if kind in (2, 3, 4)]
    for _ in range(rng.choice([1, 1, 2, 4])):
        start, size = rng.choice([(0, 64), (0, len(data)), *tables, *((x, 64) for x in headers)])
        part = data[start : start + size]
        data = data[:start] + of_bytes(part, rng)[:size].ljust(size, b"\0") + data[start + size :]
    return data if rng.random() < 0.95 else data[: rng.randrange(len(data))]


def of_tfrecord(data, rng):
    """Changes the first record."""
    end = 12 + int.from_bytes(data[:8], "little")
    return framed(any_of(of_protobuf, of_bytes)(data[12:end], rng)) + data[end + 4 :]


def with_part(data, start, change):
    """A MindRecord's header, scalars and blobs each follow their length."""
    end = start + 8 + int.from_bytes(data[start : start + 8], "little")
    part = change(data[start + 8 : end])
    return data[:start] + struct.pack("<Q", len(part)) + part + data[start + 8 + len(part) :]


def of_mindrecord_header(data, rng):
    return with_part(data, 0, lambda header: of_json(header, rng))


def of_mindrecord_row(data, rng):
    """Keeps the length of a page's first row, which the index has too."""
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    page = rng.choice(header["page"])

    def change(part):
        if page["page_type"] == "RAW_DATA":
            for _ in range(20):
                tree = json.dumps(of_tree(msgpack.unpackb(part), rng))
                new = msgpack.packb(json.loads(tree), default=str, unicode_errors="replace")
                if len(new) == len(part):
                    return new
        return of_bytes(part, rng)[: len(part)].ljust(len(part), b"\0")

    return with_part(data, header["header_size"] + page["page_id"] * header["page_size"], change)


def of_arguments(data, rng):
    """They have no slash, so that whatever file they name lies in the case's own folder."""
    return any_of(of_text, of_text, of_bytes)(data, rng).translate(None, b"/\0")
