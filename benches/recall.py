"""Approximate fits: their time beside pynndescent's graph and EVoC, and what they lose.

python benches/recall.py [data ...]
"""

import sys
from functools import partial

import datasets
import numpy as np
from measure import measure
from quality import score
from sklearn.preprocessing import normalize

import optics_rs

DATA = ["wordnet_embeddings", "fashion_70k", "word_vectors", "embeddings:1e5:384"]
NEIGHBOURS = 9

#: pynndescent is given the first of these list lengths that reaches the recall.
LADDER = [10, 12, 15, 20, 25, 30, 40, 60, 90]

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


def peer_graphs(X):
    """Yields the time and the recall of ever longer lists."""
    recall = graph_recall(X)
    for length in LADDER:

        def compiled(length=length):
            graph(X[:5000].copy(), length)
            return partial(graph, X, length)

        found = measure(compiled, recall, timeout=3600)
        yield length, found.seconds, found.summary


def speed(name, X, with_exact=True):
    exact = timed(partial(fit, X, 1), facts) if with_exact else None
    peers, (length, seconds, reached) = peer_graphs(X), (0, 0, 0)
    for recall in (0.95, 0.99):
        ours = timed(partial(fit, X, recall), facts)
        while reached < recall and length < LADDER[-1]:
            length, seconds, reached = next(peers)
        errors = np.divide(ours.summary, exact.summary)[1:] - 1 if exact else [np.nan] * 2
        fields = [name, recall, f"{ours.summary[0]:.3f}", f"{ours.seconds:.3g}"]
        fields += [
            f"{ours.peak / X.nbytes:.2f}",
            f"{ours.seconds / exact.seconds:.2f}" if exact else "",
        ]
        fields += [f"{ours.seconds / seconds:.2f} ({seconds:.3g} s for {reached:.3f})"]
        fields += [f"{error:.2%}" for error in errors]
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


def main(names=DATA):
    loaded = {name: datasets.load(name, np.float32) for name in names}
    loaded = {name: X for name, X in loaded.items() if X is not None}
    print(
        "\n| data | recall | `recall_` | s | peak, of the input | of the exact fit's time ", end=""
    )
    print("| of pynndescent's | core distances | tree's weight |\n|---" + "|--:" * 8 + "|")
    for name, X in loaded.items():
        speed(name, X, with_exact=len(X) < 500_000)
    print("\n| data | HDBSCAN\\* at 0.98 | exact | `AutoOPTICS` at 0.98 | exact | EVoC ", end="")
    print("| of EVoC's time |\n|---" + "|--:" * 6 + "|")
    for name, X in loaded.items():
        if (truth := datasets.labels(name)) is not None:
            clusters(name, X, truth)


if __name__ == "__main__":
    main(sys.argv[1:] or DATA)
