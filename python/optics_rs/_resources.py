"""Threads and the progress bar of one call."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import sklearn  # noqa: F401 (loads its OpenMP runtime)
from threadpoolctl import ThreadpoolController

from . import _native
from ._executors import current
from ._messages import Resources

# More threads than this only cost memory, and the system may refuse them.
MOST_THREADS = 1024

# The benchmarks turn this off to time a processor that has only AVX2.
USES_AVX512 = True

# `threadpool_limits` limits scikit-learn through its OpenMP runtime, so we follow that too.
_OPENMP = ThreadpoolController().select(user_api="openmp").lib_controllers
_CPUS = os.cpu_count() or 1


def _thread_limit(n_jobs: int | None) -> int | None:
    """None leaves it to Rust to count the cores that this process may use."""
    if n_jobs is None:
        # The variable may list a count for each level of nesting.
        outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        asked = min(int(outermost), MOST_THREADS) if outermost.isdecimal() else 0
        limit: int = max((runtime.num_threads for runtime in _OPENMP), default=_CPUS)
        return min(limit, asked or _native.cores()) if limit < _CPUS else asked or None
    if n_jobs < 0:
        return None if n_jobs == -1 else max(1, _native.cores() + 1 + int(n_jobs))
    return min(int(n_jobs), MOST_THREADS)


def threads(n_jobs: int | None) -> Resources:
    """The resources of a call without a progress bar."""
    make_device = current().device
    return Resources(_thread_limit(n_jobs), None, USES_AVX512, make_device and make_device())


@contextmanager
def resources(n_jobs: int | None, verbose: bool | int = False) -> Iterator[Resources]:
    # A program without a console has no stream for the bar.
    if not verbose or sys.stderr is None:
        yield threads(n_jobs)
        return

    from tqdm.auto import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]
        # tqdm would otherwise leave a thread of its own running.
        monitor_interval = 0

    layout = "{desc}: {percentage:3.0f}%|{bar}| [{elapsed}<{remaining}]"
    with Bar(total=1, desc="preparing", bar_format=layout) as bar:

        def report(stage: str, done: int, total: int) -> None:
            if stage != bar.desc:
                bar.set_description_str(stage, refresh=False)
                bar.reset()
            bar.n = done / max(total, 1)
            bar.refresh()

        yield threads(n_jobs)._replace(report=None if bar.disable else report)
        bar.set_description_str("done", refresh=False)
        bar.n = 1
