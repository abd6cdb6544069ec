"""The result of every extraction: flat labels, and the hierarchy that they were chosen from.

The hierarchy is held in arrays. Whatever follows from them is worked out when first asked for,
and nothing recurses, because a hierarchy can be as deep as the data is long.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _parameters
from ._arrays import MOST_ROWS, as_floats, as_integers
from ._messages import Floats, Integers
from ._nodes import Node, Nodes
from ._notebook import as_html
from ._significance import Valleys
from ._stored import pack, unpack
from ._words import counted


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

    The ``extract_*`` methods return one. Printing it gives an outline of the hierarchy, and a
    notebook shows a table of its largest clusters.

    Parameters
    ----------
    labels : array-like of shape (n_samples,)
        The cluster of each row; -1 for noise.
    levels : array-like of shape (n_nodes,)
        The distance at which the rows of each node hold together.
    owners : array-like of shape (n_samples,), default=labels
        The innermost node of each row, or -1. A node's members are the rows that it or any of its
        descendants owns.
    edges : array-like of shape (n_edges, 2), default=no edges
        Pairs of a child and its parent. A node may have several parents.
    node_labels : array-like of shape (n_nodes,), default=range(n_nodes)
        The label that stands for each node, or -1.
    spans : array-like of shape (n_nodes, 2), default=None
        The first and last position of each node on the reachability plot.
    split_levels : array-like of shape (n_nodes,), default=None
        The distance at which each node falls into its children.
    stabilities : array-like of shape (n_nodes,), default=None
        The stability of each node in HDBSCAN*.
    dimensionality : array-like of shape (n_nodes,), default=None
        The number of dimensions in which each node extends.
    axes : boolean array-like of shape (n_nodes, n_features), default=None
        The columns along which each node extends.
    directions : sequence of n_nodes arrays of shape (dimensionality, n_features), default=None
        The unit vectors along which each node extends.
    centroids : array-like of shape (n_nodes, n_features), default=None
        The centre of each node.
    feature_names : array-like of shape (n_features,), default=None
        The names by which `Node.axes` calls the columns.
    probabilities : array-like of shape (n_samples,), default=None
        How firmly each row belongs to its cluster, from 0 to 1.

    Attributes
    ----------
    labels : ndarray of shape (n_samples,)
        The cluster of each row; -1 for noise.
    probabilities : ndarray of shape (n_samples,) or None
        For HDBSCAN*, how firmly each row belongs to its cluster, from 0 to 1.
    levels : ndarray of shape (n_nodes,)
        The distance at which the rows of each node hold together.
    node_labels : ndarray of shape (n_nodes,)
        The label that stands for each node, or -1.
    spans : ndarray of shape (n_nodes, 2) or None
        The first and last position of each node on the reachability plot.
    owners : ndarray of shape (n_samples,)
        The innermost node of each row, or -1.
    edges : ndarray of shape (n_edges, 2)
        Pairs of a child and its parent.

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
        return pack(self._fields())

    def _fields(self) -> dict[str, Any]:
        """The attributes from which all others follow."""
        attributes = dict(vars(self))
        return {name: attributes[name] for name in attributes if not hasattr(Clustering, name)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Format 1 did not say which fit a clustering is from.
        self.__dict__.update({"_fit_id": None} | unpack(self, state)[1])
        self._check()

    @property
    def n_clusters(self) -> int:
        """The number of clusters in ``labels``, noise aside."""
        return int(np.count_nonzero(self.node_labels >= 0))

    @property
    def significances(self) -> Floats | None:
        """The `Node.significance` of each node, or None if the model is not density-based."""
        self._add_significances()
        return self._details.get("significance")

    def _add_significances(self) -> None:
        if self._valleys is not None and "significance" not in self._details:
            found = self._valleys.significances(self.owners, self.edges, len(self.levels))
            self._details["significance"] = found

    @property
    def nodes(self) -> Sequence[Node]:
        """Every `Node` of the hierarchy."""
        return Nodes(self, np.arange(len(self.levels)))

    @property
    def roots(self) -> Sequence[Node]:
        """The nodes that have no parent."""
        return Nodes(self, np.flatnonzero(self._edge_counts(0) == 0))

    @property
    def leaves(self) -> Sequence[Node]:
        """The nodes that have no child."""
        return Nodes(self, np.flatnonzero(self._edge_counts(1) == 0))

    @property
    def clusters(self) -> Sequence[Node]:
        """The node of each label."""
        return Nodes(self, self._cluster_nodes)

    @cached_property
    def depths(self) -> Integers:
        """The number of steps from each node up to a root, on the longest way."""
        depths = [0] * len(self.levels)
        for child, parent in self._downward_edges.tolist():
            depths[child] = depths[parent] + 1
        return np.array(depths, dtype=np.intp)

    @cached_property
    def sizes(self) -> Integers:
        """The number of rows in each node, those of its descendants included."""
        owned = np.bincount(self.owners + 1, minlength=len(self.levels) + 1)[1:]
        if (self._edge_counts(0) > 1).any():
            # Adding up the children would count their shared descendants twice.
            return np.array([owned[self._family(node)].sum() for node in range(len(owned))])
        sizes = owned.tolist()
        for child, parent in self._downward_edges[::-1].tolist():
            sizes[parent] += sizes[child]
        return np.array(sizes, dtype=np.intp)

    def keep(self, which: Iterable[Node | int] | ArrayLike) -> Clustering:
        """A clustering of some clusters or nodes only. All other rows are noise.

        Parameters
        ----------
        which : iterable of int or Node, or boolean array-like of shape (n_clusters,)
            A number is a label, and keeps the rows that have it. A `Node` keeps its members, and a
            row in several goes to the innermost. They are numbered from 0 in the given order. Truth
            values are a mask over the labels.

        Returns
        -------
        Clustering
            It has the same hierarchy, and serves the same model.

        Examples
        --------
        >>> clustering = Clustering([0, 1, 1, 2], levels=[1, 1, 1])
        >>> clustering.keep([2, 0]).labels, clustering.keep(clustering.sizes > 1).labels
        (array([ 1, -1, -1,  0]), array([-1,  0,  0, -1]))
        """
        items = self._as_choice(which)
        is_label = np.array([not isinstance(item, Node) for item in items], dtype=bool)
        nodes = [
            self._index(item) if isinstance(item, Node) else int(self._cluster_nodes[item])
            for item in items
        ]
        if len(set(nodes)) < len(nodes):
            raise ValueError("which must not hold a label or a node twice.")
        old = self.node_labels[nodes]
        renumbered = np.full(self.n_clusters + 1, -1)
        renumbered[old[old >= 0]] = np.flatnonzero(old >= 0)
        labels = as_before = renumbered[self.labels.clip(-1)]
        if not is_label.all():
            labels = self.labels_for(nodes)
            labels[np.append(is_label, False)[labels] & (labels != as_before)] = -1

        kept = object.__new__(Clustering)
        vars(kept).update(self._fields(), _valleys=self._valleys)
        # Rows that are not finite have labels of their own, below that of noise.
        kept.labels = np.where(self.labels < -1, self.labels, labels)
        kept.node_labels = np.full_like(self.node_labels, -1)
        kept.node_labels[nodes] = range(len(nodes))
        if self.probabilities is not None:
            is_known = np.array_equal(labels, as_before)
            kept.probabilities = self.probabilities * (labels >= 0) if is_known else None
        return kept

    def _as_choice(self, which: Any) -> list[Node | int]:
        """The checked labels and nodes of `keep`."""
        items, count = list(which) if np.iterable(which) else [which], self.n_clusters
        is_truth = [isinstance(item, bool | np.bool_) for item in items]
        if any(is_truth):
            if len(items) != count or not all(is_truth):
                raise ValueError(f"A mask needs a truth value for each of the {count} clusters.")
            return list(map(int, np.flatnonzero(items)))
        for item in items:
            if not (
                isinstance(item, Node) or (isinstance(item, Integral) and 0 <= int(item) < count)
            ):
                raise ValueError(f"{item!r} is none of this clustering's {count} labels.")
        return items

    def labels_for(self, nodes: Iterable[Node | int]) -> Integers:
        """Flat labels in which the members of ``nodes[i]`` are cluster ``i``, and the rest noise.

        Parameters
        ----------
        nodes : iterable of Node or int
            Nodes of this clustering, or their numbers. A row in several goes to the innermost.

        Returns
        -------
        labels : ndarray of shape (n_samples,)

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
        labels: Integers = np.array([label for _, label in best], dtype=np.intp)[self.owners]
        return labels

    def labels_at_depth(self, depth: int) -> Integers:
        """Flat labels from the nodes at one depth of the hierarchy, and the leaves above it.

        Parameters
        ----------
        depth : int
            The number of steps down from the roots, which are at 0.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 for the rows in none of those nodes.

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
        """The hierarchy as indented lines, which is what ``print`` shows.

        Parameters
        ----------
        max_nodes : int, default=40
            The most nodes to show. A larger hierarchy is cut down to its most even splits.

        Returns
        -------
        outline : str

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
            f"<Clustering of {counted(len(self.labels), 'row')}: "
            f"{counted(self.n_clusters, 'cluster')}, {np.count_nonzero(self.labels < 0):,} noise, "
            f"{counted(len(self.levels), 'node')}>"
        )

    def _repr_html_(self) -> str:
        return as_html(self)

    def _summary(self) -> dict[str, NDArray[Any]]:
        """Columns with a value for each label."""
        table = {
            "label": np.arange(self.n_clusters),
            "size": self._label_sums(),
            "level": self._cluster_levels.copy(),
        }
        if (significances := self.significances) is not None:
            table["significance"] = significances[self._cluster_nodes]
        return table

    def _label_sums(self, weights: Floats | None = None) -> NDArray[Any]:
        """The number of rows with each label, or their weight."""
        return np.bincount(self.labels.clip(-1) + 1, weights, self.n_clusters + 1)[1:]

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
    def _row_levels(self) -> Floats:
        """By row, if clusters were regrouped: the level of its earlier cluster. Otherwise empty."""
        if not vars(self).get("_is_regrouped"):
            return np.empty(0)
        levels: Floats = np.append(self.levels, 0.0)[self.owners]
        return levels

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


def check_origin(clustering: object, model: Any) -> None:
    """Refuse what cannot be a clustering of this fit. One that was built by hand has no origin."""
    if not isinstance(clustering, Clustering):
        raise TypeError(
            "clustering must be a Clustering, as the extract_* methods return, "
            f"not {type(clustering).__name__}."
        )
    remedy = "Extract it from this model."
    if (rows := len(clustering.labels)) != len(model.labels_):
        raise ValueError(
            f"clustering has {rows} rows, but the model has {len(model.labels_)}, so it is from "
            f"another fit. {remedy}"
        )
    if (fit_id := getattr(model, "_fit_id_", None)) is not None:
        is_of_flats = "dimensionality" in clustering._details
        if is_of_flats or clustering._fit_id not in (None, fit_id):
            raise ValueError(f"clustering is from another fit than this model. {remedy}")
    if clustering.labels.max(initial=-1) >= (count := clustering.n_clusters):
        raise ValueError(f"clustering has a label beyond its {count} clusters.")
