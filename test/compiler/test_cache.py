import os
import subprocess
import sys
from unittest import mock

import pytest

from sporec_passes import cache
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
    (entry,) = tmp_path.glob("*/*")
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached("a", lambda: b"second") == b"second"


def test_an_unusable_folder_only_warns(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SPOREC_CACHE_DIR", str(tmp_path / "file" / "cache"))
    with pytest.warns(UserWarning, match="cannot keep compiled kernels"):
        assert cached("a", lambda: b"code") == b"code"


def test_the_entries_used_longest_ago_make_room(tmp_path, monkeypatch):
    monkeypatch.setenv("SPOREC_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("SPOREC_CACHE_MIB", "1")
    monkeypatch.setattr(cache, "_SHARDS", 1)
    for age, key in enumerate("abc"):
        cache.keep(key, bytes(300_000))
        os.utime(cache._entry(key)[1], (age, age))
    assert cache.find("a")
    cache.keep("d", bytes(300_000))
    assert [key for key in "abcd" if cache.find(key)] == ["a", "c", "d"]
    assert cached("huge", lambda: bytes(2 << 20)) == bytes(2 << 20)
    assert sum(path.stat().st_size for path in tmp_path.glob("*/*")) <= 1 << 20


def test_small_entries_seldom_list_the_folder_and_stay_near_the_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("SPOREC_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("SPOREC_CACHE_MIB", "1")
    monkeypatch.setattr(cache, "_SHARDS", 1)
    with mock.patch.object(cache, "_trim", wraps=cache._trim) as trim:
        for number in range(1000):
            cache.keep(str(number), bytes(2000))
    assert trim.call_count < 200
    assert sum(path.stat().st_size for path in tmp_path.glob("*/*")) < 1.3 * 2**20


def test_a_bad_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("SPOREC_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("SPOREC_CACHE_MIB", "1GB")
    with pytest.raises(ValueError, match="SPOREC_CACHE_MIB must be a whole number, not '1GB'"):
        cached("a", lambda: b"code")


def test_processes_that_share_a_full_cache_get_whole_entries(tmp_path):
    script = """
from sporec_passes.cache import cached
for number in range(1500):
    data = bytes([number % 200]) * 9000
    assert cached(str(number % 200), lambda: data) == data"""
    environment = dict(os.environ, SPOREC_CACHE_DIR=str(tmp_path), SPOREC_CACHE_MIB="1")
    command = [sys.executable, "-W", "error::UserWarning", "-c", script]
    processes = [subprocess.Popen(command, env=environment) for _ in range(3)]
    assert [process.wait() for process in processes] == [0] * 3
