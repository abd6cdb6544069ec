"""What HiSC, DiSH and HiCO share: the fit, the hierarchy, the equations and `predict`."""

import math
from collections.abc import Mapping
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self, TypedDict

import numpy as np
from sklearn.utils.validation import check_is_fitted

from . import _native, _parameters
from ._arrays import as_matrix, plain
from ._base import Clusterer
from ._clustering import Clustering
from ._equations import Equation, Flats, equations
from ._messages import Floats, Integers, Resources
from ._parameters import Rule
from ._resources import resources

#: The fewest rows in a cluster of the search, unless the user says otherwise.
FEWEST_ROWS = 10


class SearchOptions(NamedTuple):
    is_axis_parallel: bool
    min_cluster_size: int
    is_tree: bool


class Findings(TypedDict):
    """A walk, and the values of all its clusters, one cluster after another."""

    ordering: Integers
    level: Integers
    reachability: Floats
    predecessor: Integers
    labels: Integers
    dimensionality: Integers
    centroids: Floats
    edges: Integers
    spans: Integers
    axes: Integers
    directions: Floats
    #: None in a model of format 1.
    flats: Flats | None


class SubspaceModel(Clusterer):
    """A subclass gives the rules of its parameters, and the two ways to fit."""

    _rules: ClassVar[Mapping[str, Rule]]
    #: The parameters that ask for the published method, unless they have these values.
    _published: ClassVar[Mapping[str, Any]]

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the flats on which the rows of ``X`` lie, and order the rows by them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Dense features. The published method needs them on comparable scales.
        y : ignored

        Returns
        -------
        self

        Examples
        --------
        >>> import numpy as np
        >>> from optics_rs import HiCO
        >>> X = np.random.default_rng(0).random((600, 2))
        >>> X[:300, 1] = 0.5 * X[:300, 0]
        >>> HiCO().fit(X).summary()["dimensionality"]
        array([1])
        """
        with self._refit() as draft:
            _parameters.check(type(self).__name__, vars(self), **self._rules)
            X = plain(as_matrix(X, draft, accept_sparse=False), np.float64)
            is_published = any(getattr(self, name) != v for name, v in self._published.items())
            with resources(self.n_jobs, self.verbose) as allowed:
                found = (draft._run_published if is_published else draft._search)(X, allowed)
            draft.method_ = "published" if is_published else "search"
            draft.ordering_ = found["ordering"]
            draft.level_ = found["level"]
            draft.reachability_ = found["reachability"]
            draft.predecessor_ = found["predecessor"]
            draft.labels_ = found["labels"]
            draft._findings_ = found
        return self

    def predict(self, X: Any) -> Integers:
        """Give each row the cluster on whose flat it lies.

        A row is on a flat if it is no farther from it than the cluster's own rows are, wherever it
        is along it. If it is on several, it gets the cluster that is densest there, so a line wins
        over the plane around it. A row that equals a fitted row gets that row's label.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)

        Returns
        -------
        labels : ndarray of shape (n_queries,)
            -1 for a row that is on no flat.

        Examples
        --------
        >>> from optics_rs import HiCO
        >>> x = np.linspace(0, 1, 100)
        >>> HiCO().fit(np.column_stack([x, 2 * x])).predict([[0.123, 0.246], [0.123, 0.5]])
        array([ 0, -1])
        """
        flats = self._flats("predict")
        X = plain(as_matrix(X, self, reset=False, accept_sparse=False), np.float64)
        with resources(self.n_jobs) as allowed:
            return _native.predict_flats(flats, X, allowed)

    def equations(self, label: int) -> list[Equation]:
        """The equations of a cluster: one for each dimension that it lacks.

        Parameters
        ----------
        label : int
            The cluster.

        Returns
        -------
        list of Equation
            Each has a ``column``, ``slopes``, an ``intercept`` and a ``thickness``, and prints as
            text. Columns without names are called ``x0``, ``x1`` and so on.

        Examples
        --------
        >>> from optics_rs import HiCO
        >>> x = np.linspace(0, 1, 100)
        >>> print(*HiCO().fit(np.column_stack([x, 1 - 2 * x])).equations(0))
        x1 = -2 x0 + 1
        """
        flats = self._flats("equations")
        _parameters.check("equations", {"label": label}, label=_parameters.integer(0))
        if label >= len(flats["sizes"]):
            raise ValueError(f"label is {label}, but there are {len(flats['sizes'])} clusters.")
        unnamed = [f"x{column}" for column in range(self.n_features_in_)]
        return equations(flats, int(label), list(getattr(self, "feature_names_in_", unnamed)))

    def summary(self) -> dict[str, Any]:
        """A table with a row for each cluster, which pandas and polars take as it is.

        Returns
        -------
        dict of columns
            ``label``; ``size``, the number of rows with that label; ``dimensionality``;
            ``parent``, the label of the first cluster that it lies in, or -1; ``thickness``, the
            standard deviation of its rows across the flat; and its ``equations`` as one text.

        Examples
        --------
        >>> from optics_rs import HiSC
        >>> X = np.random.default_rng(0).random((600, 3))
        >>> X[:200, 1:], X[200:, 2] = 0.2, 0.7
        >>> HiSC().fit(X).summary()["equations"]
        ['x1 = 0.2, x2 = 0.2', 'x2 = 0.7']
        """
        flats, nodes = self._flats("summary"), self.clustering_.nodes
        parents = [node.parent.index if node.parent else -1 for node in nodes]
        return {
            "label": np.arange(len(nodes)),
            "size": np.array(flats["sizes"]),
            "dimensionality": np.array(self._findings_["dimensionality"]),
            "parent": np.array(parents, dtype=np.intp),
            "thickness": np.array(flats["thickness"]),
            "equations": [", ".join(map(str, self.equations(at))) for at in range(len(nodes))],
        }

    @cached_property
    def clustering_(self) -> Clustering:
        """The clusters and their hierarchy."""
        check_is_fitted(self)
        found: Findings = self._findings_
        return Clustering(
            found["labels"],
            found["dimensionality"],
            edges=found["edges"],
            spans=found["spans"] if len(found["spans"]) else None,
            dimensionality=found["dimensionality"],
            centroids=found["centroids"].reshape(-1, self.n_features_in_),
            feature_names=getattr(self, "feature_names_in_", None),
            **self._extents(found),
        )

    def __getstate__(self) -> dict[str, Any]:
        """A stored model is plain arrays, from which `clustering_` is made again."""
        state = super().__getstate__()
        state.pop("clustering_", None)
        return state

    def _from_format_1(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Such a model ran the published method. It kept no flats, and few values that it chose."""
        if "_findings_" not in attributes:
            return attributes
        findings = attributes["_findings_"] | {"flats": None}
        given = {name: attributes.get(name) for name in self._rules if name != "strategy"}
        chosen = {f"{name}_": value for name, value in ({"min_cluster_size": None} | given).items()}
        return chosen | attributes | {"_findings_": findings, "method_": "published"}

    def _search(self, X: Floats, allowed: Resources) -> Findings:
        """Search for flats, and keep the attributes that only this estimator has."""
        raise NotImplementedError

    def _run_published(self, X: Floats, allowed: Resources) -> Findings:
        """Run the published method, and keep the attributes that only this estimator has."""
        raise NotImplementedError

    def _flats(self, method: str) -> Flats:
        check_is_fitted(self)
        flats: Flats | None = self._findings_.get("flats")
        if flats is None:
            raise ValueError(
                f"This {type(self).__name__} was stored by a release that kept no flats. "
                f"Refit it to use {method}."
            )
        return flats

    def _extents(self, found: Findings) -> dict[str, Any]:
        """Where the clusters extend, as arguments of `Clustering`."""
        return {"axes": self._free_axes(found)}

    def _free_axes(self, found: Findings) -> Any:
        counts = found["dimensionality"]
        axes = np.zeros((len(counts), self.n_features_in_), dtype=bool)
        axes[np.repeat(np.arange(len(counts)), counts), found["axes"]] = True
        return axes

    def _tight_axes(self, found: Findings) -> Any:
        """For each row, the axes along which its cluster is tight. Noise has none."""
        return np.pad(~self._free_axes(found), [(0, 1), (0, 0)])[found["labels"]]

    def _count(self, name: str, rows: int, default: float) -> int:
        """A parameter as a number of rows. A default never exceeds the rows that there are."""
        size = getattr(self, name)
        if size is None:
            return math.ceil(min(default, rows))
        is_one_row = isinstance(size, Integral) and size == 1
        return 1 if is_one_row else _parameters.as_count(name, size, rows)
