"""Measures Ctrl-C latency, and the cost of data and plots that are all ties. Linux only.

python benches/stress.py [optics] [family] [equidistant] [plots]     (default: all)
"""

import itertools
import signal
import sys
import time
from functools import partial

import measure
import numpy as np
import scipy.sparse
from datasets import load

import optics_rs
from optics_rs import OPTICS, _resources
from optics_rs._messages import Resources


def latency(name, call):
    """Print the longest wait of a pending signal, by the stage in which the wait began."""
    ticks = [(time.perf_counter(), "validation")]

    def report(stage, done=0, total=0):
        ticks.append((time.perf_counter(), stage))

    _resources.Resources = lambda threads, _, *rest: Resources(threads, report, *rest)
    signal.signal(signal.SIGALRM, lambda *_: report(ticks[-1][1]))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    result = call()
    signal.setitimer(signal.ITIMER_REAL, 0)
    _resources.Resources = Resources
    report("done")
    waits = {}
    for (start, stage), (end, _) in itertools.pairwise(ticks):
        waits[stage] = max(waits.get(stage, 0), end - start)
    stages = ", ".join(f"{stage} {wait:.2f}" for stage, wait in waits.items())
    print(f"{name}: {max(waits.values()):.2f} s of {ticks[-1][0] - ticks[0][0]:.1f} ({stages})")
    return result


def extractions(model):
    return {
        "xi": model.extract_xi,
        "dbscan": partial(model.extract_dbscan, np.median(model.core_distances_)),
        "hdbscan": model.extract_hdbscan,
        "local_maxima": partial(model.extract_local_maxima, 2),
        "n_clusters": partial(model.extract_n_clusters, 1),
        "linkage": model.to_linkage,
        "glosh": partial(model.outlier_scores, "glosh"),
    }


def optics():
    X = load("mixture:1e7:2")
    model = latency("OPTICS, mixture:1e7:2", partial(OPTICS(min_samples=10).fit, X))
    queries = {"predict": partial(model.predict, X[:100_000])}
    for name, call in (extractions(model) | queries).items():
        latency(name, call)


def family():
    for name, data in [
        ("OPTICS", "overlapping:3e4:128"),
        ("DeLiClu", "mixture:2e5:8"),
        ("HDBSCAN", "mixture:1e6:2"),
        ("FastOPTICS", "mixture:2e5:64"),
        ("HiSC", "uniform:4e4:5"),
        ("DiSH", "uniform:4e4:5"),
        ("HiCO", "uniform:2e4:5"),
    ]:
        latency(f"{name}, {data}", partial(getattr(optics_rs, name)().fit, load(data)))
    X = load("mixture:1e6:2")
    models = latency("sweep, mixture:1e6:2", partial(optics_rs.sweep, OPTICS(), X, [5, 10]))
    latency("lof", partial(models[1].outlier_scores, "lof"))


def cost(name, rows, job):
    seconds, peak, _ = measure.measure(lambda: job)
    print(f"{name}, {rows:,} rows: {seconds:.3f} s, {peak / 1e6:.0f} MB, {peak // rows} B a row")


def equidistant():
    one_hot = partial(scipy.sparse.identity, format="csr")
    for name, metric, make, sizes in [
        ("dense one-hot", "euclidean", np.eye, (1000, 2000)),
        ("sparse one-hot", "euclidean", one_hot, (10_000, 30_000)),
        ("distinct codes", "hamming", lambda n: np.arange(n)[:, None], (10_000, 30_000)),
    ]:
        for rows in sizes:
            cost(name, rows, partial(OPTICS(metric=metric).fit, make(rows)))


def plots(rows=300_000):
    """The gaps between points on a line are its reachability plot."""
    steps = np.arange(rows)
    for shape, gaps in {
        "random": np.random.default_rng(0).exponential(size=rows),
        "staircase": 1.0 + steps // 3,
        "falling staircase": 1.0 + steps[::-1] // 3,
        "sawtooth": 1.0 + steps % 4,
        "rising sawtooth": 1.0 + (steps % 3 == 0) * steps,
    }.items():
        model, costs = OPTICS(min_samples=2).fit(gaps.cumsum()[:, None]), []
        for name, call in extractions(model).items():
            seconds, peak, _ = measure.measure(lambda call=call: call)
            costs.append(f"{name} {1e3 * seconds:.0f} ms {peak / 1e6:.0f} MB")
        print(f"{shape}, {rows:,} rows:", ", ".join(costs))


if __name__ == "__main__":
    measure.PATIENCE = 0.05
    PARTS = {part.__name__: part for part in (optics, family, equidistant, plots)}
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
