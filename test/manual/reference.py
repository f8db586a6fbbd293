"""Writes docs/ops.md and docs/passes.md, from the classes of the ops and from the passes."""

import inspect
import itertools
import sys
from pathlib import Path

from sporec_dialects import op as roles
from sporec_passes import PASSES
from sporec_tools._ops import descriptions

DOCS = Path(__file__).resolve().parents[2] / "docs"
COMMAND = "python test/manual/reference.py"
OPS = f"""\
# The ops of the `ms` dialect

<!-- Written by `{COMMAND}`. Edit the docstrings, not this page. -->

These are the compiler's own ops, of which [MindSpore's](compatibility.md) are composed.
`ms-opt --list-ops` prints the same from the installed code, with any op newer than this page.

The second column is how a [rewrite rule](tools.md#rewrite-rules) or a pass builds the op: its class
with its fields, and then its operands. In MLIR a field is an attribute, except that a function is a
region, and that `shape`, `dtype` and `types` are read from the results' types.
[Branches and `while` loops](tools.md#branches-and-loops) are upstream's `scf` ops.

An op takes rules from its [role](#roles), and states the [others](#rules) itself. The type rule
`infer` and the meaning `evaluate` are left out of its row. [Architecture](architecture.md) says how
to add an op.
"""
PASSES_PAGE = f"""\
# The passes

<!-- Written by `{COMMAND}`. Edit the passes' entries, not this page. -->

[`ms-opt`](tools.md#ms-opt) runs each of these, as in `--ms-to-gpu='arch=sm_90 tf32=true'`. A pass
first runs the earlier ones that it needs, in [the pipeline's order](architecture.md#the-pipeline).
`ms-opt --list-passes` prints the same from the installed code.
"""


def code(*names):
    return ", ".join(f"`{name}`" for name in names if name)


def row(*cells):
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def table(header, rows):
    return "\n".join([row(*header), "|---" * len(header) + "|", *(row(*x) for x in rows), ""])


def first_paragraph(definition):
    return " ".join((definition.__doc__ or "").split("\n\n")[0].split())


def ops_page():
    ops, parts = sorted(descriptions(), key=lambda op: op.family), [OPS]
    for family, members in itertools.groupby(ops, lambda op: op.family):
        title = family.rpartition(".")[2].replace("_", " ").capitalize()
        rows = [(code(x.name), code(x.call), x.summary, x.role, code(*x.rules)) for x in members]
        parts += [f"## {title}\n", first_paragraph(sys.modules[family]) + "\n"]
        parts.append(table(("Op", "In Python", "Notes", "Role", "Rules"), rows))

    used = sorted({op.role for op in ops if op.role})
    rows = [(name, first_paragraph(getattr(roles, name))) for name in used]
    parts += ["## Roles\n", table(("Role", "Means"), rows)]
    owners = [x for x in vars(roles).values() if inspect.isclass(x) and issubclass(x, roles.Op)]
    rows = [
        (code(rule), first_paragraph(vars(owner)[rule]))
        for rule in sorted({rule for op in ops for rule in op.rules})
        for owner in [next(owner for owner in owners if rule in vars(owner))]
    ]
    return "\n".join([*parts, "## Rules\n", table(("Rule", "Gives"), rows)])


def passes_page():
    rows = [(code(f"--{x.name}"), x.summary, code(*x.options)) for x in PASSES.values()]
    options = dict.fromkeys(option for x in PASSES.values() for option in x.options.items())
    takers = {
        option: [x.name for x in PASSES.values() if option in x.options.items()]
        for option in options
    }
    meanings = [
        (code(name), code(f"--{first}") + (" and others" if others else ""), summary)
        for (name, summary), (first, *others) in takers.items()
    ]
    parts = [PASSES_PAGE, table(("Pass", "Does", "Options"), rows), "## Options\n"]
    return "\n".join([*parts, table(("Option", "Of", "Means"), meanings)])


PAGES = {"ops.md": ops_page, "passes.md": passes_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page())
