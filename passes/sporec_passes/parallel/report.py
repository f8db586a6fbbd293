"""What a plan costs, op by op, as a table and as a picture."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sporec_dialects import Node, ops, source_of
from sporec_dialects.errors import line_of
from sporec_dialects.mesh import Layout, slices_of
from sporec_dialects.tensors import Ints
from sporec_passes.parallel import given, picture
from sporec_passes.parallel.memory import holdings, peak
from sporec_passes.parallel.rows import Row, size_text
from sporec_passes.parallel.settings import Settings
from sporec_passes.parallel.sites import Site, Sites


@dataclass(frozen=True)
class Report:
    """Bytes are those of one device in one step. Those moved are a mean over the devices."""

    devices: int
    search: str
    rows: list[Row]
    bytes_moved: int
    memory: int
    cost: float
    """What the searches minimise: bytes moved, plus compute and latency in that unit."""
    warnings: list[tuple[str, int, str]] = field(repr=False)  # a file, a line and a message
    argument_layouts: list[Layout] = field(repr=False)
    strategies: dict[str, tuple[tuple[Ints, ...], Layout]] = field(repr=False)
    """For each product, by name: its slices as users write them, and its mesh axes."""

    def _title(self) -> str:
        totals = f"{size_text(self.bytes_moved)} moved and {size_text(self.memory)} of memory"
        method = "no search" if self.search == "data_parallel" else self.search
        return f"{self.devices} devices, {method}: {totals} for each"

    def __str__(self) -> str:
        lines = [("op", "strategy", "moved", "memory", "source")]
        lines += [
            (r.name, r.strategy_text, size_text(r.bytes_moved), size_text(r.memory), r.source)
            for r in self.rows
        ]
        w = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = [
            f"{a:{w[0]}}  {b:{w[1]}}  {c:>{w[2]}}  {d:>{w[3]}}  {e}" for a, b, c, d, e in lines
        ]
        return "\n".join([self._title(), *map(str.rstrip, table)])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the picture if the name ends in .svg, and otherwise the table."""
        is_picture = Path(path).suffix.lower() == ".svg"
        text = picture.svg(self._title(), self.rows) if is_picture else f"{self}\n"
        Path(path).write_text(text, encoding="utf-8")


def product_names(graph: Sites) -> dict[str, Site]:
    """Named after their weights, so that a training graph and its evaluation agree."""
    names, counts = {}, Counter[str]()
    for site in graph.sites:
        if site.node and site.form.is_product:
            found = [graph.weight_of.get(graph.outer.get(x, x), -1) for x in site.node.operands]
            weights = [graph.function.parameters[at] for at in found if at >= 0]
            stem = "/".join([*weights, given.name_of(site.node)])
            names[f"{stem}-op{counts[stem]}"] = site
            counts[stem] += 1
    return names


def _calls(graph: Sites) -> Iterator[list[Site]]:
    """The sites of each argument, and of each call of a public op."""
    run: list[Site] = []
    for site in graph.sites:
        last = run[-1].node if run else None
        is_same = last and site.node and last.location == site.node.location
        is_next_call = site.form.is_product and any(each.form.is_product for each in run)
        if run and (is_next_call or not is_same):
            yield run
            run = []
        run.append(site)
    yield from [run] if run else []


def _row(mesh: Ints, graph: Sites, sites: list[Site]) -> Row:
    main = max(sites, key=lambda site: (site.form.is_product, site.form.work))
    if not main.node:
        name = graph.argument_name(main) if main.arguments else "result"
        return Row(name, "", (slices_of(mesh, main.strategy or ()),))
    marks = [s.node.op for s in sites if s.node and isinstance(s.node.op, ops.Shard)]
    strategy = tuple(op.slices for op in marks if not op.is_result)
    strategy = strategy or given.strategy_of(mesh, graph, main.node)
    return Row(given.name_of(main.node), line_of(main.node.location), strategy)


def _conflicts(mesh: Ints, graph: Sites) -> Iterator[tuple[str, int, str]]:
    """Where the user's strategies want one weight in two layouts."""
    first: dict[int, Node] = {}
    for _, site, op in given.marks(graph):
        assert site.node
        node, weight = site.node, graph.weight_of.get(site.node.result)
        if weight is None or op.is_result:
            continue
        other = first.setdefault(weight, node)
        assert isinstance(other.op, ops.Shard)
        if other.op.slices != op.slices and other.result.shape == node.result.shape:
            edges = [e for e in graph.edges if e.target.site.node in (node, other)]
            moved = size_text(round(sum(graph.bytes_moved(mesh, edge) for edge in edges)))
            file, line, _ = source_of(node.location) or ("", 0, 0)
            message = (
                f"{given.name_of(node)} wants the parameter {graph.function.parameters[weight]} "
                f"in slices of {list(op.slices)}, but {given.name_of(other)} at "
                f"{line_of(other.location)} in {list(other.op.slices)}: its redistribution moves "
                f"{moved} to each device in each step"
            )
            yield file, line, message


def report_of(settings: Settings, graph: Sites, cost: float) -> Report:
    mesh, calls = settings.mesh, list(_calls(graph))
    rows = {site: row for sites in calls for row in [_row(mesh, graph, sites)] for site in sites}
    shown = {rows[s] for s in graph.sites if any(size > 1 for size in s.form.sizes)}
    for each in (held := holdings(mesh, graph)):
        rows[each.site].memory += each.size * each.is_kept
    # Readers that want a value in the same way share its redistribution.
    paying = [(edge, graph.bytes_moved(mesh, edge)) for edge in graph.edges]
    first = {(e.value, e.target.side()): e for e, moved in reversed(paying) if moved}
    total, arcs = 0.0, defaultdict[tuple[Row, Row], float](float)
    for edge, moved in paying:
        source, target = rows[edge.source.site], rows[edge.target.site]
        moved = moved if moved and first[edge.value, edge.target.side()] is edge else 0
        # A partial sum is the doing of the op that made it.
        payer = source if edge.source.side().others else target
        payer.bytes_moved += moved
        total += moved
        if moved:
            shown.add(payer)
        if source is not target:
            arcs[source, target] += moved
    listed = [row for row in dict.fromkeys(rows.values()) if row in shown]
    numbers = {row: number for number, row in enumerate(listed)}
    for (source, target), moved in arcs.items():
        if source in shown and target in shown:
            target.inputs[numbers[source]] = moved
    products = product_names(graph).items()
    return Report(
        settings.devices,
        settings.search,
        listed,
        round(total),
        peak(held),
        cost,
        list(_conflicts(mesh, graph)),
        list(map(graph.layout, graph.function.arguments)),
        {
            name: (given.strategy_of(mesh, graph, site.node), site.strategy or ())
            for name, site in products
            if site.node
        },
    )
