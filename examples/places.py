"""Find the regions in which places crowd: latitude and longitude in, kilometres out.

Usage: python examples/places.py [PLACES.npy] [--figure FIGURE]

The file holds a latitude and a longitude in each row, in degrees. Without one, they are generated.
"""

import argparse
from pathlib import Path

import numpy as np

from optics_rs import OPTICS

RADII = [10, 50]


def generate():
    """Two dense regions side by side, two sparse ones, and scattered places between them."""
    rng = np.random.default_rng(0)
    centres = [(48.1, 11.6), (48.4, 10.9), (52.5, 13.4), (45.0, 3.0)]
    spreads = [0.05, 0.05, 0.4, 0.6]
    regions = rng.normal(centres, np.c_[spreads], (200, 4, 2)).reshape(-1, 2)
    return np.vstack([regions, rng.uniform((43, 0), (55, 16), (100, 2))])


def draw(model, degrees, regions, path):
    import matplotlib.pyplot as plt

    from optics_rs import plot

    clusterings = {f"extract_dbscan({km})": model.extract_dbscan(km) for km in RADII}
    clusterings["extract_hdbscan(30)"] = regions
    layout = [list(clusterings), ["plot"] * 3]
    figure, axes = plt.subplot_mosaic(layout, figsize=(10, 6.4), layout="constrained")
    for name, clustering in clusterings.items():
        plot.scatter(model, degrees, clustering, ax=axes[name])
        axes[name].set(title=name, xlabel="", ylabel="", xticks=[], yticks=[])
    plot.reachability(model, regions, ax=axes["plot"]).set_ylabel("reachability in km")
    for km in RADII:
        axes["plot"].axhline(km, color="black", linestyle="--", linewidth=0.8)
    figure.savefig(path, dpi=100)
    plt.close(figure)


def main(degrees, figure=None):
    # Haversine takes latitude, then longitude, and measures in the unit of the radius.
    earth = {"radius": 6371, "degrees": True}
    model = OPTICS(min_samples=10, metric="haversine", metric_params=earth).fit(degrees)
    for km in RADII:
        labels = model.extract_dbscan(km).labels
        print(f"{labels.max() + 1} clusters at {km} km, and {np.mean(labels == -1):.0%} noise")

    regions = model.extract_hdbscan(min_cluster_size=30)
    print(f"{regions.n_clusters} regions, each at its own density:")
    for region in regions.clusters:
        latitude, longitude = np.median(degrees[region.members], axis=0)
        where = f"{latitude:.1f}, {longitude:.1f}"
        print(f"  {where}: {region.size} places that hold together at {region.level:.0f} km")
    if figure:
        draw(model, degrees, regions, figure)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("places", nargs="?", type=Path)
    parser.add_argument("--figure", type=Path)
    given = parser.parse_args()
    main(np.load(given.places) if given.places else generate(), given.figure)
