"""Threads and processes, ours or the caller's, change no result and hang nothing."""

import multiprocessing
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import joblib
import numpy as np
import pytest
from family import ESTIMATORS, ROUTES, answers, assert_same, fit_and_answer, flats

from optics_rs import OPTICS, sweep

#: Enough for a fit to start threads of its own.
ROWS = 1500

#: Only a hang takes this many seconds.
PATIENCE = 900


@cache
def expected(name):
    return fit_and_answer(name, ROWS, n_jobs=1)


def at_once(calls):
    barrier = threading.Barrier(len(calls))

    def run(call):
        barrier.wait(PATIENCE)
        return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls, timeout=PATIENCE))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_any_number_of_threads_gives_one_result(name):
    # A thread is started for every 2,048 values, so 64 need this many. HiCO is too slow for that.
    X = flats(4000, 4) if name == "HiCO" else flats(4200, 32)
    options = {"n_neighbors": 30} if name in ("HiSC", "HiCO") else {}
    first, *others = (ESTIMATORS[name](n_jobs=n, **options).fit(X) for n in (1, 2, 7, 64))
    for other in others:
        assert_same(other, first)


def test_any_number_of_threads_gives_one_answer():
    # Extractions start their second thread at 65,536 rows.
    X = flats(70_000)
    model = OPTICS().fit(X)
    first, *others = (answers(model.set_params(n_jobs=n), X) for n in (1, 7))
    for other in others:
        assert_same(other, first)
    first, *others = (sweep(OPTICS(n_jobs=n), X[:8000], [3, 5, 20]) for n in (1, 2, 7, 64))
    for other in others:
        assert_same(other, first)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
def test_fit_fork_fit_even_while_another_thread_fits():
    for name in ESTIMATORS:
        assert_same(fit_and_answer(name, ROWS, n_jobs=2), expected(name))
    is_done = threading.Event()

    def keep_fitting():
        while not is_done.is_set():
            OPTICS(n_jobs=2).fit(flats(ROWS))

    busy = threading.Thread(target=keep_fitting)
    busy.start()
    try:
        pool = multiprocessing.get_context("fork").Pool(2)
    finally:
        is_done.set()
        busy.join()
    with pool:
        jobs = {n: pool.apply_async(fit_and_answer, (n, ROWS), {"n_jobs": 2}) for n in ESTIMATORS}
        for name, job in jobs.items():
            assert_same(job.get(PATIENCE), expected(name))


def test_joblib_workers_fit_memory_mapped_rows_and_send_models_back():
    X = flats(ROWS)
    fits = (joblib.delayed(estimator().fit)(X) for estimator in ESTIMATORS.values())
    with joblib.parallel_config("loky", idle_worker_timeout=1):
        models = joblib.Parallel(2, max_nbytes=0, timeout=PATIENCE)(fits)
    for name, model in zip(ESTIMATORS, models, strict=True):
        assert_same(answers(model, X), expected(name))


def test_many_threads_fit_the_same_array():
    X, names = flats(ROWS), [*ESTIMATORS] * 2
    models = at_once([lambda name=name: ESTIMATORS[name](n_jobs=2).fit(X) for name in names])
    for name, model in zip(names, models, strict=True):
        assert_same(answers(model, X), expected(name))


@pytest.mark.parametrize("route", ROUTES)
def test_threads_share_a_model_from_its_first_question(route):
    estimator, data = ROUTES[route]
    X = data(100 if route == "scipy" else 400)
    model, alone = estimator().fit(X), answers(estimator().fit(X), X)

    def ask():
        labels = model.predict(X) if hasattr(model, "predict") else None
        assert labels is None or np.array_equal(labels, alone[".predict"])
        return answers(model, X)

    for found in at_once([ask] * 5 + [lambda: answers(pickle.loads(pickle.dumps(model)), X)]):
        assert_same(found, alone)


@pytest.mark.parametrize(
    "options",
    ["n_jobs=2", "metric='nan_euclidean'", "metric=lambda a, b: time.sleep(0) or 1.0"],
)
def test_python_exits_cleanly_while_daemon_threads_fit(options):
    code = f"""if True:
        import threading, time, numpy, optics_rs
        X = numpy.random.default_rng(0).random((100_000 if "n_jobs" in {options!r} else 5000, 16))
        X[0, 0] = numpy.nan if "nan" in {options!r} else 0
        for _ in range(3):
            threading.Thread(target=optics_rs.OPTICS({options}).fit, args=[X], daemon=True).start()
        time.sleep(0.3)
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, b"")
