"""The rows as points in a plane, and the tree along which the walk reached them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from sklearn.decomposition import PCA

from .._arrays import as_matrix, dense, is_sparse
from .._clustering import Clustering
from .._messages import Floats, Integers
from ._canvas import (
    PALETTE,
    BeforeDrawing,
    axes_or_new,
    check_row_count,
    clustering_of,
    require,
    shades,
)

# Any more edges than this are so short, or so crowded, that they would add time but no picture.
_MOST_EDGES = 20_000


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
    >>> spanning_tree(OPTICS(min_samples=2).fit(X), X).figure.savefig("tree.png")
    """
    require(model, "spanning_tree", "ordering_", "predecessor_")
    clustering, plane = clustering_of(model, clustering), Plane(model, X)
    ax = axes_or_new(ax, 7, 0.7 + np.clip(6 * (plane.aspect or 0.7), 2.5, 5.5))
    Points(ax, plane, clustering, size=0.45)
    predecessor = model.predecessor_
    if plane.is_map:
        # An edge across the date line would be drawn the long way round.
        longitudes = plane.points[:, 0]
        # The points may be in degrees or in radians.
        half_turn = 180 if np.abs(longitudes).max() > 2 * np.pi else np.pi
        is_across = np.abs(longitudes - longitudes[predecessor]) > half_turn
        predecessor = np.where(is_across, -1, predecessor)
    _Edges(ax, plane.points, predecessor, clustering.labels)
    return ax


class Plane:
    """Two coordinates for each row, and their names."""

    def __init__(self, model: Any, X: Any) -> None:
        names = [str(name) for name in getattr(X, "columns", [])]
        X = as_matrix(X, ensure_all_finite="allow-nan")
        check_row_count("X", X.shape[0], model)
        names = names or [f"column {column}" for column in range(X.shape[1])]
        has_one_unit = X.shape[1] > 1
        self.is_map = X.shape[1] == 2 and getattr(model, "metric", None) == "haversine"
        if X.shape[1] == 1:
            X = np.column_stack([dense(X), np.argsort(model.ordering_)])
            names.append("position in the ordering")
        elif X.shape[1] > 2:
            X, names = _principal_components(X), ["principal component 1", "principal component 2"]
        elif self.is_map:
            X, names = X[:, ::-1], names[::-1]
        self.points: Floats = dense(X)
        self.names = names
        width, height = np.fmax.reduce(self.points) - np.fmin.reduce(self.points)
        #: Height over width, if the points are to be drawn to scale.
        self.aspect = height / width if has_one_unit and width / 10 < height < 10 * width else None


def _principal_components(X: Any) -> Any:
    if np.isnan(X.data if is_sparse(X) else X).any():
        raise ValueError("X has NaN, so it cannot be projected. Give two columns to draw.")
    if not dense(X.max(axis=0) - X.min(axis=0)).any():
        return np.zeros((X.shape[0], 2))
    projection = PCA(2, random_state=0).set_output(transform="default")
    return projection.fit_transform(dense(X) if X.shape[0] < 3 else X)


class Points:
    """A scatter plot that draws one point for each pixel, a clustered one if there is any."""

    def __init__(self, ax: Axes, plane: Plane, clustering: Clustering, size: float = 1) -> None:
        self._ax, self._points = ax, plane.points
        diameter = size * np.clip(200 / np.sqrt(len(plane.points)), 1.5, 7)
        # Lines draw their markers many times faster than a scatter plot with mixed colours.
        style: dict[str, Any] = {"markersize": max(diameter, 1.3), "markeredgewidth": 0}
        self._layers = [ax.plot([], [], "o", color=colour, **style)[0] for colour in PALETTE]
        ax.add_artist(BeforeDrawing(self._update))
        ax.update_datalim(plane.points)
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
