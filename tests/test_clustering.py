"""Navigating a `Clustering`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from optics_rs import Clustering


@pytest.fixture
def tree():
    """0 holds 1 and 4, 1 holds 2 and 3, and 5 stands apart."""
    return Clustering(
        [0, 1, -1, 2, 0, -1, 3, -1],
        levels=[9, 4, 1, 2, 3, 5],
        owners=[2, 3, 1, 4, 2, 0, 5, -1],
        edges=[(1, 0), (2, 1), (3, 1), (4, 0)],
        node_labels=[-1, -1, 0, 1, 2, 3],
    )


def test_nodes_know_their_place(tree):
    root, inner, leaf = tree.nodes[:3]
    assert (root.parent, inner.parent, leaf.parent) == (None, root, inner)
    assert [node.index for node in root.children] == [1, 4]
    assert [node.index for node in tree.roots] == [0, 5]
    assert tree.leaves == tree.clusters == tree.nodes[2:]
    assert inner.members.tolist() == [0, 1, 2, 4]
    assert tree.sizes.tolist() == [6, 4, 2, 1, 1, 1]
    assert tree.depths.tolist() == [0, 1, 2, 2, 1, 0]
    assert (inner.label, leaf.label) == (None, 0)
    assert leaf.span is leaf.axes is leaf.stability is leaf.directions is None


def test_flat_labels(tree):
    assert tree.labels_at_depth(0).tolist() == [0, 0, 0, 0, 0, 0, 1, -1]
    assert tree.labels_at_depth(1).tolist() == [0, 0, 0, 1, 0, -1, 2, -1]
    assert_array_equal(tree.labels_at_depth(99), tree.labels)
    assert tree.labels_for([tree.nodes[2], 0]).tolist() == [0, 1, 1, 1, 0, 1, -1, -1]
    for nodes in [[6], [-1], [1, 1], ["0"], [Clustering([0], [1]).nodes[0]]]:
        with pytest.raises(ValueError, match="node"):
            tree.labels_for(nodes)


def test_changing_the_labels_leaves_the_tree_alone():
    clustering = Clustering([0, 0, 1], [1, 1])
    clustering.labels[:] = 1
    assert clustering.sizes.tolist() == [2, 1]


def test_a_node_with_two_parents_counts_once():
    graph = Clustering(
        [0, 0, 1, 2, 3],
        levels=[1, 2, 2, 3],
        edges=[(0, 1), (0, 2), (1, 3), (2, 3)],
        axes=np.array([[1, 0, 0], [1, 1, 0], [1, 0, 1], [1, 1, 1]], bool),
        feature_names=["x", "y", "z"],
    )
    assert graph.sizes.tolist() == [2, 3, 3, 5]
    assert graph.roots[0].members.tolist() == [0, 1, 2, 3, 4]
    assert [parent.axes for parent in graph.nodes[0].parents] == [("x", "y"), ("x", "z")]
    assert str(graph).count("node 0:") == str(graph).count("also in node 2") == 1


def test_a_deep_tree_prints_its_even_splits_and_pickles_as_arrays():
    # A chain that sheds one row at each step, and ends in two large leaves.
    depth = 20_000
    edges = [(node + 1, node) for node in range(depth)] + [(depth + 1, depth - 1)]
    owners = np.r_[:depth, [depth] * 50, [depth + 1] * 60]
    chain = Clustering(owners, np.ones(depth + 2), edges=edges)
    stored = pickle.dumps(chain)
    assert [line.split(",")[0] for line in chain.outline(3).splitlines()[1:]] == [
        "node 0: 20",
        "  node 20000: 50 rows",
        "  node 20001: 60 rows",
        "... and 19",
    ]
    assert len(chain.roots[0].members) == len(owners)
    assert pickle.dumps(chain) == stored
    assert pickle.loads(stored).leaves[0].depth == depth


def test_no_clusters():
    empty = Clustering([-1, -1], [])
    assert str(empty) == "Clustering of 2 rows: 0 clusters, 2 noise, 0 nodes"
    assert empty.labels_at_depth(0).tolist() == [-1, -1]
    assert not empty.clusters


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"owners": [0, 2]}, "owners must hold"),
        ({"owners": [0]}, "one value for each label"),
        ({"edges": [(0, 2)]}, "edges must hold"),
        ({"edges": [(0, 1), (1, 0)]}, "cycle"),
        ({"dimensionality": [1]}, "there are 2 nodes"),
    ],
)
def test_inconsistent_arrays_are_refused(arrays, message):
    with pytest.raises(ValueError, match=message):
        str(Clustering([0, 1], [1, 1], **arrays))


def test_one_of_a_thing_is_singular():
    lines = str(Clustering([0], levels=[2.0])).splitlines()
    assert lines == [
        "Clustering of 1 row: 1 cluster, 0 noise, 1 node",
        "node 0: 1 row, level 2, label 0",
    ]
