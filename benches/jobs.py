"""What is timed: our jobs, which check their answers, and the peers'.

A job is made by a function of the rows and the parameters. What that function does is not timed.
"""

import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import scipy.sparse
import sklearn.cluster
import sklearn.neighbors
from measure import Timed
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances
from sklearn.utils import check_array

import optics_rs

SWEEP = [5, 10, 15, 20, 25, 30, 35, 40, 45, 50]


def distances_from(row, X, metric="euclidean", p=2, **_):
    if metric == "precomputed":
        return X[row]
    X = X.astype(float, copy=False) if X.dtype == np.float32 else X
    if metric == "haversine" or scipy.sparse.issparse(X):
        return pairwise_distances(X[[row]], X, metric=metric)[0]
    params = {"minkowski": {"p": p}}.get(metric, {})
    if metric == "seuclidean":
        params = {"V": X.var(axis=0, ddof=1)}
    if metric == "mahalanobis":
        params = {"VI": np.linalg.inv(np.cov(X.T))}
    return cdist(X[[row]], X, {"manhattan": "cityblock"}.get(metric, metric), **params)[0]


def check_fit(model, X, params):
    """Recompute some rows' core distance and reachability. Returns the spanning tree's weight."""
    max_eps, rank = params.get("max_eps", np.inf), params["min_samples"] - 1
    for position in np.random.default_rng(0).integers(1, X.shape[0], 8):
        row, earlier = model.ordering_[position], model.ordering_[:position]
        distances = distances_from(row, X, **params)
        distances = np.where(distances <= max_eps, distances, np.inf)
        offers = np.maximum(distances, model.core_distances_)[earlier]
        expected = np.partition(distances, rank)[rank], offers.min()
        found = model.core_distances_[row], model.reachability_[row]
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
    return np.maximum(model.reachability_, model.core_distances_)[model.ordering_[1:]].sum()


def check_same(model, other):
    for name in ["ordering_", "core_distances_", "reachability_", "predecessor_", "labels_"]:
        np.testing.assert_array_equal(getattr(model, name), getattr(other, name), name)


def checked_by(check):
    """``check(result, X, params)`` raises, or returns a number that must equal the peers'."""

    def decorate(job):
        job.check = check
        return job

    return decorate


def labels_of(name):
    """The check for a job whose result is covered by the tests: it has a label for each row."""

    def check(result, X, params):
        assert getattr(result, name, result).shape == X.shape[:1]

    return checked_by(check)


def fitted(X, **params):
    return optics_rs.OPTICS(**params).fit(X)


@checked_by(check_fit)
def fit(X, **params):
    return lambda: fitted(X, **params)


@checked_by(check_fit)
def one_thread(X, **params):
    return fit(X, n_jobs=1, **params)


def euclidean_fit(X, min_samples, **_):
    return fit(X, min_samples=min_samples)


def fit_at_ten(X, min_samples, **params):
    return fit(X, min_samples=10, **params)


@checked_by(check_fit)
def fit_avx2(X, **params):
    optics_rs._resources.USES_AVX512 = False
    return fit(X, **params)


@labels_of("labels_")
def fit_and_predict(X, **params):
    def job():
        model = fitted(X, **params)
        model.predict(X[:200])
        return model

    return job


@labels_of("labels_")
def from_memory_map(X, **params):
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, X)
        mapped = np.load(file.name, mmap_mode="r")
    # The pages of the map are the input, so they are resident before the job starts.
    mapped.sum()
    return fit_and_predict(mapped, copy_X=False, **params)


@labels_of("labels_")
def in_box(X, min_samples, boxsize):
    return fit(X, min_samples=min_samples, metric_params={"boxsize": boxsize})


@labels_of("labels_")
def approximate_fit(X, **params):
    return fit(X, recall=0.95, **params)


def unlimited_fit(X, max_eps, **params):
    return fit(X, **params)


@labels_of("labels_")
def hdbscan(X, min_samples):
    return lambda: optics_rs.HDBSCAN(min_cluster_size=min_samples).fit(X)


@labels_of("labels_")
def fast_optics(X, **params):
    return lambda: optics_rs.FastOPTICS(random_state=0, **params).fit(X)


def mean_score(scores, X, params):
    """Peers agree on this only without ties."""
    return scores.mean() if len(np.unique(X[:, 0])) == len(X) else None


@checked_by(mean_score)
def fit_and_lof(X, **params):
    return lambda: fitted(X, **params).outlier_scores("lof")


def new_rows(X, count=None):
    rng = np.random.default_rng(0)
    rows = rng.permutation(X)[:count]
    return (rows + rng.normal(size=rows.shape) * X.std(axis=0) / 1000).astype(X.dtype)


