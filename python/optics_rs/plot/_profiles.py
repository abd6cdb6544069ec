"""The reachability plot with the hierarchy under it, and the k-distance plot."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter
from mpl_toolkits.axes_grid1 import make_axes_locatable  # type: ignore[import-untyped]

from .._clustering import Clustering
from .._messages import Floats, Integers
from ._canvas import (
    INK,
    PALETTE,
    BeforeDrawing,
    axes_or_new,
    clustering_of,
    count_along_x,
    require,
    shades,
    span_heights,
)

_UNDEFINED = "#f1e4d3"

# How far under a node's line that of an equal node is drawn, in points.
_STEP = 4.5


def reachability(
    model: Any, clustering: Clustering | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the reachability plot, in which clusters are valleys, and their hierarchy under it.

    Noise is grey. An undefined reachability is a pale bar under a triangle. Where rows outnumber
    pixels, a bar stands for the highest of its rows, so no peak is lost at any zoom.

    Parameters
    ----------
    model : fitted estimator with an ``ordering_``
        For `HiSC`, `DiSH` and `HiCO` the bars are their ``level_``.
    clustering : Clustering, default=the model's own
    ax : matplotlib Axes, default=a new figure
        Its lower part is given to the hierarchy.

    Returns
    -------
    ax : matplotlib Axes
        The axes of the bars. Those of the hierarchy are ``ax.child_axes[0]``.

    Examples
    --------
    >>> from optics_rs import OPTICS
    >>> model = OPTICS(min_samples=2).fit([[1, 2], [2, 5], [3, 6], [8, 7], [8, 8], [7, 3]])
    >>> reachability(model, model.extract_dbscan(3.5)).figure.savefig("reachability.png")
    """
    require(model, "reachability", "ordering_", "reachability_")
    clustering = clustering_of(model, clustering)
    return Profile(axes_or_new(ax, 9, 4), model, clustering).ax


class Profile:
    """The artists of a reachability plot."""

    def __init__(self, ax: Axes, model: Any, clustering: Clustering) -> None:
        self.ax, self._ordering = ax, model.ordering_
        has_levels = hasattr(model, "level_")
        self._is_undefined = np.isinf(model.reachability_[self._ordering])
        heights = (model.level_ if has_levels else model.reachability_)[self._ordering]
        self._heights = np.where(self._is_undefined, -np.inf, heights)

        self._bars = PolyCollection([], linewidths=0, antialiaseds=False)
        ax.add_collection(self._bars, autolim=False)
        (self._marks,) = ax.plot([], [], "^", color=INK, markersize=4, clip_on=False)
        self._marks.set(transform=ax.get_xaxis_transform(), in_layout=False)
        ax.add_artist(BeforeDrawing(self._update))

        # Bars start below zero so that those of height zero show their colour.
        top, rows = self._heights.max(initial=0) or 1, len(heights)
        span_heights(ax, -0.3 if has_levels else -0.02 * top, 1.06 * top, self._heights)
        ax.set_xlim(-0.5 - 0.01 * rows, 1.01 * rows - 0.5)
        ax.set_ylabel("level" if has_levels else "reachability")
        if has_levels:
            ax.yaxis.set_major_locator(MaxNLocator(integer=True))
        ax.tick_params(bottom=False, labelbottom=False)

        # As a child of the axes, and not of the figure, its labels get room from layout engines.
        lower = make_axes_locatable(ax).new_vertical("30%", pad=0.08, pack_start=True, sharex=ax)
        ax.add_child_axes(lower)
        for axes in (ax, lower):
            axes.spines[["top", "right"]].set_visible(False)
            # The axis stands aside so as not to hide a peak at the edge of the view.
            axes.spines["left"].set_position(("outward", 3))
        self._hierarchy = _Hierarchy(lower, rows)
        self.show(clustering)

    def show(self, clustering: Clustering) -> None:
        self._shades = shades(clustering.labels[self._ordering])
        self._hierarchy.show(clustering, self._ordering)

    def _update(self) -> None:
        left, right = sorted(self.ax.get_xlim())
        first, end = np.clip([np.floor(left + 0.5), np.ceil(right + 0.5)], 0, len(self._heights))
        view = slice(int(first), int(end))
        step = max(1, int(np.ceil((right - left) / max(1, self.ax.bbox.width))))
        edges: Floats = np.arange(view.start, view.stop + step, step, dtype=np.float64) - 0.5
        heights, row_shades = self._heights[view], self._shades[view]
        bottom, top = sorted(self.ax.get_ylim())

        is_undefined = _highest(self._is_undefined[view].astype(float), step)[1] > 0
        self._marks.set_data(edges[:-1][is_undefined] + step / 2, np.ones(is_undefined.sum()))
        tops = np.where(is_undefined, top, bottom)
        outlines, kinds = _staircases(edges, tops, is_undefined.astype(np.intp), bottom)
        colours = [to_rgba(_UNDEFINED)] * len(kinds)
        # The highest row of a bar is often noise, so its highest clustered row is drawn in front.
        for layer in (heights, np.where(row_shades > 0, heights, -np.inf)):
            rows, tops = _highest(layer, step)
            more, kinds = _staircases(edges, tops.clip(bottom, top), row_shades[rows], bottom)
            outlines += more
            colours += PALETTE[kinds].tolist()
        self._bars.set(verts=outlines, facecolor=colours)


