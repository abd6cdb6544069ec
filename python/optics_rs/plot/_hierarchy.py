"""The hierarchy of flats that HiSC, DiSH or HiCO found."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from .. import _parameters
from .._nodes import Node
from .._subspace_model import SubspaceModel
from .._words import counted
from ._canvas import INK, PALETTE, axes_or_new, shades

#: The most characters of equations beside a cluster.
_LONGEST = 56


def hierarchy(model: Any, *, ax: Axes | None = None, max_clusters: int = 30) -> Axes:
    """Draw which flats lie in which, each with its size and its equations.

    A cluster is a dot at its dimensionality, with a line to each cluster that it lies in. The area
    of the dot follows the number of its rows.

    Parameters
    ----------
    model : fitted HiSC, DiSH or HiCO
    ax : matplotlib Axes, default=a new figure
    max_clusters : int, default=30
        Of more clusters than this, only those with most members are drawn.

    Returns
    -------
    ax : matplotlib Axes

    Examples
    --------
    >>> from optics_rs import DiSH
    >>> X = np.random.default_rng(0).random((900, 3))
    >>> X[:600, 1] = X[300:, 2] = 0.5  # two planes, and the line where they meet
    >>> hierarchy(DiSH().fit(X)).figure.savefig("hierarchy.png")
    """
    if not isinstance(model, SubspaceModel):
        raise TypeError(f"hierarchy needs a HiSC, DiSH or HiCO, not {type(model).__name__}.")
    check_is_fitted(model)
    rule = _parameters.integer(1)
    _parameters.check("hierarchy", {"max_clusters": max_clusters}, max_clusters=rule)
    clustering, table = model.clustering_, model.summary()
    # A parent has more members than its children, so it is drawn if they are.
    largest = np.argsort(-clustering.sizes, kind="stable")[: int(max_clusters)]
    nodes = _parents_first([clustering.nodes[index] for index in largest.tolist()])
    places = {node.index: place for place, node in enumerate(nodes)}
    shown = np.array(list(places), dtype=np.intp)
    dimensionality, sizes = table["dimensionality"], table["size"][shown]

    ax = axes_or_new(ax, 9, 1.2 + 0.32 * max(len(nodes), 2))
    for node in nodes:
        for parent in node.parents:
            ends = [node.index, parent.index]
            ax.plot(dimensionality[ends], [places[end] for end in ends], color=INK, linewidth=0.8)
    areas = 30 + 220 * sizes / sizes.max(initial=1)
    ax.scatter(dimensionality[shown], range(len(nodes)), areas, PALETTE[shades(shown)], zorder=3)

    captions = [
        f"{label}: {counted(size, 'row')};  {_shortened(table['equations'][label])}"
        for label, size in zip(shown, sizes, strict=True)
    ]
    ax.set_yticks(range(len(nodes)), captions, parse_math=False, usetex=False)
    ax.tick_params(left=False, labelleft=False, labelright=True)
    ax.grid(axis="y", alpha=0.3)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    drawn = dimensionality[shown] if nodes else [0]
    ax.set(xlim=(max(drawn) + 0.5, min(drawn) - 0.5), ylim=(max(len(nodes), 1) - 0.4, -0.6))
    ax.set_xlabel("dimensionality")
    ax.spines[["top", "left", "right"]].set_visible(False)
    count = len(table["label"])
    part = f"the largest {len(nodes)} of " * (len(nodes) < count)
    noise = np.count_nonzero(model.labels_ < 0)
    ax.set_title(
        f"{part}{counted(count, 'cluster')}, {counted(int(noise), 'row')} of noise", loc="left"
    )
    return ax


def _parents_first(nodes: list[Node]) -> list[Node]:
    """The nodes, each soon after the last of its parents."""
    ordered: list[Node] = []
    stack = [node for node in reversed(nodes) if not node.parents]
    while stack:
        ordered.append(stack.pop())
        children = (node for node in reversed(nodes) if ordered[-1] in node.parents)
        stack += [child for child in children if all(up in ordered for up in child.parents)]
    return ordered


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"
