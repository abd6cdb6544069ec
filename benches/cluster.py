"""Times fits on a local Dask cluster of two one-thread workers, and counts what they move.

python benches/cluster.py embeddings:1e5:384           # beside the local fit
python benches/cluster.py --block-rows 12500 embeddings:5e4:384 embeddings:1e5:384
python benches/cluster.py --beyond-memory              # rows that no worker can hold
"""

import argparse
import resource
import time

import dask.array as da
import datasets
import jobs
import numpy as np
from distributed import Client, get_task_stream
from sklearn.base import clone

import optics_rs
from optics_rs import _shards, _spread


def start(**options):
    return Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, **options
    )


def received(dask_worker):
    return sum(transfer["total"] for transfer in dask_worker.transfer_incoming_log)


def count_messages():
    """Returns a list whose one item counts the bytes of the requests and their answers."""
    total, submit, collect = [0], _shards.Requests.submit, _shards.Requests.collect

    def sending(self, tag, numbers, request):
        total[0] += len(request)
        submit(self, tag, numbers, request)

    def receiving(self):
        answer = collect(self)
        total[0] += len(answer[1]) if answer else 0
        return answer

    _shards.Requests.submit, _shards.Requests.collect = sending, receiving
    return total


def compare(names, recall):
    print("| data | local, s | cluster, s | ratio | tasks | workers' time, s ", end="")
    print("| client's time, s | between workers, MB | with the client, MB |")
    print("|---" + "|--:" * 8 + "|")
    model, messages = (
        optics_rs.OPTICS(min_samples=10, metric="cosine", recall=recall, n_jobs=2),
        count_messages(),
    )
    for name in names:
        X = datasets.load(name).astype(np.float32)
        with start() as client, optics_rs.run_on(client):
            model.fit(X[:2000])
            messages[0], before = 0, sum(client.run(received).values())
            with get_task_stream(client) as tasks:
                wall, own = time.perf_counter(), time.thread_time()
                spread = clone(model).fit(X)
                wall, own = time.perf_counter() - wall, time.thread_time() - own
            moved = sum(client.run(received).values()) - before
        local = time.perf_counter()
        model.fit(X)
        local = time.perf_counter() - local
        jobs.check_same(spread, model)
        steps = [step for task in tasks.data for step in task["startstops"]]
        busy = sum(step["stop"] - step["start"] for step in steps if step["action"] == "compute")
        figures = (
            local,
            wall,
            wall / local,
            len(tasks.data),
            busy,
            own,
            moved / 1e6,
            messages[0] / 1e6,
        )
        print(f"| {name} | {' | '.join(f'{figure:.3g}' for figure in figures)} |", flush=True)


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def beyond_memory(rows=30_000, columns=4096):
    """The rows are made on the workers, in float64, so that they are large and quick to fit."""

    def chunk(block_id):
        rng = np.random.default_rng(block_id)
        return datasets.embeddings(rng, 1000, columns).astype(float)

    X = da.map_blocks(chunk, chunks=((1000,) * (rows // 1000), (columns,)), meta=np.empty((0, 0)))
    with start(memory_limit="900 MB") as client:
        began = time.perf_counter()
        with optics_rs.run_on(client):
            model = optics_rs.HDBSCAN(50, 10, metric="cosine", prediction_data=True).fit(X)
        seconds = time.perf_counter() - began
        np.testing.assert_array_equal(model.predict(chunk((3, 0))[:100]), model.labels_[3000:3100])
        peaks = ", ".join(f"{size:.0f}" for size in client.run(peak).values())
    print(f"{X.nbytes / 1e6:.0f} MB of rows took {seconds:.0f} s on workers limited to 900 MB.")
    print(f"Peak MB: {peaks} on the workers, and {peak():.0f} on the client with the scheduler.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="*")
    parser.add_argument("--recall", type=float, default=1.0)
    parser.add_argument("--block-rows", type=int, default=_spread._BLOCK_ROWS)
    parser.add_argument("--beyond-memory", action="store_true")
    given = parser.parse_args()
    _spread._BLOCK_ROWS = given.block_rows
    if given.beyond_memory:
        beyond_memory()
    else:
        compare(given.data, given.recall)


if __name__ == "__main__":
    main()
