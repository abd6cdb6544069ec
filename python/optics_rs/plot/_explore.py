"""Choosing clusters on the reachability plot with the mouse."""

from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import MouseButton
from matplotlib.widgets import AxesWidget, SpanSelector

from .._clustering import Clustering
from ._canvas import INK, headline, require
from ._plane import Plane
from ._points import Points
from ._profiles import Profile

_HELP = "Drag the line to cut.  Drag across a valley to pick it.  Right-click to drop a pick."

# How near to the threshold a press must be to take hold of it, in points.
_GRIP = 6


def explore(model: Any, X: Any = None) -> Explorer:
    """Open a figure in which clusters are chosen with the mouse. It needs an interactive backend.

    Dragging the dashed line gives ``model.extract_dbscan`` at its height. Dragging across the plot
    picks a range for ``model.extract_ranges``, in place of any that it overlaps, and a right click
    drops the range under it.

    Parameters
    ----------
    model : fitted `OPTICS`, or another estimator with its extractions
    X : array-like or sparse matrix of shape (n_samples, n_columns), default=None
        The fitted rows, or any coordinates for them, to colour beside the plot. More than two
        columns are projected on their first two principal components.

    Returns
    -------
    explorer : Explorer

    Examples
    --------
    >>> from optics_rs import OPTICS
    >>> X = [[0], [1], [2], [10], [11], [12]]
    >>> explore(OPTICS(min_samples=2, cluster_method="dbscan", eps=3).fit(X), X).clustering.labels
    array([0, 0, 0, 1, 1, 1])
    """
    return Explorer(model, X)


class Explorer:
    """The figure that `explore` opens, and what has been chosen in it.

    Attributes
    ----------
    clustering : Clustering
        The current result: of ``ranges`` if there are any, and otherwise of ``eps``.
    eps : float
        The height of the threshold.
    ranges : list of (int, int)
        The first and last position of each picked range, from left to right.
    figure : matplotlib Figure
    ax : matplotlib Axes
        The reachability plot.

    Examples
    --------
    >>> from optics_rs import OPTICS
    >>> explorer = explore(OPTICS(min_samples=2).fit([[0], [1], [2], [10], [11], [12]]))
    >>> explorer.eps, explorer.ranges, explorer.clustering.n_clusters
    (1.0, [], 2)
    """

    def __init__(self, model: Any, X: Any = None) -> None:
        require(model, "explore", "extract_dbscan", "extract_ranges")
        plane = None if X is None else Plane(model, X)
        self._model = model
        self.eps = _first_threshold(model)
        self.ranges: list[tuple[int, int]] = []
        self.clustering: Clustering = model.extract_dbscan(self.eps)

        widths = [3, 5] if plane else [5]
        self.figure = plt.figure(figsize=(5 + sum(widths), 4.8), layout="constrained")
        axes = self.figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0]
        self.ax: Axes = axes[-1]
        self._views: list[Profile | Points] = [Profile(self.ax, model, self.clustering)]
        if plane:
            self._views.append(Points(axes[0], plane, self.clustering))
        self.figure.supxlabel(_HELP, size="small", color=INK)

        # The threshold hears of a press first, and locks the selector out if it takes hold.
        self._threshold = _Threshold(self.ax, self.eps, self._cut)
        self._selector = SpanSelector(
            self.ax,
            self._pick,
            "horizontal",
            useblit=True,
            button=MouseButton.LEFT,
            props={"facecolor": INK, "alpha": 0.15},
        )
        # matplotlib holds methods weakly. A lambda keeps this object alive with its figure.
        self.figure.canvas.mpl_connect("button_press_event", lambda event: self._drop(event))
        self._show(self.clustering)
        # Laying out again at each step of a drag would be slow, and could move the plot.
        self.figure.draw_without_rendering()
        self.figure.set_layout_engine("none")

    def _cut(self, eps: float) -> None:
        self.eps, self.ranges = min(max(eps, 0.0), self._model._order_.max_eps), []
        self._extract()

    def _pick(self, left: float, right: float) -> None:
        start, end = max(round(left), 0), min(round(right), len(self.clustering.labels) - 1)
        if start < end:
            self.ranges = sorted([*self._ranges_outside(start, end), (start, end)])
            self._extract()

    def _drop(self, event: Any) -> None:
        is_free = not self.figure.canvas.widgetlock.locked()
        if is_free and event.inaxes is self.ax and event.button == MouseButton.RIGHT:
            self.ranges = self._ranges_outside(round(event.xdata), round(event.xdata))
            self._extract()

    def _ranges_outside(self, start: int, end: int) -> list[tuple[int, int]]:
        return [(first, last) for first, last in self.ranges if last < start or first > end]

    def _extract(self) -> None:
        if self.ranges:
            self._show(self._model.extract_ranges(self.ranges))
        else:
            self._show(self._model.extract_dbscan(self.eps))

    def _show(self, clustering: Clustering) -> None:
        self.clustering = clustering
        for view in self._views:
            view.show(clustering)
        self._threshold.line.set(ydata=[self.eps] * 2, alpha=0.3 if self.ranges else 1)
        choice = "picked" if self.ranges else f"eps = {self.eps:.4g}"
        self.ax.set_title(f"{choice}: {headline(clustering)}")
        self.figure.canvas.draw_idle()


def _first_threshold(model: Any) -> float:
    """The model's own ``eps``, or else a level under which nine tenths of the plot lie."""
    is_cut = getattr(model, "cluster_method", None) == "dbscan"
    if is_cut and model.eps is not None and np.isfinite(model.eps):
        return float(min(model.eps, model._order_.max_eps))
    levels = model.reachability_[np.isfinite(model.reachability_)]
    return float(np.quantile(levels, 0.9, method="lower")) if len(levels) else 0.0


class _Threshold(AxesWidget):
    """A horizontal line that reports the heights to which it is dragged."""

    def __init__(self, ax: Axes, height: float, on_move: Callable[[float], None]) -> None:
        super().__init__(ax)
        self.line, self._on_move = ax.axhline(height, color="black", linestyle="dashed"), on_move
        ax.set_ylim(top=max(ax.get_ylim()[1], 1.06 * height))
        self._lock = ax.figure.canvas.widgetlock
        connect: Any = self.connect_event  # Its stub takes events, where it needs their names.
        connect("button_press_event", self._press)
        connect("motion_notify_event", self._move)
        connect("button_release_event", self._release)

    def _press(self, event: Any) -> None:
        if event.inaxes is self.ax and event.button == MouseButton.LEFT:
            y = self.line.get_transform().transform(self.line.get_xydata())[0, 1]
            if self._lock.available(self) and abs(event.y - y) <= _GRIP * self.ax.figure.dpi / 72:
                self._lock(self)

    def _move(self, event: Any) -> None:
        if self._lock.isowner(self):
            y = np.clip(event.y, self.ax.bbox.y0, self.ax.bbox.y1)
            self._on_move(float(self.ax.transData.inverted().transform((event.x, y))[1]))

    def _release(self, event: Any) -> None:
        if self._lock.isowner(self):
            self._lock.release(self)
