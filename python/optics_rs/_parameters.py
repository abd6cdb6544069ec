"""What each parameter may be. A name means the same wherever it appears."""

import math
import os
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, TypeAliasType, get_args

import numpy as np

type Algorithm = Literal["auto", "ball_tree", "kd_tree", "brute"]
type ClusterMethod = Literal["xi", "dbscan", "hdbscan", "local_maxima"]
type Ends = Literal["[]", "[)", "(]", "()"]
type SelectionMethod = Literal["eom", "leaf"]


class InvalidParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. It is both errors, as in scikit-learn."""


class Rule(NamedTuple):
    description: str
    allows: Callable[[Any], bool]

    def __or__(self, other: Rule) -> Rule:
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.allows(value) or other.allows(value),
        )


def integer(least: int) -> Rule:
    return Rule(
        f"an int in the range [{least}, inf)",
        lambda value: isinstance(value, Integral) and int(value) >= least,
    )


def real(low: float, high: float, ends: Ends = "[]") -> Rule:
    """A number between ``low`` and ``high``; ``ends`` has a bracket for each end included."""

    def allows(value: Any) -> bool:
        try:
            number = float(value) if isinstance(value, Real) else math.nan
        except OverflowError:
            return False
        excluded = (ends[0] == "(" and number == low) or (ends[1] == ")" and number == high)
        return low <= number <= high and not excluded

    return Rule(f"a float in the range {ends[0]}{low}, {high}{ends[1]}", allows)


def fraction(ends: Ends) -> Rule:
    rule = real(0, 1, ends)
    return Rule(
        rule.description, lambda value: not isinstance(value, Integral) and rule.allows(value)
    )


def one_of(names: Collection[str]) -> Rule:
    return Rule(
        f"a str among {{{', '.join(map(repr, sorted(names)))}}}",
        lambda value: isinstance(value, str) and value in names,
    )


def option(names: TypeAliasType) -> Rule:
    """One of the strings in an alias of a ``Literal``."""
    return one_of(get_args(names.__value__))


NONE = Rule("None", lambda value: value is None)
BOOLEAN = Rule("a boolean", lambda value: isinstance(value, bool | np.bool_))
CALLABLE = Rule("a callable", callable)
RADIUS = real(0, math.inf)

#: Counts cross into Rust as 64-bit integers.
LARGEST_COUNT = 2**63

RULES: Mapping[str, Rule] = {
    "min_samples": integer(2) | fraction("[]"),
    "max_eps": RADIUS,
    "p": real(1, math.inf),
    "metric_params": Rule("a dict", lambda value: isinstance(value, dict)) | NONE,
    "cluster_method": option(ClusterMethod),
    "eps": RADIUS | NONE,
    "xi": real(0, 1),
    "predecessor_correction": BOOLEAN,
    "min_cluster_size": integer(2) | fraction("(]") | NONE,
    "algorithm": option(Algorithm),
    "leaf_size": integer(1),
    "memory": Rule(
        "a path, an object with a 'cache' method",
        lambda value: isinstance(value, str | os.PathLike) or hasattr(value, "cache"),
    )
    | NONE,
    "n_jobs": Rule("a non-zero int", lambda value: isinstance(value, Integral) and value != 0)
    | NONE,
    "verbose": BOOLEAN | integer(0),
    "copy_X": BOOLEAN,
    "recall": real(0, 1, "(]"),
}


def check(owner: str, values: Mapping[str, Any], **rules: Rule) -> None:
    """Check ``values`` by the shared rules, or by ``rules`` where ``owner`` has its own."""
    for name, value in values.items():
        rule = rules.get(name) or RULES.get(name)
        if rule is not None and not rule.allows(value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {rule.description}. "
                f"Got {value!r} instead."
            )


def as_weight(name: str, size: float, rows: int, weights: Any) -> int:
    """`as_count`, among rows that may have weights."""
    if weights is None:
        return as_count(name, size, rows)
    # A sum of fractions may fall just short of a whole number.
    total = float(weights.sum()) * (1 + 1e-12)
    return min(as_count(name, size, total, "total sample weight"), LARGEST_COUNT)


def as_count(name: str, size: float, total: float, whole: str = "number of samples") -> int:
    """A size as a number of rows. Up to 1 it is a share of ``total``, and gives at least 2."""
    count = max(2, int(size * total)) if size <= 1 else int(size)
    if count > total:
        only = " with only 1 sample" if total == 1 else ""
        raise ValueError(
            f"{name} must be no greater than the {whole} ({total:.11g}). Got {count}{only}"
        )
    return count
