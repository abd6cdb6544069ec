"""Checks that a fit with a PyTorch device is the local one, and times both, from a memory map.

python benches/device.py cuda embeddings:1e6:768
"""

import argparse
import ctypes
import re
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import datasets
import jobs
import numpy as np
import torch

import optics_rs
from optics_rs._resources import threads


def resident():
    """The bytes of the process, without the pages of mapped files. Needs Linux."""
    return 1024 * int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def watched(X, metric):
    """Returns the model, and the time, stage, share done and memory at each report of progress."""
    reports, start = [], time.perf_counter()

    def report(stage, done, total):
        reports.append((time.perf_counter() - start, stage, done / max(total, 1), resident()))

    @contextmanager
    def resources(n_jobs, _):
        report("preparing", 0, 1)
        yield threads(n_jobs)._replace(report=report)

    ctypes.CDLL(None).malloc_trim(0)
    with patch("optics_rs._model.resources", resources):
        model = optics_rs.OPTICS(min_samples=10, metric=metric, copy_X=False).fit(X)
    report("done", 1, 1)
    return model, reports


def describe(reports, X):
    times, stages, shares, sizes = map(np.array, zip(*reports, strict=True))
    spans = {stage: np.diff(times)[stages[:-1] == stage].sum() for stage in stages[:-1]}
    print(", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in spans.items()))
    joining = np.flatnonzero(stages == "neighbours")
    at = joining[min(np.searchsorted(shares[joining], 0.1), len(joining) - 1)]
    forecast = (times[at] - times[joining[0]]) / shares[at] / spans["neighbours"]
    print(f"The peak is {(sizes.max() - sizes[0]) / X.nbytes:.2f} of the input.", end=" ")
    waits = np.diff(times[:-1])
    print(f"Reports, and so Ctrl-C, wait at most {waits.max():.2f} s ({stages[waits.argmax()]}).")
    print(f"A tenth into the search, the bar forecasts {forecast:.2f} of its time.", flush=True)


def timed(X, metric):
    start = time.perf_counter()
    model = optics_rs.OPTICS(min_samples=10, metric=metric, copy_X=False).fit(X)
    return model, time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("device", help="or 'none', for the local fit alone")
    parser.add_argument("data")
    parser.add_argument("--metric", default="cosine")
    given = parser.parse_args()
    name = torch.cuda.get_device_name(given.device) if "cuda" in given.device else given.device
    print(f"PyTorch {torch.__version__} on {name}, with {optics_rs._native.cores()} cores.")
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, datasets.load(given.data, np.float32))
        X = np.load(file.name, mmap_mode="r")
        local, reports = watched(X, given.metric)
        print(f"Without the device: {reports[-1][0]:.1f} s.")
        describe(reports, X)
        for _ in range(0 if given.device == "none" else 2):
            with optics_rs.run_on(given.device):
                model, seconds = timed(X, given.metric)
            jobs.check_same(model, local)
            print(f"With the device: {seconds:.1f} s, and the same result.", flush=True)


if __name__ == "__main__":
    main()
