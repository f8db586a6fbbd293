"""Untidy and damaged files. test/compatibility/cases/readers.txt has the tidy ones."""

import gzip
import json
import tracemalloc
import zlib

import pytest

import sporec.dataset as ds
from compatibility.cases.dataset import encoded, noise
from compatibility.cases.readers import coco, tfrecords, voc_xml
from sporec._records import framed


def rows(source):
    return [[cell.tolist() for cell in row] for row in source.create_tuple_iterator(None, 1, True)]


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


RECORDS = tfrecords(range(3))


def _flipped(place):
    return RECORDS[:place] + bytes([RECORDS[place] ^ 1]) + RECORDS[place + 1 :]


@pytest.mark.parametrize(
    ("data", "compression", "cause"),
    [
        (RECORDS[:-1], None, "truncated"),
        (RECORDS + b"\0", None, "truncated"),
        (_flipped(len(RECORDS) // 3), None, "damaged at byte"),
        (_flipped(len(RECORDS) - 9), None, r"record 3.*checksum"),
        (framed(b"\xff\xff"), None, "not an Example"),
        (b"", None, "no record"),
        (gzip.compress(RECORDS, mtime=0), None, "needs a compression_type"),
        (gzip.compress(RECORDS, mtime=0)[:-3], "GZIP", "truncated"),
        (zlib.compress(RECORDS[:-1]), "ZLIB", "truncated"),
        (RECORDS, "ZLIB", "header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_tfrecord_is_named(tmp_path, data, compression, cause):
    with pytest.raises(RuntimeError, match=f"é.tfrecord.*{cause}"):
        rows(ds.TFRecordDataset(put(tmp_path / "é.tfrecord", data), compression_type=compression))


def test_compressed_files_that_are_joined_empty_or_long(tmp_path):
    put(tmp_path / "a", gzip.compress(RECORDS) + gzip.compress(tfrecords([3])))
    put(tmp_path / "b", b"")
    put(tmp_path / "c", gzip.compress(tfrecords([4]) * 12_000, 1))
    source = ds.TFRecordDataset(
        tmp_path / "*", None, ["id"], shuffle=False, compression_type="GZIP"
    )
    assert len(source) == 12_004 and rows(source.take(5)) == [[[n]] for n in range(5)]


def test_a_schema_does_not_wrap_integers(tmp_path):
    schema = ds.Schema()
    schema.add_column("id", "int8")
    record = bytes.fromhex("0a0e 0a0c 0a026964 1206 1a04 0a02 ac02")
    with pytest.raises(RuntimeError, match="'id' holds 300, which is no int8"):
        rows(ds.TFRecordDataset(put(tmp_path / "a", framed(record)), schema))
    with pytest.raises(RuntimeError, match=r"schema\.json: 'columns' is missing"):
        ds.Schema(put(tmp_path / "schema.json", "{}"))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_untidy_tables(tmp_path, end):
    path = put(tmp_path / "a.CSV", end.join(['\ufeff"n",名', "", f' 1,"é{end}b"', "2,", " \t", ""]))
    table = ds.CSVDataset(path, column_defaults=[0, ""], shuffle=False)
    assert table.get_col_names() == ["n", "名"] and rows(table) == [[1, f"é{end}b"], [2, ""]]
    assert rows(ds.CSVDataset(path, column_names=["a", "b"], shuffle=False))[0] == ["n", "名"]
    line = '{"id": 1, "sentence": "一\u2028二"}'
    put(path, end.join([f"\ufeff{line}", " ", line]))
    assert rows(ds.CLUEDataset(path, "IFLYTEK", "test")) == [[1, "一\u2028二"]] * 2


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("a,b\n1,é".encode("cp1252"), "not UTF-8"),
        ("a,b\n1,2".encode("utf-16"), "not UTF-8"),
        ("a,b\n1,2\n\n3", "line 4 has 1 fields"),
        ('a,b\n1,"2\n3,4', "line 3: unexpected end"),
        ("a,a\n1,2", "must differ"),
        ("a,b\n1,2\n3000000000,2", r"record 2\): 'a' is '3000000000', not of int32"),
        ("a,b\n1,1e39", "'b' is '1e39', not of float32"),
    ],
)
def test_a_bad_table_is_named(tmp_path, data, cause):
    with pytest.raises(RuntimeError, match=rf"a\.csv.*{cause}"):
        rows(ds.CSVDataset(put(tmp_path / "a.csv", data), column_defaults=[0, 0.0]))


@pytest.mark.parametrize("line", ["{", "[]", '{"id": 1}', '{"id": 1, "sentence": null}'])
def test_a_bad_line_of_clue_is_named(tmp_path, line):
    with pytest.raises(RuntimeError, match=r"a\.json \(record 1\)"):
        rows(ds.CLUEDataset(put(tmp_path / "a.json", line), "IFLYTEK", "test"))


@pytest.mark.parametrize("kind", [ds.TextFileDataset, ds.CSVDataset])
def test_lines_are_not_kept_in_memory(tmp_path, kind):
    path = put(tmp_path / "a", ("x" * 5000 + "\n") * 2000)
    tracemalloc.start()
    try:
        assert len(kind(path)) >= 1999
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 20
    finally:
        tracemalloc.stop()


def test_an_image_is_decrypted_and_a_missing_one_is_named(tmp_path):
    path = put(tmp_path / "cat/a.png", encoded(noise(2, 2, 3))[::-1])
    source = ds.ImageFolderDataset(tmp_path, decode=True, decrypt=lambda _: path.read_bytes()[::-1])
    assert rows(source) == [[noise(2, 2, 3).tolist(), 0]]
    with pytest.raises(RuntimeError, match=r"failed: FileNotFoundError: .*[ab]\.jpg"):
        rows(ds.CocoDataset(tmp_path, put(tmp_path / "a.json", json.dumps(coco()))))


def test_cifar_in_upper_case_beside_stray_files(tmp_path):
    put(tmp_path / "TEST_BATCH.BIN", bytes([4]) + bytes(3072))
    put(tmp_path / "._test_batch.bin", "stray")
    assert rows(ds.Cifar10Dataset(tmp_path).project("label")) == [[4]]
    with pytest.raises(RuntimeError, match=r"data_batch_1\.bin"):
        ds.Cifar10Dataset(put(tmp_path / "data_batch_1.bin", b"").parent)


def test_coco_with_a_byte_order_mark_and_short_run_lengths(tmp_path):
    contents = coco()
    contents["annotations"] = [{"image_id": 7, "segmentation": {"counts": "3le0d0VZO]OV1"}}]
    put(tmp_path / "a.jpg", b"x")
    path = put(tmp_path / "a.json", "\ufeff" + json.dumps(contents))
    assert rows(ds.CocoDataset(tmp_path, path, "Stuff")) == [
        [[120], [[3, 700, 20, 2, 1, 40]], [[0]]]
    ]
    with pytest.raises(RuntimeError, match=r"a\.jpg: cannot decode"):
        rows(ds.CocoDataset(tmp_path, path, "Stuff", decode=True))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"images": []}, "image 7, which is not listed"),
        ({"categories": [{"id": 1, "name": "sky"}]}, "category 3 is not listed"),
        ({"annotations": [{"image_id": 7, "category_id": 1}]}, "'bbox' is missing"),
        ({"annotations": []}, "no image has an annotation"),
    ],
)
def test_bad_coco_annotations_are_named(tmp_path, change, cause):
    with pytest.raises(RuntimeError, match=rf"a\.json: .*{cause}"):
        ds.CocoDataset(tmp_path, put(tmp_path / "a.json", json.dumps(coco() | change)))


def test_untidy_voc(tmp_path):
    put(tmp_path / "ImageSets/Main/train.txt", "\ufeff图.1 \r\n\r\nempty\r\n")
    put(tmp_path / "JPEGImages/图.1.JPG", encoded(noise(2, 2, 4)))
    put(tmp_path / "Annotations/empty.xml", voc_xml())
    path = put(tmp_path / "Annotations/图.1.XML", "\ufeff" + voc_xml(("\n 猫 ", 0, "difficult")))
    source = ds.VOCDataset(tmp_path, "Detection", decode=True)
    assert source.get_class_indexing() == {"猫": 0}
    assert rows(source) == [
        [noise(2, 2, 4)[..., :3].tolist(), [[0, 2, 5.5, 5]], [[0]], [[1]], [[0]]]
    ]
    for text in ("<annotation>", voc_xml(("a", 9, "difficult")), voc_xml(("a", "", "difficult"))):
        put(path, text)
        with pytest.raises(RuntimeError, match=r"图\.1\.XML"):
            ds.VOCDataset(tmp_path, "Detection")
