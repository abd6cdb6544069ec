"""The fit of `OPTICS`, and of the estimators that take its parameters."""

import os
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_memory

from . import _metrics, _native, _parameters
from ._arrays import Matrix, as_weights
from ._clustering import Clustering
from ._extraction import Fitted
from ._functions import warn_if_unreached
from ._messages import Density, Order, Resources
from ._queries import Queries
from ._resources import resources, threads
from ._sources import source_to_fit
from ._warnings import warn


def _order(
    X: Matrix, metric: _metrics.Metric, density: Density, allowed: Resources, release: str
) -> Order:
    """What ``memory`` caches. The release is an argument so that it is part of the key."""
    return _native.fit(source_to_fit(X, metric), density, 1.0, allowed)[0]


def _is_view(rows: Matrix, X: Any) -> bool:
    return isinstance(rows, np.ndarray) and np.may_share_memory(rows, X)


class OrderingModel(Queries):
    """A fit has three steps: `_prepare`, `_order` and `_adopt`."""

    # The values of parameters that a subclass does not take.
    max_eps: float = float("inf")
    p: float = 2
    metric_params: dict[str, Any] | None = None
    memory: Any = None

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Order the rows of ``X`` and extract clusters.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Features, or distances of shape (n_samples, n_samples) if ``metric="precomputed"``.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            How many rows each row counts as. They must not be negative.

        Returns
        -------
        self

        Examples
        --------
        >>> from optics_rs import OPTICS
        >>> OPTICS(min_samples=3).fit([[0], [1], [5]], sample_weight=[2, 1, 1]).core_distances_
        array([1., 1., 5.])
        """
        with self._refit() as draft:
            # An array of features is copied once the search has freed its memory. Under a function,
            # which could write to it, that would be too late.
            is_named = isinstance(self.metric, str) and self.metric != "precomputed"
            is_copied_late = is_named and isinstance(X, np.ndarray)
            rows, metric, density = draft._prepare(X, sample_weight, may_copy=not is_copied_late)
            with resources(self.n_jobs, self.verbose) as allowed:
                order, index = draft._order(rows, metric, density, allowed)
            if is_copied_late and self.copy_X and _is_view(rows, X):
                rows = rows.copy()
            draft._adopt(order, rows, metric, density, index)
        return self

    def _check_parameters(self) -> None:
        _parameters.check(type(self).__name__, vars(self), metric=_metrics.RULE)

    def _prepare(
        self, X: Any, sample_weight: ArrayLike | None, *, may_copy: bool = True
    ) -> tuple[Matrix, _metrics.Metric, Density]:
        """Check all that can be checked before the search."""
        self._check_parameters()
        if self.eps is not None and self.cluster_method != "dbscan":
            warn(
                f"eps is ignored by cluster_method={self.cluster_method!r}. Set "
                "cluster_method='dbscan' to cut at eps, or max_eps to limit the search."
            )
        elif self.eps is not None and self.eps > self.max_eps:
            raise ValueError(f"Specify an epsilon smaller than {self.max_eps}. Got {self.eps}.")
        X = _metrics.check_rows(X, self.metric, self, copy=self.copy_X and may_copy)
        density = self._density(X.shape[0], as_weights(sample_weight, X.shape[0]))
        size, weights = self.min_cluster_size, density.sample_weight
        if size is not None and self.cluster_method != "dbscan":
            counted = None if self.cluster_method == "xi" else weights
            _parameters.as_weight("min_cluster_size", size, X.shape[0], counted)
        metric = _metrics.resolve(self.metric, self.p, self.metric_params, X, weights)
        return X, metric, density

    def _density(self, rows: int, weights: Any) -> Density:
        count = _parameters.as_weight("min_samples", self.min_samples, rows, weights)
        return Density(count, float(self.max_eps), weights, float(self.recall))

    def _order(
        self, X: Matrix, metric: _metrics.Metric, density: Density, allowed: Resources
    ) -> tuple[Order, _native.Index | None]:
        """The ordering, and the index that found it if later questions can use it."""
        if self.memory is None:
            return _native.fit(source_to_fit(X, metric), density, 1.0, allowed)
        memory = os.fspath(self.memory) if isinstance(self.memory, os.PathLike) else self.memory
        cached = check_memory(memory).cache(_order, ignore=["allowed"])
        return cached(X, metric, density, allowed, _native.__version__), None

    def _adopt(
        self,
        order: Order,
        X: Matrix,
        metric: _metrics.Metric,
        density: Density,
        index: _native.Index | None = None,
    ) -> None:
        """Keep the ordering and what later questions need, and label the rows."""
        warn_if_unreached(order)
        self._keep(order, density, X, metric, index)
        self._set_clustering(self._extract())

    def _extract(self) -> Clustering:
        """The clustering that ``cluster_method`` asks for."""
        order, size = self._order_, self.min_cluster_size
        if self.cluster_method == "hdbscan":
            return self.extract_hdbscan(size)
        if self.cluster_method == "local_maxima":
            return self.extract_local_maxima(size)
        if self.cluster_method == "xi":
            fitted = Fitted(order, threads(self.n_jobs))
            found = self._xi(fitted, self.xi, size, self.predecessor_correction)
            clustering, self.cluster_hierarchy_ = found
            return clustering
        eps = order.max_eps if self.eps is None else self.eps
        labels, level = _native.cut(order.ordering, order.reachability, order.core_distances, eps)
        clustering = Clustering(labels, np.full(labels.max() + 1, level))
        clustering._fit_id = self._fit_id_
        return clustering
