"""Writes docs/compatibility.md. With --lacking, first asks MindSpore which names sporec lacks."""

import argparse
import importlib
import json
import re
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from compatibility import lines, names, peer
from sporec import _lacking, _paths

PAGE = Path(__file__).parents[2] / "docs/compatibility.md"
_NAMED = re.compile(r"\b(?:ops|nn|mint|mnp|ms|Tensor|amp|optim)(?:\.\w+)+|(?<=\))\.\w+")
# The namespaces whose every name needs a case, and how a case spells each.
COMPARED = {
    "ops.functional": "ops",
    "ops.operations": "ops",
    "nn": "nn",
    "Tensor": r"(?:Tensor|[])]|\bx)",
}
COMPARED |= {
    "numpy": "mnp",
    "mint": "mint",
    "mint.nn": "mint.nn",
    "mint.nn.functional": "functional",
}


def not_compared():
    """The names that only tests of their own cover."""
    text = Path(__file__).with_name("not_compared.txt").read_text()
    return set(re.sub("#.*", "", text).split())


def full(path):
    return path.rpartition(".")[2] if path in names.CLASSES else f"sporec.{path}".rstrip(".")


def _ours(path):
    if path in names.CLASSES:
        return names.of_class(path)
    try:
        return list(vars(importlib.import_module(full(path))))
    except ModuleNotFoundError:
        return []


def write_lacking():
    shown_at = {path.removeprefix("sporec."): to for path, to in _paths._targets().items()}
    paths = dict.fromkeys(
        [*names.MODULES, *names.OTHER_MODULES, *(p for p in shown_at if "auto_gen" not in p)]
    )
    asked = peer.run("-m", "compatibility.names", *paths)
    if asked.returncode:
        sys.exit(asked.stderr)
    theirs = json.loads(asked.stdout.splitlines()[-1])
    table = {}
    for path, found in theirs.items():
        if found is None:
            print(f"MindSpore has no module {path}")
            continue
        # Scripts import private helpers from a few modules, and read no private attribute.
        found = found if path.endswith(("_utils", ".api", ".seed")) else names.public(found)
        known = {*_ours(path), *table.get(shown_at.get(path), "").split()}
        if lacking := sorted(set(found) - known):
            table[full(path)] = " ".join(lacking)
    Path(_lacking.__file__).with_suffix(".json").write_text(json.dumps(table, indent=0) + "\n")
    _lacking.listed.cache_clear()


def having(path):
    if path in names.CLASSES:
        return names.public(names.of_class(path))
    return sorted(names.public(importlib.import_module(full(path)).__all__))


def _listed(title, found):
    return textwrap.fill(f"**{title} {len(found)}:** `{'`, `'.join(found)}`", 100) if found else ""


def _differences():
    subjects = defaultdict(dict)
    for family in lines.families():
        for case in lines.read(family):
            if case.reason:
                subject = _NAMED.search(case.ours)
                subjects[case.reason][subject[0].replace("mnp", "numpy") if subject else family] = (
                    None
                )
    rows = sorted(
        f"| `{'`, `'.join(f'Tensor{x}' if x[0] == '.' else x for x in found)}` | {reason} |"
        for reason, found in subjects.items()
    )
    return "\n".join(["| Name | Difference |", "|---|---|", *rows])


def page():
    parts = [Path(__file__).with_name("introduction.md").read_text().strip(), _differences()]
    parts.append("## Names")
    for path in [*names.MODULES[:4], *names.CLASSES, *names.MODULES[4:]]:
        lacking = _lacking.listed().get(full(path), [])
        parts += [f"### `{full(path)}`", _listed("Has", having(path)), _listed("Lacks", lacking)]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lacking", action="store_true")
    if parser.parse_args().lacking:
        write_lacking()
    PAGE.write_text(page())
