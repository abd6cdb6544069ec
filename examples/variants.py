"""Draws each variant at work: python examples/variants.py [FOLDER], by default docs/images."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

from optics_rs import DeLiClu, DiSH, FastOPTICS, HiCO, HiSC, plot

X_AXIS, Y_AXIS, Z_AXIS = np.eye(3)


def flat(rng, rows, corner, *edges):
    """Rows on the line or parallelogram with these edges, a little blurred."""
    points = corner + rng.random((rows, len(edges))) @ np.array(edges)
    return points + rng.normal(0, 0.001, points.shape)


def scenes(rng):
    """Each variant's name, a caption, its rows and its model."""
    blobs = [(400, (0, 0), 0.3), (400, (2.5, 0.5), 0.5), (600, (8, 3), 1.3)]
    X = np.vstack([rng.normal(centre, width, (rows, 2)) for rows, centre, width in blobs])
    model = DeLiClu(min_samples=15, cluster_method="hdbscan", min_cluster_size=100)
    yield "deliclu", "DeLiClu: clusters of different density", X, model

    X = np.repeat(rng.normal(size=(5, 128)), 600, axis=0)
    X += rng.normal(size=X.shape) * np.repeat([0.3, 0.4, 0.5, 0.6, 0.7], 600)[:, None]
    model = FastOPTICS(random_state=0, cluster_method="hdbscan", min_cluster_size=100)
    yield "fastoptics", "FastOPTICS: 128 columns, seen along two principal components", X, model

    line_in_plane = [
        flat(rng, 500, [0, 0.5, 0.2], X_AXIS),
        flat(rng, 800, [0, 0, 0.2], X_AXIS, Y_AXIS),
    ]
    X = np.vstack([*line_in_plane, flat(rng, 400, [0.3, 0, 0.9], Y_AXIS)])
    yield "hisc", "HiSC: a line in a plane, and a line apart", X, HiSC()

    planes = [
        flat(rng, 700, [0, 0, 0.5], X_AXIS, Y_AXIS),
        flat(rng, 700, [0, 0.5, 0], X_AXIS, Z_AXIS),
    ]
    X = np.vstack([*planes, flat(rng, 300, [0, 0.5, 0.5], X_AXIS), rng.random((300, 3))])
    yield "dish", "DiSH: a line in two planes, in noise", X, DiSH()

    slope, across = [1, 0, 0.4], [0, 1, 0.2]
    line_in_plane = [
        flat(rng, 900, [0, 0.2, 0.04], [1, 0.6, 0.52]),
        flat(rng, 900, 0, slope, across),
    ]
    X = np.vstack([*line_in_plane, flat(rng, 400, [0.1, 0.9, 0.5], [0.3, -0.7, 0.5])])
    yield "hico", "HiCO: a line in a tilted plane, and a second line", X, HiCO()


def draw(caption, X, model):
    has_flats = isinstance(model, HiSC | DiSH | HiCO)
    figure = top = plt.figure(figsize=(9, 4.8 if has_flats else 3.3), dpi=90, layout="constrained")
    figure.suptitle(caption)
    if has_flats:
        top, bottom = figure.subfigures(2, height_ratios=[2, 1])
        plot.hierarchy(model, ax=bottom.subplots())
    left, right = top.add_gridspec(1, 2, width_ratios=[2, 3])
    if X.shape[1] > 3:
        centred = X - X.mean(axis=0)
        X = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
    ax = top.add_subplot(left, projection="3d" if X.shape[1] == 3 else None)
    if X.shape[1] == 3:
        ax.view_init(elev=22, azim=-35)
        ax.set(zticks=[])
    ax.set(xticks=[], yticks=[])
    colours = [f"C{label}" if label >= 0 else "silver" for label in model.labels_]
    ax.scatter(*X.T, c=colours, s=5, linewidths=0, alpha=1)
    plot.reachability(model, ax=top.add_subplot(right))
    return figure


def main():
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[1] / "docs/images")
    for name, caption, X, model in scenes(np.random.default_rng(0)):
        path = folder / f"{name}.png"
        draw(caption, X, model.fit(X)).savefig(path)
        # A palette makes the file a third of the size.
        Image.open(path).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(path)
        print(path, getattr(model, "clustering_", ""), sep="\n")


if __name__ == "__main__":
    main()
