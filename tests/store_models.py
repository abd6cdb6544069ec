"""Pickles a small model of each kind, with its answers, as ``stored/<release>.pickle``.

Run it once for each release that raises the format version, and never replace a file.
"""

import pickle
from pathlib import Path

from family import ROUTES, answers, arrays

import optics_rs

FOLDER = Path(__file__).with_name("stored")
ROWS = 48


def cases():
    """By name: a model, its rows and its answers; or a clustering, None and its arrays."""
    found = {}
    for name in sorted(ROUTES.keys() - {"wide", "scipy", "alpha"}):
        estimator, data = ROUTES[name]
        X = data(ROWS)
        model = estimator().fit(X)
        found[name] = model, X.toarray() if name == "sparse" else X, answers(model, X)
    for name, clustering in [
        ("condensed tree", found["OPTICS"][0].extract_hdbscan()),
        ("correlation clusters", found["HiCO"][0].clustering_),
    ]:
        found[name] = clustering, None, arrays(clustering)
    return found


if __name__ == "__main__":
    stored = pickle.dumps(cases(), protocol=4)
    with (FOLDER / f"{optics_rs.__version__}.pickle").open("xb") as file:
        file.write(stored)
