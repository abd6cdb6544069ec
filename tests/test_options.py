"""``sample_weight``, ``memory``, ``n_jobs`` and ``verbose``."""

import os
import subprocess
import sys
import threading

import joblib
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from oracle import cdist
from samples import KINDS, blobs, generate
from sklearn.cluster import DBSCAN
from threadpoolctl import threadpool_limits
from twin import assert_same_fit, assert_same_order, walk

from optics_rs import OPTICS, _native
from optics_rs._resources import resources

B = blobs()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("step", [1, 0.25])
@pytest.mark.parametrize("form", ["tree", "scan", "sparse", "matrix", "graph", "callable"])
def test_weights_in_every_search(kind, step, form):
    rows = 50 if form == "callable" else 300
    X = generate(kind, rows, 40 if form == "scan" else 2)
    weights, distances = step * np.random.default_rng(0).integers(0, 9, rows), cdist(X, X)
    pairs = tuple(np.indices(distances.shape).reshape(2, -1))
    metric, data = {
        "sparse": ("euclidean", scipy.sparse.csr_array(np.pad(X, [(0, 0), (0, 40)]))),
        "matrix": ("precomputed", distances),
        "graph": ("precomputed", scipy.sparse.coo_array((distances.ravel(), pairs))),
        "callable": (lambda a, b: np.sqrt(((a - b) ** 2).sum()), X),
    }.get(form, ("euclidean", X))
    model = OPTICS(min_samples=7, metric=metric).fit(data, sample_weight=weights)
    assert_same_order(model, walk(distances, 7, weights=weights))


@pytest.mark.parametrize("min_samples", [6, 0.1, 150])
def test_whole_weights_give_the_core_distances_of_repeated_rows(min_samples):
    weights = np.random.default_rng(0).integers(1, 5, len(B))
    weighted = OPTICS(min_samples=min_samples).fit(B, sample_weight=weights.tolist())
    repeated = OPTICS(min_samples=min_samples).fit(np.repeat(B, weights, axis=0))
    assert_array_equal(np.repeat(weighted.core_distances_, weights), repeated.core_distances_)


def test_weights_give_the_core_points_of_dbscan():
    weights = 2 * np.random.default_rng(0).random(len(B))
    cores = OPTICS().fit(B, sample_weight=weights).core_distances_ <= 0.3
    expected = DBSCAN(eps=0.3).fit(B, sample_weight=weights).core_sample_indices_
    assert_array_equal(np.flatnonzero(cores), expected)


def test_equal_weights():
    assert_same_fit(OPTICS().fit(B, sample_weight=np.ones(len(B), bool)), OPTICS().fit(B))
    assert_same_order(OPTICS(min_samples=10).fit(B, sample_weight=2), OPTICS().fit(B))
    assert_same_order(OPTICS().fit(B, sample_weight=0.1), OPTICS(min_samples=50).fit(B))


@pytest.mark.parametrize(
    "weights",
    [-1, np.nan, np.inf, 0, 0.01, 1e308, [1, 2], np.ones((120, 1)), "heavy", 1j, 10**400],
    ids=lambda weights: str(weights)[:9],
)
def test_bad_weights_are_named(weights):
    with pytest.raises(ValueError, match=r"sample.weight"):
        OPTICS().fit(B, sample_weight=weights)


@pytest.fixture
def searches(monkeypatch):
    """Grows by one item with each search."""
    calls, fit = [], _native.fit
    monkeypatch.setattr(_native, "fit", lambda *arguments: calls.append(1) or fit(*arguments))
    return calls


@pytest.mark.parametrize("form", [str, lambda path: path, lambda p: joblib.Memory(p, verbose=0)])
def test_memory_spares_the_search_when_only_the_extraction_changes(form, tmp_path, searches):
    OPTICS(memory=form(tmp_path)).fit(B)
    cached = OPTICS(memory=form(tmp_path), xi=0.2, n_jobs=1).fit(B)
    assert len(searches) == 1
    assert_same_fit(cached, OPTICS(xi=0.2).fit(B))


def test_memory_tells_different_searches_apart(tmp_path):
    for parameters, X, weights in [
        ({}, B, None),
        ({}, B[::-1], None),
        ({}, B, 2),
        ({}, scipy.sparse.csr_array(2 * B), None),
        ({"min_samples": 9}, B, None),
        ({"max_eps": 1}, B, None),
        ({"p": 1}, B, None),
        ({"metric_params": {"w": [1, 3]}}, B, None),
    ]:
        cached = OPTICS(memory=str(tmp_path), **parameters).fit(X, sample_weight=weights)
        assert_same_fit(cached, OPTICS(**parameters).fit(X, sample_weight=weights))


def test_memory_mapped_results(tmp_path):
    model = OPTICS(memory=joblib.Memory(tmp_path, mmap_mode="r", verbose=0))
    assert_same_fit(model.fit(B).fit(B), OPTICS().fit(B))


@pytest.mark.parametrize("n_jobs", [None, -1, -2, -99, 1, 2, np.int8(3), 10**30])
def test_any_n_jobs_gives_one_result(n_jobs):
    X = generate("integer", 500, 3)
    assert_same_fit(OPTICS(n_jobs=n_jobs).fit(X), OPTICS(n_jobs=1).fit(X))


@pytest.mark.parametrize(
    ("variable", "n_jobs", "threads"),
    [("1", None, 1), ("3,1", None, 3), ("1", 4, 4), ("", None, None), ("0", None, None)],
)
def test_omp_num_threads_is_the_default_limit(variable, n_jobs, threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    with threadpool_limits(os.cpu_count(), "openmp"), resources(n_jobs) as allowed:
        assert allowed.threads == threads


def threads_for(n_jobs):
    with resources(n_jobs) as allowed:
        return allowed.threads or _native.cores()


def test_threadpool_limits_is_a_default_limit_too():
    with threadpool_limits(1):
        assert (threads_for(None), threads_for(2)) == (1, 2)


def test_negative_n_jobs_count_back_from_the_same_cores(monkeypatch):
    monkeypatch.setattr(_native, "cores", lambda: 6)
    assert [threads_for(n_jobs) for n_jobs in (-1, -2, -6, -7)] == [6, 5, 1, 1]


@pytest.mark.parametrize("setting", ["os.environ['TQDM_DISABLE'] = '1'", "sys.stderr = None"])
def test_verbose_works_without_a_bar(setting):
    fit = "import optics_rs; print(optics_rs.OPTICS(verbose=True).fit([[0]] * 9).labels_.size)"
    done = subprocess.run(
        [sys.executable, "-c", f"import os, sys; {setting}; {fit}"], capture_output=True
    )
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, b"9", b"")


def test_only_verbose_prints_and_it_leaves_no_thread(capsys):
    quiet, threads = OPTICS().fit(B), threading.active_count()
    assert capsys.readouterr() == ("", "")
    assert_same_fit(OPTICS(verbose=True).fit(B), quiet)
    out, err = capsys.readouterr()
    assert out == ""
    assert "done: 100%" in err
    assert threading.active_count() == threads


def test_the_bar_shows_each_stage_and_its_share(capsys):
    with resources(None, verbose=True) as allowed:
        allowed.report("first", 1, 4)
        allowed.report("second", 3, 5)
    assert {"first:  25%", "second:  60%"} <= {
        line.partition("|")[0] for line in capsys.readouterr().err.split("\r")
    }
