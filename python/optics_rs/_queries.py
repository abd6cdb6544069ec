"""Questions to a fitted model that need distances: new rows, and outliers."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
from sklearn.utils.metaestimators import available_if

from . import _metrics, _native, _parameters
from ._arrays import as_floats, as_integers
from ._distances import uncondensed
from ._extraction import Extractions
from ._messages import Clusters, Density, Floats, Integers, Reference, Source
from ._ordering import FittedOrdering
from ._resources import resources
from ._sources import is_features, new_source, source


def needs_rows[Method](method: Method) -> Method:
    """Hide a method from a model that does not keep its fitted rows."""
    return cast(Method, available_if(lambda model: model._keeps_rows())(method))


class Queries(Extractions):
    """The methods that search the fitted rows again."""

    verbose: bool = False

    def _keeps_rows(self) -> bool:
        """Raises an `AttributeError` that says why, if the fitted rows are not kept."""
        return True

    def _exact_order(self) -> FittedOrdering | None:
        """The ordering, if it is the exact one without a ``max_eps``."""
        return self._ordering() if self._order_.max_eps == math.inf else None

    def _offers(self, order: FittedOrdering) -> tuple[Floats, float]:
        """The least that each row offers a new one, and the factor from a level to a distance."""
        return order.core_distances, 1.0

    def _sound(self, by_row: Any) -> Any:
        """The values of the rows that were searched, which are those not set aside."""
        is_whole = self._flaws_ is None or by_row is None or not len(by_row)
        return by_row if is_whole else by_row[self._flaws_ == 0]

    def _features(self) -> Source | None:
        """The fitted rows, if Rust computes their distances."""
        if "features" not in self._cache_:
            rows = None if self._rows_ is None else source(self._rows_, self._metric_)
            self._cache_["features"] = rows if rows and is_features(rows) else None
        return cast(Source | None, self._cache_["features"])

    def _index(self, rows: Source) -> _native.Index:
        """The index that serves rows of this form. It is filled by its first use."""
        name = "index" if is_features(rows) else "index of distances"
        return cast(_native.Index, self._cache_.setdefault(name, _native.Index()))

    @contextmanager
    def _compare(self, X: Any, order: FittedOrdering) -> Iterator[tuple[Reference, Source]]:
        """Yield the fitted rows and the new rows ``X``, as Rust takes them."""
        _parameters.check(type(self).__name__, {"n_jobs": self.n_jobs})
        X = _metrics.check_rows(X, self._metric_.name, self, reset=False)
        rows = new_source(X, self._rows_, self._metric_, self._features())
        features = self._features() if is_features(rows) else None
        density = Density(
            order.min_samples, order.max_eps, self._sound(order.sample_weight), order.recall
        )
        cores = self._sound(self._offers(order)[0])
        with resources(self.n_jobs, self.verbose) as allowed:
            yield Reference(self._index(rows), features, density, cores, allowed), rows

    @needs_rows
    def predict(self, X: Any) -> Integers:
        """The fitted clusters that new rows would join.

        A row that equals clustered rows takes their label. Any other takes the label of the fitted
        row that makes it the cheapest offer, ``max(core distance, distance)``, if that is within
        the cluster's level. Among equal offers the lowest row wins.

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
        levels = as_floats("levels", self.clustering_._cluster_levels) * self._offers(order)[1]
        labels = self._sound(as_integers("labels_", self.labels_))
        clusters = Clusters(labels, levels, self._sound(order.first_copies))
        with self._compare(X, order) as (fitted, rows):
            return _native.predict(fitted, rows, clusters)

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
            self._keeps_rows()
            raise ValueError(f"A precomputed model needs its distances again as X for {method!r}.")
        else:
            X = _metrics.check_rows(uncondensed(X), "precomputed", self, reset=False)
        data = self._features() or source(X, self._metric_)
        density = Density(
            order.min_samples, math.inf, self._sound(order.sample_weight), order.recall
        )
        is_lof, exact = method == "lof", self._exact_order()
        with resources(self.n_jobs, self.verbose) as allowed:
            scores = _native.outlier_factors(
                self._index(data), data, density, is_lof, exact, allowed
            )
        if self._flaws_ is None:
            return scores
        of_all = np.full(len(self._flaws_), np.nan)
        of_all[self._flaws_ == 0] = scores
        return of_all
