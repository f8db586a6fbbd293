"""Small files for readers.txt. Each library writes the MindRecord files that it reads."""

import functools
import gzip
import importlib
import json
import struct
import tempfile
import zlib
from pathlib import Path

import numpy as np

from compatibility.cases import dataset
from compatibility.cases.dataset import ds, encoded, noise
from compatibility.library import ms

mindrecord = importlib.import_module(f"{ms.__name__}.mindrecord")
_scratch = tempfile.TemporaryDirectory()


def _shown(value):
    is_bytes = isinstance(value, np.ndarray) and value.dtype.kind == "S"
    return [value.shape, str(value.tobytes())] if is_bytes else value


def rows(source):
    iterator = source.create_dict_iterator(num_epochs=1, output_numpy=True)
    found = [{name: _shown(row[name]) for name in sorted(row)} for row in iterator]
    return [len(source), source.get_col_names(), found]


def column(source, name):
    return rows(source.project([name]))


def _checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _field(number, *parts):
    return b"".join(bytes([number << 3 | 2, len(part)]) + part for part in parts)


def tfrecords(numbers):
    """Encoded without protobuf or a library for CRCs."""
    records = []
    for number in numbers:
        features = {
            b"id": _field(3, _field(1, bytes([number]))),
            b"box": _field(2, _field(1, np.arange(number, number + 4, dtype="f").tobytes())),
            b"text": _field(1, _field(1, f"é{number}".encode())),
            b"none": _field(3, b""),
        }
        entries = [_field(1, name) + _field(2, value) for name, value in features.items()]
        example = _field(1, _field(1, *entries))
        length = struct.pack("<Q", len(example))
        records += [length, _checksum(length), example, _checksum(example)]
    return b"".join(records)


def coco():
    segment = {"bbox": [1, 2, 3.5, 4], "category_id": 3, "iscrowd": 0, "area": 14}
    note = {"id": 1, "image_id": 7, "segmentation": [[1, 2, 3, 4], [5, 6]], "caption": "一只猫"}
    note |= segment | {"keypoints": [1, 2, 2], "num_keypoints": 1, "segments_info": [segment] * 2}
    crowd = {"id": 2, "category_id": 1, "iscrowd": 1, "segmentation": {"counts": [5, 6, 1]}}
    return {
        "images": [
            {"id": n, "file_name": f"{name}.jpg"} for n, name in {9: "b", 8: "c", 7: "a"}.items()
        ],
        "annotations": [note, note | {"id": 3, "image_id": 9}, note | crowd | {"caption": "two"}],
        "categories": [
            {"id": 3, "name": "cat", "isthing": 1},
            {"id": 1, "name": "sky", "isthing": 0},
        ],
    }


def voc_xml(*objects):
    box = "<bndbox><xmin>{}</xmin><ymin>2</ymin><xmax>5.5</xmax><ymax>7</ymax></bndbox>"
    part = f"<part><name>head</name>{box.format(3)}</part>"
    nodes = [
        f"<object><name>{name}</name><{flag}>1</{flag}>{part}{box.format(left)}</object>"
        for name, left, flag in objects
    ]
    return f"<annotation>{''.join(nodes)}</annotation>"