def check_predicted(labels, X, params):
    assert labels.shape == (params.get("new", len(X)),)


@checked_by(check_predicted)
def predict(X, new=None, **params):
    model, rows = fitted(X, **params), new_rows(X, new)
    model.predict(rows[:1])
    return lambda: model.predict(rows)


def bare_product(X, new, **_):
    """NumPy's product of the new rows with the fitted ones, into memory that it has used before."""
    rows = new_rows(X, new)
    parts = np.array_split(rows, -(-new // 1000))
    out = np.ones((len(parts[0]), len(X)), X.dtype)
    return lambda: [np.matmul(part, X.T, out=out[: len(part)]) for part in parts]


@checked_by(lambda models, X, params: check_fit(models[1], X, {"min_samples": SWEEP[1]}))
def sweep(X, **_):
    return lambda: optics_rs.sweep(optics_rs.OPTICS(), X, SWEEP)


def largest_fit(X, **_):
    return fit(X, min_samples=max(SWEEP))


def separate_fits(X, **_):
    return lambda: [fitted(X, min_samples=value) for value in SWEEP]


def extraction(name, arguments=lambda model: ()):
    @labels_of("labels")
    def job(X, **params):
        model = fitted(X, **params)
        given = arguments(model)
        return lambda: getattr(model, name)(*given)

    job.__name__ = name
    return job


def half_product(X, **_):
    """How long the products of half of all pairs take at the machine's float32 rate."""
    square = np.ones((4096, 4096), np.float32)
    seconds = min(timeit.repeat(lambda: square @ square, number=1, repeat=3))
    return lambda: Timed(seconds * len(X) ** 2 * X.shape[1] / (2 * 4096**3))


def half_product_avx2(X, **_):
    """`half_product`, with OpenBLAS held to its AVX2 kernel."""
    code = f"import jobs, numpy; print(jobs.half_product(numpy.empty({X.shape}))().seconds)"
    variables = os.environ | {"OPENBLAS_CORETYPE": "Haswell"}
    output = subprocess.check_output(
        [sys.executable, "-c", code], cwd=Path(__file__).parent, env=variables
    )
    return lambda: Timed(float(output))


def validation(X, **_):
    return lambda: check_array(X)


@checked_by(lambda tree, X, params: tree[0].sum())
def quitefastmst(X, min_samples, **_):
    from quitefastmst import mst_euclid

    return lambda: mst_euclid(X, M=min_samples - 1)


def hdbscan_rs(X, min_samples, **_):
    from hdbscan_rs import HDBSCAN

    return lambda: HDBSCAN(min_cluster_size=min_samples, min_samples=min_samples).fit(X)


def fast_hdbscan(X, min_samples):
    from fast_hdbscan import HDBSCAN

    model = HDBSCAN(min_cluster_size=min_samples, min_samples=min_samples - 1)
    model.fit(X[:1000].copy())  # compiles it
    return lambda: model.fit(X)


@checked_by(check_fit)
def sklearn_optics(X, **params):
    return lambda: sklearn.cluster.OPTICS(**params).fit(X)


def sklearn_dbscan(X, min_samples, max_eps):
    return lambda: sklearn.cluster.DBSCAN(max_eps, min_samples=min_samples, n_jobs=-1).fit(X)


def sklearn_neighbours(X, min_samples, **params):
    search = sklearn.neighbors.NearestNeighbors(n_neighbors=min_samples, n_jobs=-1, **params)
    return lambda: search.fit(X).kneighbors(X)


def sklearn_kneighbors(X, min_samples):
    search = sklearn.neighbors.NearestNeighbors(n_neighbors=min_samples, n_jobs=-1).fit(X)
    rows = new_rows(X)
    return lambda: search.kneighbors(rows)


@checked_by(mean_score)
def sklearn_lof(X, min_samples):
    model = sklearn.neighbors.LocalOutlierFactor(min_samples - 1, n_jobs=-1)
    return lambda: -model.fit(X).negative_outlier_factor_


R_OPTICS = """
given <- commandArgs(TRUE); size <- as.numeric(given[-1])
X <- matrix(readBin(given[1], "double", size[1] * size[2]), size[1], byrow = TRUE)
loadNamespace("dbscan") -> loaded
cat(system.time(dbscan::optics(X, eps = size[3], minPts = size[4]))[["elapsed"]])
"""


def r_optics(X, min_samples, max_eps):
    def job():
        with tempfile.TemporaryDirectory() as folder:
            X.tofile(Path(folder, "rows"))
            Path(folder, "job.R").write_text(R_OPTICS)
            sizes = map(str, [*X.shape, max_eps, min_samples])
            command = ["timeout", "70", "Rscript", "job.R", "rows", *sizes]
            return Timed(float(subprocess.check_output(command, cwd=folder)))

    return job
