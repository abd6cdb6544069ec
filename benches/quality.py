"""How good the clusters of AutoOPTICS are, beside its rivals. It prints the tables of docs/auto.md.

make bench CELLS=quality             # all tables
python benches/quality.py chance     # some of them

The labelled sets are read from ``data`` under ``OPTICS_RS_DATA``, and skipped if they are missing.
"""

import argparse
import os
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier

from optics_rs import HDBSCAN, OPTICS, AutoOPTICS

FOLDER = Path(os.environ.get("OPTICS_RS_DATA", "."), "data")
WIDE = ["banking77", "clinc150", "search_snippets", "fashion_mnist"]


def auto_optics(X, metric):
    return AutoOPTICS(metric=metric).fit(X).labels_


def optics(X, metric):
    return OPTICS(metric=metric).fit(X).labels_


def hdbscan(X, metric, size=5, min_samples=None):
    from hdbscan import HDBSCAN

    return HDBSCAN(size if size > 1 else max(5, int(size * len(X))), min_samples).fit(X).labels_


def our_hdbscan(X, metric):
    """It stands in for the hdbscan package, whose trees do not prune on wide data."""
    return HDBSCAN(10, metric=metric).fit(X).labels_


def plscan(X, metric):
    from fast_plscan import PLSCAN

    return PLSCAN().fit(X).labels_


def evoc(X, metric):
    from evoc import EVoC

    return EVoC(random_state=0).fit_predict(X.astype(np.float32))


def umap_hdbscan(X, metric, size=30, seed=0):
    from umap import UMAP

    reducer = UMAP(n_components=5, min_dist=0.0, metric=metric, random_state=seed)
    return hdbscan(reducer.fit_transform(X), "euclidean", size)


ON_POINTS = {
    "AutoOPTICS": auto_optics,
    "OPTICS": optics,
    "hdbscan": hdbscan,
    "hdbscan, clusters of 2 %": partial(hdbscan, size=0.02, min_samples=5),
    "fast-plscan": plscan,
}
ON_WIDE = {
    "AutoOPTICS": auto_optics,
    "HDBSCAN(10)": our_hdbscan,
    "EVoC": evoc,
    "UMAP, then hdbscan of 30": umap_hdbscan,
}


def score(labellings, labels):
    """The best adjusted Rand index. Each noise row, given or found, is a cluster of its own."""

    def parted(labels):
        return np.where(labels < 0, -1 - np.arange(len(labels)), labels)

    return max(adjusted_rand_score(parted(truth), parted(labels)) for truth in labellings)


def filled(X, labels, metric):
    """The labels, with each noise row given that of most of its five nearest clustered rows."""
    is_noise, labels = labels < 0, labels.copy()
    if is_noise.any() and (~is_noise).sum() >= 5:
        vote = KNeighborsClassifier(metric=metric).fit(X[~is_noise], labels[~is_noise])
        labels[is_noise] = vote.predict(X[is_noise])
    return labels


def scores(method, X, labellings, metric):
    """As is, and filled."""
    labels = method(X, metric)
    return score(labellings, labels), score(labellings, filled(X, labels, metric))


def point_sets():
    if (FOLDER / "labelled_points.npz").exists():
        with np.load(FOLDER / "labelled_points.npz") as stored:
            for name in sorted(name for name in stored if not name.endswith(".y")):
                yield name, stored[name], stored[f"{name}.y"].T


def wide_sets():
    for name in WIDE:
        if (FOLDER / f"{name}.npz").exists():
            with np.load(FOLDER / f"{name}.npz") as stored:
                yield name, stored["X"].astype(np.float32), [stored["y"].astype(int)]
    X, y = load_digits(return_X_y=True)
    yield "digits", X, [y]


def row(*fields):
    print(f"| {' | '.join(map(str, fields))} |", flush=True)


def header(title, *fields):
    print(f"\n### {title}\n")
    row(*fields)
    row("---", *["--:"] * (len(fields) - 1))


def pair(values):
    return "{:.2f} / {:.2f}".format(*values)


def points(methods=ON_POINTS):
    """Every third set, in the order of their names, is held out of the tuning."""
    sets = list(point_sets())
    if not sets:
        return
    header("Points: as is / filled", "method", "tuning", "held out", f"all {len(sets)}")
    is_held_out = np.arange(len(sets)) % 3 == 2
    for name, method in methods.items():
        found = np.array([scores(method, X, truth, "euclidean") for _, X, truth in sets])
        parts = found[~is_held_out], found[is_held_out], found
        row(name, *(pair(part.mean(axis=0)) for part in parts))
        if method is auto_optics:
            worst = [f"{sets[at][0]} {found[at, 0]:.2f}" for at in np.argsort(found[:, 0])[:12]]
    if "AutoOPTICS" in methods:
        print(f"\nThe lowest scores of AutoOPTICS: {', '.join(worst)}.")


