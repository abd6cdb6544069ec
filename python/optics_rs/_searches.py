"""How a fitted model compares rows with its own, for every question that needs distances."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from numpy.typing import NDArray
from sklearn.utils.metaestimators import available_if

from . import _metrics, _native, _parameters
from ._arrays import Matrix
from ._extraction import Extractions
from ._flaws import Flaws
from ._messages import Density, Floats, Reference, Source
from ._ordering import FittedOrdering
from ._resources import resources
from ._sources import is_features, new_source, source


class MissingRowsError(ValueError, AttributeError):
    """The model has not kept its rows. As an `AttributeError` it hides a method from `hasattr`."""


def needs_rows[Method](method: Method) -> Method:
    """Hide a method from a model that does not keep its fitted rows."""
    return cast(Method, available_if(lambda model: model._keeps_rows())(method))


class Searches(Extractions):
    """Rust sees only the *sound* rows, which are those that are not set aside for a flaw."""

    verbose: bool = False

    def _keeps_rows(self) -> bool:
        """Raises a `MissingRowsError` that says why, if the fitted rows are not kept."""
        return True

    def _exact_order(self) -> FittedOrdering | None:
        """The ordering, if it is the exact one without a ``max_eps``."""
        return self._ordering() if self._order_.max_eps == math.inf else None

    def _offers(self, order: FittedOrdering) -> tuple[Floats, float]:
        """The least that each row offers a new one, and the factor from a level to a distance."""
        return order.core_distances, 1.0

    def _sound[Values: NDArray[Any] | None](self, by_row: Values) -> Values:
        """The values of the sound fitted rows."""
        if self._flaws_ is None or by_row is None or not len(by_row):
            return by_row
        return cast(Values, by_row[self._flaws_ == 0])

    def _new_rows(self, X: Any) -> tuple[Matrix, Flaws | None]:
        """The sound rows of ``X``, checked against the fit, and the flaws of all its rows."""
        return _metrics.check_rows(X, self._metric_.name, self, reset=False), None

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
    def _compare(self, X: Matrix, order: FittedOrdering) -> Iterator[tuple[Reference, Source]]:
        """Yield the fitted rows and the checked rows ``X``, as Rust takes them."""
        _parameters.check(type(self).__name__, {"n_jobs": self.n_jobs})
        own = self._features() if X is self._rows_ else None
        rows = own or new_source(X, self._rows_, self._metric_, self._features())
        features = self._features() if is_features(rows) else None
        density = Density(
            order.min_samples, order.max_eps, self._sound(order.sample_weight), order.recall
        )
        cores = self._sound(self._offers(order)[0])
        with resources(self.n_jobs, self.verbose) as allowed:
            yield Reference(self._index(rows), features, density, cores, allowed), rows
