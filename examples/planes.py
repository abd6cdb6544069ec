"""Find the planes in a laser scan: python examples/planes.py SCAN.npz [PICTURE.png]

The file holds the coordinates as ``X``, in hundredths of a foot. The picture in the manual is of
``autzen_trim.laz`` from PDAL's test data: a river bank in Eugene, Oregon, seen from the air.
"""

import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from optics_rs import HiCO, plot
from optics_rs.plot._canvas import PALETTE, shades


def main(scan, picture="planes.png"):
    feet = np.load(scan)["X"] / 100
    points = pd.DataFrame(feet - feet.min(axis=0), columns=["x", "y", "z"])
    model = HiCO(min_cluster_size=0.015).fit(points)
    table = pd.DataFrame(model.summary())
    print(table.round(2).to_string(index=False))

    figure = Figure(figsize=(11, 6.2), dpi=80, layout="constrained")
    upper, lower = figure.subfigures(2)
    plot.hierarchy(model, ax=lower.subplots())
    # The highest points are drawn last, as they would be seen from above.
    points = points.assign(label=model.labels_).sort_values("z")
    colours = {"height": points.z, "flats": PALETTE[shades(points.label.to_numpy())]}
    for ax, title in zip(upper.subplots(1, 2), colours, strict=True):
        ax.scatter(points.x, points.y, 1, colours[title], linewidths=0)
        ax.set(title=title, aspect="equal")
    figure.savefig(picture)
    return table


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        raise SystemExit(__doc__)
    main(*sys.argv[1:])
