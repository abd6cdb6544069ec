"""Approximate fits: their time beside pynndescent's graph and EVoC, and what they lose.

python benches/recall.py [data ...] [--lengths 15 30]
"""

import argparse
import time
from functools import partial

import datasets
import numpy as np
from measure import Timed, measure
from quality import score
from sklearn.preprocessing import normalize

import optics_rs

DATA = [
    "wordnet_embeddings",
    "fashion_70k",
    "word_vectors",
    "embeddings:1e5:384",
    "embeddings:1e6:384",
]
NEIGHBOURS = 9

#: pynndescent is given the first of these list lengths that reaches the recall.
LENGTHS = [10, 12, 15, 20, 25, 30, 40, 60]
RECALLS = [0.95, 0.99]

#: From this many rows, the exact fit is left out.
MOST_EXACT = 250_000

#: Its recall is measured on this many rows.
SAMPLE = 2000


def timed(job, check=lambda result: None):
    return measure(lambda: job, check, timeout=3600)


def fit(X, recall):
    model = optics_rs.OPTICS(min_samples=NEIGHBOURS + 1, metric="cosine", recall=recall)
    return model.set_params(copy_X=False).fit(X)


def facts(model):
    weights = np.maximum(model.reachability_, model.core_distances_)[model.ordering_[1:]]
    return model.recall_, model.core_distances_.mean(), weights.sum()


def graph_recall(X):
    """Returns a function from a graph's lists to their recall. A tied neighbour counts as found."""
    unit, rows = normalize(X), np.random.default_rng(0).choice(len(X), SAMPLE, replace=False)
    parts = (unit[part] @ unit.T for part in np.array_split(rows, 40))
    least = np.concatenate([-np.partition(-part, NEIGHBOURS)[:, NEIGHBOURS] for part in parts])

    def recall(lists):
        cosines = np.einsum("rc,rnc->rn", unit[rows], unit[lists[rows]])
        is_true = (cosines >= least[:, None] - 1e-6) & (lists[rows] != rows[:, None])
        return is_true.sum(axis=1).clip(max=NEIGHBOURS).mean() / NEIGHBOURS

    return recall


def graph(X, length):
    from pynndescent import NNDescent

    return NNDescent(
        X, metric="cosine", n_neighbors=length, random_state=0, n_jobs=-1
    ).neighbor_graph[0]


def peer_graphs(X, lengths):
    """The time and the recall of ever longer lists, until they reach the highest recall."""
    recall, found = graph_recall(X), []
    graph(X[:5000].copy(), lengths[0])
    for length in lengths:
        start = time.perf_counter()
        lists = graph(X, length)
        found.append((time.perf_counter() - start, recall(lists)))
        if found[-1][1] >= RECALLS[-1]:
            break
    return found


def speed(name, X, lengths):
    exact = timed(partial(fit, X, 1), facts) if len(X) < MOST_EXACT else None
    peers = timed(lambda: Timed(0), lambda _: peer_graphs(X, lengths)).summary
    for recall in RECALLS:
        ours = timed(partial(fit, X, recall), facts)
        fields = [name, recall, f"{ours.summary[0]:.3f}", f"{ours.seconds:.3g}"]
        fields.append(f"{ours.peak / X.nbytes:.2f}")
        for least in (recall, ours.summary[0]):
            seconds, reached = next((peer for peer in peers if peer[1] >= least), peers[-1])
            fields.append(f"{ours.seconds / seconds:.2f} ({seconds:.3g} s for {reached:.3f})")
        if exact:
            fields.append(f"{ours.seconds / exact.seconds:.2f}")
            fields += [f"{error:.2%}" for error in np.divide(ours.summary, exact.summary)[1:] - 1]
        print(f"| {' | '.join(map(str, fields))} |", flush=True)


def clusters(name, X, truth):
    def auto(recall):
        return optics_rs.AutoOPTICS(metric="cosine", recall=recall).fit(X).labels_

    def evoc():
        from evoc import EVoC

        EVoC(random_state=0).fit(normalize(X[:5000]))
        return partial(EVoC(random_state=0).fit_predict, normalize(X))

    rate = partial(score, [truth])
    ours, exact = (timed(partial(auto, recall), rate) for recall in (0.98, 1))
    peer = measure(evoc, rate, timeout=3600)
    trees = [rate(fit(X, recall).extract_hdbscan(100).labels) for recall in (0.98, 1)]
    fields = [f"{value:.3f}" for value in (*trees, ours.summary, exact.summary, peer.summary)]
    fields.append(f"{ours.seconds / peer.seconds:.2f} ({peer.seconds:.3g} s)")
    print(f"| {name} | {' | '.join(fields)} |", flush=True)


def main(names=DATA, lengths=LENGTHS):
    loaded = {name: datasets.load(name, np.float32) for name in names}
    loaded = {name: X for name, X in loaded.items() if X is not None}
    print("\n| data | recall | `recall_` | s | peak, of the input | of pynndescent's time ", end="")
    print("| the same, at `recall_` | of the exact fit's | core distances | tree's weight |")
    print("|---" + "|--:" * 9 + "|")
    for name, X in loaded.items():
        speed(name, X, lengths)
    print("\n| data | HDBSCAN\\* at 0.98 | exact | `AutoOPTICS` at 0.98 | exact | EVoC ", end="")
    print("| of EVoC's time |\n|---" + "|--:" * 6 + "|")
    for name, X in loaded.items():
        if (truth := datasets.labels(name)) is not None:
            clusters(name, X, truth)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=DATA)
    parser.add_argument("--lengths", nargs="+", type=int, default=LENGTHS)
    main(**vars(parser.parse_args()))
