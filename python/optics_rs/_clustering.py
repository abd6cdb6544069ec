"""The result of every extraction: flat labels, and the hierarchy that they were chosen from.

The hierarchy is held in arrays. Whatever follows from them is worked out when first asked for,
and nothing recurses, because a hierarchy can be as deep as the data is long.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _parameters
from ._arrays import MOST_ROWS, as_floats, as_integers
from ._messages import Floats, Integers
from ._significance import Valleys
from ._stored import pack, unpack


class _Groups:
    """``values`` grouped by their ``keys``, which are below ``count``. Key -1 is left out."""

    def __init__(self, keys: NDArray[Any], count: int, values: Integers | None = None) -> None:
        order = np.argsort(keys, kind="stable")
        self.values = order if values is None else values[order]
        self.offsets = np.bincount(keys + 1, minlength=count + 1).cumsum().tolist()

    def __getitem__(self, key: int) -> Integers:
        return self.values[self.offsets[key] : self.offsets[key + 1]]


def _pairs(name: str, values: ArrayLike) -> Integers:
    numbers = as_integers(name, np.ravel(values))
    if len(numbers) % 2:
        raise ValueError(f"{name} must hold pairs of numbers.")
    return numbers.reshape(-1, 2)


def _node_numbers(owners: ArrayLike) -> NDArray[np.int32]:
    if isinstance(owners, np.ndarray) and owners.dtype == np.int32:
        return owners
    # A number that is out of range stays so.
    return as_integers("owners", owners).clip(-2, MOST_ROWS).astype(np.int32)


class Clustering:
    """Flat labels, and the hierarchy of clusters that they were chosen from.

    The ``extract_*`` methods return one. Printing it gives an outline of the hierarchy.

    Parameters
    ----------
    labels : array-like of shape (n_samples,)
    levels : array-like of shape (n_nodes,)
    owners : array-like of shape (n_samples,), default=``labels``
        The innermost node of each row, or -1. A node's members are the rows that it or any of its
        descendants owns.
    edges : array-like of shape (n_edges, 2), default=no edges
        Pairs of a child and its parent. A node may have several parents.
    node_labels : array-like of shape (n_nodes,), default=``range(n_nodes)``
    spans : array-like of shape (n_nodes, 2), default=None
    split_levels, stabilities, dimensionality : array-likes of shape (n_nodes,), default=None
    axes : boolean array-like of shape (n_nodes, n_features), default=None
    directions : sequence of n_nodes arrays of shape (dimensionality, n_features), default=None
    centroids : array-like of shape (n_nodes, n_features), default=None
        What the attributes of `Node` give.
    feature_names : array-like of shape (n_features,), default=None
        The names by which `Node.axes` calls the columns.
    probabilities : array-like of shape (n_samples,), default=None

    Attributes
    ----------
    labels : ndarray of shape (n_samples,)
        The cluster of each row; -1 for noise.
    n_clusters : int
    probabilities : ndarray of shape (n_samples,) or None
        For HDBSCAN*, how firmly each row belongs to its cluster, from 0 to 1.
    nodes, roots, leaves : sequences of `Node`
    clusters : sequence of `Node`
        The node of each label.
    levels, sizes, depths, node_labels : ndarrays of shape (n_nodes,)
        `Node.level`, `Node.size`, `Node.depth` and `Node.label` (-1 for None) of all nodes.
    significances : ndarray of shape (n_nodes,) or None
        `Node.significance` of all nodes.
    spans : ndarray of shape (n_nodes, 2) or None
        `Node.span` of all nodes.
    owners, edges : ndarrays
        As the parameters.

    Examples
    --------
    >>> clustering = Clustering(
    ...     [0, 0, 1, 1, -1], levels=[9.0, 1.0, 2.0], owners=[1, 1, 2, 2, 0],
    ...     edges=[(1, 0), (2, 0)], node_labels=[-1, 0, 1],
    ... )
    >>> print(clustering)
    Clustering of 5 rows: 2 clusters, 1 noise, 3 nodes
    node 0: 5 rows, level 9
      node 1: 2 rows, level 1, label 0
      node 2: 2 rows, level 2, label 1
    >>> clustering.roots[0].children[1].members
    array([2, 3])
    """

    #: Those of the fit that this clustering is from. They are not stored.
    _valleys: Valleys | None = None

    def __init__(
        self,
        labels: ArrayLike,
        levels: ArrayLike,
        *,
        owners: ArrayLike | None = None,
        edges: ArrayLike = (),
        node_labels: ArrayLike | None = None,
        spans: ArrayLike | None = None,
        split_levels: ArrayLike | None = None,
        stabilities: ArrayLike | None = None,
        dimensionality: ArrayLike | None = None,
        axes: ArrayLike | None = None,
        directions: Sequence[Floats] | None = None,
        centroids: ArrayLike | None = None,
        feature_names: ArrayLike | None = None,
        probabilities: ArrayLike | None = None,
    ) -> None:
        self.labels = as_integers("labels", labels)
        self.levels = as_floats("levels", np.asarray(levels))
        count = len(self.levels)
        self.owners: NDArray[Any] = _node_numbers(
            self.labels.clip(-1) if owners is None else owners
        )
        self.edges = _pairs("edges", edges)
        self.node_labels = as_integers(
            "node_labels", np.arange(count) if node_labels is None else node_labels
        )
        self.spans = None if spans is None else _pairs("spans", spans)
        if dimensionality is not None:
            dimensionality = as_integers("dimensionality", dimensionality)
        given = {
            "split_level": split_levels,
            "stability": stabilities,
            "dimensionality": dimensionality,
            "axes": axes,
            "centroid": centroids,
        }
        self._details: dict[str, Any] = {
            name: np.atleast_1d(values) for name, values in given.items() if values is not None
        }
        if directions is not None:
            if not isinstance(directions, Iterable):
                raise TypeError("directions must hold an array for each node.")
            self._details["directions"] = list(directions)
        self._feature_names = None if feature_names is None else np.asarray(feature_names)
        self.probabilities = None if probabilities is None else np.asarray(probabilities)
        self._fit_id: bytes | None = None
        self._check()

    @classmethod
    def _of_fit(cls, tree: dict[str, Any], fit_id: bytes | None) -> Clustering:
        """Wrap the arrays of an extraction, which need no checks."""
        clustering = object.__new__(cls)
        details = {"split_level": tree.pop("split_levels"), "stability": tree.pop("stabilities")}
        vars(clustering).update(tree, _details=details, _feature_names=None, _fit_id=fit_id)
        return clustering

    def _check(self) -> None:
        count = len(self.levels)
        by_node = {"node_labels": self.node_labels, "spans": self.spans, **self._details}
        for name, values in by_node.items():
            if values is not None and len(values) != count:
                raise ValueError(f"{name} has {len(values)} values, but there are {count} nodes.")
        if self.owners.shape != self.labels.shape:
            raise ValueError("owners must have one value for each label.")
        for name, nodes, least in [("owners", self.owners, -1), ("edges", self.edges, 0)]:
            if nodes.size and not least <= nodes.min() <= nodes.max() < count:
                raise ValueError(f"{name} must hold numbers from {least} to {count - 1}.")

    def __getstate__(self) -> dict[str, Any]:
        # Stored on its own, a clustering can no longer ask its fit.
        self._add_significances()
        return self._state()

    def _state(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        return pack(
            {name: attributes[name] for name in attributes if not hasattr(Clustering, name)}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Format 1 did not say which fit a clustering is from.
        self.__dict__.update({"_fit_id": None} | unpack(self, state)[1])
        self._check()

    @property
    def n_clusters(self) -> int:
        return int(np.count_nonzero(self.node_labels >= 0))

    @property
    def significances(self) -> Floats | None:
        self._add_significances()
        return self._details.get("significance")

    def _add_significances(self) -> None:
        if self._valleys is not None and "significance" not in self._details:
            found = self._valleys.significances(self.owners, self.edges, len(self.levels))
            self._details["significance"] = found

    @property
    def nodes(self) -> Sequence[Node]:
        return _Nodes(self, np.arange(len(self.levels)))

    @property
    def roots(self) -> Sequence[Node]:
        return _Nodes(self, np.flatnonzero(self._edge_counts(0) == 0))

    @property
    def leaves(self) -> Sequence[Node]:
        return _Nodes(self, np.flatnonzero(self._edge_counts(1) == 0))

    @property
    def clusters(self) -> Sequence[Node]:
        return _Nodes(self, self._cluster_nodes)

    @cached_property
    def depths(self) -> Integers:
        depths = [0] * len(self.levels)
        for child, parent in self._downward_edges.tolist():
            depths[child] = depths[parent] + 1
        return np.array(depths, dtype=np.intp)

    @cached_property
    def sizes(self) -> Integers:
        owned = np.bincount(self.owners + 1, minlength=len(self.levels) + 1)[1:]
        if (self._edge_counts(0) > 1).any():
            # Adding up the children would count their shared descendants twice.
            return np.array([owned[self._family(node)].sum() for node in range(len(owned))])
        sizes = owned.tolist()
        for child, parent in self._downward_edges[::-1].tolist():
            sizes[parent] += sizes[child]
        return np.array(sizes, dtype=np.intp)

    def labels_for(self, nodes: Iterable[Node | int]) -> Integers:
        """Flat labels in which the members of ``nodes[i]`` are cluster ``i``, and the rest noise.

        A row in several of the nodes goes to the innermost. Nodes may be given by their numbers.

        Examples
        --------
        >>> Clustering([0, 1, 1, 2], levels=[1, 1, 1]).labels_for([2, 0])
        array([ 1, -1, -1,  0])
        """
        chosen = [self._index(node) for node in nodes]
        if len(set(chosen)) < len(chosen):
            raise ValueError("nodes must not hold a node twice.")
        # Each node's deepest chosen ancestor, as its depth and label. The last is for owner -1.
        best = [(-1, -1)] * (len(self.levels) + 1)
        for label, node in enumerate(chosen):
            best[node] = (int(self.depths[node]), label)
        for child, parent in self._downward_edges.tolist():
            best[child] = max(best[child], best[parent])
        return np.take(np.array([label for _, label in best], dtype=np.intp), self.owners)

    def labels_at_depth(self, depth: int) -> Integers:
        """Flat labels from the nodes at ``depth``, the roots being at 0, and the leaves above it.

        Examples
        --------
        >>> clustering = Clustering([0, 1, 2, 2], levels=[3, 2, 1], edges=[(1, 0), (2, 0)])
        >>> clustering.labels_at_depth(0), clustering.labels_at_depth(1)
        (array([0, 0, 0, 0]), array([-1,  0,  1,  1]))
        """
        _parameters.check("labels_at_depth", {"depth": depth}, depth=_parameters.integer(0))
        ends_above = (self.depths < depth) & (self._edge_counts(1) == 0)
        return self.labels_for(np.flatnonzero((self.depths == depth) | ends_above).tolist())

    def outline(self, max_nodes: int = 40) -> str:
        """The hierarchy as indented lines. A larger one is cut down to its most even splits.

        Examples
        --------
        >>> print(Clustering([0, 1, 1], levels=[0.5, 0.25]).outline(max_nodes=1))
        Clustering of 3 rows: 2 clusters, 0 noise, 2 nodes
        node 1: 2 rows, level 0.25, label 1
        ... and 1 more
        """
        rule = _parameters.integer(0)
        _parameters.check("outline", {"max_nodes": max_nodes}, max_nodes=rule)
        count = len(self.levels)
        first_parents = np.full(count, -1)
        first_parents[self.edges[::-1, 0]] = self.edges[::-1, 1]
        # The largest of some siblings is only as telling as the second largest.
        order = np.lexsort((-self.sizes, first_parents))
        parents, weights = first_parents[order], self.sizes[order]
        is_largest = np.diff(parents, prepend=-1) != 0
        next_weights = np.where(np.diff(parents, append=-2) == 0, np.roll(weights, -1), 0)
        weights = np.where(is_largest, next_weights, weights)
        shown = set(order[np.argsort(-weights, kind="stable")[:max_nodes]].tolist())

        lines, children = [repr(self)[1:-1]], _Groups(first_parents + 1, count + 1)
        stack = [(root, 0) for root in children[0][::-1].tolist()]
        while stack:
            node, indent = stack.pop()
            if node in shown:
                lines.append("  " * indent + repr(Node(self, node))[1:-1])
                indent += 1
            stack.extend((child, indent) for child in children[node + 1][::-1].tolist())
        if len(shown) < count:
            lines.append(f"... and {count - len(shown):,} more")
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.outline()

    def __repr__(self) -> str:
        return (
            f"<Clustering of {len(self.labels):,} rows: {self.n_clusters:,} clusters, "
            f"{np.count_nonzero(self.labels < 0):,} noise, {len(self.levels):,} nodes>"
        )

    def _index(self, node: object) -> int:
        if isinstance(node, Node) and node.clustering is self:
            return node.index
        if isinstance(node, Integral) and 0 <= int(node) < len(self.levels):
            return int(node)
        raise ValueError(f"{node!r} is none of this clustering's {len(self.levels)} nodes.")

    def _edge_counts(self, column: int) -> Integers:
        """The number of each node's parents (column 0) or children (column 1)."""
        return np.bincount(self.edges[:, column], minlength=len(self.levels))

    @cached_property
    def _cluster_levels(self) -> Floats:
        """The level of each label."""
        return self.levels[self._cluster_nodes]

    @cached_property
    def _cluster_nodes(self) -> Integers:
        """The node of each label."""
        return np.argsort(self.node_labels)[len(self.levels) - self.n_clusters :]

    @cached_property
    def _parents(self) -> _Groups:
        return _Groups(self.edges[:, 0], len(self.levels), self.edges[:, 1])

    @cached_property
    def _children(self) -> _Groups:
        return _Groups(self.edges[:, 1], len(self.levels), self.edges[:, 0])

    @cached_property
    def _owned(self) -> _Groups:
        return _Groups(self.owners, len(self.levels))

    @cached_property
    def _downward_edges(self) -> Integers:
        """The edges, breadth first: each comes after all the edges above its parent."""
        waiting = self._edge_counts(0).tolist()
        ready, edges = [node for node, parents in enumerate(waiting) if not parents], []
        for parent in ready:
            for child in self._children[parent].tolist():
                edges.append((child, parent))
                waiting[child] -= 1
                if not waiting[child]:
                    ready.append(child)
        if len(edges) < len(self.edges):
            raise ValueError("The edges of this clustering form a cycle.")
        return np.array(edges, dtype=np.intp).reshape(-1, 2)

    def _family(self, node: int) -> list[int]:
        """A node and its descendants."""
        family, seen = [node], {node}
        for parent in family:
            children = set(self._children[parent].tolist()) - seen
            family.extend(children)
            seen |= children
        return family


