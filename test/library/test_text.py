"""Text files as people keep them. test/compatibility compares the transforms with MindSpore's."""

import threading

import numpy as np
import pytest

from compatibility.cases import text as cases
from sporec.dataset import NumpySlicesDataset, config, text


def as_windows_saves(folder, name):
    (path := folder / f"ü {name}").write_text(f"{cases.FILES[name]}\n", "utf-8-sig", newline="\r\n")
    return path


def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path):
    def results(path):
        jieba = text.JiebaTokenizer(path("hmm"), path("dictionary"))
        jieba.add_dict(path("user"))
        vectors = text.ToVectors(text.FastText.from_file(path("wiki.vec")))(["a", "b"])
        return text.Vocab.from_file(path("words")).vocab(), jieba(cases.CHINESE), vectors

    np.testing.assert_equal(results(lambda x: as_windows_saves(tmp_path, x)), results(cases.path))


@pytest.mark.parametrize(
    ("read", "contents"),
    [
        (text.Vocab.from_file, b"a\na\n"),
        (text.Vocab.from_file, b"caf\xe9\n"),
        (text.GloVe.from_file, b"a 1 2\nb 1\n"),
        (text.GloVe.from_file, b"a 1 2\nb 1 2 3\n"),
        (text.GloVe.from_file, b"a 1 x\n"),
        (text.GloVe.from_file, b""),
        (lambda path: text.JiebaTokenizer(path, cases.path("dictionary")), b"0 0 0 0\n"),
        (lambda path: text.JiebaTokenizer(cases.path("hmm"), path), b"word\n"),
        (lambda path: text.JiebaTokenizer(cases.path("hmm"), path), b""),
    ],
)
def test_a_damaged_file_is_named(tmp_path, read, contents):
    (path := tmp_path / "damaged.txt").write_bytes(contents)
    with pytest.raises((ValueError, RuntimeError), match=r"damaged\.txt"):
        read(path)


def test_a_vectors_token_may_hold_spaces(tmp_path):
    (path := tmp_path / "vectors").write_text("a 1 2\n. . . 3 4\n")
    assert text.ToVectors(text.GloVe.from_file(path))(". . .").tolist() == [3, 4]


def test_a_dataset_builds_its_vocabulary():
    data = NumpySlicesDataset(["b a b", "c b c"], ["text"]).map(text.WhitespaceTokenizer())
    assert data.build_vocab(["text"], None, 2, ["?"], True).vocab() == {"?": 0, "b": 1, "c": 2}


def test_ids_that_the_type_cannot_hold_are_refused():
    with pytest.raises(RuntimeError, match="cannot hold the vocabulary's id 300"):
        text.Lookup(text.Vocab.from_dict({"a": 300}), data_type=np.uint8)


def test_a_users_tokenizer_gets_one_thread_by_default(monkeypatch):
    def tokenizer(line):
        threading.Event().wait(0.002)
        return [str(threading.get_ident())]

    monkeypatch.setattr(config._Settings, "workers", None)
    monkeypatch.setattr(config, "get_num_parallel_workers", lambda: 4)
    data = NumpySlicesDataset(["a"] * 40, ["text"]).map(text.PythonTokenizer(tokenizer))
    assert len({row[0].item() for row in data.create_tuple_iterator(output_numpy=True)}) == 1
