"""HiSC, DiSH and HiCO as their definitions read, with no thought of speed.

A ``pairs`` function gives the levels and the distances from one row to all.
"""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist


def neighbourhoods(X, n_neighbors):
    distances = np.around(cdist(X, X), 15)
    return [X[row <= np.sort(row)[n_neighbors - 1]] for row in distances]


def hisc_preferences(X, n_neighbors, alpha):
    lists = zip(X, neighbourhoods(X, n_neighbors), strict=True)
    return np.array([((others - row) ** 2).mean(axis=0) < alpha for row, others in lists])


def dish_preference(near, min_samples, strategy):
    """The tight axes of a row, given which rows are near it along each axis."""

    def support(axes):
        return near[:, list(axes)].all(axis=1).sum()

    every = range(near.shape[1])
    if strategy == "exhaustive":
        sets = [axes for size in range(len(every) + 1) for axes in combinations(every, size)]
        frequent = [axes for axes in sets if support(axes) >= min_samples]
        return np.isin(every, max(frequent, key=lambda axes: (len(axes), support(axes))))
    chosen = []
    while larger := [[*chosen, axis] for axis in every if axis not in chosen]:
        best = max(larger, key=support)
        if support(best) < min_samples:
            break
        chosen = best
    return np.isin(every, chosen)


def dish_preferences(X, eps, min_samples, strategy):
    return np.array([dish_preference(abs(X - row) <= eps, min_samples, strategy) for row in X])


def hico_flats(X, n_neighbors, alpha):
    """The strong directions of each row."""
    flats = []
    for others in neighbourhoods(X, n_neighbors):
        offsets = others - others[0]
        offsets -= offsets.mean(axis=0)
        variances, vectors = np.linalg.eigh(offsets.T @ offsets)
        explained = variances[::-1].cumsum()
        count = 1 + np.argmax(explained >= alpha * explained[-1]) if explained[-1] else X.shape[1]
        flats.append(vectors.T[::-1][:count])
    return flats


def along(axes, offsets):
    """Lengths along the flagged axes, summed from left to right."""
    return np.sqrt(sum((axes * offsets**2).T))


def hisc_pairs(X, preferences, tolerance):
    def pairs(row):
        offsets, shared = X - X[row], preferences & preferences[row]
        offset = np.maximum(along(preferences[row], offsets), along(preferences, offsets))
        return (~shared).sum(axis=1) + (offset > tolerance), along(~shared, offsets)

    return pairs


def dish_pairs(X, preferences, eps):
    def pairs(row):
        offsets, shared = X - X[row], preferences & preferences[row]
        is_nested = (shared == preferences).all(axis=1) | (shared == preferences[row]).all(axis=1)
        is_parallel = is_nested & (along(shared, offsets) > 2 * eps)
        return (~shared).sum(axis=1) + is_parallel, along(~shared, offsets)

    return pairs


def hico_pairs(X, flats, delta):
    columns, counts = X.shape[1], np.array([len(flat) for flat in flats])
    padded = np.zeros((counts.max(), len(X), columns))
    for row, flat in enumerate(flats):
        padded[: len(flat), row] = flat

    def enlarged(basis, dimension, directions):
        basis = list(basis)
        for direction in directions:
            for unit in basis:
                direction = direction - np.einsum("ij,ij->i", direction, unit)[:, None] * unit
            length = along(True, direction)
            basis.append(direction / np.where(length > delta, length, np.inf)[:, None])
            dimension = dimension + (length > delta)
        return np.minimum(dimension, columns)

    def pairs(row):
        ours = [np.broadcast_to(direction, X.shape) for direction in flats[row]]
        levels = np.maximum(enlarged(ours, counts[row], padded), enlarged(padded, counts, ours))
        return levels, along(True, X - X[row])

    return pairs


