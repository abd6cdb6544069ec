"""The serial share of a fit, by stage. It needs two cores that nothing else uses.

    python benches/serial.py [DATA [MIN_SAMPLES ...]]

A fit runs on two threads, and the clock and the CPU time are read at each change of stage.
Twice the time that has passed, less the CPU time, is how long one of the threads had nothing to do.
"""

import sys
import time
from collections import Counter
from itertools import pairwise

from datasets import load

from optics_rs import OPTICS, _resources
from optics_rs._messages import Resources


def stages(X, min_samples, threads):
    """By stage, the seconds that passed and those for which a thread was idle."""
    ticks = []

    def report(stage, done=0, total=0):
        ticks.append((stage, time.perf_counter(), time.process_time()))

    _resources.Resources = lambda *given: Resources(*given)._replace(report=report)
    report("validation")
    model = OPTICS(min_samples=min_samples, n_jobs=threads).fit(X)
    report("done")
    _resources.Resources = Resources
    assert len(model.labels_) == len(X)
    passed, idle = Counter(), Counter()
    for (stage, start, used_before), (_, end, used) in pairwise(ticks):
        passed[stage] += end - start
        idle[stage] += threads * (end - start) - (used - used_before)
    return passed, idle


def main(data="mixture:1e6:2", *values):
    X = load(data)
    for min_samples in map(int, values or [2, 10, 100]):
        runs = [[stages(X, min_samples, threads) for threads in (1, 2)] for _ in range(3)]
        (one, _), (two, idle) = (
            min(side, key=lambda run: run[0].total()) for side in zip(*runs, strict=True)
        )
        print(f"\n| {data}, min_samples={min_samples} | one thread, ms | two | serial |")
        print("|---|--:|--:|--:|")
        rows = {stage: (one[stage], two[stage], idle[stage]) for stage in two}
        for stage, times in (rows | {"all": (one.total(), two.total(), idle.total())}).items():
            print("|", stage, "|", " | ".join(f"{1e3 * seconds:.0f}" for seconds in times), "|")
        share, gain = idle.total() / one.total(), one.total() / two.total()
        print(f"\nSerial share {share:.1%}; two threads are {gain:.2f} times as fast.")


if __name__ == "__main__":
    main(*sys.argv[1:])
