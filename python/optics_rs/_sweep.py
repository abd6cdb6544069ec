"""Fits for many ``min_samples`` from one neighbour search."""

import copy
from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import clone

from . import _native, _parameters
from ._deliclu import DeLiClu
from ._optics import OPTICS
from ._resources import resources
from ._sources import source_to_fit


def sweep[Model: (OPTICS, DeLiClu)](
    estimator: Model,
    X: Any,
    min_samples: Iterable[float],
    *,
    sample_weight: ArrayLike | None = None,
) -> list[Model]:
    """Fit a clone of ``estimator`` for each value of ``min_samples``.

    Each model is identical to its own fit. Dense features share one index and neighbour search;
    sparse features, callables and precomputed distances are walked once for each value.

    Parameters
    ----------
    estimator : OPTICS or DeLiClu
        Gives all other parameters, and is left as it is. Its ``memory`` is not used.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Features, or distances of shape (n_samples, n_samples) if ``metric="precomputed"``.
    min_samples : iterable of int or float
        The values to fit. Each is a number of rows, or a float up to 1 for their share.
    sample_weight : array-like of shape (n_samples,), default=None
        How many rows each row counts as. They must not be negative.

    Returns
    -------
    models : list of estimators
        A fitted one for each value, in the given order.

    Examples
    --------
    >>> from optics_rs import OPTICS
    >>> models = sweep(OPTICS(), [[0], [1], [3], [7]], min_samples=[2, 3])
    >>> [model.core_distances_.tolist() for model in models]
    [[1.0, 1.0, 2.0, 4.0], [3.0, 2.0, 3.0, 6.0]]
    """
    if isinstance(estimator, type):
        raise TypeError(f"sweep needs an estimator, not its class. Give {estimator.__name__}().")
    if not isinstance(estimator, OPTICS | DeLiClu):
        raise TypeError(f"sweep needs an OPTICS or a DeLiClu, not {type(estimator).__name__}.")
    values = list(min_samples) if isinstance(min_samples, Iterable) else []
    if not values:
        raise ValueError(f"min_samples must list at least one value. Got {min_samples!r}.")
    for value in values:
        _parameters.check("sweep", {"min_samples": value})

    blank = clone(estimator).set_params(min_samples=values[0])
    X, metric, density = blank._prepare(X, sample_weight)
    models: list[Model] = [copy.copy(blank).set_params(min_samples=value) for value in values]
    densities = [model._density(X.shape[0], density.sample_weight) for model in models]
    counts = [density.min_samples for density in densities]
    with resources(estimator.n_jobs, estimator.verbose) as allowed:
        orders = _native.sweep(source_to_fit(X, metric), density, counts, allowed)
    for model, order, density in zip(models, orders, densities, strict=True):
        model._adopt(order, X, metric, density)
    return models
