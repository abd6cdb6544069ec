"""A fit on a Dask cluster is the local one, and a ``dask.array`` stays on the cluster."""

import gc
import logging
import os
import pickle
import signal
import time

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from family import assert_same
from numpy.testing import assert_array_equal
from samples import HARD_CASES, embeddings, hard_embeddings
from sklearn.base import clone
from twin import assert_same_fit

from optics_rs import (
    HDBSCAN,
    OPTICS,
    AutoOPTICS,
    DeLiClu,
    _shards,
    _spread,
    run_on,
    sweep,
    validity_score,
)

HARD = hard_embeddings(2500, 40)
X = HARD["plain"]


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        threads_per_worker=1,
        silence_logs=logging.CRITICAL,
        n_workers=2,
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def requests(monkeypatch):
    """The requests so far. A test may set ``requests.before``, which sees their number."""

    class Seen(list):
        before = None

    seen, submit = Seen(), _shards.Requests.submit

    def recorded(self, *arguments):
        seen.append(arguments[1])
        if seen.before:
            seen.before(len(seen))
        submit(self, *arguments)

    monkeypatch.setattr(_shards.Requests, "submit", recorded)
    return seen


@pytest.fixture
def never_gathered(monkeypatch):
    def refuse(*_, **__):
        raise AssertionError("the array was gathered")

    monkeypatch.setattr(da.Array, "__array__", refuse)
    monkeypatch.setattr(_spread, "_BLOCK_ROWS", 700)


def both(model, client, rows, there=None, **weights):
    with run_on(client):
        spread = clone(model).fit(rows if there is None else there, **weights)
    assert_same_fit(spread, model.fit(rows, **weights))
    return spread, model


def assert_left_empty(client):
    deadline = time.monotonic() + 30
    while tasks := client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks)):
        assert time.monotonic() < deadline, tasks
        gc.collect()
        time.sleep(0.05)


@pytest.mark.parametrize(("name", "metric"), HARD_CASES)
def test_the_result_is_the_local_one(name, metric, client, requests):
    both(OPTICS(metric=metric), client, HARD[name])
    assert any(first != second for first, second in requests)


@pytest.mark.parametrize(
    "model",
    [
        DeLiClu(min_samples=900),
        HDBSCAN(store_centers="both", prediction_data=True),
        AutoOPTICS(),
        OPTICS(max_eps=0.7, min_samples=2),
        *(
            OPTICS(metric=name)
            for name in ["manhattan", "correlation", "seuclidean", "mahalanobis"]
        ),
        OPTICS(metric="cosine", metric_params={"w": np.arange(40.0)}),
    ],
    ids=lambda model: repr(model)[:40],
)
def test_a_dask_array_gives_the_local_model(model, client, never_gathered):
    weights, new = np.random.default_rng(0).choice([0, 0.5, 1, 3], len(X)), X[::9] * 1.02
    spread, local = both(model, client, X, da.from_array(X, (333, 7)), sample_weight=weights)
    assert spread.n_features_in_ == 40
    assert_array_equal(spread.predict(new), local.predict(new))
    assert_array_equal(spread.outlier_scores("lof"), local.outlier_scores("lof"))
    for name in ("centroids_", "medoids_"):
        assert_array_equal(getattr(spread, name, None), getattr(local, name, None))


def test_a_dask_array_serves_any_clustering(client, never_gathered):
    def answers(model):
        model = model.with_clustering(model.extract_hdbscan(20).keep([3, 0, 1]))
        return [
            *(model.assign_noise(), model.membership().toarray(), model.exemplars(2)),
            *(model.predict(new, noise=False), model.outlier_scores("lof", new), model.score(new)),
        ]

    new, there = X[::9] * 1.02, da.from_array(X, (333, 7))
    spread, local = both(AutoOPTICS(metric="cosine"), client, X, there)
    assert_same(answers(spread), answers(local))
    assert_array_equal(spread.clustering_.significances, local.clustering_.significances)
    with run_on(client):
        score = validity_score(there, local.labels_)
    assert score == pytest.approx(validity_score(X, local.labels_))


