"""Against answers worked out from the list of edges, as MindSpore 2.10 has no graphs."""

from collections import Counter

import numpy as np
import pytest

import sporec as ms
import sporec.dataset as ds
from sporec.mindrecord import FileWriter

EDGES = np.random.default_rng(0).integers(0, 12, (2, 50))
TYPES = list("aabaabaabaabb")  # node 12 has no edges
NODES = list(range(13))


@pytest.fixture
def graph():
    ms.set_seed(0)
    return ds.Graph(EDGES, {"x": np.arange(26.0).reshape(13, 2)}, node_type=TYPES)


def near(node, kind):
    return [end for start, end in EDGES.T.tolist() if start == node and TYPES[end] == kind]


def assert_drawn_with(draws, weights):
    counts, total = Counter(np.ravel(draws).tolist()), sum(weights.values())
    assert set(counts) == set(weights)
    for node, weight in weights.items():
        expected = np.size(draws) * weight / total
        assert abs(counts[node] - expected) < 4.5 * expected**0.5


@pytest.mark.parametrize("kind", "ab")
def test_all_neighbours(graph, kind):
    nodes = [5, 12, 0, 5, 3]
    lists = [near(node, kind) for node in nodes]
    table = graph.get_all_neighbors(nodes, kind)
    width = max(map(len, lists))
    padded = [[n, *ends] + [-1] * (width - len(ends)) for n, ends in zip(nodes, lists, strict=True)]
    assert table.dtype == np.int32 and table.tolist() == padded
    pairs = graph.get_all_neighbors(nodes, kind, ds.OutputFormat.COO)
    assert pairs.tolist() == [[node, end] for node in nodes for end in near(node, kind)]
    starts, ends = graph.get_all_neighbors(nodes, kind, ds.OutputFormat.CSR)
    assert [part.tolist() for part in np.split(ends, starts[1:])] == lists


def test_edges_and_features(graph):
    pairs = EDGES.T.tolist()
    assert graph.get_nodes_from_edges(graph.get_all_edges("0")).tolist() == pairs
    every = [[a, b] for a in NODES for b in NODES]
    expected = [pairs.index(pair) if pair in pairs else -1 for pair in every]
    assert graph.get_edges_from_nodes(every).tolist() == expected
    (features,) = graph.get_node_feature([[12, -1], [0, 1]], ["x"])
    assert features.tolist() == [[[24, 25], [0, 0]], [[0, 1], [2, 3]]]
    assert graph.graph_info()["node_num"] == {"a": 8, "b": 5}


