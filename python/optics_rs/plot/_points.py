"""The rows as points in a plane, and the tree along which the walk reached them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patheffects import withStroke

from .._clustering import Clustering
from .._messages import Floats, Integers
from ._canvas import PALETTE, BeforeDrawing, axes_or_new, clustering_of, headline, require, shades
from ._plane import Plane

# Any more edges than this are so short, or so crowded, that they would add time but no picture.
_MOST_EDGES = 20_000

# More numbers than this would cover the points.
_MOST_NUMBERS = 30

# The size of a cluster's number, in points.
_NUMBER_SIZE = 9


def scatter(
    model: Any, X: Any, clustering: Clustering | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the rows in the colours of their clusters, with the noise in grey behind them.

    The largest clusters in view show their labels, as far as there is room. Where rows outnumber
    pixels, each pixel shows one of them, so zooming in brings out more of both.

    Parameters
    ----------
    model : fitted estimator with an ``ordering_``
    X : array-like or sparse matrix of shape (n_samples, n_columns)
        The fitted rows, or any coordinates for them, such as an embedding. More than two columns
        are projected on their first two principal components.
    clustering : Clustering, default=the model's own
    ax : matplotlib Axes, default=a new figure

    Returns
    -------
    ax : matplotlib Axes

    Examples
    --------
    >>> from optics_rs import OPTICS
    >>> X = [[1, 2], [2, 5], [3, 6], [8, 7], [8, 8], [7, 3]]
    >>> scatter(OPTICS(min_samples=2).fit(X), X).figure.savefig("scatter.png")
    """
    require(model, "scatter", "ordering_")
    clustering, plane = clustering_of(model, clustering), Plane(model, X)
    ax = _axes_for(plane, ax)
    Points(ax, plane, clustering)
    _Numbers(ax, plane.points, clustering)
    ax.set_title(headline(clustering))
    return ax


