"""Rows in the unit cube, planted on flats."""

from typing import NamedTuple

import numpy as np
from scipy.stats import ortho_group

#: Each flat is its free axes, its value along the others, and its share of the rows.
SCENES = {
    "apart": [((0,), 0.15, 0.25), ((1,), 0.85, 0.25), ((0, 2), 0.5, 0.5)],
    "nested": [((0,), 0.4, 0.4), ((0, 1), 0.4, 0.6)],
    "crossing": [((0,), 0.5, 0.2), ((0, 1), 0.5, 0.4), ((0, 2), 0.5, 0.4)],
}


def planted(scene, rows, columns, *, thickness=0.0005, noise=0.0, seed=0):
    """Shuffled rows, and the flat of each, or -1 for the ``noise`` share."""
    rng = np.random.default_rng([seed, rows, columns])
    shares = [share * (1 - noise) for _, _, share in SCENES[scene]]
    labels = rng.choice(range(-1, len(shares)), size=rows, p=[noise, *shares])
    X = rng.random((rows, columns))
    for label, (free, value, _) in enumerate(SCENES[scene]):
        tight = np.ix_(labels == label, np.setdiff1d(range(columns), free))
        X[tight] = rng.normal(value, thickness, X[tight].shape)
    return X, labels


def rotation(columns):
    """Row ``i`` is where axis ``i`` goes."""
    return ortho_group.rvs(columns, random_state=columns)


class Scene(NamedTuple):
    """Rows on random flats."""

    X: np.ndarray
    #: The flat of each row, or -1.
    labels: np.ndarray
    #: The orthonormal directions of each flat, one a row.
    bases: list
    #: The label of the planted flat, or of the noise, that is densest at each row. No method that
    #: sees only the rows can expect to do better.
    ideal: np.ndarray


LAYOUTS = ["scattered", "crossing", "parallel", "nested"]


def random_flats(layout, rows, columns, clusters, thickness, noise, *, is_turned, seed=0):
    """Flats of random dimensionality and size in the unit cube, with a share of even ``noise``.

    Rows are even along a flat, and Gaussian across it with ``thickness`` as standard deviation.
    Flats are parallel to the axes unless ``is_turned``. By ``layout`` they lie anywhere, cross
    in pairs, are parallel in threes at 10 to 25 thicknesses, or are nested in pairs.
    """
    rng = np.random.default_rng([seed, columns, clusters])
    flats = []
    while len(flats) < clusters:
        group = _group(rng, layout, columns, thickness, is_turned)[: clusters - len(flats)]
        is_apart = not any(_coincide(new, old, thickness) for new in group for old in flats)
        # The cube can be too full to keep all flats apart.
        if is_apart or rng.random() < 0.02:
            flats += group

    shares = rng.uniform(1, 3, clusters)
    shares *= (1 - noise) / shares.sum()
    labels = rng.choice(np.arange(-1, clusters), rows, p=[noise, *shares])
    X = rng.random((rows, columns))
    for label, (centre, basis) in enumerate(flats):
        count = np.count_nonzero(labels == label)
        blur = rng.normal(0, thickness, (count, columns))
        along = rng.uniform(-0.5, 0.5, (count, len(basis)))
        X[labels == label] = centre + along @ basis + blur - blur @ basis.T @ basis

    densities = [
        np.where((abs(X - 0.5) <= 0.5).all(axis=1) & (noise > 0), np.log(noise or 1), -np.inf)
    ]
    for share, (centre, basis) in zip(shares, flats, strict=True):
        along = (X - centre) @ basis.T
        squares = (((X - centre - along @ basis) / thickness) ** 2).sum(axis=1)
        peak = np.log(share) - (columns - len(basis)) * np.log(thickness * np.sqrt(2 * np.pi))
        densities.append(np.where((abs(along) <= 0.5).all(axis=1), peak - squares / 2, -np.inf))
    return Scene(X, labels, [basis for _, basis in flats], np.argmax(densities, axis=0) - 1)


