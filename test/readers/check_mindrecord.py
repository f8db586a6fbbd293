"""Has sporec and MindSpore 2.10 read, and append to, each other's MindRecord files.

bash benchmarks/setup.sh   # installs MindSpore in a venv of its own
python test/readers/check_mindrecord.py
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from compatibility import peer
from compatibility.cases.readers import SCHEMA, ds, mindrecord, ms, sample

FIRST, ADDED = 600, 45
# The columns, the shards, how many rows a call writes, and whether pages are small.
LAYOUTS = {
    "all": (list(SCHEMA), 1, FIRST, False),
    "pages": (list(SCHEMA), 1, 7, True),
    "shards": (list(SCHEMA), 11, 50, True),
    "scalars": (["label", "name", "score"], 1, 100, True),
    "indexed": (["label", "name"], 2, 1, True),
    "integers": (["ids"], 1, 100, True),
    "bytes": (["data", "label"], 1, 100, True),
}


def row(number, names):
    """Long enough that both kinds of page fill, now one first and now the other."""
    values = sample(number)
    values["score"] = number + 0.25  # MindSpore rounds a float that it has in its own index
    values["name"] *= 1 + number % 200
    values["data"] *= 1 + number % 170
    values["ids"] = np.tile(values["ids"], 1 + number % 9)
    return {name: values[name] for name in names}


def first_file(folder, layout):
    shards = LAYOUTS[layout][1]
    return f"{folder}/{layout}{'0' * len(str(shards - 1)) * (shards > 1)}"


def write(folder, layout):
    names, shards, step, is_small = LAYOUTS[layout]
    writer = mindrecord.FileWriter(f"{folder}/{layout}", shards)
    if is_small:
        writer.set_header_size(1 << 14)
        writer.set_page_size(1 << 15)
    writer.add_schema({name: SCHEMA[name] for name in names})
    for start in range(0, FIRST, step):
        writer.write_raw_data([row(n, names) for n in range(start, min(start + step, FIRST))])
    writer.commit()


def check(folder, layout, count):
    def texts(rows):
        return sorted(repr([np.asarray(row[name]).tolist() for name in names]) for row in rows)

    names, path = LAYOUTS[layout][0], first_file(folder, layout)
    expected = [row(number, names) for number in range(count)]
    assert texts(mindrecord.FileReader(path, 1).get_next()) == texts(expected), path
    source = ds.MindDataset(path, names, 1)
    found = source.create_dict_iterator(num_epochs=1, output_numpy=True)
    expected = [one | {"data": [one.get("data")]} for one in expected]
    assert len(source) == count and texts(found) == texts(expected), path


def step(action, folder):
    for layout, (names, *_) in LAYOUTS.items():
        if action == "write":
            write(folder, layout)
        if action == "append":
            check(folder, layout, FIRST)
            writer = mindrecord.FileWriter.open_for_append(first_file(folder, layout))
            writer.write_raw_data([row(n, names) for n in range(FIRST, FIRST + ADDED)])
            writer.commit()
        check(folder, layout, FIRST + ADDED * (action != "write"))
    if action == "write":  # the last shard stays empty
        ds.NumpySlicesDataset({"label": [5, 6]}).save(f"{folder}/saved", 3)
    assert sorted(int(label) for (label,) in ds.MindDataset(f"{folder}/saved0")) == [5, 6]
    print(f"{ms.__name__}: {action} agrees in {len(LAYOUTS)} layouts")


def in_mindspore(*arguments):
    done = peer.run(Path(__file__).resolve(), *arguments)
    print(done.stdout, end="")
    if done.returncode:
        sys.exit(done.stderr)


if __name__ == "__main__" and len(sys.argv) > 1:
    step(*sys.argv[1:])
elif __name__ == "__main__":
    for writing, appending in ((step, in_mindspore), (in_mindspore, step)):
        with tempfile.TemporaryDirectory() as scratch:
            writing("write", scratch)
            appending("append", scratch)
            writing("read", scratch)
