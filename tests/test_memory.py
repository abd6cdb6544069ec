"""Too little memory is a MemoryError, too much data is refused at once, and nothing leaks."""

import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from family import ESTIMATORS, flats

from optics_rs import OPTICS, cluster_optics_dbscan, cluster_optics_xi, compute_optics_graph, sweep

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and caps address space")


def run(script):
    # OpenBLAS ends the process if it cannot get memory for its threads.
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name(script)],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=1800,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return dict(map(json.loads, done.stdout.splitlines()))


@on_linux
def test_under_any_cap_a_job_finishes_or_raises_memory_error():
    endings = {name: set(by_cap.values()) for name, by_cap in run("capped.py").items()}
    assert not {name: kinds for name, kinds in endings.items() if "finished" not in kinds}
    assert set().union(*endings.values()) == {"finished", "MemoryError"}


@on_linux
def test_a_small_fit_on_many_threads_needs_little_address_space():
    code = (
        "import resource, numpy, optics_rs; from capped import status;"
        "resource.setrlimit(resource.RLIMIT_AS, (status('VmSize') + 200 * 2**20,) * 2);"
        "optics_rs.OPTICS(n_jobs=16).fit(numpy.random.default_rng(0).random((2000, 100)))"
    )
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True)


@on_linux
def test_a_thousand_fits_leak_nothing():
    growth = run("repeated.py")
    assert growth.pop("fits") >= 1000
    # One array of the smallest data, lost in each fit, would come to 400 kB.
    assert growth.pop("allocated bytes") < 100_000
    assert growth == {"threads": 0, "files": 0, "references": 0}


LONG = np.broadcast_to(0.0, (2**31, 1))
WIDE = scipy.sparse.csr_array((9, 2**31))
SEARCH = {"max_eps": 1, "metric": "l1", "p": 1, "metric_params": None, "algorithm": "auto"}
CALLS = {
    **{name: lambda X, name=name: ESTIMATORS[name]().fit(X) for name in ESTIMATORS},
    "predict": lambda X: OPTICS().fit(flats(9)).predict(X),
    "sweep": lambda X: sweep(OPTICS(), X, [2]),
    "graph": lambda X: compute_optics_graph(X, min_samples=2, leaf_size=1, n_jobs=1, **SEARCH),
}
COLUMN = np.broadcast_to(0, 2**31)
PLOT = {"reachability": COLUMN, "ordering": COLUMN}


@pytest.mark.parametrize(
    "call",
    [
        *(pytest.param(lambda call=call: call(LONG), id=name) for name, call in CALLS.items()),
        *(
            pytest.param(lambda name=name: CALLS[name](WIDE), id=f"wide {name}")
            for name in ("OPTICS", "HDBSCAN", "predict", "sweep", "graph")
        ),
        lambda: OPTICS().fit(flats(9), sample_weight=COLUMN),
        lambda: cluster_optics_dbscan(**PLOT, core_distances=COLUMN, eps=1),
        lambda: cluster_optics_xi(**PLOT, predecessor=COLUMN, min_samples=2),
    ],
)
def test_too_many_rows_or_columns_are_refused_before_any_copy(call):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="limit is 2147483647"):
            call()
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()
