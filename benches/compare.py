"""The benchmark matrix: each job beside its peers, in one run, as Markdown tables.

python benches/compare.py            # the quick subset
python benches/compare.py all
python benches/compare.py low radius # some groups
python benches/compare.py quality    # how good the clusters of AutoOPTICS are
python benches/compare.py messy      # tables with dates, ties and weights, beside plain ones
python benches/compare.py recall     # approximate fits
python benches/compare.py queries    # how good and how quick the methods of a fitted model are
"""

import argparse
import shutil
from functools import partial
from pathlib import Path

import datasets
import jobs
import messy
import numpy as np
import quality
import queries
import recall
from matrix import GROUPS, QUICK
from measure import measure
from threadpoolctl import threadpool_info

#: Groups that print tables of their own.
REPORTS = {"quality": quality.main, "queries": queries.main, "recall": recall.main}
REPORTS["messy"] = messy.main


def run(job, X, params):
    check = getattr(job, "check", lambda *_: None)
    return measure(partial(job, X, **params), lambda result: check(result, X, params))


def seconds(measurement):
    bound = "" if measurement.peak else "> "
    return bound + np.format_float_positional(measurement.seconds, 3, fractional=False, trim="-")


def report(cell):
    """One row of the table, or None without the cell's data."""
    X = datasets.load(cell.data)
    if X is None:
        return None
    X, params = cell.arrange(X), {"min_samples": 10, **cell.params}
    if "core_share" in params:
        sample = np.random.default_rng(0).integers(len(X), size=100)
        rank = params["min_samples"] - 1
        cores = [np.partition(jobs.distances_from(row, X), rank)[rank] for row in sample]
        params["max_eps"] = float(np.quantile(cores, params.pop("core_share")))
    memory_goal = params.pop("memory_goal", None)
    ours = run(cell.job, X, params)
    ratios = []
    if memory_goal:
        share = ours.peak / X.nbytes
        shown = f"{share:.2f}" if share <= memory_goal else f"**{share:.2f}**"
        ratios.append(f"peak {shown} of the input (goal {memory_goal})")
    for peer, target, *data in cell.peers:
        if peer is jobs.r_optics and not shutil.which("Rscript"):
            continue
        theirs = run(peer, datasets.load(*data) if data else X, params)
        if not data and None not in (ours.summary, theirs.summary):
            np.testing.assert_allclose(ours.summary, theirs.summary, rtol=1e-6)
        ratio = ours.seconds / theirs.seconds
        shown = f"{'' if theirs.peak else '< '}{ratio:.2g}"
        shown = shown if target is None or ratio <= target else f"**{shown}**"
        goal = "" if target is None else f"; goal {target:.3g}"
        ratios.append(f"{shown} of {' '.join([peer.__name__, *data])} ({seconds(theirs)} s{goal})")
    settings = [
        f"{key}={getattr(value, '__name__', value)}"
        for key, value in cell.params.items()
        if key != "memory_goal"
    ]
    name = [] if cell.job is jobs.fit else [cell.job.__name__]
    times = seconds(ours) + (f" (first {ours.first:.3g})" if ours.first else "")
    fields = [cell.data, " ".join(name + settings), times, f"{ours.peak / 1e6:.0f}"]
    return f"| {' | '.join(fields)} | {', '.join(ratios)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "groups", nargs="*", metavar="group", help=", ".join(["all", *REPORTS, *GROUPS])
    )
    names = parser.parse_args().groups
    if unknown := set(names) - {"all", *REPORTS, *GROUPS}:
        parser.error(f"no such group: {', '.join(unknown)}")
    groups = GROUPS if "all" in names else {at: GROUPS[at] for at in names if at in GROUPS}
    for library in threadpool_info():
        if library["user_api"] == "blas":
            owner = Path(library["filepath"]).parent.name
            print(f"{owner} uses the kernel {library.get('architecture')}.")
    for name, cells in (groups if names else {"quick": QUICK}).items():
        print(f"\n### {name}\n\n| data | job | s | peak MB | our time as a share of the peer's |")
        print("|---|---|--:|--:|---|")
        for row in filter(None, map(report, cells)):
            print(row, flush=True)
    for name in REPORTS.keys() & set(names):
        REPORTS[name]()


if __name__ == "__main__":
    main()