def _group(rng, layout, columns, thickness, is_turned):
    """One to three flats that belong together, each as its centre and its directions."""

    def directions():
        turned = ortho_group.rvs(columns, random_state=rng)
        return turned if is_turned else rng.permutation(np.eye(columns))

    def dimensionality(least=1):
        return min(columns - 1, int(least * (columns / least) ** rng.random()))

    every, count = directions(), dimensionality(2 if layout == "nested" else 1)
    basis, normals = every[:count], every[count:]
    centre = 0.5 + rng.uniform(-0.4, 0.4, len(normals)) @ normals * (0.7 if is_turned else 1)
    if layout == "parallel":
        step = min(0.25, thickness * rng.uniform(10, 25)) * normals[0]
        step *= -np.sign(step @ (centre - 0.5))
        return [(centre + number * step, basis) for number in range(3)]
    if layout == "scattered":
        return [(centre, basis)]
    meeting = centre + rng.uniform(-0.3, 0.3, count) @ basis
    if layout == "nested":
        other = basis[: rng.integers(1, count)]
    else:
        other = basis
        while np.allclose(other.T @ other, basis.T @ basis):
            other = directions()[:count]
    return [(centre, basis), (meeting - (meeting - 0.5) @ other.T @ other, other)]


def _coincide(flat, other, thickness):
    """Whether two flats are parallel, and too close to be told apart."""
    (centre, basis), (other_centre, other_basis) = flat, other
    offset = centre - other_centre
    is_parallel = np.allclose(basis.T @ basis, other_basis.T @ other_basis)
    return is_parallel and np.linalg.norm(offset - offset @ basis.T @ basis) < 8 * thickness


def random_settings(seed, most_rows=100_000):
    """Arguments for `random_flats`, from the whole range for which the defaults are meant."""
    rng = np.random.default_rng(seed)

    def between(low, high):
        return low * (high / low) ** rng.random()

    return {
        "layout": LAYOUTS[seed % len(LAYOUTS)],
        "rows": round(between(1000, most_rows)),
        "columns": round(between(3, 30)),
        "clusters": round(between(2, 20)),
        "thickness": round(between(0.001, 0.02), 4),
        "noise": round(max(0.0, rng.uniform(-0.06, 0.3)), 2),
        "seed": seed,
    }


def is_true_of_its_rows(node, X, thickness):
    """Whether the rows with a node's label are long along all of its extent, and thin across it."""
    offsets = X[node.clustering.labels == node.label] - node.centroid
    basis = node.directions if node.axes is None else np.eye(X.shape[1])[list(node.axes)]
    along = offsets @ basis.T
    lengths = np.linalg.svd(along, compute_uv=False) / np.sqrt(len(offsets))
    widest = np.linalg.norm(offsets - along @ basis, 2) / np.sqrt(len(offsets))
    is_long = (lengths > max(3 * thickness, widest)).all()
    return len(basis) == node.dimensionality and is_long and widest < 3 * thickness


def _with_column(X, values):
    return np.column_stack([X[:, :1], values, X[:, 1:]])


def _rounded(X, step):
    return np.round(X / step) * step


#: Changes that should keep the clusters, given the rows and their thickness. New rows come last.
CHANGES = {
    "another unit for all columns": lambda X, _: X * 1000 + 5000,
    "another unit for one column": lambda X, _: X * [1000, *[1] * (X.shape[1] - 1)],
    "a constant column": lambda X, _: _with_column(X, np.full(len(X), 0.3)),
    "a repeated column": lambda X, _: _with_column(X, X[:, -1]),
    "rounding to half the thickness": lambda X, thickness: _rounded(X, thickness / 2),
    "a far outlier": lambda X, _: np.vstack([X, np.full(X.shape[1], 999)]),
    "five rows repeated 20 times": lambda X, _: np.vstack([X, X[:5].repeat(20, axis=0)]),
}