def spanning_tree(
    model: Any, X: Any, clustering: Clustering | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the points, and a line from each to its predecessor.

    Noise, and edges that leave a cluster, are grey. Of more than 20,000 edges in view, the longest
    are drawn.

    Parameters
    ----------
    model : fitted estimator with a ``predecessor_``
    X : array-like or sparse matrix of shape (n_samples, n_columns)
        The fitted rows, or any coordinates for them. Wide ones are projected, as by `scatter`.
    clustering : Clustering, default=the model's own
    ax : matplotlib Axes, default=a new figure

    Returns
    -------
    ax : matplotlib Axes

    Examples
    --------
    >>> from optics_rs import OPTICS
    >>> X = [[1, 2], [2, 5], [3, 6], [8, 7], [8, 8], [7, 3]]
    >>> spanning_tree(OPTICS(min_samples=2).fit(X), X).figure.savefig("tree.png")
    """
    require(model, "spanning_tree", "ordering_", "predecessor_")
    clustering, plane = clustering_of(model, clustering), Plane(model, X)
    ax = _axes_for(plane, ax)
    Points(ax, plane, clustering, size=0.45)
    predecessor = model.predecessor_
    if plane.is_map:
        # An edge across the date line would be drawn the long way round.
        longitudes = plane.points[:, 0]
        # The points may be in degrees or in radians.
        half_turn = 180 if np.nanmax(np.abs(longitudes)) > 2 * np.pi else np.pi
        is_across = np.abs(longitudes - longitudes[predecessor]) > half_turn
        predecessor = np.where(is_across, -1, predecessor)
    _Edges(ax, plane.points, predecessor, clustering.labels)
    return ax


def _axes_for(plane: Plane, ax: Axes | None) -> Axes:
    return axes_or_new(ax, 7, 0.7 + np.clip(6 * (plane.aspect or 0.7), 2.5, 5.5))


class Points:
    """A scatter plot that draws one point for each pixel, a clustered one if there is any."""

    def __init__(self, ax: Axes, plane: Plane, clustering: Clustering, size: float = 1) -> None:
        self._ax, self._points = ax, plane.points
        diameter = size * np.clip(200 / np.sqrt(len(plane.points)), 1.5, 7)
        # Lines draw their markers many times faster than a scatter plot with mixed colours.
        style: dict[str, Any] = {"markersize": max(diameter, 1.3), "markeredgewidth": 0}
        self._layers = [ax.plot([], [], "o", color=colour, **style)[0] for colour in PALETTE]
        ax.add_artist(BeforeDrawing(self._update))
        ax.update_datalim(plane.corners)
        ax.autoscale_view()
        if plane.aspect:
            ax.set_aspect("equal", adjustable="datalim")
        ax.set_xlabel(plane.names[0], parse_math=False)
        ax.set_ylabel(plane.names[1], parse_math=False)
        self.show(clustering)

    def show(self, clustering: Clustering) -> None:
        self._shades = shades(clustering.labels)

    def _update(self) -> None:
        box = self._ax.bbox
        x, y = (self._ax.transData.transform(self._points) - box.min).T
        rows = np.flatnonzero((x >= 0) & (x <= box.width) & (y >= 0) & (y <= box.height))
        by_pixel = np.full((int(box.width) + 1, int(box.height) + 1), -1)
        for part in (rows, rows[self._shades[rows] > 0]):
            by_pixel[x[part].astype(int), y[part].astype(int)] = part
        shown = by_pixel[by_pixel >= 0]
        for shade, layer in enumerate(self._layers):
            layer.set_data(self._points[shown[self._shades[shown] == shade]].T)


class _Numbers:
    """The labels of the largest clusters in view. One that would touch another is left out."""

    def __init__(self, ax: Axes, points: Floats, clustering: Clustering) -> None:
        self._ax = ax
        rows = np.flatnonzero((clustering.labels >= 0) & np.isfinite(points[:, 0] + points[:, 1]))
        labels, points = clustering.labels[rows], points[rows]
        # A label stands at the member nearest to the mean, which is on the cluster even in a ring.
        sizes = np.bincount(labels)
        gaps = sum(
            np.abs(axis - (np.bincount(labels, axis) / sizes.clip(1))[labels]) for axis in points.T
        )
        least, nearest = np.full(len(sizes), np.inf), np.zeros(len(sizes), np.intp)
        np.minimum.at(least, labels, gaps)
        found = np.flatnonzero(gaps == least[labels])
        nearest[labels[found]] = found
        self._labels = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        self._places = points[nearest[self._labels]]
        style: dict[str, Any] = {"size": _NUMBER_SIZE, "ha": "center", "va": "center"}
        style |= {"path_effects": [withStroke(linewidth=2.5, foreground="white")], "visible": False}
        self._texts = [
            ax.text(0, 0, "", color="black", clip_on=True, in_layout=False, **style)
            for _ in self._labels[:_MOST_NUMBERS]
        ]
        ax.add_artist(BeforeDrawing(self._update))

    def _update(self) -> None:
        box, pixels = self._ax.bbox, self._ax.transData.transform(self._places)
        digits = len(str(self._labels.max(initial=0)))
        room = np.array([0.7 * digits + 0.5, 1.4]) * _NUMBER_SIZE * self._ax.figure.dpi / 72
        left = np.flatnonzero(((pixels >= box.min) & (pixels <= box.max)).all(axis=1))
        for text in self._texts:
            text.set_visible(len(left) > 0)
            if len(left):
                text.set(text=str(self._labels[left[0]]), position=self._places[left[0]])
                left = left[(np.abs(pixels[left] - pixels[left[0]]) > room).any(axis=1)]


class _Edges:
    def __init__(self, ax: Axes, points: Floats, predecessor: Integers, labels: Integers) -> None:
        rows = np.flatnonzero(predecessor >= 0)
        sources = predecessor[rows]
        self._ax, self._segments = ax, np.stack([points[rows], points[sources]], axis=1)
        self._shades = shades(np.where(labels[rows] == labels[sources], labels[rows], -1))
        width = np.clip(25 / np.sqrt(len(points)), 0.4, 1.2)
        self._lines = LineCollection([], linewidths=width, zorder=1)
        ax.add_collection(self._lines, autolim=False)
        ax.add_artist(BeforeDrawing(self._update))

    def _update(self) -> None:
        box = self._ax.bbox
        x0, y0, x1, y1 = (
            self._ax.transData.transform(self._segments.reshape(-1, 2)).reshape(-1, 4).T
        )
        is_in_view = (np.maximum(x0, x1) >= box.x0) & (np.minimum(x0, x1) <= box.x1)
        is_in_view &= (np.maximum(y0, y1) >= box.y0) & (np.minimum(y0, y1) <= box.y1)
        shown = np.flatnonzero(is_in_view)
        if len(shown) > _MOST_EDGES:
            lengths = np.square(x1 - x0)[shown] + np.square(y1 - y0)[shown]
            shown = shown[np.argpartition(lengths, -_MOST_EDGES)[-_MOST_EDGES:]]
        self._lines.set(segments=self._segments[shown], color=PALETTE[self._shades[shown]])
