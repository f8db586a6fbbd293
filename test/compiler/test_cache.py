import pytest

from sporec_passes.cache import cached


def test_an_entry_is_built_once_for_each_key(tmp_path, monkeypatch):
    monkeypatch.setenv("SPOREC_CACHE_DIR", str(tmp_path))
    assert cached("a", lambda: b"first") == b"first"
    assert cached("a", lambda: b"second") == b"first"
    assert cached("b", lambda: b"third") == b"third"


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"", lambda d: d[::-1]])
def test_a_damaged_entry_is_built_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("SPOREC_CACHE_DIR", str(tmp_path))
    cached("a", lambda: b"first")
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached("a", lambda: b"second") == b"second"


def test_an_unusable_folder_only_warns(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SPOREC_CACHE_DIR", str(tmp_path / "file" / "cache"))
    with pytest.warns(UserWarning, match="cannot keep compiled kernels"):
        assert cached("a", lambda: b"code") == b"code"