def _highest(values: Floats, step: int) -> tuple[Integers, Floats]:
    """The position and the value of the highest in each ``step`` values."""
    padded = np.pad(values, (0, -len(values) % step), constant_values=-np.inf)
    positions = padded.reshape(-1, step).argmax(axis=1) + np.arange(0, len(values), step)
    return positions, values[positions]


def _staircases(
    edges: Floats, tops: Floats, kinds: Integers, bottom: float
) -> tuple[list[Floats], Integers]:
    """One outline for each run of bars of one kind, and those kinds."""
    starts = np.flatnonzero(np.diff(kinds, prepend=-1))
    outlines = [
        np.column_stack([edges[a : b + 1].repeat(2), [bottom, *tops[a:b].repeat(2), bottom]])
        for a, b in pairwise([*starts, len(kinds)])
    ]
    return outlines, kinds[starts]


class _Hierarchy:
    """A line under each node's stretch of the plot, the lower the more rows it has."""

    def __init__(self, ax: Axes, rows: int) -> None:
        self._ax, self._lines = ax, LineCollection([], capstyle="butt")
        ax.add_collection(self._lines, autolim=False)
        ax.add_artist(BeforeDrawing(self._update))
        ax.set(yscale="log", ylim=(2 * rows, 1), ylabel="rows")
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        ax.yaxis.set_minor_locator(NullLocator())
        ax.yaxis.get_major_locator().set_params(numticks=4)  # type: ignore[call-arg]
        count_along_x(ax, "position in the ordering")

    def show(self, clustering: Clustering, ordering: Integers) -> None:
        if clustering.spans is None:
            spans, sizes = _spans(clustering, ordering), clustering.sizes
        else:
            spans, sizes = clustering.spans, np.diff(clustering.spans).ravel() + 1
        # The thick lines of clusters come first, so that they cover no thin one.
        nodes = np.argsort(clustering.node_labels < 0, kind="stable")
        nodes = nodes[sizes[nodes] > 0]
        self._repeats = _repeats(spans[nodes], sizes[nodes])
        self._ends, self._sizes = spans[nodes] + [-0.5, 0.5], sizes[nodes]
        self._shades = shades(clustering.node_labels[nodes])
        self._ax.set_ylim(2 * len(ordering), self._sizes.min(initial=len(ordering)) / 2)

    def _update(self) -> None:
        segments = np.stack([self._ends, self._sizes[:, None].repeat(2, axis=1)], axis=2)
        to_pixels, point = self._ax.transData, self._ax.figure.dpi / 72
        pixels = to_pixels.transform(segments.reshape(-1, 2)).reshape(-1, 4)
        pixels[:, ::2] = pixels[:, ::2].clip(self._ax.bbox.x0 - 9, self._ax.bbox.x1 + 9)
        pixels[:, 1::2] -= _STEP * point * self._repeats[:, None]
        widths = pixels[:, 2] - pixels[:, 0]
        # Gaps at the ends keep neighbours of one size from looking like a single line.
        pixels[:, ::2] += (widths / 8).clip(-point / 2, point / 2)[:, None] * [1, -1]
        wide = np.flatnonzero(np.abs(widths) >= 1)
        looks = np.column_stack([pixels[wide, :3].round(), self._shades[wide] > 0])
        shown = wide[np.sort(np.unique(looks, axis=0, return_index=True)[1])]
        is_cluster = self._shades[shown] > 0
        self._lines.set(
            segments=to_pixels.inverted().transform(pixels[shown].reshape(-1, 2)).reshape(-1, 2, 2),
            color=np.where(is_cluster[:, None], PALETTE[self._shades[shown]], to_rgba(INK)),
            linewidth=np.where(is_cluster, 3.5, 0.8) if len(shown) else 0,
        )


