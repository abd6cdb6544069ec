"""What a model can say of its clusters from the ordering alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native, _parameters
from ._arrays import as_integers
from ._extraction import Extractions
from ._messages import Integers


class Summaries(Extractions):
    def exemplars(self, n: int = 1) -> list[Integers]:
        """The most typical rows of each cluster, which are its densest.

        Copies alone make no row typical, and a second copy of a row comes after all other rows.

        Parameters
        ----------
        n : int, default=1
            The number of rows for each cluster. A smaller cluster gives all that it has.

        Returns
        -------
        exemplars : list of n_clusters ndarrays
            Row numbers, the most typical first.

        Examples
        --------
        >>> from optics_rs import HDBSCAN
        >>> HDBSCAN(3).fit([[0], [1], [3], [20], [22], [23]]).exemplars(2)
        [array([1, 0]), array([4, 3])]
        """
        fitted = self._fitted("exemplars", locals(), n=_parameters.integer(1))
        labels = as_integers("labels_", self.labels_)
        return _native.exemplars(fitted, labels, self.clustering_.n_clusters, min(n, len(labels)))

    def summary(self) -> dict[str, NDArray[Any]]:
        """A table of the clusters, as columns that a pandas or a Polars ``DataFrame`` takes.

        Returns
        -------
        columns : dict of ndarrays of shape (n_clusters,)
            ``label``; ``size``, the number of rows with it; their ``weight``, and its ``share`` of
            the whole; the ``level`` at which they hold together; the ``significance``, which is
            above 1 if the cluster is beyond chance; the ``exemplar``, its most typical row; and
            its ``node`` in ``clustering_.nodes``.

        Examples
        --------
        >>> from optics_rs import HDBSCAN
        >>> table = HDBSCAN(3).fit([[0], [1], [3], [20], [22], [23], [24]]).summary()
        >>> table["size"], table["exemplar"]
        (array([3, 4]), array([1, 5]))
        """
        clustering, order = self.clustering_, self._ordering()
        table = clustering._summary()
        weights = clustering._label_sums(order.sample_weight).astype(np.float64)
        exemplars = [rows[0] if len(rows) else -1 for rows in self.exemplars()]
        return {
            "label": table["label"],
            "size": table["size"],
            "weight": weights,
            "share": weights / order.total_weight,
            "level": table["level"],
            "significance": table["significance"],
            "exemplar": np.array(exemplars, dtype=np.intp),
            "node": clustering._cluster_nodes.copy(),
        }