def _contents():
    for name, numbers in {"0": range(3), "1": range(3, 5), "2": range(5, 7)}.items():
        yield f"part{name}.tfrecord", tfrecords(numbers)
    yield "GZIP", gzip.compress(tfrecords(range(3)))
    yield "ZLIB", zlib.compress(tfrecords(range(3)))
    columns = {
        "id": {"type": "int64", "rank": 0},
        "box": {"type": "float32", "rank": 2, "shape": [2, 2]},
    }
    yield "schema.json", json.dumps({"datasetType": "TF", "numRows": 2, "columns": columns})
    texts = "label label_des label_desc sentence sentence1 sentence2 keywords abst text".split()
    target = {"span1_index": 1, "span2_index": 2, "span1_text": "他", "span2_text": "她们"}
    line = {name: f"{name}字" for name in texts} | {"keyword": ["u", "vw"], "target": target}
    lines = [json.dumps(line | {"id": n, "idx": n}, ensure_ascii=bool(n)) for n in range(3)]
    yield "clue.json", "\n".join(lines)
    yield "numbers.json", json.dumps({"label": 1, "sentence1": -1, "sentence2": 1.5})
    yield "table.csv", 'n,x,word\n1,0.5,"a,""b"""\n-2,1e3,"two\nlines"\n3,4,é\n'
    yield "lines.txt", "\n".join("abcdefg")
    yield "coco.json", json.dumps(coco())
    for number, name in enumerate("ab"):
        yield f"voc/JPEGImages/{name}.jpg", encoded(noise(2, 2 + number, 3))
        yield f"voc/SegmentationClass/{name}.png", encoded(noise(2, 2 + number))
    yield "voc/Annotations/a.xml", voc_xml(("dog", 1, "difficult"), ("cat", 2, "truncated"))
    yield "voc/Annotations/b.xml", voc_xml(("cat", 1, "occluded"))
    yield "voc/ImageSets/Main/train.txt", "b\r\na\r\n"
    yield "voc/ImageSets/Segmentation/val.txt", "a\nb"


@functools.cache
def _written():
    for name, data in _contents():
        (file := Path(_scratch.name, name)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data if isinstance(data, bytes) else data.encode())
    return Path(_scratch.name)


def path(name):
    return str(_written() / name)


def schema(*columns):
    made = ds.Schema()
    for arguments in columns:
        made.add_column(*arguments)
    return made


def tfrecord(*arguments, **options):
    options |= {"num_parallel_workers": 1, "shuffle": False}
    return ds.TFRecordDataset(path("part*.tfrecord"), *arguments, **options)


def in_coco(task, **options):
    return ds.CocoDataset(path("voc/JPEGImages"), path("coco.json"), task, shuffle=False, **options)


def in_voc(*arguments, **options):
    return ds.VOCDataset(path("voc"), *arguments, shuffle=False, decode=True, **options)


SCHEMA = {
    "name": {"type": "string"},
    "label": {"type": "int32"},
    "score": {"type": "float64"},
    "ids": {"type": "int64", "shape": [-1]},
    "box": {"type": "float32", "shape": [2, 2]},
    "data": {"type": "bytes"},
}


def sample(n):
    ids = np.array([n, -129, 2**31, -(2**63), 40000][: n % 5 + 1], np.int64)
    values = [f"é'{n}", n, n / 3 + 0.5, ids, np.full((2, 2), n, "f"), bytes([n % 256, 0, 1, 0])]
    return dict(zip(SCHEMA, values, strict=True))


def _new_path():
    return str(Path(tempfile.mkdtemp(dir=_scratch.name), "rows.mindrecord"))


@functools.cache
def written(shards=1, count=6, appended=0):
    """The path without a shard's number."""
    writer = mindrecord.FileWriter(name := _new_path(), shards)
    writer.add_schema(SCHEMA, "rows")
    writer.write_raw_data([sample(n) for n in range(count)])
    writer.commit()
    if appended:
        writer = mindrecord.FileWriter.open_for_append(name + "0" * (shards > 1))
        writer.write_raw_data([sample(n) for n in range(count, count + appended)])
        writer.commit()
    return name


def records(*arguments, **options):
    return ds.MindDataset(written(2) + "1", *arguments, shuffle=False, **options)


def read(*arguments):
    reader = mindrecord.FileReader(written(), 1, *arguments)
    return [reader.len(), json.dumps(reader.schema(), sort_keys=True), list(reader.get_next())]


def saved(*values):
    ds.GeneratorDataset([(value,) for value in values], "a/b", shuffle=False).save(
        name := _new_path()
    )
    kind = mindrecord.FileReader(name, 1).schema()["a_b"]
    return [kind["type"], kind.get("shape"), rows(ds.MindDataset(name, shuffle=False))]


def labels(kind, folder, **options):
    source = getattr(ds, kind)(dataset.path(folder), **options)
    return [source.num_classes(), source.get_class_indexing(), source.get_col_names()]
