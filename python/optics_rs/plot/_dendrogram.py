"""The dendrogram, cut down to the merges that matter."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .. import _parameters
from .._clustering import Clustering
from .._messages import Floats, Integers
from ._canvas import INK, PALETTE, axes_or_new, clustering_of, require, shades, span_heights


def dendrogram(
    model: Any,
    clustering: Clustering | None = None,
    *,
    ax: Axes | None = None,
    max_leaves: int = 30,
) -> Axes:
    """Draw the merges of ``model.to_linkage()``.

    The highest merges mostly add single outliers. So where there are more rows than ``max_leaves``,
    the merges shown are those whose smaller side is largest. A leaf is then labelled with its
    number of rows, and has the colour of the cluster at its heart; rows that join between the
    merges shown are in no leaf. Parts that never merge are joined by dashes.

    Parameters
    ----------
    model : fitted estimator with a ``to_linkage`` method
    clustering : Clustering, default=the model's own
        It gives the colours.
    ax : matplotlib Axes, default=a new figure
    max_leaves : int, default=30

    Returns
    -------
    ax : matplotlib Axes

    Examples
    --------
    >>> from optics_rs import OPTICS
    >>> model = OPTICS(min_samples=2).fit([[0], [1], [2], [10], [11], [30]])
    >>> sorted(label.get_text() for label in dendrogram(model, max_leaves=2).get_xticklabels())
    ['2', '3']
    """
    require(model, "dendrogram", "to_linkage")
    _parameters.check("dendrogram", {"max_leaves": max_leaves}, max_leaves=_parameters.integer(2))
    clustering, tree = clustering_of(model, clustering), _Pruned(model.to_linkage(), max_leaves)
    ax = axes_or_new(ax, 9, 4)

    leaves, places = tree.layout()
    heights = tree.heights[tree.merges]
    ceiling = 1.1 * (heights.max(initial=0, where=np.isfinite(heights)) or 1)
    levels = dict(zip(tree.merges, heights.clip(max=ceiling), strict=True))
    # A branch that holds several labels has none.
    labels = dict(zip(leaves, clustering.labels[tree.hearts[leaves]], strict=True))
    branches, colours, styles = [], [], []
    for merge in tree.merges:
        level, (left, right) = levels[merge], tree.below[merge]
        labels[merge] = labels[left] if labels[left] == labels[right] else None
        for child in (left, right):
            x = places[child]
            branches.append([(x, levels.get(child, 0)), (x, level), (places[merge], level)])
            colours.append(INK if labels[child] is None else PALETTE[shades(labels[child])])
            styles.append("dashed" if level == ceiling else "solid")
    ax.add_collection(LineCollection(branches, colors=colours, linestyles=styles or "solid"))

    is_whole = len(leaves) == len(model.labels_)
    names = [f"{leaf if is_whole else tree.leaf_sizes[leaf]:,}" for leaf in leaves]
    # A digit is about a tenth of an inch wide.
    is_crowded = (max(map(len, names)) + 1) * len(names) > 10 * ax.bbox.width / ax.figure.dpi
    ax.set_xticks(range(len(leaves)), names, rotation=90 if is_crowded else 0)
    ax.set_xlim(-1, len(leaves))
    span_heights(ax, 0, 1.03 * ceiling, heights)
    ax.set(xlabel="row" if is_whole else "rows in the branch", ylabel="distance")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


class _Pruned:
    """The most even merges of a linkage matrix. Nodes keep their numbers: rows, then merges.

    A merge that is left out has kept merges only on its larger side, for any on its smaller side
    would be less even still. So the way down always takes the larger side.
    """

    def __init__(self, linkage: Floats, max_leaves: int) -> None:
        rows, children = len(linkage) + 1, linkage[:, :2].astype(np.intp)
        sizes = np.concatenate([np.ones(rows, np.intp), linkage[:, 3].astype(np.intp)])
        self.heights = np.concatenate([np.zeros(rows), linkage[:, 2]])
        left, right = sizes[children.T]
        smaller = np.minimum(left, right)
        if rows > max_leaves:
            max_leaves = min(max_leaves, max(2, int(np.count_nonzero(smaller > 1)) + 1))
        kept = np.sort(np.argsort(smaller, kind="stable")[1 - max_leaves :])
        larger = np.concatenate([np.arange(rows), np.where(left >= right, *children.T)])
        #: For each node, the row at the end of its larger sides.
        self.hearts = _ends(larger)
        larger[rows + kept] = rows + kept
        next_kept = _ends(larger)

        #: In rising order.
        self.merges: list[int] = (rows + kept).tolist()
        sides = next_kept[children[kept]]
        self.below = dict(zip(self.merges, sides.tolist(), strict=True))
        self.leaf_sizes = np.zeros_like(sizes)
        self.leaf_sizes[sides] = sizes[children[kept]]

    def layout(self) -> tuple[list[int], dict[int, float]]:
        """The leaves from left to right, and the place of every node along the axis."""
        leaves, stack = [], self.merges[-1:] or [0]
        while stack:
            node = stack.pop()
            if node in self.below:
                stack += self.below[node][::-1]
            else:
                leaves.append(node)
        places = {leaf: float(place) for place, leaf in enumerate(leaves)}
        for merge, (left, right) in self.below.items():
            places[merge] = (places[left] + places[right]) / 2
        return leaves, places


def _ends(steps: Integers) -> Integers:
    """Where following ``steps`` from each node stops. Each round doubles the stride."""
    while not np.array_equal(further := steps[steps], steps):
        steps = further
    return further
