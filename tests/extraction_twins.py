"""The extractions, straight from their definitions, in any amount of time."""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse.csgraph import connected_components
from twin import core_distances


def mutual_reachability(distances, min_samples, max_eps=np.inf, weights=None, alpha=1):
    levels = np.around(np.where(distances <= max_eps, distances, np.inf), 15)
    cores = core_distances(levels, min_samples, weights)
    return np.maximum(levels / alpha, np.maximum.outer(cores, cores))


def parts(weights, rows, level):
    """The groups into which ``rows`` fall when only edges below ``level`` are left."""
    count, groups = connected_components(weights[np.ix_(rows, rows)] < level, directed=False)
    return [rows[groups == group] for group in range(count)]


def height(weights, rows):
    """The least level at which ``rows`` hold together, by Prim's algorithm."""
    cheapest, outside, highest = (
        weights[rows[0], rows],
        np.arange(len(rows)) > 0,
        weights[rows[0], rows[0]],
    )
    while outside.any():
        nearest = np.flatnonzero(outside)[cheapest[outside].argmin()]
        highest, outside[nearest] = max(highest, cheapest[nearest]), False
        cheapest = np.minimum(cheapest, weights[rows[nearest], rows])
    return highest


@dataclass
class Cluster:
    """A node of HDBSCAN*'s condensed tree."""

    rows: np.ndarray
    birth: float
    level: float
    masses: np.ndarray
    floor: float = np.nan
    #: The level at which each row leaves this cluster, for a child or for good.
    leaves_at: dict = field(default_factory=dict)
    children: list = field(default_factory=list)

    def family(self):
        return [self, *(node for child in self.children for node in child.family())]

    @property
    def stability(self):
        return sum(
            self.masses[row] * (1 / at - 1 / self.birth) for row, at in self.leaves_at.items()
        )

    def most_stable(self):
        below = [node for child in self.children for node in child.most_stable()]
        return [self] if self.stability >= sum(node.stability for node in below) else below


def condensed_tree(weights, min_cluster_size, masses=None):
    """The roots. The diagonal of ``weights`` holds the core distances."""
    masses = np.ones(len(weights)) if masses is None else masses

    def grow(rows, birth):
        cluster, large = Cluster(rows, birth, height(weights, rows), masses), [rows]
        while len(large) == 1:
            cluster.floor = height(weights, large[0])
            cluster.leaves_at.update(dict.fromkeys(large[0].tolist(), cluster.floor))
            large = split(large[0], cluster.floor)
        cluster.children = [grow(part, cluster.floor) for part in large]
        return cluster

    def split(rows, level):
        cores = rows[weights.diagonal()[rows] < level]
        found = parts(weights, cores, level)
        return [part for part in found if masses[part].sum() >= min_cluster_size]

    return [grow(part, np.inf) for part in split(np.arange(len(weights)), np.inf)]


def last_clusters(roots):
    """By row: the innermost cluster that holds it."""
    return {row: node for root in roots for node in root.family() for row in node.leaves_at}


def with_floors(weights, X, sample_weight, min_samples):
    """Mutual reachability in which each pile, and all that it joins below its floor, is raised."""
    _, firsts, points = np.unique(X, axis=0, return_index=True, return_inverse=True)
    masses = np.bincount(points, sample_weight)
    is_pile, distinct = masses >= max(min_samples, 2), weights[np.ix_(firsts, firsts)]
    if not is_pile.any():
        return weights
    most = max(min_samples, 5)
    shares = np.minimum(5 * masses, most)
    roots = condensed_tree(distinct, 5 * most, shares)
    exits = {point: node.leaves_at[point] for point, node in last_clusters(roots).items()}

    def level_above(points, share):
        """The highest level at or above which these points have that much weight."""
        levels = np.array([exits[point] for point in points])
        return max((at for at in levels if shares[points][levels >= at].sum() >= share), default=0)

    edges = {}
    for body in (node for root in roots for node in root.most_stable()):
        ordinary = body.rows[~is_pile[body.rows]]
        edge = level_above(ordinary, 5 * most) or level_above(body.rows, 5 * most)
        birth = body.birth if body.birth < np.inf else edge
        depths = np.log([birth / exits[point] for point in body.rows]).clip(0)
        if (shares[body.rows] @ depths + shares[ordinary].sum()) / most >= 10 - 1e-6:
            edges.update(dict.fromkeys(body.rows, edge))
    if edges:
        inside = np.array(list(edges))
        typical = level_above(inside, shares[inside].sum() / 2 + 0.1)
    else:
        typical = distinct[is_pile].min(initial=np.inf, where=distinct[is_pile] > 0) / 10

    floors = np.zeros(len(firsts))
    for pile in np.flatnonzero(is_pile):
        edge, level = edges.get(pile, typical), exits.get(pile, np.inf)
        floor = min(typical, edge) if level > 5 * edge else level
        (near,) = (part for part in parts(distinct, np.arange(len(firsts)), floor) if pile in part)
        floors[near] = np.maximum(floors[near], floor)
    return np.maximum(weights, np.maximum.outer(floors[points], floors[points]))


def glosh(roots, rows):
    scores = np.ones(rows)
    for row, cluster in last_clusters(roots).items():
        lowest, level = min(node.floor for node in cluster.family()), cluster.leaves_at[row]
        scores[row] = 1 - lowest / level
    return scores


def local_maxima(plot, size, ratio):
    """The nodes, as (first position, last position, split level or None), parents first."""

    def is_maximum(i, start, end):
        before, after = plot[max(start + 1, i - size) : i], plot[i + 1 : min(end, i + 1 + size)]
        return (plot[i] > before).all() and (plot[i] >= after).all()

    def tree(start, end, maxima, above):
        for tried, i in enumerate(maxima, 1):
            stop = max(j for j in range(i, end) if plot[j] <= plot[i]) + 1
            kept = [(a, b) for a, b in [(start, i), (i, stop)] if b - a >= size]
            is_low = all(plot[a + 1 : b].mean() <= ratio * plot[i] for a, b in kept)
            if plot[i] > 0 and kept and is_low:
                if above is None or plot[i] < 0.9 * above:
                    above = plot[i]
                    yield start, end - 1, plot[i]
                for a, b in kept:
                    yield from tree(a, b, [j for j in maxima[tried:] if a < j < b], above)
                return
        yield start, end - 1, None

    starts = sorted({0, *np.flatnonzero(np.isinf(plot)).tolist()})
    for start, end in zip(starts, [*starts[1:], len(plot)], strict=True):
        if end - start >= size:
            maxima = [i for i in range(start + 1, end) if is_maximum(i, start, end)]
            yield from tree(start, end, sorted(maxima, key=lambda i: -plot[i]), None)


def partition(labels):
    """The clusters as sets of rows, whatever their numbers."""
    return {frozenset(np.flatnonzero(labels == label)) for label in set(labels[labels >= 0])}
