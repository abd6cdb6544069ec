"""The cells of the benchmark: data, a job, its parameters, and its peers with our goals."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jobs
import numpy as np
from scipy.spatial.distance import cdist


class Cell(NamedTuple):
    data: str
    #: Each is a job, the largest share of its time that ours should take, and perhaps other data.
    peers: list[tuple]
    #: ``min_samples`` is 10 unless given. ``core_share`` sets the ``max_eps`` at which that share
    #: of the rows is core. ``memory_goal`` is for the peak, as a multiple of the input.
    params: dict
    job: Callable
    arrange: Callable


def cell(data, *peers, job=jobs.fit, arrange=lambda X: X, **params):
    return Cell(data, list(peers), params, job, arrange)


def python_distance(a, b):
    return abs(a - b).sum()


TREE = jobs.quitefastmst, 1.0
#: From 100,000 rows.
LARGE_TREE = jobs.quitefastmst, 0.35
HDBSCAN = jobs.hdbscan_rs, 0.5
NEIGHBOURS = jobs.sklearn_neighbours, 0.5
PRODUCT = jobs.half_product, None
TWO_PRODUCTS = jobs.half_product, 2
EUCLIDEAN = jobs.euclidean_fit, 2.0

PLANE = "mixture:1e6:2"
MAIN = [PLANE, "mixture:2e5:5", "geonames_cities", "lidar_lone_star", "pixels_china"]
MAIN += ["diamonds", "shuttle"]
SOME = ["geonames_cities", "lidar_autzen", "mixture:1e5:5", "letter"]
CLIFFS = ["equal", "nine", "grid", "widening", "circle", "cauchy", "sorted", "constant"]


def single(X):
    return X.astype(np.float32)


def wide(data, *peers, **params):
    return cell(data, *peers, arrange=single, **params)


HAS_VNNI = "avx512_vnni" in Path("/proc/cpuinfo").read_text()
WIDE = ["wordnet_embeddings", "fashion_70k", "embeddings:4e4:384", "embeddings:6e4:1536"]
WIDE += ["overlapping:4e4:256", "mixture:5e4:768", "clumps:5e4:512"]

GROUPS = {
    "tree": [
        cell(data, LARGE_TREE)
        for data in [
            *MAIN[:5],
            *["lidar_autzen", "pixels_hubble", "tracks:5e5:2", "uniform:5e5:3", "mixture:1e5:9"],
            *["manifold:1e5:12", "categories:1e5:12", "clumps:1e5:12"],
        ]
    ],
    "low": [
        *(cell(data, HDBSCAN) for data in MAIN[:5]),
        *(cell(data, TREE, HDBSCAN) for data in MAIN[5:]),
        *(cell(data, TREE) for data in ["letter", "classic_chameleon_t7_10k", "mixture:5e4:16"]),
        *(cell(data, TREE) for data in ["uniform:5e4:8", "ratings:2e5:8"]),
        cell("mixture:5e5:1", HDBSCAN),
    ],
    "high": [
        *(cell(data, NEIGHBOURS) for data in ["satellite", "letter", "mixture:2e4:128"]),
        *(cell(data, NEIGHBOURS) for data in ["uniform:3e4:20", "manifold:5e4:48"]),
        *(cell(data, NEIGHBOURS) for data in ["clumps:5e4:64", "categories:5e4:33"]),
        cell("words:2e4:5e4", NEIGHBOURS, metric="cosine"),
        *(cell(data, NEIGHBOURS, PRODUCT) for data in ["fashion_mnist", "overlapping:2e4:128"]),
        cell("overlapping:2e4:384", NEIGHBOURS, PRODUCT, metric="cosine"),
        *(cell(data, NEIGHBOURS, metric="cosine") for data in ["fashion_mnist", "wordnet_glosses"]),
    ],
    "embeddings": [
        *(
            wide(data, (jobs.half_product, 0.4 if HAS_VNNI else 1), metric=metric)
            for data in WIDE
            for metric in ["cosine", "euclidean"]
        ),
        wide(WIDE[2], (jobs.half_product_avx2, 1), job=jobs.fit_avx2, metric="cosine"),
    ],
    "embeddings_memory": [
        wide(data, job=job, metric="cosine", memory_goal=goal)
        for data in WIDE[:3]
        for job, goal in [(jobs.fit_and_predict, 2), (jobs.from_memory_map, 1)]
    ],
    "embeddings_predict": [
        wide(data, (jobs.bare_product, 1), job=jobs.predict, metric="cosine", new=new)
        for data in WIDE[:3]
        for new in (1, 200, 5000)
    ],
    "embeddings_cliffs": [
        *(
            wide(data, (jobs.fit_at_ten, 5), metric="cosine", min_samples=500)
            for data in ["embeddings:18e3:384", "embeddings:36e3:384", "embeddings:72e3:384"]
        ),
        wide(
            "embeddings:34e3:384",
            (jobs.fit_at_ten, 3),
            TWO_PRODUCTS,
            job=jobs.hdbscan,
            min_samples=500,
        ),
        cell("flung:3e4:20", (jobs.fit, 3, "normal:3e4:20"), TWO_PRODUCTS),
        cell("one_hot:3e4:200", (jobs.fit, 3, "normal:3e4:198"), TWO_PRODUCTS),
    ],
    "recall_hard": [
        wide(data, (jobs.fit, 1.3), job=jobs.approximate_fit, metric="cosine")
        for data in ["normal:21e3:384", "normal:5e4:384", "near_copies:5e4:384", "sorted:5e4:384"]
    ],
    "size": [
        cell("mixture:100:2", (jobs.validation, None), (jobs.sklearn_optics, 0.5)),
        cell("mixture:1e3:2", TREE),
        cell("mixture:1e4:2", TREE, (jobs.sklearn_optics, 1 / 500)),
        cell("mixture:1e5:2", LARGE_TREE),
        cell("mixture:5e6:2", (jobs.fit, 13, "mixture:5e5:2")),
        cell("mixture:1e7:2", LARGE_TREE),
    ],
    "min_samples": [
        *(
            cell(data, (jobs.quitefastmst, 0.5), min_samples=k)
            for k in (2, 5, 100)
            for data in SOME
        ),
        *(cell(data, NEIGHBOURS, min_samples=1000) for data in ["mixture:1e5:2", "shuttle"]),
        *(cell("fashion_mnist", NEIGHBOURS, min_samples=k) for k in (2, 100, 1000)),
        cell("overlapping:2e4:128", NEIGHBOURS, min_samples=1000),
        cell("mixture:1e5:2", min_samples=3000),
    ],
    "radius": [
        cell(
            data,
            (jobs.unlimited_fit, 1),
            (jobs.sklearn_dbscan, 1),
            (jobs.r_optics, 0.1),
            core_share=share,
        )
        for data in ["mixture:1e5:2", "lidar_autzen", "diamonds"]
        for share in (0.3, 0.9)
    ],
    "threads": [
        cell(data, (jobs.one_thread, 1 / 1.8))
        for data in ["mixture:1e5:2", *MAIN[:5], "mixture:1e5:32"]
    ],
    "metrics": [
        cell("geonames_cities", (jobs.euclidean_fit, 2.5), arrange=np.radians, metric="haversine"),
        *(
            cell(data, EUCLIDEAN, metric=metric)
            for metric in ["manhattan", "chebyshev"]
            for data in ["geonames_cities", "pixels_china", "mixture:2e5:5", "diamonds", "shuttle"]
        ),
        *(cell("mixture:1e5:3", EUCLIDEAN, metric=name) for name in ["seuclidean", "mahalanobis"]),
        cell("scaled:1e5:3", (*EUCLIDEAN, "mixture:1e5:3"), metric="seuclidean"),
        cell("mixture:1e5:3", NEIGHBOURS, metric="minkowski", p=3),
        *(cell("satellite", NEIGHBOURS, metric=name) for name in ["manhattan", "correlation"]),
        *(
            cell(data, NEIGHBOURS, metric=name)
            for data in ["satellite", "lidar_autzen"]
            for name in ["canberra", "braycurtis"]
        ),
        *(cell("bits:1e4:256", NEIGHBOURS, metric=name) for name in ["jaccard", "hamming"]),
        cell("wordnet_glosses", NEIGHBOURS),
        cell(
            "mixture:1e4:2",
            (jobs.sklearn_optics, 0.05),
            arrange=lambda X: cdist(X, X),
            metric="precomputed",
        ),
        cell("mixture:500:4", (jobs.sklearn_optics, 1), metric=python_distance),
    ],
    "box": [
        cell(data, (jobs.euclidean_fit, 1.5), job=jobs.in_box, boxsize=size)
        for data, size in [("uniform:5e5:2", 1), ("uniform:3e5:3", 1), ("mixture:3e5:3", 100)]
    ],
    "shapes": [cell(f"{shape}:3e5:2", (jobs.fit, 3, "mixture:3e5:2")) for shape in CLIFFS]
    + [cell("mixture:3e5:2")],
    "hdbscan": [cell(data, HDBSCAN, (jobs.fast_hdbscan, 0.5), job=jobs.hdbscan) for data in MAIN],
    "answers": [
        cell(
            PLANE,
            (jobs.fit, 0.05),
            job=jobs.extraction("extract_dbscan", lambda model: [np.median(model.core_distances_)]),
        ),
        *(
            cell(PLANE, (jobs.fit, 0.25), job=jobs.extraction(f"extract_{name}", arguments))
            for name, arguments in [
                *((name, lambda model: []) for name in ["xi", "hdbscan", "local_maxima"]),
                ("n_clusters", lambda model: [20]),
                ("ranges", lambda model: [[(0, 99_999), (200_000, 899_999)]]),
            ]
        ),
        *(cell(data, (jobs.sklearn_lof, 0.5), job=jobs.fit_and_lof) for data in [PLANE, *SOME]),
        *(
            cell(data, (jobs.sklearn_kneighbors, 0.5), job=jobs.predict)
            for data in [PLANE, *SOME, "fashion_mnist"]
        ),
        cell("fashion_mnist", (jobs.largest_fit, 1.5), job=jobs.sweep),
        *(
            cell(data, (jobs.separate_fits, 1), job=jobs.sweep)
            for data in ["lidar_autzen", "letter"]
        ),
    ],
    "approximate": [
        cell(
            "overlapping:2e5:128",
            (jobs.fit, 1 / 3),
            (jobs.fast_optics, None, "overlapping:5e4:128"),
            job=jobs.fast_optics,
            min_samples=15,
        ),
    ],
}

QUICK = [
    *(cell(data, TREE, HDBSCAN) for data in ["mixture:2e5:2", "mixture:5e4:5", "lidar_autzen"]),
    cell("mixture:3e3:2", (jobs.sklearn_optics, None)),
    cell("overlapping:1e4:128", NEIGHBOURS),
]
