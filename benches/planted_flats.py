"""How well HiSC, DiSH and HiCO find planted flats with their defaults, and how fast.

    python benches/planted_flats.py [TABLE ...] [--scenes 40] [--first 1000] [--method NAME]

The tables are quality, grid, changes, noise and speed; all if none is named. The scenes come from
``tests/flats.py``. The constants of the search were chosen on those below 1000.
"""

import argparse
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

from optics_rs import OPTICS, DiSH, HiCO, HiSC

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from flats import CHANGES, is_true_of_its_rows, random_flats, random_settings

METHODS = {"HiSC": HiSC, "DiSH": DiSH, "HiCO": HiCO}

#: Settings of the published methods.
GRIDS = {
    HiSC: {"n_neighbors": [20, 60], "alpha": [None, 1e-4, 1e-3]},
    DiSH: {"eps": [0.003, 0.01, 0.04], "min_samples": [None, 30]},
    HiCO: {"n_neighbors": [30, 90], "alpha": [0.85, 0.97], "delta": [0.2]},
}


def scene_for(method, settings):
    return random_flats(**settings, is_turned=method is HiCO)


def score(model, scene, X=None):
    labels = model.fit_predict(scene.X if X is None else X)
    return adjusted_rand_score(scene.labels, labels[: len(scene.labels)])


def quality(method, seeds):
    found, ideal, truths = [], [], []
    for settings in map(random_settings, seeds):
        scene, model = scene_for(method, settings), method()
        found.append(score(model, scene))
        ideal.append(adjusted_rand_score(scene.labels, scene.ideal))
        nodes = model.clustering_.nodes
        truths += [is_true_of_its_rows(node, scene.X, settings["thickness"]) for node in nodes]
    yield "mean ARI", f"{np.mean(found):.3f}"
    yield "lowest ARI", f"{min(found):.2f}"
    yield "mean ARI of the planted flats themselves", f"{np.mean(ideal):.3f}"
    yield "clusters whose extent is true of their rows", f"{sum(truths)} of {len(truths)}"


def grid(method, seeds):
    """On small scenes, as the published methods take quadratic time."""
    names, choices = zip(*GRIDS[method].items(), strict=True)
    tuned = [dict(zip(names, values, strict=True)) for values in product(*choices)]
    found, best = [], []
    for seed in seeds:
        scene = scene_for(method, random_settings(seed, most_rows=2500))
        found.append(score(method(), scene))
        best.append(max(score(method(**parameters), scene) for parameters in tuned))
    yield "mean ARI of the defaults", f"{np.mean(found):.3f}"
    yield "mean ARI of the best setting for each scene", f"{np.mean(best):.3f}"
    yield "most that a setting is ahead", f"{max(0, *np.subtract(best, found)):.2f}"


def changes(method, seeds):
    losses = {name: [] for name in ["ten times the rows", *CHANGES]}
    for seed in seeds:
        settings = random_settings(seed, most_rows=10_000)
        scene = scene_for(method, settings)
        before = score(method(), scene)
        larger = scene_for(method, settings | {"rows": 10 * settings["rows"]})
        losses["ten times the rows"].append(before - score(method(), larger))
        for name, change in CHANGES.items():
            changed = change(scene.X, settings["thickness"])
            losses[name].append(before - score(method(), scene, changed))
    for name, values in losses.items():
        yield f"ARI lost to {name}: mean, most", f"{np.mean(values):.3f}, {max(values):.2f}"


def noise(method, seeds):
    for name, draw in [("even noise", "random"), ("a Gaussian", "standard_normal")]:
        counts = []
        for settings in map(random_settings, seeds):
            rng = np.random.default_rng(settings["seed"])
            X = getattr(rng, draw)((settings["rows"], settings["columns"]))
            counts.append(method().fit(X).clustering_.n_clusters)
        yield f"most clusters in {name}", max(counts)


def seconds(model, X):
    times = []
    for _ in range(2):
        start = time.perf_counter()
        model.fit(X)
        times.append(time.perf_counter() - start)
    return min(times)


def speed(method, _):
    cases = [("scattered", 3, 0), ("nested", 6, 0), ("crossing", 10, 0.1), ("parallel", 20, 0.3)]
    for layout, clusters, share in cases:
        X = random_flats(layout, 100_000, 10, clusters, 0.005, share, is_turned=method is HiCO).X
        ours, exact = seconds(method(), X), seconds(OPTICS(), X)
        name = f"{clusters} {layout} flats, {share:.0%} noise: seconds, times OPTICS"
        yield name, f"{ours:.2f}, {ours / exact:.1f}"


def main():
    tables = {table.__name__: table for table in (quality, grid, changes, noise, speed)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tables", nargs="*", help=", ".join(tables))
    parser.add_argument("--scenes", type=int, default=40)
    parser.add_argument("--first", type=int, default=1000)
    parser.add_argument("--method", choices=METHODS, action="append")
    options = parser.parse_args()
    seeds, names = range(options.first, options.first + options.scenes), options.method or METHODS
    print("| |", " | ".join(names), "|\n|---|" + "--:|" * len(names))
    for table in options.tables or tables:
        for cells in zip(*(tables[table](METHODS[name], seeds) for name in names), strict=True):
            print("|", cells[0][0], "|", " | ".join(str(value) for _, value in cells), "|")


if __name__ == "__main__":
    main()
