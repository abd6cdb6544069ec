"""A clustering as a model: which cluster any row belongs to, and how firmly."""

from typing import Any, cast

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from . import _metrics, _native, _parameters
from ._arrays import Matrix, as_floats, as_integers, as_weights, is_sparse, plain
from ._distances import uncondensed
from ._flaws import Flaws, among_all
from ._messages import Clusters, Floats, Integers, Source
from ._ordering import FittedOrdering
from ._outliers import OutlierScores
from ._resources import resources
from ._searches import needs_rows
from ._sources import is_features
from ._summaries import Summaries
from ._validity import validity

# New rows of a precomputed model are located by their distances to at most this many fitted ones.
_LANDMARKS = 256


class Queries(OutlierScores, Summaries):
    """The methods that `OPTICS`, `DeLiClu`, `FastOPTICS`, `HDBSCAN` and `AutoOPTICS` share."""

    @needs_rows
    def predict(self, X: Any, *, noise: bool = True) -> Integers:
        """The fitted clusters that new rows would join.

        A row that equals clustered rows takes their label. Any other takes the label of the fitted
        row from which it has the least reachability, ``max(core distance, distance)``, if that is
        within the cluster's level. Ties go to the lowest row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            For a precomputed model, the distances to the fitted rows, of shape
            (n_queries, n_samples).
        noise : bool, default=True
            With False, a row that joins no cluster gets its likeliest, as in `assign_noise`.

        Returns
        -------
        labels : ndarray of shape (n_queries,)
            -1 for noise.

        Examples
        --------
        >>> from optics_rs import OPTICS
        >>> X = [[0], [1], [2], [10], [11], [12]]
        >>> model = OPTICS(min_samples=2, cluster_method="dbscan", eps=2).fit(X)
        >>> model.predict([[3], [7], [13]])
        array([ 0, -1,  1])
        >>> model.predict([[3], [7], [13]], noise=False)
        array([0, 1, 1])
        """
        order = self._ordering()
        _parameters.check("predict", {"noise": noise}, noise=_parameters.BOOLEAN)
        X, flaws = self._new_rows(X)
        if noise or not X.shape[0]:
            return among_all(self._joined(X, order), flaws)
        with self._compare(X, order) as (fitted, rows):
            labels = self._voters(rows).predict(fitted, self._clusters(order), rows)
        return among_all(self._through_the_tree(X, labels, order), flaws)

    @needs_rows
    def assign_noise(self, X: Any = None) -> Integers:
        """The labels of the fitted rows, with each noise row in its likeliest cluster.

        That is the winner of a vote of the nearest clustered rows, in which the nearer have more
        say. A row stays noise only if there is no cluster, or no known distance leads to one.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_samples), default=None
            Only for a precomputed model: the distances that it was fitted on. Without them, a noise
            row joins the cluster that is nearest along the tree of predecessors.

        Returns
        -------
        labels : ndarray of shape (n_samples,)

        Examples
        --------
        >>> from optics_rs import OPTICS
        >>> X = [[0], [1], [2], [7], [10], [11], [12]]
        >>> model = OPTICS(min_samples=2, cluster_method="dbscan", eps=2).fit(X)
        >>> model.labels_, model.assign_noise()
        (array([ 0,  0,  0, -1,  1,  1,  1]), array([0, 0, 0, 1, 1, 1, 1]))
        """
        order = self._ordering()
        X, clusters = self._own_rows(X, order), self._clusters(order)
        with self._compare(X, order) as (fitted, rows):
            labels = self._voters(rows).assign(fitted, clusters, rows, clusters.labels)
        return among_all(self._through_the_tree(X, labels, order), self._flaws_)

    @needs_rows
    def membership(self, X: Any = None) -> scipy.sparse.csr_array[np.float64]:
        """How firmly each row belongs to each cluster.

        An entry follows the cluster's share of the nearest clustered rows, and fades with the
        distance from it. A row sums to at most 1, and the rest is noise. Its largest
        entry is at its label, or at its likeliest cluster if it is noise, and says how far that
        label can be trusted. The entries rank well, but are not calibrated probabilities.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), default=the fitted rows
            New rows; for a precomputed model, their distances to the fitted rows. Without those, it
            gives each fitted row one entry, from the tree of predecessors.

        Returns
        -------
        membership : scipy.sparse.csr_array of shape (n_queries, n_clusters)

        Examples
        --------
        >>> from optics_rs import OPTICS
        >>> X = [[0], [1], [2], [10], [11], [12]]
        >>> model = OPTICS(min_samples=2, cluster_method="dbscan", eps=2).fit(X)
        >>> model.membership([[1], [7], [30]]).toarray().round(1)
        array([[0.9, 0. ],
               [0.2, 0.5],
               [0. , 0. ]])
        """
        order = self._ordering()
        clusters, count = self._clusters(order), self.clustering_.n_clusters
        flaws: Flaws | None
        if X is None:
            X, flaws, labels = self._own_rows(None, order), self._flaws_, clusters.labels
        else:
            X, flaws = self._new_rows(X)
            labels = self._joined(X, order)
        if not (count and len(labels)):
            return scipy.sparse.csr_array((len(labels if flaws is None else flaws), count))
        with self._compare(X, order) as (fitted, rows):
            values, columns, offsets = self._voters(rows).membership(fitted, clusters, rows, labels)
        lengths = among_all(np.diff(offsets).astype(np.intp), flaws, 0)
        entries = values, columns, np.r_[0, lengths.cumsum()]
        return scipy.sparse.csr_array(entries, (len(lengths), count))

    @needs_rows
    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """`validity_score` of ``X`` and ``predict(X)``, under the fitted metric. Higher is better.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The rows to label and score. A precomputed model takes their distances to the fitted
            rows, and compares new rows with each other by those.
        y : ignored
        sample_weight : array-like of shape (n_queries,), default=None
            How many rows each row of ``X`` counts as.

        Returns
        -------
        score : float

        Examples
        --------
        >>> from sklearn.datasets import make_blobs
        >>> from sklearn.model_selection import GridSearchCV
        >>> from optics_rs import OPTICS
        >>> X, _ = make_blobs(600, centers=[[0, 0], [10, 0], [0, 10]], random_state=0)
        >>> search = GridSearchCV(OPTICS(cluster_method="dbscan"), {"eps": [0.2, 2, 20]})
        >>> search.fit(X).best_params_
        {'eps': 2}
        """
        order, metric = self._ordering(), self._metric_
        X, flaws = self._new_rows(X)
        weights = as_weights(sample_weight, X.shape[0] if flaws is None else len(flaws))
        if weights is not None and flaws is not None:
            weights = weights[flaws == 0]
        labels = self._joined(X, order)
        if not len(labels):
            return np.nan
        if metric.name == "precomputed" and not _seems_square(X):
            X, metric = _located(X), _metrics.Metric("minkowski", {"p": 2.0})
        with resources(self.n_jobs, self.verbose) as allowed:
            return validity(X, labels, metric, weights, allowed)

    def _clusters(self, order: FittedOrdering) -> Clusters:
        levels = as_floats("levels", self.clustering_._cluster_levels) * self._offers(order)[1]
        labels = self._sound(as_integers("labels_", self.labels_))
        return Clusters(labels, levels, self._row_levels(), self._sound(order.first_copies))

    def _row_levels(self) -> Floats:
        """By row: the level up to which it takes in new rows. Empty if that is its cluster's."""
        return self.clustering_._row_levels

    def _voters(self, rows: Source) -> _native.Voters:
        """The index of the clustered rows, for rows of this form. Its first use fills it."""
        by_form = self._cache_.setdefault("voters", {})
        return cast(_native.Voters, by_form.setdefault(is_features(rows), _native.Voters()))

    def _joined(self, X: Matrix, order: FittedOrdering) -> Integers:
        """`predict`, of sound rows."""
        if not X.shape[0]:
            return np.empty(0, np.intp)
        with self._compare(X, order) as (fitted, rows):
            return _native.predict(fitted, rows, self._clusters(order))

    def _through_the_tree(self, X: Matrix, labels: Integers, order: FittedOrdering) -> Integers:
        """Place the rows that a graph links to nothing but noise, from which the tree leads on."""
        left = np.flatnonzero(labels == -1)
        if self._rows_ is None and len(left):
            with self._compare(X[left], order) as (fitted, rows):
                sources = _native.nearest_rows(fitted, rows)[0]
            nearest = np.append(self._nearest_clustered(order)[0], -1)[sources]
            labels[left] = np.append(self.labels_, -1)[nearest]
        return labels

    def _own_rows(self, X: Any, order: FittedOrdering) -> Matrix:
        """The sound fitted rows. For a precomputed model, ``X`` or else what the tree knows."""
        if self._rows_ is not None and X is not None:
            raise ValueError(
                "X is only for the distances of a precomputed model. For new rows, use "
                "predict(X, noise=False)."
            )
        if self._rows_ is not None:
            return self._rows_
        count = len(order.ordering)
        if X is not None:
            X = self._new_rows(uncondensed(X))[0]
            if X.shape[0] != count:
                raise ValueError(f"X has {X.shape[0]} rows, but the model was fitted on {count}.")
            return X
        nearest, lengths = self._nearest_clustered(order)
        cores, is_reached = self._offers(order)[0], nearest >= 0
        lengths = np.maximum(lengths, np.where(np.isfinite(cores), cores, 0))
        entries = lengths[is_reached], nearest[is_reached], np.r_[0, is_reached.cumsum()]
        return scipy.sparse.csr_array(entries, (count, count))

    def _nearest_clustered(self, order: FittedOrdering) -> tuple[Integers, Any]:
        """By row: the nearest clustered row with weight along the tree, or -1, and how far."""
        labels = as_integers("labels_", self.labels_)
        if order.sample_weight is not None:
            labels = np.where(order.sample_weight > 0, labels, -1)
        rows, lengths = _native.nearest_clustered(self._fitted("assign_noise", {}), labels)
        return rows, lengths * self._offers(order)[1]


def _seems_square(X: Matrix) -> bool:
    """Whether distances are those of some rows to themselves, but for rounding."""
    if X.shape[0] != X.shape[1]:
        return False
    others = X.data if is_sparse(X) else X[0]
    return bool(X.diagonal().max() <= 1e-6 * others.max(initial=0, where=np.isfinite(others)))


def _located(X: Matrix) -> Matrix:
    """Coordinates for rows that are known only by their distances to others."""
    if not is_sparse(X):
        X = plain(X[:, :: -(-X.shape[1] // _LANDMARKS)], np.float64)
    if is_sparse(X) or not np.isfinite(X).all():
        raise ValueError(
            "To score new rows, a precomputed model needs dense and finite distances. Otherwise "
            "give validity_score their distances to each other, and their predicted labels."
        )
    return X