def wide(methods=ON_WIDE):
    sets = list(wide_sets())
    header("Wide data, by cosine: as is / filled", "method", *(at[0] for at in sets), "mean")
    for name, method in methods.items():
        found = [scores(method, X, truth, "cosine") for _, X, truth in sets]
        row(name, *map(pair, found), pair(np.mean(found, axis=0)))


def chance(shapes=None):
    """How often structure is found in data that has none. Half of the fits are on Gaussian data."""
    rng = np.random.default_rng(0)
    header("Chance", "rows", "columns", "fits", "AutoOPTICS splits", "an OPTICS node is above 1")
    shapes = shapes or [
        *((rows, columns, 200) for rows in (500, 5_000) for columns in (2, 3, 5, 10, 50)),
        *((100_000, columns, 20) for columns in (2, 3, 5)),
        *((100_000, columns, 2) for columns in (10, 50)),
    ]
    for rows, columns, fits in shapes:
        splits = significant = 0
        for draw in [rng.random, rng.standard_normal] * (fits // 2):
            X = draw((rows, columns))
            splits += AutoOPTICS().fit(X).clustering_.n_clusters > 1
            significant += OPTICS().fit(X).extract_hdbscan().significances.max() > 1
        row(f"{rows:,}", columns, fits, splits, significant)


def clumps():
    """Twelve Gaussian clumps of 40 to 1,500 rows among 60,000 uniform ones in the unit square."""
    rng, sizes = np.random.default_rng(0), np.geomspace(40, 1500, 12).astype(int)
    truth = np.repeat(np.arange(-1, 12), [60_000, *sizes])
    grid = np.mgrid[0.15:0.85:4j, 0.2:0.8:3j].reshape(2, -1).T
    header("Clumps", "sigma", "found", "invented", "of the field is noise", "OPTICS nodes above 1")
    for sigma in (0.001, 0.002, 0.003, 0.005):
        centres = rng.permutation(grid).repeat(sizes, axis=0)
        X = np.vstack([rng.random((60_000, 2)), rng.normal(centres, sigma)])
        model = AutoOPTICS().fit(X)
        # A cluster finds the clump that makes up most of it.
        members = (truth[node.members] + 1 for node in model.clustering_.clusters)
        majorities = [np.bincount(rows).argmax() for rows in members]
        found, noise = len(set(majorities) - {0}), np.mean(model.labels_[truth < 0] < 0)
        leaves = OPTICS().fit(X).extract_hdbscan(20).clusters
        significant = sum(node.significance > 1 for node in leaves)
        row(sigma, found, len(majorities) - found, f"{noise:.1%}", significant)


def seconds(method, X, metric):
    """The best of the runs that fill two seconds."""
    times = []
    while sum(times) < 2:
        start = time.perf_counter()
        method(X, metric)
        times.append(time.perf_counter() - start)
    return min(times)


def speed(with_umap=("letter", "clinc150")):
    """UMAP runs on all cores, which it does only without a seed, and after its compilation."""
    header("Time", "data", "rows", "columns", "s", "beside OPTICS", "beside UMAP, then hdbscan")
    rng, unseeded = np.random.default_rng(0), partial(umap_hdbscan, seed=None)
    sets = {"uniform": (rng.random((20_000, 2)), "euclidean")}
    for rows, columns in (100_000, 2), (1_000_000, 2), (30_000, 8):
        centres = rng.uniform(-10, 10, (20, columns))
        sets[f"blobs {rows}"] = rng.normal(centres[rng.integers(20, size=rows)]), "euclidean"
    for name in "lidar_autzen", "letter", "clinc150":
        if (FOLDER / f"{name}.npz").exists():
            X = np.load(FOLDER / f"{name}.npz")["X"]
            sets[name] = (X, "cosine") if name in WIDE else (X.astype(float), "euclidean")
    for name, (X, metric) in sets.items():
        ours, beside_umap = seconds(auto_optics, X, metric), ""
        beside_optics = ours / seconds(optics, X, metric)
        if name in with_umap:
            unseeded(X[:5_000], metric)
            beside_umap = f"{ours / seconds(unseeded, X, metric):.2f}"
        row(
            name.split()[0],
            f"{len(X):,}",
            X.shape[1],
            f"{ours:.2f}",
            f"{beside_optics:.1f}",
            beside_umap,
        )


TABLES = {table.__name__: table for table in (points, wide, chance, clumps, speed)}


def main(names=(), tables=TABLES):
    with warnings.catch_warnings(action="ignore"):
        for name in names or tables:
            tables[name]()


def chosen(tables, description):
    """The tables that the command line names."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("tables", nargs="*", metavar="table", help=", ".join(tables))
    names = parser.parse_args().tables
    if unknown := set(names) - set(tables):
        parser.error(f"no such table: {', '.join(unknown)}")
    return names


if __name__ == "__main__":
    main(chosen(TABLES, __doc__))