@dataclass(frozen=True, repr=False)
class Node:
    """One cluster in the hierarchy of a `Clustering`. What a method does not define is None.

    Examples
    --------
    >>> inner = Clustering([0, 1, 1], levels=[2.0, 0.5], edges=[(1, 0)]).nodes[1]
    >>> inner.size, inner.level, inner.parent
    (2, 0.5, <node 0: 3 rows, level 2, label 0>)
    """

    clustering: Clustering
    #: The node's number in `Clustering.nodes`.
    index: int

    @property
    def parents(self) -> Sequence[Node]:
        """The nodes that directly contain this one. Only DiSH gives more than one."""
        return _Nodes(self.clustering, self.clustering._parents[self.index])

    @property
    def parent(self) -> Node | None:
        """The first of `parents`; None for a root."""
        return next(iter(self.parents), None)

    @property
    def children(self) -> Sequence[Node]:
        """The nodes directly inside this one."""
        return _Nodes(self.clustering, self.clustering._children[self.index])

    @property
    def depth(self) -> int:
        """The number of steps on the longest way up to a root."""
        return int(self.clustering.depths[self.index])

    @property
    def members(self) -> Integers:
        """The node's rows, those of its descendants included, in ascending order."""
        family = self.clustering._family(self.index)
        return np.sort(np.concatenate([self.clustering._owned[node] for node in family]))

    @property
    def size(self) -> int:
        """The number of `members`."""
        return int(self.clustering.sizes[self.index])

    @property
    def level(self) -> float:
        """The distance at which the members hold together."""
        return float(self.clustering.levels[self.index])

    @property
    def label(self) -> int | None:
        """The label that stands for this node in `Clustering.labels`, if one does."""
        label = int(self.clustering.node_labels[self.index])
        return label if label >= 0 else None

    @property
    def span(self) -> tuple[int, int] | None:
        """The node's first and last position on the reachability plot."""
        spans = self.clustering.spans
        return None if spans is None else (int(spans[self.index, 0]), int(spans[self.index, 1]))

    @property
    def split_level(self) -> float | None:
        """The distance at which the node falls into its children: HDBSCAN* and local maxima."""
        return self._number("split_level")

    @property
    def stability(self) -> float | None:
        """HDBSCAN*'s measure of the node's lifetime, summed over its members' weight."""
        return self._number("stability")

    @property
    def significance(self) -> float | None:
        """How far beyond chance the node's deepest valley is. Above 1, it is real.

        It is the valley's depth below the level at which it meets another, as a multiple of what
        chance gives. Uniform or Gaussian data has a node above 1 in fewer than one fit of twenty.
        It is None if the node is not from a density-based model.

        Examples
        --------
        >>> from sklearn.datasets import make_blobs
        >>> from optics_rs import OPTICS
        >>> X, _ = make_blobs(400, centers=[[0, 0], [10, 0]], random_state=0)
        >>> clusters = OPTICS().fit(X).extract_n_clusters(3).clusters
        >>> sorted(node.significance > 1 for node in clusters)
        [False, True, True]
        """
        significances = self.clustering.significances
        return None if significances is None else float(significances[self.index])

    @property
    def dimensionality(self) -> int | None:
        """The number of dimensions in which a subspace or correlation cluster extends."""
        dimensionality = self._detail("dimensionality")
        return None if dimensionality is None else int(dimensionality)

    @property
    def axes(self) -> tuple[int | str, ...] | None:
        """The columns along which a subspace cluster extends, by name if they have names."""
        flags, names = self._detail("axes"), self.clustering._feature_names
        if flags is None:
            return None
        columns = np.flatnonzero(flags)
        return tuple((columns if names is None else names[columns]).tolist())

    @property
    def directions(self) -> Floats | None:
        """Unit vectors, one a row, along which a correlation cluster extends."""
        directions: Floats | None = self._detail("directions")
        return directions

    @property
    def centroid(self) -> Floats | None:
        """The centre of a subspace or correlation cluster."""
        centroid: Floats | None = self._detail("centroid")
        return centroid

    def _number(self, name: str) -> float | None:
        number = self._detail(name)
        return None if number is None or np.isnan(number) else float(number)

    def _detail(self, name: str) -> Any:
        values = self.clustering._details.get(name)
        return None if values is None else values[self.index]

    def __repr__(self) -> str:
        facts = [f"{self.size:,} rows", f"level {self.level:.4g}"]
        optional = {"dimensionality": self.dimensionality, "axes": self.axes, "label": self.label}
        facts += [f"{name} {value}" for name, value in optional.items() if value is not None]
        facts += [f"also in node {parent.index}" for parent in self.parents[1:]]
        return f"<node {self.index}: {', '.join(facts)}>"


class _Nodes(Sequence[Node]):
    """Some nodes of a clustering, made when they are looked at."""

    def __init__(self, clustering: Clustering, indices: Integers) -> None:
        self._clustering, self._indices = clustering, indices

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, item: int) -> Node: ...
    @overload
    def __getitem__(self, item: slice) -> _Nodes: ...
    def __getitem__(self, item: int | slice) -> Node | _Nodes:
        if isinstance(item, slice):
            return _Nodes(self._clustering, self._indices[item])
        return Node(self._clustering, int(self._indices[item]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        more = [f"... and {len(self) - 10:,} more"] * (len(self) > 10)
        return "[" + ",\n ".join([*map(repr, self[:10]), *more]) + "]"
