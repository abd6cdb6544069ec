"""Outlier scores, of the fitted rows and of new ones."""

import math
from typing import Any, Literal

import numpy as np

from . import _metrics, _native, _parameters
from ._arrays import Matrix
from ._distances import uncondensed
from ._flaws import among_all
from ._messages import Density, Floats
from ._resources import resources
from ._searches import Searches
from ._sources import source

_METHODS = _parameters.one_of({"optics_of", "lof", "glosh"})


class OutlierScores(Searches):
    def outlier_scores(
        self, method: Literal["optics_of", "lof", "glosh"] = "optics_of", X: Any = None
    ) -> Floats:
        """How much of an outlier each fitted row is, or each new one. Larger is more.

        Parameters
        ----------
        method : {"optics_of", "lof", "glosh"}, default="optics_of"
            The first two compare a row's density with its neighbours', ties included, and are about
            1 inside a cluster. They search again, without ``max_eps``; LOF takes
            ``k = min_samples - 1``. "glosh" compares it with the densest part of its cluster in the
            hierarchy, and lies between 0 and 1.
        X : array-like or sparse matrix of shape (n_queries, n_features), default=None
            New rows. They are compared with the fitted rows, and not with each other.
            A precomputed model does not keep its distances, so for the first two methods ``X`` is
            those that it was fitted on.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_queries,)
            They are finite, but NaN for the rows that `HDBSCAN` labels -2 or -3.

        Examples
        --------
        >>> from optics_rs import OPTICS
        >>> model = OPTICS(min_samples=2).fit([[0], [1], [2], [7]])
        >>> model.outlier_scores("lof")
        array([1., 1., 1., 5.])
        >>> model.outlier_scores("lof", [[0.5], [-3]])
        array([1., 3.])
        """
        if hasattr(method, "shape") and not isinstance(method, str):
            raise TypeError("outlier_scores takes the method first. Give the rows as X=...")
        fitted = self._fitted("outlier_scores", {"method": method}, method=_METHODS)
        if method == "glosh" and X is None:
            size = fitted.order.cluster_weight(self._min_cluster_size_)
            return among_all(self._sound(_native.glosh(fitted, size)), self._flaws_, np.nan)
        self._keeps_rows()
        if method != "glosh" and self._rows_ is None:
            if X is None:
                raise ValueError(
                    f"A precomputed model needs its distances again as X for {method!r}."
                )
            X = _metrics.check_rows(uncondensed(X), "precomputed", self, reset=False)
            return self._factors(method, X)[0]
        if X is None:
            return among_all(self._factors(method, self._rows_)[0], self._flaws_, np.nan)

        X, flaws = self._new_rows(X)
        if not X.shape[0]:
            return among_all(np.empty(0), flaws, np.nan)
        scores = self._new_glosh(X) if method == "glosh" else self._new_factors(method, X)
        return among_all(scores, flaws, np.nan)

    def _factors(self, method: str, fitted: Matrix) -> tuple[Floats, _native.Densities]:
        order = self._ordering()
        data = self._features() or source(fitted, self._metric_)
        density = Density(
            order.min_samples, math.inf, self._sound(order.sample_weight), order.recall
        )
        with resources(self.n_jobs, self.verbose) as allowed:
            return _native.outlier_factors(
                self._index(data), data, density, method == "lof", self._exact_order(), allowed
            )

    def _new_factors(self, method: str, X: Matrix) -> Floats:
        if method not in self._cache_:
            self._cache_[method] = self._factors(method, self._rows_)[1]
        with self._compare(X, self._ordering()) as (fitted, rows):
            return _native.new_outlier_factors(fitted, rows, self._cache_[method])

    def _new_glosh(self, X: Matrix) -> Floats:
        fitted = self._fitted("outlier_scores", {})
        with self._compare(X, fitted.order) as (reference, rows):
            nearest, distances = _native.nearest_rows(reference, rows)
        nearest = np.append(self._sound(np.arange(len(self.ordering_))), -1)[nearest]
        size = fitted.order.cluster_weight(self._min_cluster_size_)
        return _native.new_glosh(fitted, nearest, distances / self._offers(fitted.order)[1], size)
