"""Questions to a fitted model that need distances: new rows, and outliers."""

import math
from typing import Any, TypeVar, cast

from sklearn.utils.metaestimators import available_if

from . import _metrics, _native, _parameters
from ._arrays import as_floats, as_integers
from ._distances import uncondensed
from ._extraction import Extractions
from ._messages import Clusters, Density, Floats, Integers
from ._ordering import FittedOrdering
from ._resources import resources
from ._sources import source, sources

_Method = TypeVar("_Method")


def needs_rows(method: _Method) -> _Method:
    """Hide a method from a model that does not keep its fitted rows."""
    return cast(_Method, available_if(lambda model: model._keeps_rows())(method))


class Queries(Extractions):
    """The methods that search the fitted rows again."""

    verbose: bool = False

    def _keeps_rows(self) -> bool:
        """Raises an `AttributeError` that says why, if the fitted rows are not kept."""
        return True

    def _exact_order(self) -> FittedOrdering | None:
        """The ordering, if it is the exact one without a ``max_eps``."""
        return self._ordering() if self._order_.max_eps == math.inf else None

    @needs_rows
    def predict(self, X: Any) -> Integers:
        """The fitted clusters that new rows would join.

        A row that equals clustered rows takes their label. Any other takes the label of the fitted
        row that makes it the cheapest offer, ``max(core distance, distance)``, if that is within
        the cluster's level. Among equal offers the lowest row wins. The first call indexes the
        fitted rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            For a precomputed model, the distances to the fitted rows, of shape
            (n_queries, n_samples).

        Returns
        -------
        labels : ndarray of shape (n_queries,)
            -1 for noise.

        Examples
        --------
        >>> from optics_rs import OPTICS
        >>> X = [[0], [1], [2], [10], [11], [12]]
        >>> model = OPTICS(min_samples=2, cluster_method="dbscan", eps=2).fit(X)
        >>> model.predict([[3], [6], [13]])
        array([ 0, -1,  1])
        """
        order = self._ordering()
        _parameters.check(type(self).__name__, {"n_jobs": self.n_jobs})
        X = _metrics.check_rows(X, self._metric_.name, self, reset=False)
        fitted, queries = sources([X if self._rows_ is None else self._rows_, X], self._metric_)
        # The form in which the fitted rows are searched can depend on the new ones.
        form = fitted.formula.name, getattr(fitted.values, "dtype", None)
        levels = as_floats("levels", self.clustering_._cluster_levels)
        clusters = Clusters(as_integers("labels_", self.labels_), levels, order.first_copies)
        with resources(self.n_jobs, self.verbose) as allowed:
            if form not in self._cache_:
                cores = order.core_distances
                self._cache_[form] = _native.Predictor(fitted, cores, order.max_eps, allowed)
            labels: Integers = self._cache_[form].labels(queries, clusters, allowed)
        return labels

    def outlier_scores(self, method: str = "optics_of", X: Any = None) -> Floats:
        """How much of an outlier each fitted row is. Larger is more, and all are finite.

        Parameters
        ----------
        method : {"optics_of", "lof", "glosh"}, default="optics_of"
            The first two compare a row's density with its neighbours', ties included, and are about
            1 inside a cluster. They search again, without ``max_eps``; LOF takes
            ``k = min_samples - 1``. "glosh" compares it with the densest part of its cluster in the
            hierarchy, and lies between 0 and 1.
        X : array-like or sparse matrix of shape (n_samples, n_samples), default=None
            The distances that a precomputed model was fitted on, which it does not keep. Other
            models, and "glosh", do not take it.

        Returns
        -------
        scores : ndarray of shape (n_samples,)

        Examples
        --------
        >>> from optics_rs import OPTICS
        >>> OPTICS(min_samples=2).fit([[0], [1], [2], [7]]).outlier_scores("lof")
        array([1., 1., 1., 5.])
        """
        order = self._ordering()
        methods = _parameters.one_of({"optics_of", "lof", "glosh"})
        _parameters.check(
            "outlier_scores", {"method": method, "n_jobs": self.n_jobs}, method=methods
        )
        if X is not None and (self._rows_ is not None or method == "glosh"):
            raise ValueError(
                "outlier_scores scores the fitted rows. X is only for 'optics_of' and 'lof' on a "
                "precomputed model."
            )
        if method == "glosh":
            return self._glosh()
        if self._rows_ is not None:
            X = self._rows_
        elif X is None:
            raise ValueError(f"A precomputed model needs its distances again as X for {method!r}.")
        else:
            X = _metrics.check_rows(uncondensed(X), "precomputed", self, reset=False)
        data = source(X, self._metric_)
        density = Density(order.min_samples, math.inf, order.sample_weight)
        with resources(self.n_jobs, self.verbose) as allowed:
            is_lof = method == "lof"
            return _native.outlier_factors(data, density, is_lof, self._exact_order(), allowed)