@pytest.mark.parametrize(
    "model", [OPTICS(recall=0.9), AutoOPTICS(recall=0.9, metric="cosine")], ids=repr
)
def test_an_approximate_fit_is_the_local_one(model, client, monkeypatch):
    monkeypatch.setattr(_spread, "_BLOCK_ROWS", 9000)
    rows = embeddings(25_000, 24)[0]
    rows[::50] = rows[1::50]
    spread, local = both(model, client, rows, da.from_array(rows, 4000))
    assert spread.recall_ == local.recall_ < 1


def test_a_sweep_is_the_local_one(client, never_gathered):
    with run_on(client):
        models = sweep(OPTICS(), da.from_array(X), [3, 12])
    for model in models:
        assert_same_fit(model, clone(model).fit(X))


def test_chunks_may_be_of_unknown_size_and_any_type(client, never_gathered):
    rows = (20 * X).astype(">i4")
    is_kept = rows[:, 0] > -5
    chunks = da.from_array(rows, 400)[da.from_array(is_kept, 400)]
    both(OPTICS(), client, rows[is_kept], chunks)
    assert np.isnan(chunks.shape[0])


def test_rows_that_are_not_finite(client, never_gathered):
    rows = X.copy()
    rows[[3, 2000], 5] = np.nan, np.inf
    spread, _ = both(HDBSCAN(), client, rows, da.from_array(rows))
    assert spread.labels_[[3, 2000]].tolist() == [-3, -2]
    with run_on(client), pytest.raises(ValueError, match=r"NaN|infinity"):
        OPTICS().fit(da.from_array(rows))


@pytest.mark.parametrize(
    ("model", "cause"), [(OPTICS(metric="jaccard"), "jaccard"), (HDBSCAN(alpha=2.0), "alpha")]
)
def test_what_a_cluster_cannot_do_is_refused(model, cause, client, never_gathered):
    with run_on(client), pytest.raises(ValueError, match=cause):
        model.fit(da.from_array(X))


def test_narrow_and_tiny_input(client, requests):
    both(OPTICS(), client, X[:, :3], da.from_array(X[:, :3]))
    assert not requests
    both(OPTICS(min_samples=2), client, X[:2])
    both(OPTICS(), client, np.ones((50, 20)))


def test_progress_is_shown(client, capsys):
    with run_on(client):
        OPTICS(verbose=True).fit(X)
    assert "neighbours" in capsys.readouterr().err


def test_nothing_stays_once_the_model_is_gone(client):
    kept, _ = both(OPTICS(), client, X)
    assert_left_empty(client)
    assert_array_equal(kept.predict(X[:50]), OPTICS().fit(X).predict(X[:50]))
    model, _ = both(OPTICS(), client, X, da.from_array(X))
    assert any(client.has_what().values())
    del model
    assert_left_empty(client)


def test_ctrl_c_cancels_the_tasks(client, requests, request):
    # A shell starts its background jobs with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    requests.before = lambda count: count == 7 and signal.raise_signal(signal.SIGINT)
    with run_on(client), pytest.raises(KeyboardInterrupt):
        OPTICS().fit(X)
    assert len(requests) == 7
    assert_left_empty(client)


@pytest.mark.parametrize("as_given", [np.asarray, da.from_array])
def test_a_killed_worker_changes_nothing(as_given, client, requests):
    client.wait_for_workers(2, timeout=60)
    victim = next(iter(client.run(os.getpid).values()))
    requests.before = lambda count: count == 7 and os.kill(victim, signal.SIGKILL)
    both(OPTICS(), client, X, as_given(X))
    assert len(requests) > 7


def test_a_pickle_opens_without_the_cluster(client):
    with Client(client.cluster, set_as_default=False) as other:
        spread, local = both(OPTICS(), other, X, da.from_array(X))
        stored = pickle.dumps(spread)
    assert b"distributed" not in stored
    assert_array_equal(pickle.loads(stored).predict(X[:99] * 1.01), local.predict(X[:99] * 1.01))
    with pytest.raises(RuntimeError, match="client is closed"):
        spread.predict(X[:5])
