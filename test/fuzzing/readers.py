"""Reads a file as a user would, and runs none of its code."""

import contextlib
import ctypes
import functools
import io
import os
import re
import sys
from pathlib import Path
from unittest import mock

import sporec as ms
import sporec_runtime
from sporec import dataset, mindrecord
from sporec._parallel import strategy_files
from sporec.train import _checkpoints, _ckpt
from sporec_runtime import _native
from sporec_tools import _opt

_BAD_FILE, _UNSUPPORTED = 3, 4


class Refusal(Exception):
    """Of a reader that reports in another way than by raising."""


@functools.cache
def _library():
    library = ctypes.CDLL(Path(_native.__file__).parent / "lib" / "libsporec.so")
    library.sporec_error_message.restype = ctypes.c_char_p
    return library


def model(path):
    os.environ["SPOREC_SIMULATE"] = "1"  # the simulator's memory takes a GPU's weights
    sporec_runtime.load(path)


def through_c(path):
    library, model = _library(), ctypes.c_void_p()
    status = library.sporec_load(bytes(path), ctypes.byref(model))
    library.sporec_free(model)
    if status:
        kind = Refusal if status in (_BAD_FILE, _UNSUPPORTED) else SystemError
        raise kind(library.sporec_error_message().decode(errors="replace"))


def checkpoint(path):
    ms.load_checkpoint(path)
    _checkpoints.checked_file(path, "ckpt", _ckpt.index)  # as the merging of slices reads it


def mindir(path):
    ms.nn.GraphCell(ms.load(path))


def _rows(data):
    return {repr(row) for row in data.create_tuple_iterator(num_epochs=1, output_numpy=True)}


def mindrecords(path):
    list(mindrecord.FileReader(path).get_next())
    _rows(dataset.MindDataset(path, shuffle=False, num_parallel_workers=1))
    mindrecord.FileWriter.open_for_append(path)


def tfrecords(path):
    packing = None if path.suffix == ".tfrecord" else path.suffix[1:]
    return _rows(
        dataset.TFRecordDataset(
            path, shuffle=False, num_parallel_workers=1, compression_type=packing
        )
    )


def strategy(path):
    saved = strategy_files.read(path)
    for name, cut in saved.cuts.items():
        saved.layout_on((2, 2, 2), name, (8,) * len(cut.layout))


def ms_opt(arguments):
    """The output of the command's entry point, in this process."""
    stdin, stdout = (io.TextIOWrapper(io.BytesIO(), write_through=True) for _ in range(2))
    streams = {"stdin": stdin, "stdout": stdout, "stderr": (stderr := io.StringIO())}
    with (
        mock.patch.multiple(sys, argv=["ms-opt", *arguments], **streams),
        mock.patch.object(_opt.signal, "signal", lambda *_: None),
    ):
        try:
            status = _opt.main()
        except SystemExit as stop:
            print(status := stop.code, file=stderr)
    if not status:
        return stdout.buffer.getvalue()
    report = stderr.getvalue()
    if escaped := re.search(r"error: \S+ failed: \w+: .*|Traceback[\s\S]*", report):
        raise SystemError(escaped[0])
    raise Refusal(max(re.findall(r".*error: .*", report), key=len))


def command(path):
    arguments = os.fsdecode(path.with_name("arguments").read_bytes()).splitlines()
    try:
        with contextlib.chdir(path.parent):
            ms_opt([path.name, *arguments])
    except Refusal as refusal:  # which names an option, or the source that an op records
        raise Refusal(f"{path}: {refusal}") from None
