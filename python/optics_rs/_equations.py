"""A cluster's flat as equations between named columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from ._messages import Floats, Integers


class Flats(TypedDict):
    """Rust's ``FlatPredictor``, with the values of one flat after another."""

    sizes: Integers
    centroids: Floats
    is_free: NDArray[np.bool_]
    slopes: Floats
    spreads: Floats
    thickness: Floats
    reach: Floats
    exception_hashes: NDArray[np.uint64]
    exception_labels: Integers


@dataclass(frozen=True)
class Equation:
    """How one column follows from others within a cluster.

    Printing it gives only the digits and the terms that matter beside its ``thickness``.

    Attributes
    ----------
    column : str
        The column on the left side.
    slopes : dict of str to float
        The factor of each column on the right side. It is empty for `HiSC` and `DiSH`.
    intercept : float
    thickness : float
        The standard deviation of the rows about the equation, in the unit of ``column``.
    """

    column: str
    slopes: dict[str, float]
    intercept: float
    thickness: float
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def equations(flats: Flats, label: int, names: Sequence[str]) -> list[Equation]:
    """One equation for each column that is not free in a flat."""
    columns = len(names)
    is_free = flats["is_free"].reshape(-1, columns)
    centroid = flats["centroids"].reshape(-1, columns)[label].tolist()
    spreads = flats["spreads"].reshape(-1, columns)[label].tolist()
    bound = np.flatnonzero(~is_free[label]).tolist()
    free = np.flatnonzero(is_free[label]).tolist() if len(flats["slopes"]) else []
    counts = is_free[:label].sum(axis=1)
    start = int(counts @ (columns - counts))
    slopes = flats["slopes"][start : start + len(bound) * len(free)].reshape(len(bound), len(free))
    # The text may be off by a quarter of the thickness, or by what the rows leave uncertain.
    slack = max(0.25, 3 / math.sqrt(flats["sizes"][label]))

    found = []
    for column, factors in zip(bound, slopes.tolist(), strict=True):
        exact, error = dict(zip(free, factors, strict=True)), slack * spreads[column]
        short = {at: _shortest(slope, error / spreads[at]) for at, slope in exact.items()}
        intercept, shown = (
            centroid[column] - sum(slope * centroid[at] for at, slope in terms.items())
            for terms in (exact, short)
        )
        terms = [(slope, names[at]) for at, slope in short.items()]
        text = f"{names[column]} = {_sum(terms, _shortest(shown, error))}"
        by_name = {names[at]: slope for at, slope in exact.items()}
        found.append(Equation(names[column], by_name, intercept, spreads[column], text))
    return found


def _shortest(value: float, error: float) -> float:
    """The number with the fewest digits within ``error`` of ``value``."""
    rounded = (float(f"{value:.{digits}e}") for digits in range(17))
    return next((near for near in (0.0, *rounded) if abs(near - value) <= error), value)


def _sum(terms: list[tuple[float, str]], constant: float) -> str:
    """Such as ``0.62 x - y + 0.01``."""
    parts = [(x, name if abs(x) == 1 else f"{abs(x):.15g} {name}") for x, name in terms if x]
    if constant or not parts:
        parts.append((constant, f"{abs(constant):.15g}"))
    (first, text), *others = parts
    rest = "".join(f" {'-' if value < 0 else '+'} {part}" for value, part in others)
    return "-" * (first < 0) + text + rest
