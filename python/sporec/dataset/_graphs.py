"""Graphs, with the sampling that graph networks train on. The API is that of MindSpore 1.x."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from sporec.dataset._checks import at_least
from sporec.dataset._draws import Random
from sporec.dataset._files import naming
from sporec.dataset._topology import Adjacency, Items, chosen_features
from sporec.mindrecord._reading import Records
from sporec.ops._arguments import refuse
from sporec_dialects.tensors import Array

__all__ = ["Graph", "GraphData", "OutputFormat", "SamplingStrategy"]

Ids = Sequence[int] | Array
Kind = int | str


class SamplingStrategy(IntEnum):
    RANDOM, EDGE_WEIGHT = 0, 1


class OutputFormat(IntEnum):
    NORMAL, COO, CSR = 0, 1, 2


def _items(noun: str, rows: Sequence[Mapping[str, Any]]) -> Items:
    """A row lists the features that it has. The others are zeros."""
    features: dict[int, Array] = {}
    for place, row in enumerate(rows):
        for number in np.ravel(row[f"{noun}_feature_index"]).tolist():
            if number >= 0:
                values = np.ravel(row[f"{noun}_feature_{number}"])
                if number not in features:
                    features[number] = np.zeros((len(rows), len(values)), values.dtype)
                if len(values) != features[number].shape[1]:
                    raise ValueError(f"the {noun}s differ in the size of feature {number}")
                features[number][place] = values
    return Items(noun, [row["first_id"] for row in rows], [row["type"] for row in rows], features)


class GraphData(Random):
    """A directed graph from a MindRecord file, whose nodes and edges have types and features.

    Results are int32 ids, with -1 for none. Tables and features lose their axes of size one.
    """

    def __init__(
        self,
        dataset_file: str | Path,
        num_parallel_workers: int | None = None,
        working_mode: str = "local",
        hostname: str = "127.0.0.1",
        port: int = 50051,
        num_client: int = 1,
        auto_shutdown: bool = True,
    ) -> None:
        refuse("GraphData", working_mode=working_mode != "local")
        records = Records(dataset_file)
        with naming(dataset_file):
            rows: dict[str, list[dict[str, Any]]] = {"n": [], "e": []}
            for row in records.rows(records.names(None)):
                if row["attribute"] not in rows:
                    raise ValueError(f"an attribute is {row['attribute']!r}, not 'n' or 'e'")
                rows[row["attribute"]].append(row)
            self._link(
                _items("node", rows["n"]),
                _items("edge", rows["e"]),
                [(row["second_id"], row["third_id"]) for row in rows["e"]],
                [row.get("weight", 1) for row in rows["e"]],
            )

    def _link(self, nodes: Items, edges: Items, ends: Any, weights: Any) -> None:
        self._nodes, self._edges = nodes, edges
        places = nodes.positions(ends).reshape(-1, 2)
        self._adjacency = Adjacency(nodes, places, np.array(weights, float))

    def _listed(self, node_list: Ids) -> Array:
        if np.ndim(node_list) != 1:
            raise ValueError(f"expected a list of nodes, got shape {np.shape(node_list)}")
        return self._nodes.positions(node_list)

    def _table(self, *columns: Array) -> Array:
        return self._nodes.ids[np.column_stack(columns)].squeeze()

    def graph_info(self) -> dict[str, Any]:
        return self._nodes.info() | self._edges.info()

    def get_all_nodes(self, node_type: Kind) -> Array:
        return self._nodes.ids[self._nodes.of_type(node_type)]

    def get_all_edges(self, edge_type: Kind) -> Array:
        return self._edges.ids[self._edges.of_type(edge_type)]

    def get_node_feature(self, node_list: Ids, feature_types: Sequence[Kind]) -> list[Array]:
        """For nodes in an array of any shape. A node without the feature has zeros, as has -1."""
        return self._nodes.features(node_list, feature_types)

    def get_edge_feature(self, edge_list: Ids, feature_types: Sequence[Kind]) -> list[Array]:
        return self._edges.features(edge_list, feature_types)

    def get_nodes_from_edges(self, edge_list: Ids) -> Array:
        """A row of the source and the target for each."""
        edges = self._edges.positions(edge_list).ravel()
        return self._table(np.where(edges[:, None] < 0, -1, self._adjacency.ends[edges]))

    def get_edges_from_nodes(self, node_list: Sequence[tuple[int, int]] | Array) -> Array:
        """The first edge for each pair of a source and a target."""
        if np.shape(node_list)[1:] != (2,):
            raise ValueError(f"expected pairs of nodes, got shape {np.shape(node_list)}")
        return self._edges.ids[self._adjacency.edges(*self._nodes.positions(node_list).T)]

    def get_all_neighbors(
        self, node_list: Ids, neighbor_type: Kind, output_format: OutputFormat = OutputFormat.NORMAL
    ) -> Array | tuple[Array, Array]:
        """A row for each node, which starts with the node and is padded with -1.

        COO gives a row for each edge. CSR gives where each node's neighbours start, and all those.
        """
        nodes = self._listed(node_list)
        found = self._adjacency.neighbours(nodes, neighbor_type)
        if OutputFormat(output_format) is OutputFormat.CSR:
            return found.firsts.astype(np.int32), self._nodes.ids[found.targets]
        if output_format == OutputFormat.COO:
            return self._table(nodes[found.owners], found.targets)
        return self._table(nodes, found.table())

    def get_sampled_neighbors(
        self,
        node_list: Ids,
        neighbor_nums: Sequence[int],
        neighbor_types: Sequence[Kind],
        strategy: SamplingStrategy = SamplingStrategy.RANDOM,
    ) -> Array:
        """A row for each node: the node, some neighbours, some neighbours of each of those..."""
        if len(neighbor_nums) != len(neighbor_types):
            raise ValueError(f"needs a type for each of {neighbor_nums}, got {neighbor_types}")
        is_weighted = SamplingStrategy(strategy) is SamplingStrategy.EDGE_WEIGHT
        hops = [self._listed(node_list)[:, None]]
        for count, kind in zip(neighbor_nums, neighbor_types, strict=True):
            count = at_least(1, count, "neighbor_nums")
            found = self._adjacency.neighbours(hops[-1].ravel(), kind)
            if is_weighted:
                drawn = found.by_weight(found.weights, count, self._random)
            else:
                drawn = found.evenly(count, self._random)
            hops.append(drawn.reshape(len(hops[0]), hops[-1].shape[1] * count))
        return self._table(*hops)

    def get_neg_sampled_neighbors(
        self, node_list: Ids, neg_neighbor_num: int, neg_neighbor_type: Kind
    ) -> Array:
        """A row for each node: the node, then others that are not its neighbours."""
        count = at_least(1, neg_neighbor_num, "neg_neighbor_num")
        nodes, candidates = self._listed(node_list), self._nodes.of_type(neg_neighbor_type)
        found, random = self._adjacency.neighbours(nodes, neg_neighbor_type), self._random
        drawn = np.full((len(nodes), count), -1)
        for row, node, first, size in zip(drawn, nodes, found.firsts, found.counts, strict=True):
            near = np.unique(np.append(found.targets[first : first + size], node))
            ranks = candidates.searchsorted(near)
            barred = ranks[candidates.take(ranks, mode="clip") == near]
            if node >= 0 and (allowed := len(candidates) - len(barred)):
                # Numbers among the allowed, each then moved past the barred that come before it.
                ranks = random.choice(allowed, min(count, allowed), replace=False)
                ranks += (barred - np.arange(len(barred))).searchsorted(ranks, "right")
                row[:] = np.resize(candidates[ranks], count)
        return self._table(nodes, drawn)

    def random_walk(
        self,
        target_nodes: Ids,
        meta_path: Sequence[Kind],
        step_home_param: float = 1.0,
        step_away_param: float = 1.0,
        default_node: int = -1,
    ) -> Array:
        """A node2vec walk from each node, whose steps go to the types in `meta_path`.

        A step back has the weight 1 / step_home_param, one to a neighbour of the previous node 1,
        and any other 1 / step_away_param. After a dead end comes `default_node`.
        """
        if not (step_home_param > 0 and step_away_param > 0):
            raise ValueError("'step_home_param' and 'step_away_param' must be positive")
        walks = [self._listed(target_nodes)]
        for kind in meta_path:
            found = self._adjacency.neighbours(walks[-1], kind)
            weights = np.ones(len(found.targets))
            if len(walks) > 1 and not step_home_param == step_away_param == 1:
                previous = walks[-2][found.owners]
                weights[self._adjacency.edges(previous, found.targets) < 0] = 1 / step_away_param
                weights[found.targets == previous] = 1 / step_home_param
            walks.append(found.by_weight(weights, 1, self._random)[:, 0])
        table = self._table(*walks)
        return np.where(table == -1, np.int32(default_node), table)


class Graph(GraphData):
    """A graph from `edges` of shape (2, E). Ids are positions, and types are "0" by default."""

    def __init__(
        self,
        edges: Any,
        node_feat: Mapping[str, Array] | None = None,
        edge_feat: Mapping[str, Array] | None = None,
        graph_feat: Mapping[str, Array] | None = None,
        node_type: Sequence[str] | None = None,
        edge_type: Sequence[str] | None = None,
        num_parallel_workers: int | None = None,
        working_mode: str = "local",
        hostname: str = "127.0.0.1",
        port: int = 50051,
        num_client: int = 1,
        auto_shutdown: bool = True,
    ) -> None:
        refuse("Graph", working_mode=working_mode != "local")
        ends = np.asarray(edges)
        if ends.ndim != 2 or len(ends) != 2 or (ends.size and ends.dtype.kind not in "iu"):
            raise ValueError(
                f"'edges' must be integers of (2, E), got {ends.dtype} of {ends.shape}"
            )

        def items(noun: str, count: int, types: Any, features: Mapping[str, Any] | None) -> Items:
            types = np.full(count, "0") if types is None else types
            return Items(noun, np.arange(count), types, features or {})

        # The last nodes may have no edges.
        sized = [*(node_feat or {}).values(), () if node_type is None else node_type]
        count = max(int(ends.max()) + 1 if ends.size else 0, *map(len, sized))
        nodes = items("node", count, node_type, node_feat)
        size = ends.shape[1]
        self._link(nodes, items("edge", size, edge_type, edge_feat), ends.T, np.ones(size))
        self._features = {name: np.array(value) for name, value in (graph_feat or {}).items()}

    def get_graph_feature(self, feature_types: Sequence[str]) -> list[Array]:
        return [values.copy() for values in chosen_features(self._features, feature_types)]

    def graph_info(self) -> dict[str, Any]:
        return super().graph_info() | {"graph_feature_type": sorted(self._features)}
