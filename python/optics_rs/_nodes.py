"""The nodes of a `Clustering`, which are views of its arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from ._messages import Floats, Integers
from ._words import counted

if TYPE_CHECKING:
    from ._clustering import Clustering


@dataclass(frozen=True, repr=False)
class Node:
    """One cluster in the hierarchy of a `Clustering`. What a method does not define is None.

    Examples
    --------
    >>> from optics_rs import Clustering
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
        return Nodes(self.clustering, self.clustering._parents[self.index])

    @property
    def parent(self) -> Node | None:
        """The first of `parents`; None for a root."""
        return next(iter(self.parents), None)

    @property
    def children(self) -> Sequence[Node]:
        """The nodes directly inside this one."""
        return Nodes(self.clustering, self.clustering._children[self.index])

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
        """The label that stands for this node in the clustering's ``labels``, if one does."""
        label = int(self.clustering.node_labels[self.index])
        return label if label >= 0 else None

    @property
    def span(self) -> tuple[int, int] | None:
        """The node's first and last position on the reachability plot."""
        spans = self.clustering.spans
        return None if spans is None else (int(spans[self.index, 0]), int(spans[self.index, 1]))

    @property
    def split_level(self) -> float | None:
        """The distance at which it falls into its children, in HDBSCAN* and local maxima."""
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
        facts = [counted(self.size, "row"), f"level {self.level:.4g}"]
        optional = {"dimensionality": self.dimensionality, "axes": self.axes, "label": self.label}
        facts += [f"{name} {value}" for name, value in optional.items() if value is not None]
        facts += [f"also in node {parent.index}" for parent in self.parents[1:]]
        return f"<node {self.index}: {', '.join(facts)}>"


class Nodes(Sequence[Node]):
    """Some nodes of a clustering, made when they are looked at."""

    def __init__(self, clustering: Clustering, indices: Integers) -> None:
        self._clustering, self._indices = clustering, indices

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, item: int) -> Node: ...
    @overload
    def __getitem__(self, item: slice) -> Nodes: ...
    def __getitem__(self, item: int | slice) -> Node | Nodes:
        if isinstance(item, slice):
            return Nodes(self._clustering, self._indices[item])
        return Node(self._clustering, int(self._indices[item]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        more = [f"... and {len(self) - 10:,} more"] * (len(self) > 10)
        return "[" + ",\n ".join([*map(repr, self[:10]), *more]) + "]"
