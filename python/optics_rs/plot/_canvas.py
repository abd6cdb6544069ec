"""What all plots share: colours, axes, the model's clusters, and drawing only what can be seen."""

from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from sklearn.utils.validation import check_is_fitted

from .._clustering import Clustering, check_origin
from .._messages import Integers

INK = "#444444"
#: Noise, then the colours that clusters take in turn. None of those is grey.
PALETTE = to_rgba_array(
    [
        "#bdbdbd",
        *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#17becf", "#e377c2"),
        *("#bcbd22", "#8c564b", "#393b79", "#e7ba52", "#00876c", "#ad1457"),
    ]
)


def shades(labels: Integers) -> Integers:
    """The row of `PALETTE` for each label."""
    return np.where(labels < 0, 0, labels % (len(PALETTE) - 1) + 1)


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    return ax or plt.subplots(figsize=(width, height), layout="constrained")[1]


def count_along_x(ax: Axes, label: str) -> None:
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.set_xlabel(label)


def span_heights(ax: Axes, bottom: float, top: float, heights: Any) -> None:
    """Set the range of the vertical axis. If it is made logarithmic, it starts under ``heights``.

    Fixed limits would stay at a ``bottom`` that is not positive, so they are left to autoscaling.
    """
    least = np.min(heights, initial=top, where=heights > 0) / 2
    ax.update_datalim([(0, bottom), (0, least), (0, top)], updatex=False)
    ax.set_ymargin(0)
    ax.autoscale(axis="y")


def require(model: Any, plot: str, *attributes: str) -> None:
    if not hasattr(model, "fit"):
        raise TypeError(f"{plot} takes the fitted model first, not a {type(model).__name__}.")
    check_is_fitted(model)
    for attribute in attributes:
        if not hasattr(model, attribute):
            raise TypeError(
                f"{plot} needs a model with {attribute}, and {type(model).__name__} has none."
            )


def clustering_of(model: Any, clustering: Clustering | None) -> Clustering:
    """The given clustering, checked against the model, or else the model's own."""
    if clustering is None:
        # scikit-learn's own OPTICS has labels only.
        own, labels = getattr(model, "clustering_", None), model.labels_
        return own or Clustering(labels, np.zeros(labels.max() + 1))
    check_origin(clustering, model)
    return clustering


def check_row_count(name: str, rows: int, model: Any) -> None:
    if rows != len(model.labels_):
        raise ValueError(f"{name} has {rows} rows, but the model has {len(model.labels_)}.")


def headline(clustering: Clustering) -> str:
    count, noise = clustering.n_clusters, np.mean(clustering.labels < 0)
    return f"{count:,} cluster{'s' * (count != 1)}, {noise:.0%} noise"


class BeforeDrawing(Artist):
    """Calls ``update`` before the other artists are drawn, when the view and its size are final.

    That is how a million rows stay quick: the artists are refilled with what the pixels can show.
    """

    def __init__(self, update: Callable[[], None]) -> None:
        super().__init__()
        self._update = update
        self.set(zorder=-np.inf, in_layout=False)

    def draw(self, renderer: RendererBase) -> None:
        self._update()
