"""How well each extraction recovers the labels of the ``classic_*`` data sets.

Run ``OPTICS_RS_DATA=folder python benches/extractions.py``; the sets are read from ``folder/data``.
docs/clustering.md has their means. Scores are adjusted Rand indices, with noise as one group.
"""

import os
import sys
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

from optics_rs import OPTICS

METHODS = ["xi", "dbscan", "hdbscan", "local_maxima", "n_clusters"]

# What the second table tries.
MIN_SAMPLES = [3, 5, 10, 20]
SIZES = [0.01, 0.02, 0.05, 0.1]
XIS = [0.02, 0.05, 0.1, 0.2]
RATIOS = [0.65, 0.75, 0.85]
CORE_SHARES = [0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.99]


def load():
    """Each set's name, rows and labels. Label 0 is noise."""
    folder = Path(os.environ.get("OPTICS_RS_DATA", "."), "data")
    for path in sorted(folder.glob("classic_*.npz")):
        with np.load(path) as stored:
            yield path.stem.removeprefix("classic_"), stored["X"], stored["y"]


def score(model, truth, method, options):
    try:
        clustering = getattr(model, f"extract_{method}")(**options)
    except ValueError as error:
        if "impossible" not in str(error):
            raise
        return 0.0
    return adjusted_rand_score(truth, clustering.labels)


def radius(model, share):
    """The radius, to three digits, at which this share of the rows is core."""
    return float(f"{np.quantile(model.core_distances_, share):.3g}")


def fixed_scores(model, truth):
    """One setting for all sets, chosen without the labels, apart from their number."""
    size = {"min_cluster_size": 0.02}
    settings = {
        "xi": ("xi", {}),
        "xi 2 %": ("xi", size),
        "dbscan": ("dbscan", {"eps": radius(model, 0.9)}),
        "hdbscan": ("hdbscan", {}),
        "hdbscan 2 %": ("hdbscan", size),
        "local_maxima": ("local_maxima", {}),
        "local_maxima 2 %": ("local_maxima", size),
        "n_clusters": ("n_clusters", {"n_clusters": len(set(truth) - {0})}),
    }
    return {name: score(model, truth, *setting) for name, setting in settings.items()}


def best_score(models, truth, method):
    """The best score over the grid, and the parameters that first gave it."""

    def grid(model):
        axes = {
            "xi": {"xi": XIS, "min_cluster_size": SIZES},
            "dbscan": {"eps": [radius(model, share) for share in CORE_SHARES]},
            "hdbscan": {"min_cluster_size": SIZES},
            "local_maxima": {"min_cluster_size": SIZES, "ratio": RATIOS},
            "n_clusters": {"n_clusters": [len(set(truth) - {0})]},
        }[method]
        return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]

    results = [
        (score(model, truth, method, options), [model.min_samples, *options.values()])
        for model in models
        for options in grid(model)
    ]
    return max(results, key=lambda result: result[0])


def print_table(header, rows):
    rows = [header, ["---"] * len(header), *rows]
    print("".join(f"| {' | '.join(row)} |\n" for row in rows))


def numbers(title, values):
    return [title, *(f"{value:.2f}" if abs(value) >= 0.005 else "0.00" for value in values)]


def main():
    fixed, tuned = {count: {} for count in MIN_SAMPLES}, {}
    for name, X, truth in load():
        models = [OPTICS(min_samples=count).fit(X) for count in MIN_SAMPLES]
        for model in models:
            fixed[model.min_samples][name] = fixed_scores(model, truth)
        tuned[name] = [best_score(models, truth, method) for method in METHODS]
    if not tuned:
        sys.exit("Set OPTICS_RS_DATA to the folder that holds data/classic_*.npz.")

    rows = [numbers(name, scores.values()) for name, scores in fixed[5].items()]
    for count, by_set in fixed.items():
        means = np.mean([list(scores.values()) for scores in by_set.values()], axis=0)
        rows.append(numbers(f"**mean, `min_samples={count}`**", means))
    print_table(["`min_samples=5`", *fixed[5][name]], rows)

    rows = [
        [name, *(f"{best:.2f} ({', '.join(f'{v:g}' for v in values)})" for best, values in results)]
        for name, results in tuned.items()
    ]
    means = np.mean([[best for best, _ in results] for results in tuned.values()], axis=0)
    print_table(["best of a grid", *METHODS], [*rows, numbers("**mean**", means)])


if __name__ == "__main__":
    main()