def _repeats(spans: Integers, sizes: Integers) -> Integers:
    """For each node, how many earlier ones have its span and its size."""
    keys = np.column_stack([spans, sizes])
    order, places = np.lexsort(keys.T), np.arange(len(keys))
    is_first = np.diff(keys[order], axis=0, prepend=-1).any(axis=1)
    repeats: Integers = np.empty_like(order)
    repeats[order] = places - np.maximum.accumulate(places * is_first)
    return repeats


def _spans(clustering: Clustering, ordering: Integers) -> Integers:
    """The first and last position of each node's members, for nodes that are not stretches."""
    # The last entry takes the rows that have no node.
    count, owners = len(clustering.levels) + 1, clustering.owners[ordering]
    firsts, lasts = np.full(count, len(ordering)), np.full(count, -1)
    np.minimum.at(firsts, owners, np.arange(len(ordering)))
    np.maximum.at(lasts, owners, np.arange(len(ordering)))
    for child, parent in clustering._downward_edges[::-1].tolist():
        firsts[parent] = min(firsts[parent], firsts[child])
        lasts[parent] = max(lasts[parent], lasts[child])
    return np.column_stack([firsts, lasts])[:-1]


def k_distance(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the core distances from largest to smallest. The knee is a good ``eps`` for DBSCAN.

    At any height, the rows to the right of the curve are the core points for that ``eps``.

    Parameters
    ----------
    model : fitted estimator with ``core_distances_``
    ax : matplotlib Axes, default=a new figure

    Returns
    -------
    ax : matplotlib Axes

    Examples
    --------
    >>> from optics_rs import OPTICS
    >>> model = OPTICS(min_samples=2).fit([[0], [1], [3], [9]])
    >>> k_distance(model).lines[0].get_ydata()
    array([6., 2., 1., 1.])
    """
    require(model, "k_distance", "core_distances_")
    ax = axes_or_new(ax, 6, 4)
    distances = np.sort(model.core_distances_)[::-1]
    undefined = np.count_nonzero(np.isinf(distances))
    ax.plot(np.arange(undefined, len(distances)), distances[undefined:])
    if undefined:
        label = f"{undefined:,} not core within max_eps"
        ax.legend(handles=[ax.axvspan(-0.5, undefined - 0.5, color=_UNDEFINED, label=label)], loc=1)
    count_along_x(ax, "rows, by falling core distance")
    ax.set_ylabel("core distance")
    ax.update_datalim([(0, 0)])
    ax.autoscale_view()
    ax.grid(alpha=0.3)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
