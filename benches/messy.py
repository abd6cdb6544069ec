"""Tables as people have them, against plain data of the same shape, metric and `min_samples`.

    python benches/messy.py                 # the known cliffs, and the worst tables found so far
    python benches/messy.py 0 200           # search the tables with these seeds

A messy table is the plain one, `datasets.mixture`, after one to three of the `TRAITS`.
"""

import sys
from typing import NamedTuple

import measure
import numpy as np
from datasets import SHAPES, mixture

from optics_rs import OPTICS

#: The seeds whose tables had the highest ratios at some time.
WORST = [7, 9, 20, 68, 91, 107, 118, 150, 182, 199]


class Table(NamedTuple):
    name: str
    X: np.ndarray
    params: dict
    weights: np.ndarray | None = None


def some_columns(rng, X):
    return rng.permutation(X.shape[1])[: rng.integers(1, X.shape[1] + 1)]


def some_rows(rng, X):
    return rng.random(len(X)) < rng.choice([0.001, 0.03, 0.3])


def dates(rng, X, _):
    """Days in milliseconds since 1970."""
    days = rng.integers(rng.choice([3, 30, 1000]), size=len(X))
    X[:, rng.integers(X.shape[1])] = 1.7e12 + 864e5 * days


def answers(rng, X, _):
    columns = some_columns(rng, X)
    X[:, columns] = rng.integers(1, rng.choice([3, 6, 11]), (len(X), len(columns)))


def rounding(rng, X, _):
    X[:] = X.round(rng.integers(-1, 2))


def one_hot(rng, X, _):
    columns = some_columns(rng, X)
    X[:, columns] = np.eye(len(columns))[rng.integers(len(columns), size=len(X))]


def zero_rows(rng, X, _):
    X[some_rows(rng, X)] = 0


def copies(rng, X, _):
    rows = some_rows(rng, X)
    X[rows] = X[rng.integers(rng.choice([5, 1000]), size=rows.sum())]


def missing_codes(rng, X, _):
    for column in some_columns(rng, X):
        X[some_rows(rng, X), column] = -999


def far_rows(rng, X, _):
    X[some_rows(rng, X)] *= 1e6


def long_tails(rng, X, _):
    columns = some_columns(rng, X)
    X[:, columns] = rng.lognormal(0, 3, (len(X), len(columns)))


def units(rng, X, _):
    X *= 10.0 ** rng.integers(-3, 4, X.shape[1])


def row_numbers(rng, X, _):
    X[:, rng.integers(X.shape[1])] = np.arange(len(X))


def sorting(rng, X, weights):
    order = np.lexsort(X.T[rng.permutation(X.shape[1])])
    X[:], weights[:] = X[order], weights[order]


def light_half(rng, X, weights):
    values = X[:, rng.integers(X.shape[1])]
    weights[values > np.median(values)] *= rng.choice([0, 0.001, 0.1])


def uneven_weights(rng, X, weights):
    weights *= rng.lognormal(-2, 2, len(X))


TRAITS = [dates, answers, rounding, one_hot, zero_rows, copies, missing_codes, far_rows]
TRAITS += [long_tails, units, row_numbers, light_half, uneven_weights, sorting]


def messy(seed, rows=50_000):
    rng = np.random.default_rng(seed)
    X, weights = mixture(rng, rows, rng.choice([2, 3, 3, 5, 8, 12, 16])), np.ones(rows)
    metrics = ["euclidean"] * 3 + ["manhattan", "chebyshev", "cosine"]
    params = {"metric": str(rng.choice(metrics)), "min_samples": int(rng.choice([5, 10, 10, 100]))}
    traits = [TRAITS[at] for at in sorted(rng.permutation(len(TRAITS))[: rng.integers(1, 4)])]
    for trait in traits:
        trait(rng, X, weights)
    name = f"{seed}: {', '.join(trait.__name__ for trait in traits)}"
    return Table(name, X, params, None if (weights == 1).all() else weights)


def cliffs():
    rng, ten = np.random.default_rng(0), {"min_samples": 10}
    X = mixture(rng, 100_000, 3)
    with_zeros = np.where(rng.random((len(X), 1)) < 0.03, 0, X)
    yield Table("3 % rows of zeros", with_zeros, ten | {"metric": "cosine"})
    days = 1.7e12 + 864e5 * rng.integers(30, size=len(X))
    yield Table("30 dates in milliseconds", np.c_[days, X[:, 1:]], ten)
    yield Table("half the space has no weight", X, ten, 1.0 * (X[:, 0] > np.median(X[:, 0])))
    ratings = SHAPES["ratings"]
    yield Table("answers from 1 to 5", ratings(rng, 50_000, 10), ten | {"metric": "chebyshev"})
    yield Table("answers from 1 to 5", ratings(rng, 200_000, 8), ten)
    X = mixture(rng, 30_000, 20)
    yield Table(
        "1 % spread a million times as wide", X * 1e6 ** (rng.random((len(X), 1)) < 0.01), ten
    )
    hot = np.hstack([np.eye(count)[rng.integers(count, size=30_000)] for count in (20, 60, 120)])
    yield Table("three categories, one-hot", hot, ten)


def cost(X, params, weights=None):
    return measure.measure(lambda: lambda: OPTICS(**params).fit(X, sample_weight=weights))


def main(*seeds):
    print("\n### messy\n\n| table | shape | job | s | peak MB | times the plain data's s and MB |")
    print("|---|---|---|--:|--:|--:|")
    tables = map(messy, range(*map(int, seeds))) if seeds else [*cliffs(), *map(messy, WORST)]
    plain_costs = {}
    for name, X, params, weights in tables:
        job = " ".join(f"{key}={value}" for key, value in params.items())
        if (X.shape, job) not in plain_costs:
            plain_costs[X.shape, job] = cost(mixture(np.random.default_rng(0), *X.shape), params)
        ours, plain = cost(X, params, weights), plain_costs[X.shape, job]
        ratios = ours.seconds / plain.seconds, ours.peak / plain.peak
        shown = ", ".join(f"**{ratio:.1f}**" if ratio > 3 else f"{ratio:.1f}" for ratio in ratios)
        fields = name, f"{len(X):,} x {X.shape[1]}", job, f"{ours.seconds:.3f}", ours.peak // 10**6
        print("|", " | ".join(map(str, fields)), "|", shown, "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
