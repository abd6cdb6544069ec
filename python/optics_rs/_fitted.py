"""The fitted state of a density-based estimator, and how it is stored."""

import hashlib
import os
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from . import _native
from ._base import Clusterer
from ._clustering import Clustering, check_origin
from ._flaws import MISSING, Flaws
from ._messages import Density, Floats, Integers, Order
from ._metrics import Metric, takes_nan
from ._ordering import FittedOrdering
from ._significance import Valleys
from ._sources import is_lent
from ._stored import copies_in_format_1

#: The fields of the ordering that are public attributes too.
_PUBLIC = ("ordering", "core_distances", "reachability", "predecessor")


class FittedModel(Clusterer):
    """Holds an ordering, one clustering of it, and the rows that later questions need."""

    ordering_: Integers
    core_distances_: Floats
    reachability_: Floats
    predecessor_: Integers
    labels_: Integers

    recall_: float

    copy_X: bool
    #: An estimator without this parameter has no ``recall_`` either.
    recall: float = 1.0

    _order_: FittedOrdering
    _clustering_: Clustering
    _valleys_: Valleys
    #: The fitted features; None for precomputed distances, or if they are not to be kept.
    _rows_: Any
    _metric_: Metric
    #: By row: zero, or the label of a row that was set aside. None if no row was.
    _flaws_: Flaws | None
    #: That of the fit, for GLOSH.
    _min_cluster_size_: float | None
    #: Tells this fit's clusterings from those of another.
    _fit_id_: bytes | None
    #: What later questions derive from the rows. It is not stored.
    _cache_: dict[Any, Any]

    @property
    def clustering_(self) -> Clustering:
        """The clustering behind ``labels_``."""
        check_is_fitted(self, "labels_")
        return self._clustering_

    def with_clustering(self, clustering: Clustering) -> Self:
        """A fitted copy whose clusters are those of ``clustering``. This model stays as it is.

        The copy shares the arrays and the index, so it costs next to nothing. Its ``labels_``,
        ``predict`` and other methods follow the clustering, and so does its pickle. Its parameters
        are unchanged, so a new ``fit`` does not.

        Parameters
        ----------
        clustering : Clustering
            Any extraction from this fit, or what `Clustering.keep` makes of one.

        Returns
        -------
        model : estimator of the same class

        Raises
        ------
        ValueError
            If the clustering is from another fit.

        Examples
        --------
        >>> from optics_rs import OPTICS
        >>> model = OPTICS(min_samples=2).fit([[0], [1], [5], [6], [30], [31]])
        >>> coarse = model.with_clustering(model.extract_n_clusters(2))
        >>> coarse.labels_, coarse.predict([[3], [29]])
        (array([0, 0, 0, 0, 1, 1]), array([0, 1]))
        """
        check_is_fitted(self, "labels_")
        check_origin(clustering, self)
        twin = object.__new__(type(self))
        twin.__dict__ = dict(vars(self))
        twin._follow(clustering)
        return twin

    def _follow(self, clustering: Clustering) -> None:
        """Replace the clustering, and all that was derived from it."""
        self._cache_ = self._cache_ | {"voters": {}}
        self._set_clustering(clustering)

    def _keep(
        self,
        order: Order,
        density: Density,
        rows: Any,
        metric: Metric,
        index: _native.Index | None = None,
    ) -> None:
        """Take over the result of a fit. The caller then sets a clustering."""
        self._hold(FittedOrdering(**order, **density._asdict()))
        self._rows_ = None if metric.name == "precomputed" else rows
        self._metric_, self._flaws_, self._min_cluster_size_ = metric, None, self.min_cluster_size
        self._fit_id_, self._cache_ = os.urandom(8), {}
        if index is not None and self._rows_ is not None and not is_lent(rows, metric):
            self._cache_["index"] = index

    def _hold(self, order: FittedOrdering) -> None:
        self._order_, self._valleys_ = order, Valleys(order, self.n_jobs)
        self.ordering_, self.core_distances_, self.reachability_, self.predecessor_ = order[:4]
        if "recall" in vars(self):
            self.recall_ = order.found_recall

    def _set_clustering(self, clustering: Clustering) -> None:
        self._clustering_, self.labels_ = clustering, clustering.labels
        clustering._valleys = self._valleys_

    def _ordering(self) -> FittedOrdering:
        """The fitted ordering, ready for Rust. The public attributes have the last word."""
        check_is_fitted(self, "ordering_")
        public = {name: getattr(self, f"{name}_") for name in _PUBLIC}
        return self._order_._replace(**public).checked()

    def _as_clustering(self, tree: dict[str, Any]) -> Clustering:
        """Wrap what an extraction has returned."""
        self._mark_flaws(tree["labels"], tree.get("probabilities"))
        clustering = Clustering._of_fit(tree, self._fit_id_)
        clustering._valleys = self._valleys_
        return clustering

    def _mark_flaws(self, labels: Integers, probabilities: Floats | None = None) -> Integers:
        """Give the rows that were set aside their own labels, in place."""
        if self._flaws_ is not None:
            np.copyto(labels, self._flaws_, where=self._flaws_ != 0)
            if probabilities is not None:
                probabilities[self._flaws_ == MISSING] = np.nan
        return labels

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_order_" not in state:
            return state
        # Each array is stored once, and no class of ours but the estimator's is named.
        order = {key: value for key, value in self._order_._asdict().items() if key not in _PUBLIC}
        del state["labels_"], state["_cache_"]
        plain = {"_order_": order, "_metric_": tuple(self._metric_)}
        derived = {"_valleys_": self._valleys_.found, "_clustering_": self._clustering_._state()}
        return state | plain | derived

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        stored = vars(self)
        if "_order_" in stored:
            public = {name: stored[f"{name}_"] for name in _PUBLIC}
            valleys = stored.get("_valleys_")
            self._hold(FittedOrdering(**public, **stored["_order_"]))
            self._valleys_.found = valleys
            clustering = object.__new__(Clustering)
            clustering.__setstate__(stored["_clustering_"])
            if self._fit_id_ is None:
                # Format 1 has none, and each loading of one model must give the same.
                plot = self.ordering_.tobytes() + self.reachability_.tobytes()
                self._fit_id_ = clustering._fit_id = hashlib.blake2b(plot, digest_size=8).digest()
            self._set_clustering(clustering)
            self._metric_, self._cache_ = Metric(*stored["_metric_"]), {}

    def _default_parameters(self) -> dict[str, Any]:
        """A stored model lacks the parameters that were added later."""
        defaults: dict[str, Any] = type(self)().get_params()
        return defaults

    def _from_format_1(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Format 1 had the parts of the ordering as attributes, and flat labels with levels."""
        attributes = self._default_parameters() | attributes
        if "labels_" not in attributes:
            return attributes
        names = ("border_distances", "border_sources", "min_samples", "max_eps", "sample_weight")
        order = {name: attributes.pop(f"_{name}_") for name in names}
        order["first_copies"] = copies_in_format_1(attributes["_rows_"], attributes["_metric_"])
        clustering = Clustering(attributes.pop("labels_"), attributes.pop("_levels_"))
        metric = attributes["_metric_"], attributes.pop("_metric_params_")
        new = {"_order_": order, "_metric_": metric, "_flaws_": None, "_fit_id_": None}
        return attributes | new | {"_clustering_": clustering.__getstate__()}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = takes_nan(self.metric)
        return tags
