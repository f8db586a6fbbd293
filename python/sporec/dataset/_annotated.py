"""Images with boxes, masks, key points or captions: COCO and Pascal VOC."""

import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from sporec.dataset import _files, samplers
from sporec.dataset._files import Decrypt, image_at, naming
from sporec.dataset._rows import Row, from_file
from sporec.dataset._sources import AnySampler, MappableDataset
from sporec.dataset._workers import Workers
from sporec_dialects.tensors import Array

__all__ = ["CocoDataset", "VOCDataset"]

Annotation = Mapping[str, Any]
# The name that `extra_metadata` gives, the images' paths, and the other columns.
Sample = tuple[str, Sequence[str], Sequence[Array]]

_COCO_COLUMNS = {
    "Detection": "bbox category_id iscrowd",
    "Stuff": "segmentation iscrowd",
    "Keypoint": "keypoints num_keypoints",
    "Panoptic": "bbox category_id iscrowd area",
    "Captioning": "captions",
}


class _Annotated(MappableDataset):
    _classes: Mapping[str, Any] | None = None

    def __init__(
        self,
        columns: list[str],
        samples: Sequence[Sample],
        decode: bool,
        decrypt: Decrypt,
        extra_metadata: bool,
        sampler: samplers.Sampler,
        num_parallel_workers: int | None,
    ) -> None:
        def read(index: int) -> Row:
            name, paths, cells = samples[index]
            images = [image_at(path, decode, decrypt) for path in paths]
            extra = [np.array(name)] * extra_metadata
            return from_file(" and ".join(paths), (*images, *map(np.copy, cells), *extra))

        columns = columns + ["_meta-filename"] * extra_metadata
        workers = Workers(num_parallel_workers, is_ours=not decrypt)
        super().__init__(columns, len(samples), read, sampler, workers)

    def get_class_indexing(self) -> dict[str, Any]:
        if self._classes is None:
            raise NotImplementedError(f"this task of {self._name} has no class indexing")
        return dict(self._classes)


def _column(values: Sequence[Any], dtype: type = np.uint32) -> Array:
    return np.array(values, dtype).reshape(len(values), 1)


def _padded(lines: Sequence[Sequence[float]]) -> Array:
    table = np.full((len(lines), max(map(len, lines), default=0)), -1, np.float32)
    for row, line in zip(table, lines, strict=True):
        row[: len(line)] = line
    return table


def _run_lengths(text: str) -> list[int]:
    """COCO's short form: signed numbers in five-bit digits, of which most are differences."""
    runs: list[int] = []
    value = bits = 0
    for code in (ord(character) - ord("0") for character in text):
        value, bits = value | (code & 31) << bits, bits + 5
        if not code & 32:
            value -= bool(code & 16) << bits
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = bits = 0
    return runs


def _outlines(annotation: Annotation) -> Sequence[Sequence[float]]:
    """Its polygons, or the run lengths of its mask."""
    if not isinstance(outlines := annotation["segmentation"], Mapping):
        return outlines
    runs = outlines["counts"]
    return [_run_lengths(runs) if isinstance(runs, str) else runs]


# The other columns hold an integer for each annotation.
_COCO_CELLS: dict[str, Callable[[Sequence[Annotation]], Array]] = {
    "bbox": lambda notes: _padded([note["bbox"] for note in notes]),
    "keypoints": lambda notes: _padded([note["keypoints"] for note in notes]),
    "segmentation": lambda notes: _padded([line for note in notes for line in _outlines(note)]),
    "iscrowd": lambda notes: _column([note.get("iscrowd", 0) for note in notes]),
    "captions": lambda notes: _column([note["caption"] for note in notes], np.str_),
}


def _coco_cell(name: str, notes: Sequence[Annotation]) -> Array:
    return _COCO_CELLS[name](notes) if name in _COCO_CELLS else _column([n[name] for n in notes])


class CocoDataset(_Annotated):
    """A row for each image that has annotations, with a line in each column for each of them."""

    def __init__(
        self,
        dataset_dir: str | Path,
        annotation_file: str | Path,
        task: str = "Detection",
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        decode: bool = False,
        sampler: AnySampler = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
        extra_metadata: bool = False,
        decrypt: Decrypt = None,
    ) -> None:
        if task not in _COCO_COLUMNS:
            raise ValueError(f"'task' must be one of {list(_COCO_COLUMNS)}, got {task!r}")
        folder, path = _files.existing_folder(dataset_dir), _files.existing_file(annotation_file)
        names = _COCO_COLUMNS[task].split()
        with naming(path):
            contents = json.loads(path.read_bytes())
            files = {image["id"]: Path(image["file_name"]) for image in contents["images"]}
            notes: dict[Any, list[Annotation]] = {image: [] for image in files}
            for note in contents["annotations"]:
                if (image := note["image_id"]) not in notes:
                    raise ValueError(f"an annotation is of image {image!r}, which is not listed")
                notes[image] += note["segments_info"] if task == "Panoptic" else [note]
            if "category_id" in names:
                facts = ("id", "isthing") if task == "Panoptic" else ("id",)
                self._classes = {c["name"]: [c[f] for f in facts] for c in contents["categories"]}
                used = {note["category_id"] for note in itertools.chain(*notes.values())}
                if unknown := used - {category["id"] for category in contents["categories"]}:
                    raise ValueError(f"category {unknown.pop()!r} is not listed")
            samples = [
                (
                    str(file.with_suffix("")),
                    [str(folder / file)],
                    [_coco_cell(name, notes[image]) for name in names],
                )
                for image, file in files.items()
                if notes[image]
            ]
            if not samples:
                raise ValueError("no image has an annotation")
        chosen = samplers._chosen(num_samples, shuffle, sampler, num_shards, shard_id)
        super().__init__(
            ["image", *names],
            samples,
            decode,
            decrypt,
            extra_metadata,
            chosen,
            num_parallel_workers,
        )


