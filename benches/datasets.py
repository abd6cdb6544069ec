"""The benchmarks' data, by name.

A generated set is called ``shape:rows:columns``. Any other name is a file in the folder ``data``
under ``OPTICS_RS_DATA``.
"""

import os
from pathlib import Path

import numpy as np
import scipy.sparse


def mixture(rng, rows, columns):
    """20 Gaussians of mixed width in 5 % noise."""
    cluster = rng.integers(20, size=rows)
    X = rng.normal(size=(rows, columns))
    X *= rng.uniform(0.3, 3, (20, 1))[cluster]
    X += rng.uniform(0, 100, (20, columns))[cluster]
    is_noise = rng.random(rows) < 0.05
    X[is_noise] = rng.uniform(0, 100, (is_noise.sum(), columns))
    return X


def overlapping(rng, rows, columns):
    """20 Gaussians whose centres are closer than their points, so that nothing prunes."""
    centres = rng.normal(0, 0.4, (20, columns))
    return rng.normal(size=(rows, columns)) + centres[rng.integers(20, size=rows)]


def circle(rng, rows, columns):
    angles = np.linspace(0, 2 * np.pi, rows, endpoint=False)
    return np.c_[np.cos(angles), np.sin(angles), np.zeros((rows, columns - 2))]


def grid(rng, rows, columns):
    side = int(np.ceil(rows ** (1 / columns)))
    return np.indices([side] * columns).reshape(columns, -1).T[:rows].astype(float)


def tracks(rng, rows, columns):
    """100 random walks with momentum, like GPS traces."""
    steps = rng.normal(size=(100, rows // 100, columns)).cumsum(axis=1) / 50
    return (steps.cumsum(axis=1) + rng.uniform(0, 1e4, (100, 1, columns))).reshape(-1, columns)


def manifold(rng, rows, columns):
    """A bent sheet of four dimensions, with a little noise."""
    bent = np.sin(rng.normal(size=(rows, 4)) @ rng.normal(size=(4, columns)))
    return bent + rng.normal(0, 0.01, (rows, columns))


def categories(rng, rows, columns):
    """Three numbers, and a category in one-hot columns."""
    return np.c_[
        rng.normal(size=(rows, 3)), np.eye(columns - 3)[rng.integers(columns - 3, size=rows)]
    ]


def clumps(rng, rows, columns):
    """Separate Gaussians of about 100 rows each."""
    centres = rng.uniform(-10, 10, (rows // 100, columns))
    return rng.normal(size=(rows, columns)) + centres[rng.integers(len(centres), size=rows)]


def embeddings(rng, rows, columns):
    """Like the vectors of texts: topics within fields, a falling spectrum, and length one."""
    spectrum = np.float32(np.arange(8, columns + 8) ** -0.5)

    def noise(count):
        return spectrum * rng.standard_normal((count, columns), np.float32)

    topics = noise(rows // 200 + 1) + noise(50)[rng.integers(50, size=rows // 200 + 1)]
    X = np.empty((rows, columns), np.float32)
    for part in np.array_split(X, rows // 10_000 + 1):
        part[:] = noise(len(part)) + 0.6 * topics[rng.integers(len(topics), size=len(part))]
        part /= np.linalg.norm(part, axis=1, keepdims=True)
    return X


def near_copies(rng, rows, columns):
    """Embeddings, of which a third are another row with a little noise."""
    X = embeddings(rng, rows, columns)
    copies = X[: rows // 3]
    copies[:] = X[rng.integers(len(copies), rows, len(copies))] + 1e-4 * copies
    return X


def separate(rng, rows, columns):
    """Gaussians of about 2,500 rows each in float32, so far apart that most pairs are skipped."""
    centres = rng.standard_normal((rows // 2500 + 1, columns), np.float32)
    X = rng.standard_normal((rows, columns), np.float32)
    for part in np.array_split(X, rows // 10_000 + 1):
        part += 12 * centres[rng.integers(len(centres), size=len(part))]
    return X


def flung(rng, rows, columns):
    """One row in a hundred is spread a million times as wide as the others."""
    return rng.normal(size=(rows, columns)) * np.where(rng.random((rows, 1)) < 0.01, 1e6, 1)


def one_hot(rng, rows, columns):
    """Three categories, each in a third of the columns."""
    third = columns // 3
    return np.hstack([np.eye(third)[rng.integers(third, size=rows)] for _ in range(3)])


def words(rng, rows, columns):
    """Sparse texts of 100 words, with the common ones left in."""
    drawn = np.minimum(rng.zipf(1.2, 100 * rows), columns) - 1
    entries = rng.random(len(drawn)), (np.arange(rows).repeat(100), drawn)
    return scipy.sparse.csr_array(entries, (rows, columns))


def by_first_column(X):
    return X[X[:, 0].argsort()]


SHAPES = {
    "mixture": mixture,
    "overlapping": overlapping,
    "circle": circle,
    "grid": grid,
    "tracks": tracks,
    "manifold": manifold,
    "categories": categories,
    "clumps": clumps,
    "embeddings": embeddings,
    "near_copies": near_copies,
    "separate": separate,
    "flung": flung,
    "one_hot": one_hot,
    "words": words,
    "normal": lambda rng, *shape: rng.normal(size=shape),
    "ratings": lambda rng, *shape: rng.integers(1, 6, shape).astype(float),
    "scaled": lambda rng, rows, columns: mixture(rng, rows, columns) * 100.0 ** np.arange(columns),
    "uniform": lambda rng, *shape: rng.random(shape),
    "bits": lambda rng, *shape: overlapping(rng, *shape) > 1,
    "equal": lambda rng, *shape: np.ones(shape),
    "nine": lambda rng, rows, columns: rng.random((9, columns))[rng.integers(9, size=rows)],
    "widening": lambda rng, rows, columns: np.outer(np.arange(rows) ** 2.0, np.ones(columns)),
    "cauchy": lambda rng, *shape: rng.standard_cauchy(shape),
    "sorted": lambda rng, *shape: by_first_column(mixture(rng, *shape)),
    "constant": lambda rng, rows, columns: np.c_[
        mixture(rng, rows, 1), np.ones((rows, columns - 1))
    ],
}


def _file(name):
    return Path(os.environ.get("OPTICS_RS_DATA", ""), "data", f"{name}.npz")


def load(name, dtype=None):
    """The rows, or None if their file is not there. Stored ones are float64 by default."""
    shape, *size = name.split(":")
    if size:
        X = SHAPES[shape](np.random.default_rng(0), *(int(float(n)) for n in size))
        return X if dtype is None else X.astype(dtype, copy=False)
    if not (path := _file(name)).exists():
        return None
    with np.load(path) as stored:
        X = (stored["X"] if "X" in stored else scipy.sparse.load_npz(path)).astype(dtype or float)
    return (X - X.mean(axis=0)) / X.std(axis=0) if name == "diamonds" else X


def labels(name):
    """The true labels of a stored set, if it has any."""
    if _file(name).exists():
        with np.load(_file(name)) as stored:
            return stored.get("y")
