"""HiSC, DiSH and HiCO: hierarchies of clusters that are thin in some directions."""

import math
import sys
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from . import _native
from ._messages import Floats, Integers, Resources
from ._parameters import NONE, fraction, integer, one_of, real
from ._subspace_model import FEWEST_ROWS, Findings, SearchOptions, SubspaceModel
from ._subspace_scales import dish_support, half_width, neighbours

_COUNT = integer(1) | fraction("(]") | NONE


class HiscOptions(NamedTuple):
    n_neighbors: int
    alpha: float | None
    parallel_tol: float | None
    min_cluster_size: int


class DishOptions(NamedTuple):
    eps: float
    min_samples: int
    is_exhaustive: bool


class HicoOptions(NamedTuple):
    n_neighbors: int
    min_samples: int
    alpha: float
    delta: float
    min_cluster_size: int


class HiSC(SubspaceModel):
    """Find a tree of nested clusters that are parallel to the axes.

    By default it searches for the flats, whatever their thickness and the columns' units. Giving
    ``n_neighbors``, ``alpha`` or ``parallel_tol`` runs the published method instead, which judges
    each row by its nearest neighbours. There, clusters that cross chain together.

    Parameters
    ----------
    n_neighbors : int or float, default=None
        The rows in a neighbourhood, the row itself included, or their share. Rows that tie with
        the last count too. In the published method, None is the square root of ``n_samples``, up
        to 256, but at least 20 and ``3 * n_features``.
    alpha : float, default=None
        An axis is tight for a row if its neighbours' variance about it is below this. In the
        published method, None is just below the variances along the densest flat.
    parallel_tol : float, default=None
        Rows farther apart than this along tight axes lie on different flats. None is ``alpha`` if
        that is given, as in the paper, and otherwise the square root of ``alpha_``.
    min_cluster_size : int or float, default=None
        The fewest rows in a cluster, or their share. None is 10 in the search, and
        ``n_neighbors`` in the published method.
    n_jobs : int, default=None
        The most threads to use; None is every core. The result does not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The innermost cluster of each row; -1 for noise.
    clustering_ : Clustering
        A node for each label, with its ``dimensionality``, ``centroid``, ``axes`` and ``parent``.
    method_ : {"search", "published"}
        The way in which the clusters were found.
    ordering_ : ndarray of shape (n_samples,)
        The rows in the order of their visits.
    level_ : ndarray of shape (n_samples,)
        The dimensionality at which each row was reached; -1 for row 0. The valleys of
        ``level_[ordering_]`` are the clusters.
    reachability_ : ndarray of shape (n_samples,)
        The distance at which each row was reached. Compare it only within a level.
    predecessor_ : ndarray of shape (n_samples,)
        The row from which each was reached, or -1.
    preference_vectors_ : ndarray of shape (n_samples, n_features)
        True where an axis is tight for a row. After the search, these are its cluster's.
    n_neighbors_, alpha_, parallel_tol_, min_cluster_size_ : numbers
        The values that were given or chosen. The search uses only the last. It derives the others
        from the flats that it found, as a start for tuning the published method.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if ``X`` has column names that are all strings.

    References
    ----------
    Achtert, Böhm, Kriegel, Kröger, Müller-Gorman and Zimek, "Finding Hierarchies of Subspace
    Clusters", PKDD 2006.

    Examples
    --------
    >>> X = np.random.default_rng(0).random((600, 3))
    >>> X[:200, 1:], X[200:, 2] = 0.2, 0.7  # a line and a plane
    >>> [node.axes for node in HiSC().fit(X).clustering_.nodes]
    [(0,), (0, 1)]
    """

    _rules: ClassVar = {
        "n_neighbors": _COUNT,
        "alpha": real(0, math.inf, "()") | NONE,
        "parallel_tol": real(0, math.inf) | NONE,
        "min_cluster_size": _COUNT,
    }
    _published: ClassVar = dict.fromkeys(["n_neighbors", "alpha", "parallel_tol"])

    def __init__(
        self,
        *,
        n_neighbors: float | None = None,
        alpha: float | None = None,
        parallel_tol: float | None = None,
        min_cluster_size: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.parallel_tol = parallel_tol
        self.min_cluster_size = min_cluster_size
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _search(self, X: Floats, allowed: Resources) -> Findings:
        self.min_cluster_size_ = self._count("min_cluster_size", len(X), FEWEST_ROWS)
        options = SearchOptions(True, self.min_cluster_size_, is_tree=True)
        found = _native.search_flats(X, options, allowed)
        self.preference_vectors_ = self._tight_axes(found)
        self.n_neighbors_ = self._count("n_neighbors", len(X), neighbours(X, found))
        width = half_width(X, found)
        self.alpha_, self.parallel_tol_ = max(width * width, sys.float_info.min), 2 * width
        return found

    def _run_published(self, X: Floats, allowed: Resources) -> Findings:
        self.n_neighbors_ = self._count("n_neighbors", len(X), neighbours(X))
        self.min_cluster_size_ = self._count("min_cluster_size", len(X), self.n_neighbors_)
        options = HiscOptions(
            self.n_neighbors_, self.alpha, self.parallel_tol, self.min_cluster_size_
        )
        found, preferences, self.alpha_, self.parallel_tol_ = _native.hisc(X, options, allowed)
        self.preference_vectors_ = preferences.reshape(X.shape)
        return found


class DiSH(SubspaceModel):
    """Find a graph of clusters that are parallel to the axes, as a line can lie in two planes.

    By default it searches for the flats, whatever their thickness and the columns' units. Giving
    ``eps`` or ``strategy="exhaustive"`` runs the published method instead, which judges each row by
    the rows that are near it along single axes.

    Parameters
    ----------
    eps : float, default=None
        About half the width of a cluster. In the published method, None is three times the median
        thickness of the flats that the search finds.
    min_samples : int or float, default=None
        The fewest rows in a cluster, or their share. None is 10 in the search. In the published
        method, so many rows must also be within ``eps`` of a row along all its tight axes. There it
        must well exceed the ``2 * eps * n_samples`` rows that chance gives along an axis of length
        1, and None is 20 more than twice what chance gives along the widest column.
    strategy : {"greedy", "exhaustive"}, default="greedy"
        "greedy" keeps adding the tight axis that leaves the most rows. "exhaustive" finds the
        largest set of them, and takes at most 16 features.
    n_jobs : int, default=None
        The most threads to use; None is every core. The result does not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The innermost cluster of each row; -1 for noise.
    clustering_ : Clustering
        A node for each label, with its ``dimensionality``, ``centroid``, ``axes`` and ``parents``.
    method_ : {"search", "published"}
        The way in which the clusters were found.
    ordering_ : ndarray of shape (n_samples,)
        The rows in the order of their visits.
    level_ : ndarray of shape (n_samples,)
        The dimensionality at which each row was reached; -1 for row 0. The valleys of
        ``level_[ordering_]`` are the clusters.
    reachability_ : ndarray of shape (n_samples,)
        The distance at which each row was reached. Compare it only within a level.
    predecessor_ : ndarray of shape (n_samples,)
        The row from which each was reached, or -1.
    preference_vectors_ : ndarray of shape (n_samples, n_features)
        True where an axis is tight for a row. After the search, these are its cluster's.
    eps_, min_samples_, min_cluster_size_ : numbers
        The values that were given or chosen. The search uses only the last. It derives the others
        from the flats that it found, as a start for tuning the published method.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if ``X`` has column names that are all strings.

    References
    ----------
    Achtert, Böhm, Kriegel, Kröger, Müller-Gorman and Zimek, "Detection and Visualization of
    Subspace Cluster Hierarchies", DASFAA 2007.

    Examples
    --------
    >>> X = np.random.default_rng(0).random((900, 3))
    >>> X[:600, 1] = X[300:, 2] = 0.5  # two planes, and the line where they meet
    >>> line = DiSH().fit(X).clustering_.leaves[0]
    >>> line.axes, [plane.axes for plane in line.parents]
    ((0,), [(0, 2), (0, 1)])
    """

    _rules: ClassVar = {
        "eps": real(0, math.inf, "[)") | NONE,
        "min_samples": _COUNT,
        "strategy": one_of({"greedy", "exhaustive"}),
    }
    _published: ClassVar = {"eps": None, "strategy": "greedy"}

    def __init__(
        self,
        *,
        eps: float | None = None,
        min_samples: float | None = None,
        strategy: Literal["greedy", "exhaustive"] = "greedy",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.strategy = strategy
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _search(self, X: Floats, allowed: Resources) -> Findings:
        self.min_cluster_size_ = self._count("min_samples", len(X), FEWEST_ROWS)
        options = SearchOptions(True, self.min_cluster_size_, is_tree=False)
        found = _native.search_flats(X, options, allowed)
        self.preference_vectors_ = self._tight_axes(found)
        self.eps_ = half_width(X, found)
        self.min_samples_ = self._count("min_samples", len(X), dish_support(X, self.eps_))
        return found

    def _run_published(self, X: Floats, allowed: Resources) -> Findings:
        if self.eps is None:
            self._search(X, allowed)
        else:
            self.eps_ = float(self.eps)
        self.min_samples_ = self._count("min_samples", len(X), dish_support(X, self.eps_))
        self.min_cluster_size_ = self.min_samples_
        options = DishOptions(self.eps_, self.min_samples_, self.strategy == "exhaustive")
        found, preferences = _native.dish(X, options, allowed)
        self.preference_vectors_ = preferences.reshape(X.shape)
        return found


class HiCO(SubspaceModel):
    """Find nested lines, planes and other flats in any direction, among at most 256 features.

    By default it searches for the flats, whatever their thickness and the columns' units. Giving
    ``n_neighbors``, ``alpha`` or ``delta`` runs the published method instead, which judges each row
    by the directions of its nearest neighbours. There, parallel flats make one cluster, and two
    lines of different direction are at level 2 even if they are skew.

    Parameters
    ----------
    n_neighbors : int or float, default=None
        The rows in a neighbourhood, the row itself included, or their share. Rows that tie with
        the last count too. In the published method, None is the square root of ``n_samples``, up
        to 256, but at least 20 and ``3 * n_features``.
    min_samples : int or float, default=None
        In the published method, a row offers no level below that at which it has this many rows,
        itself included. It keeps a few stray rows from linking two clusters. None is 10.
    alpha : float, default=None
        The share of a neighbourhood's variance that its strong directions explain. In the
        published method, None is 0.9.
    delta : float, default=None
        The sine of the greatest angle at which a direction still lies in a flat, from 1e-6 to 1.
        In the published method, None is 0.15.
    min_cluster_size : int or float, default=None
        The fewest rows in a cluster, or their share. None is ``min_samples`` in the search, and
        the greater of that and ``n_neighbors`` in the published method.
    n_jobs : int, default=None
        The most threads to use; None is every core. The result does not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The innermost cluster of each row; -1 for noise.
    clustering_ : Clustering
        A node for each label, with its ``dimensionality``, ``centroid``, ``directions`` and
        ``parent``.
    method_ : {"search", "published"}
        The way in which the clusters were found.
    ordering_ : ndarray of shape (n_samples,)
        The rows in the order of their visits.
    level_ : ndarray of shape (n_samples,)
        The dimensionality at which each row was reached; -1 for row 0. The valleys of
        ``level_[ordering_]`` are the clusters.
    reachability_ : ndarray of shape (n_samples,)
        The distance at which each row was reached. Compare it only within a level.
    predecessor_ : ndarray of shape (n_samples,)
        The row from which each was reached, or -1.
    local_dimensionality_ : ndarray of shape (n_samples,)
        The number of strong directions of each row. `local_directions` gives them. After the
        search, they are its cluster's, and all directions for noise.
    n_neighbors_, min_samples_, alpha_, delta_, min_cluster_size_ : numbers
        The values that were given or chosen. The search uses only the last. The others are a start
        for tuning the published method, with ``n_neighbors_`` derived from the flats.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if ``X`` has column names that are all strings.

    References
    ----------
    Achtert, Böhm, Kröger and Zimek, "Mining Hierarchies of Correlation Clusters", SSDBM 2006.

    Examples
    --------
    >>> steps = np.linspace(0, 1, 100)[:, None]
    >>> X = np.vstack([steps * [0.6, 0.8], steps * [0.8, -0.6] + [1, 0]])
    >>> [node.directions.round(2).tolist() for node in HiCO().fit(X).clustering_.nodes]
    [[[0.6, 0.8]], [[0.8, -0.6]]]
    """

    _rules: ClassVar = {
        "n_neighbors": _COUNT,
        "min_samples": _COUNT,
        "alpha": real(0, 1, "()") | NONE,
        "delta": real(1e-6, 1) | NONE,
        "min_cluster_size": _COUNT,
    }
    _published: ClassVar = dict.fromkeys(["n_neighbors", "alpha", "delta"])

    def __init__(
        self,
        *,
        n_neighbors: float | None = None,
        min_samples: float | None = None,
        alpha: float | None = None,
        delta: float | None = None,
        min_cluster_size: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.min_samples = min_samples
        self.alpha = alpha
        self.delta = delta
        self.min_cluster_size = min_cluster_size
        self.n_jobs = n_jobs
        self.verbose = verbose

    def local_directions(self, row: int) -> Floats:
        """The strong directions of a fitted row, strongest first.

        Parameters
        ----------
        row : int
            The row's number in the fitted data.

        Returns
        -------
        ndarray of shape (local_dimensionality_[row], n_features)
            Orthonormal vectors; the axes if they span the whole space.

        Examples
        --------
        >>> HiCO().fit([[0, 0], [3, 4], [6, 8]]).local_directions(1).round(2)
        array([[0.6, 0.8]])
        """
        check_is_fitted(self)
        row = range(len(self.labels_))[row]
        count, columns = self.local_dimensionality_[row], self.n_features_in_
        if count == columns:
            return np.eye(columns)
        start = self._direction_starts_[row]
        return np.array(self._directions_[start : start + count])

    def _search(self, X: Floats, allowed: Resources) -> Findings:
        self._choose(len(X), least_size=1)
        options = SearchOptions(False, self.min_cluster_size_, is_tree=True)
        found = _native.search_flats(X, options, allowed)
        self.n_neighbors_ = self._count("n_neighbors", len(X), neighbours(X, found))
        # The last entry is for the noise.
        counts = np.append(found["dimensionality"], X.shape[1])
        self.local_dimensionality_ = counts[found["labels"]]
        self._keep_directions(found["directions"], _starts(counts)[found["labels"]])
        return found

    def _run_published(self, X: Floats, allowed: Resources) -> Findings:
        self.n_neighbors_ = self._count("n_neighbors", len(X), neighbours(X))
        self._choose(len(X), least_size=self.n_neighbors_)
        options = HicoOptions(
            self.n_neighbors_, self.min_samples_, self.alpha_, self.delta_, self.min_cluster_size_
        )
        found, self.local_dimensionality_, directions = _native.hico(X, options, allowed)
        self._keep_directions(directions, _starts(self.local_dimensionality_ % X.shape[1]))
        return found

    def _choose(self, rows: int, least_size: int) -> None:
        self.min_samples_ = self._count("min_samples", rows, FEWEST_ROWS)
        size = max(least_size, self.min_samples_)
        self.min_cluster_size_ = self._count("min_cluster_size", rows, size)
        self.alpha_ = 0.9 if self.alpha is None else float(self.alpha)
        self.delta_ = 0.15 if self.delta is None else float(self.delta)

    def _keep_directions(self, directions: Floats, starts: Integers) -> None:
        self._directions_ = directions.reshape(-1, self.n_features_in_)
        self._direction_starts_ = starts

    def _extents(self, found: Findings) -> dict[str, Any]:
        directions = found["directions"].reshape(-1, self.n_features_in_)
        return {"directions": np.split(directions, found["dimensionality"].cumsum())[:-1]}


def _starts(counts: Integers) -> Integers:
    return np.cumsum(np.append(0, counts[:-1]))