def _finder(folder: Path, suffixes: Sequence[str]) -> Callable[[str], str]:
    """Gives the file with a name and the earliest of the suffixes, in any case."""
    listed = _files.entries(folder) if folder.is_dir() else []
    found = {(path.stem, path.suffix.lower()): path for path in listed}

    def find(name: str) -> str:
        paths = (found[name, suffix] for suffix in suffixes if (name, suffix) in found)
        return str(next(paths, None) or folder / f"{name}{suffixes[0]}")

    return find


def _voc_objects(path: str) -> Iterator[tuple[str, list[float], int, int]]:
    """The class, the box as (x, y, width, height), and whether it is difficult and truncated."""
    with naming(path):
        for node in ElementTree.parse(path).iterfind("object"):
            texts = {
                tag: (node.findtext(tag) or "").strip()
                for tag in ("name", "bndbox/xmin", "bndbox/ymin", "bndbox/xmax", "bndbox/ymax")
            }
            if empty := [tag for tag, text in texts.items() if not text]:
                raise ValueError(f"an object has no {empty[0]}")
            name, *corners = texts.values()
            left, top, right, bottom = map(float, corners)
            if not (left < right and top < bottom):
                raise ValueError(f"the box of a '{name}' has no area: {', '.join(corners)}")
            difficult, truncated = (
                int((node.findtext(tag) or "").strip() or 0) for tag in ("difficult", "truncated")
            )
            yield name, [left, top, right - left, bottom - top], difficult, truncated


class VOCDataset(_Annotated):
    """The images that `ImageSets/Segmentation/USAGE.txt` lists, or `ImageSets/Main/USAGE.txt`.

    Detection leaves out the objects that `class_indexing` lacks, and images that have no others.
    """

    def __init__(
        self,
        dataset_dir: str | Path,
        task: str = "Segmentation",
        usage: str = "train",
        class_indexing: Mapping[str, int] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        decode: bool = False,
        sampler: AnySampler = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
        extra_metadata: bool = False,
        decrypt: Decrypt = None,
    ) -> None:
        if task not in ("Segmentation", "Detection"):
            raise ValueError(f"'task' must be 'Segmentation' or 'Detection', got {task!r}")
        if task == "Segmentation" and class_indexing is not None:
            raise ValueError("'class_indexing' is only for the task 'Detection'")
        folder = _files.existing_folder(dataset_dir)
        sets = folder / "ImageSets" / ("Main" if task == "Detection" else task)
        listing = _files.existing_file(sets / f"{usage}.txt")
        names = list(filter(None, map(str.strip, _files.lines_of(listing))))
        image = _finder(folder / "JPEGImages", _files.IMAGE_SUFFIXES)
        samples: list[Sample]
        if task == "Segmentation":
            mask = _finder(folder / "SegmentationClass", [".png"])
            columns, samples = ["target"], [(name, [image(name), mask(name)], []) for name in names]
        else:
            columns = ["bbox", "label", "difficult", "truncate"]
            found = self._detections(folder, names, class_indexing)
            samples = [(name, [image(name)], cells) for name, cells in found]
        if not samples:
            raise RuntimeError(f"{listing} lists no image for the task '{task}'")
        chosen = samplers._chosen(num_samples, shuffle, sampler, num_shards, shard_id)
        super().__init__(
            ["image", *columns],
            samples,
            decode,
            decrypt,
            extra_metadata,
            chosen,
            num_parallel_workers,
        )

    def _detections(
        self, folder: Path, names: Sequence[str], class_indexing: Mapping[str, int] | None
    ) -> Iterator[tuple[str, list[Array]]]:
        annotation = _finder(folder / "Annotations", [".xml"])
        objects = [list(_voc_objects(annotation(name))) for name in names]
        seen = sorted({kind for kind, *_ in itertools.chain(*objects)})
        self._classes = classes = class_indexing or {kind: n for n, kind in enumerate(seen)}
        for name, found in zip(names, objects, strict=True):
            if kept := [(box, classes[k], *flags) for k, box, *flags in found if k in classes]:
                boxes, *integers = zip(*kept, strict=True)
                yield name, [_padded(boxes), *map(_column, integers)]
