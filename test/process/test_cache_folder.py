import os
import pwd
import resource
import shutil
import tempfile
import warnings
from pathlib import Path

import pytest

from process.children import in_child
from sporec_passes import cache
from sporec_passes.targets import codegen

NOBODY = 65534


@pytest.fixture
def folder(tmp_path, monkeypatch, compile_anew):
    compile_anew()  # which imports all that a child will need
    monkeypatch.setenv("SPOREC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def warns_once(compile_anew, cause):
    with warnings.catch_warnings(record=True, action="always") as given:
        compile_anew(offset=2)
        compile_anew(offset=2)
    (message,) = (str(x.message) for x in given)
    assert "cannot keep compiled kernels" in message and cause in message


def test_a_full_disk_keeps_no_drafts(folder, compile_anew):
    def child():
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            warns_once(compile_anew, "File too large")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    in_child(child)
    assert not list(folder.glob("*/*"))


def test_a_read_only_folder_is_still_read(folder, compile_anew, monkeypatch):
    monkeypatch.setattr(codegen, "_makers", codegen._Makers())  # which starts no process yet

    def child():
        if os.getuid() == 0:
            os.setuid(NOBODY)
        with tempfile.TemporaryDirectory(dir="/tmp") as own:
            monkeypatch.setenv("SPOREC_CACHE_DIR", own)
            cache.keep("known", b"code")
            for path in [*Path(own).iterdir(), Path(own)]:
                path.chmod(0o500)
            warns_once(compile_anew, "Permission denied")
            assert cache.find("known") == b"code"

    in_child(child)


def test_a_file_in_its_place(folder, compile_anew):
    folder.write_text("mine")
    warns_once(compile_anew, "File exists")
    assert folder.read_text() == "mine"


def test_a_user_without_a_home(folder, compile_anew, monkeypatch):
    for name in ("SPOREC_CACHE_DIR", "HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.chdir(folder.parent)
    warns_once(compile_anew, "without a home folder")
    assert not list(folder.parent.iterdir())


@pytest.mark.filterwarnings("error")
def test_a_folder_that_is_deleted_in_mid_compile_is_made_again(folder, compile_anew, monkeypatch):
    trim = cache._trim
    with monkeypatch.context() as patch:
        patch.setattr(cache, "_trim", lambda *given: (trim(*given), shutil.rmtree(folder)))
        compile_anew()
    compile_anew()
    assert list(folder.glob("*/*"))
