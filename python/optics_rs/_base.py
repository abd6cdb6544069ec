"""What all estimators share: fits that happen whole or not at all, and stored models."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from sklearn.base import BaseEstimator, ClusterMixin

from ._stored import pack, unpack


class Clusterer(ClusterMixin, BaseEstimator):
    """Fitted state is the attributes that end in an underscore, private ones included."""

    @contextmanager
    def _refit(self) -> Iterator[Self]:
        """Yield an unfitted twin to fit. This model takes its state if nothing is raised."""
        draft = object.__new__(type(self))
        draft.__dict__ = {k: v for k, v in vars(self).items() if not k.endswith("_")}
        yield draft
        self.__dict__ = draft.__dict__

    def __getstate__(self) -> dict[str, Any]:
        return pack(dict(vars(self)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        version, attributes = unpack(self, state)
        self.__dict__.update(self._from_format_1(attributes) if version == 1 else attributes)

    def _from_format_1(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """The stored attributes of the current format, given those of format 1."""
        return attributes