@pytest.mark.parametrize("strategy", ds.SamplingStrategy)
def test_sampled_neighbours_hop_by_hop(graph, strategy):
    table = graph.get_sampled_neighbors(NODES, [3, 2], ["a", "b"], strategy)
    assert table.shape == (13, 10) and table[:, 0].tolist() == NODES
    for node, *drawn in table.tolist():
        assert set(drawn[:3]) <= set(near(node, "a") or [-1])
        for place, second in enumerate(drawn[3:]):
            assert second in (near(drawn[place // 2], "b") or [-1])
    draws = graph.get_sampled_neighbors([5] * 2000, [1], ["a"], strategy)[:, 1]
    assert_drawn_with(draws, Counter(near(5, "a")))


def test_neighbours_repeat_only_when_there_are_too_few(graph):
    ends = near(5, "a")
    assert sorted(graph.get_sampled_neighbors([5], [2 * len(ends)], ["a"])[1:]) == sorted(ends * 2)


def test_negative_samples(graph):
    for node, *drawn in graph.get_neg_sampled_neighbors(NODES, 8, "a").tolist():
        assert set(drawn) == {n for n in NODES if TYPES[n] == "a"} - {node, *near(node, "a")}
    draws = graph.get_neg_sampled_neighbors([12] * 600, 2, "b")[:, 1:]
    assert_drawn_with(draws, dict.fromkeys([2, 5, 8, 11], 1))
    assert ds.Graph([[0], [1]]).get_neg_sampled_neighbors([0], 2, "0").tolist() == [0, -1, -1]


def test_walks_follow_node2vec():
    ms.set_seed(0)
    graph = ds.Graph([[0, 0, 1, 1, 1], [1, 2, 0, 2, 3]])
    walks = graph.random_walk([0] * 6000, ["0"] * 3, 4.0, 0.5, default_node=-7)
    assert_drawn_with(walks[:, 1], {1: 1, 2: 1})
    assert_drawn_with(walks[walks[:, 1] == 1, 2], {0: 1 / 4, 2: 1, 3: 2})
    assert (walks[walks[:, 1] == 2, 2:] == -7).all()


def test_walks_follow_the_meta_path(graph):
    for walk in graph.random_walk(NODES, list("abab")).tolist():
        for start, end, kind in zip(walk, walk[1:], "abab", strict=False):
            assert end in (near(start, kind) or [-1])


def test_a_seed_repeats_the_draws_and_rows_of_workers_differ(graph):
    class Walks:
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return graph.random_walk(NODES, ["a"] * 3)

    def epoch(workers):
        ms.set_seed(1)
        source = ds.GeneratorDataset(Walks(), "walks", num_parallel_workers=workers)
        return [str(walks) for (walks,) in source]

    assert epoch(1) == epoch(2) and len(set(epoch(1))) == 4


def test_a_graph_in_mindrecord(tmp_path):
    def row(attribute, ids, kind, weight=1.0, feature=None):
        noun = "node" if attribute == "n" else "edge"
        values = dict(zip(("first_id", "second_id", "third_id"), ids, strict=True))
        values |= {"attribute": attribute, "type": kind, "weight": weight}
        values |= {"node_feature_index": [-1], "edge_feature_index": [-1]}
        values |= {"node_feature_1": [0], "edge_feature_1": [0]}
        given = {f"{noun}_feature_index": [1], f"{noun}_feature_1": feature}
        return values | (given if feature else {})

    schema = {name: {"type": "int64"} for name in ("first_id", "second_id", "third_id", "type")}
    schema |= {"attribute": {"type": "string"}, "weight": {"type": "float32"}}
    for name in ("node_feature_index", "edge_feature_index", "node_feature_1", "edge_feature_1"):
        schema[name] = {"type": "int32", "shape": [-1]}
    writer = FileWriter(path := tmp_path / "graph")
    writer.add_schema(schema)
    writer.write_raw_data([row("e", (9, 201, 7), 0, 3.0, [5]), row("n", (201, 0, 0), 1, 1, [4, 6])])
    writer.write_raw_data([row("n", (node, 0, 0), 2) for node in (30, 7, 8)])
    writer.write_raw_data([row("e", (2, 201, 30), 0), row("e", (3, 201, 8), 0, 0.0)])
    writer.commit()
    ms.set_seed(0)
    graph = ds.GraphData(path)
    assert graph.graph_info() == {
        "node_type": [1, 2],
        "node_num": {1: 1, 2: 3},
        "node_feature_type": [1],
        "edge_type": [0],
        "edge_num": {0: 3},
        "edge_feature_type": [1],
    }
    assert graph.get_all_nodes(2).tolist() == [30, 7, 8]
    assert graph.get_node_feature([7, 201], [1])[0].tolist() == [[0, 0], [4, 6]]
    assert graph.get_edge_feature([2, 9], [1])[0].tolist() == [0, 5]
    draws = graph.get_sampled_neighbors([201], [2000], [2], ds.SamplingStrategy.EDGE_WEIGHT)
    assert_drawn_with(draws[1:], {7: 3, 30: 1})
    writer = FileWriter.open_for_append(path)
    writer.write_raw_data([row("e", (4, 201, 99), 0)])
    writer.commit()
    with pytest.raises(RuntimeError, match="graph: there is no node 99"):
        ds.GraphData(path)


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda graph: graph.get_all_nodes("c"), "no node of type 'c'"),
        (lambda graph: graph.get_all_neighbors([13], "a"), "no node 13"),
        (lambda graph: graph.get_node_feature([0], ["y"]), "no feature 'y'"),
        (lambda graph: graph.get_sampled_neighbors([0], [1, 1], ["a"]), "a type for each"),
        (lambda graph: graph.random_walk([0], ["a"], 0.0), "must be positive"),
        (lambda _: ds.Graph(EDGES.T), r"\(2, E\)"),
        (lambda _: ds.Graph(EDGES, {"x": np.ones(3)}), "a row for each of 12 nodes"),
        (lambda _: ds.Graph(EDGES, working_mode="client"), "working_mode"),
    ],
)
def test_misuse(graph, use, cause):
    with pytest.raises((ValueError, NotImplementedError), match=cause):
        use(graph)
