"""Find the trees in a laser scan taken from the air.

Usage: python examples/trees.py [SCAN.npy] [--figure FIGURE]

The file holds x, y and z in each row, in metres. Without one, a scan is generated.
"""

import argparse
from pathlib import Path

import numpy as np

from optics_rs import HDBSCAN, OPTICS


def generate():
    """A sloping field of 60 by 60 metres with five crowns above it, and a pond beside it."""
    rng = np.random.default_rng(0)
    field = rng.uniform(0, 60, (12_000, 2))
    centres = [(10, 10, 12), (30, 15, 14), (50, 12, 13), (18, 45, 15), (45, 42, 14)]
    crowns = rng.normal(centres, 1.5, (300, 5, 3)).reshape(-1, 3)
    pond = rng.uniform((70, 10, 0), (100, 50, 0.1), (300, 3))
    return np.vstack([np.column_stack([field, 0.05 * field[:, 0]]), crowns, pond])


def draw(points, model, above, trees, path):
    import matplotlib.pyplot as plt

    from optics_rs import plot

    figure, (scan, found) = plt.subplots(
        2, figsize=(8, 7.4), sharex=True, sharey=True, layout="constrained"
    )
    # The highest points are drawn last, as they would be seen from above.
    x, y, z = points[points[:, 2].argsort()].T
    figure.colorbar(scan.scatter(x, y, 1.5, z, linewidths=0), label="height in metres")
    plot.scatter(model, above[:, :2], trees, ax=found)
    for ax, title in [(scan, "The scan"), (found, "Without the ground; tall clusters in colour")]:
        ax.set(title=title, xlabel="", ylabel="metres")
        ax.set_aspect("equal", adjustable="box")
    figure.savefig(path, dpi=100)
    plt.close(figure)


def main(points, figure=None):
    # The ground is the largest piece that holds together at a little over the usual core distance.
    scan = OPTICS(min_samples=10).fit(points)
    pieces = scan.extract_dbscan(eps=1.5)
    above = points[pieces.labels != pieces.sizes.argmax()]
    print(f"The median core distance is {np.median(scan.core_distances_):.1f} m")
    print(f"{len(points) - len(above):,} of {len(points):,} points are ground")

    model = HDBSCAN(min_cluster_size=50, min_samples=10).fit(above)
    heights = np.array([np.ptp(above[node.members, 2]) for node in model.clustering_.clusters])
    trees = model.clustering_.keep(heights > 3)
    print(f"{trees.n_clusters} of the other {len(heights)} clusters are over 3 m tall")
    if figure:
        draw(points, model, above, trees, figure)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scan", nargs="?", type=Path)
    parser.add_argument("--figure", type=Path)
    given = parser.parse_args()
    main(np.load(given.scan) if given.scan else generate(), given.figure)
