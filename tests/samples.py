"""Data for the tests: generated from a seed, or read from the folder ``OPTICS_RS_DATA``."""

import os
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

#: All but the first are full of tied distances.
KINDS = ["continuous", "integer", "one_decimal", "duplicates"]


def generate(kind, rows, columns, seed=0):
    """Four Gaussians of different width."""
    rng = np.random.default_rng([seed, rows, columns])
    cluster = rng.integers(4, size=rows)
    widths = np.array([[0.3], [0.6], [1], [2]])[cluster]
    X = rng.uniform(-6, 6, (4, columns))[cluster] + widths * rng.normal(size=(rows, columns))
    return {
        "continuous": X,
        "integer": X.round(),
        "one_decimal": X.round(1),
        "duplicates": X[(rows / 3 * rng.random(rows) ** 2).astype(int)],
    }[kind]


def blobs(size=40):
    """Three Gaussians with a deviation of 0.5, 10 apart in a line, one after the other."""
    centres = np.repeat([[0, 0], [10, 0], [20, 0]], size, axis=0)
    return centres + np.random.default_rng(0).normal(0, 0.5, centres.shape)


def embeddings(rows, columns, seed=0):
    """Overlapping topics in float32, and the topic of each row."""
    rng = np.random.default_rng([seed, rows, columns])
    topics, spectrum = rng.integers(rows // 150 + 2, size=rows), np.arange(4, columns + 4) ** -0.7
    X = rng.normal(size=(rows, columns)) + rng.normal(0, 0.8, (topics.max() + 1, columns))[topics]
    return (X * spectrum).astype(np.float32), topics


#: Names of `hard_embeddings`, each with a metric that it strains.
HARD_CASES = [
    *((name, "cosine") for name in ["plain", "zero rows", "near-copies", "ties and copies"]),
    *((name, "euclidean") for name in ["sorted by class", "ties and copies", "far groups"]),
    *((name, "euclidean") for name in ["one huge column", "tiny"]),
]


def hard_embeddings(rows, columns):
    """By name, wide rows that strain a filter or its limits."""
    X, topics = embeddings(rows, columns)
    rng, wide = np.random.default_rng(0), X.astype(float)
    near_copies = wide[rng.integers(3, size=rows)] + 1e-9 * wide[::-1]
    return {
        "plain": X,
        "sorted by class": X[topics.argsort()],
        "ties and copies": (4 * X[rng.integers(rows, size=rows)]).round().astype(np.int8),
        "near-copies": np.where(rng.random((rows, 1)) < 1 / 3, near_copies, wide),
        "far groups": wide + 1e4 * rng.normal(size=(5, columns))[topics % 5],
        "zero rows": X * (rng.random((rows, 1)) > 0.01),
        "one huge column": wide * np.r_[1e5, np.ones(columns - 1)],
        "tiny": wide * 1e-100,
    }


def word_counts(rows, columns, density=0.08):
    """Mostly zeros, with repeated rows, as a dense array."""
    rng = np.random.default_rng([rows, columns])
    X = rng.integers(1, 4, (rows, columns)) * (rng.random((rows, columns)) < density)
    X[np.arange(rows), rng.integers(columns, size=rows)] = 1
    return X[rng.integers(rows, size=rows)].astype(float)


def outside_file(*parts):
    """A path under ``OPTICS_RS_DATA``. The test is skipped if there is no such file."""
    folder = os.environ.get("OPTICS_RS_DATA")
    if not folder or not Path(folder, *parts).exists():
        pytest.skip(f"OPTICS_RS_DATA does not hold {'/'.join(parts)}")
    return Path(folder, *parts)


def real(name, rows=None):
    """A real data set in its stored dtype, or a seeded sample of its rows."""
    path = outside_file("data", f"{name}.npz")
    with np.load(path) as stored:
        X = stored["X"] if "X" in stored else scipy.sparse.load_npz(path)
    if rows is None:
        return X
    return X[np.random.default_rng(0).choice(X.shape[0], rows, replace=False)]