def walk(pairs, rows, min_samples=1):
    """The ordering, and each row's level, reachability and predecessor."""
    # NumPy orders complex numbers by their real and then their imaginary parts.
    held, predecessor = np.full(rows, complex(np.inf, np.inf)), np.full(rows, -1)
    ordering, is_unplaced = [], np.ones(rows, dtype=bool)
    for _ in range(rows):
        row = np.flatnonzero(is_unplaced)[held[is_unplaced].argmin()]
        ordering.append(row)
        is_unplaced[row] = False
        levels, distances = pairs(row)
        offers = levels + 1j * distances
        if min_samples > 1:
            offers = np.maximum(offers, np.partition(offers, min_samples - 1)[min_samples - 1])
        is_better = is_unplaced & (offers < held)
        held[is_better], predecessor[is_better] = offers[is_better], row
    return np.array(ordering), np.where(predecessor < 0, -1, held.real), held.imag, predecessor


def varying_columns(X):
    """Those that are not constant, or all if every row is the same."""
    varies = np.ptp(X, axis=0) > 0
    return varies | ~varies.any()


def level_cut(X, model, min_cluster_size):
    """The labels, each cluster's dimensionality, and the pairs of a child and its parent."""
    labels, dimensionality, parents = np.full(len(model.level_), -1), [], {}
    for level in range(varying_columns(X).sum()):
        groups, group_of = [], {}
        for row in model.ordering_:
            is_linked = 0 <= model.level_[row] <= level
            group_of[row] = group_of[model.predecessor_[row]] if is_linked else []
            groups += [] if is_linked else [group_of[row]]
            group_of[row].append(row)
        for group in map(np.array, groups):
            free = group[labels[group] < 0]
            if len(free) >= min_cluster_size:
                for inner in set(labels[group].tolist()) - {-1}:
                    parents.setdefault(inner, len(dimensionality))
                labels[free] = len(dimensionality)
                dimensionality.append(level)
    return labels, dimensionality, sorted(parents.items())


def dish_clusters(X, model, eps, min_samples):
    """As `level_cut`, by the rules of DiSH."""
    varies = varying_columns(X)
    preferences, predecessor = model.preference_vectors_ & varies, model.predecessor_
    labels, vectors, founders = np.full(len(X), -1), [], []

    def centroids():
        return {label: X[labels == label].mean(axis=0) for label in set(labels.tolist()) - {-1}}

    def offset(label, point):
        return along(vectors[label], point - centres[label])

    def containers(inner):
        return [
            outer
            for outer in large
            if (vectors[outer] <= vectors[inner]).all()
            and (vectors[outer] != vectors[inner]).any()
            and offset(outer, centres[inner]) <= 2 * eps
        ]

    for row in model.ordering_:
        vector = preferences[row] & preferences[predecessor[row]] & (predecessor[row] >= 0)
        alike = [label for label, other in enumerate(vectors) if (other == vector).all()]
        centres = {label: X[labels == label].mean(axis=0) for label in alike}
        labels[row] = next((on for on in alike if offset(on, X[row]) <= 2 * eps), len(vectors))
        if labels[row] == len(vectors):
            vectors.append(vector)
            founders.append(row)

    centres = centroids()
    for label, entry in enumerate(predecessor[founders]):
        is_finer = vectors[label].sum() > vectors[labels[entry]].sum()
        if is_finer and offset(label, X[entry]) <= 2 * eps:
            labels[entry] = label
    for row in X:
        is_equal = (row == X).all(axis=1)
        labels[is_equal] = min(labels[is_equal], key=lambda label: (-vectors[label].sum(), label))

    centres = centroids()
    large = [label for label in sorted(centres) if label and sum(labels == label) >= min_samples]
    for label in set(centres) - set(large):
        ranks = [(-vectors[c].sum(), offset(c, centres[label]), c) for c in containers(label)]
        labels[labels == label] = min(ranks)[2] if ranks else -1

    centres = centroids()

    def ancestors(label):
        return {above for outer in containers(label) for above in {outer} | ancestors(outer)}

    edges = [
        (large.index(inner), large.index(outer))
        for inner in large
        for outer in containers(inner)
        if not any(outer in ancestors(other) for other in containers(inner))
    ]
    numbers = np.array([large.index(label) if label >= 0 else -1 for label in labels])
    return numbers, [(varies & ~vectors[label]).sum() for label in large], edges
