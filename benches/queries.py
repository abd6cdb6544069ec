"""How good and how quick a fitted model's methods are. It prints the tables of docs/models.md.

make bench CELLS=queries             # all tables
python benches/queries.py placing    # some of them

The labelled sets are read from ``data`` under ``OPTICS_RS_DATA``, and skipped if they are missing.
"""

import time
from functools import partial

import numpy as np
import quality
from measure import measure
from quality import FOLDER, header, row, score
from sklearn.cluster import KMeans
from sklearn.metrics import roc_auc_score

from optics_rs import HDBSCAN, OPTICS, validity_score


def groups():
    """The labelled sets of each kind, and their metric."""
    kinds = [("points", quality.point_sets, "euclidean"), ("wide", quality.wide_sets, "cosine")]
    return [(name, sets, metric) for name, load, metric in kinds if (sets := list(load()))]


def timed(job):
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def is_right(labels, fitted, truth):
    """Whether each row's cluster stands for its class, which most of its fitted rows have."""
    counts = np.zeros((fitted.max() + 2, truth.max() + 2))
    np.add.at(counts, (fitted, truth), 1)
    classes = np.append(np.arange(truth.max() + 1), -1)[counts.argmax(axis=1)]
    return classes[labels] == truth


def placing():
    """The share of the noise of HDBSCAN(10) that is placed in a cluster of its own class."""
    header("Placing", "sets", "assign_noise", "five nearest", "ARI", "ARI of five nearest")
    for kind, sets, metric in groups():
        found = []
        for _, X, truths in sets:
            model = HDBSCAN(10, metric=metric, prediction_data=True).fit(X)
            both = model.assign_noise(), quality.filled(X, model.labels_, metric)
            if (asked := (model.labels_ < 0) & (truths[0] >= 0)).any():
                shares = [is_right(at, model.labels_, truths[0])[asked].mean() for at in both]
                found.append([*shares, *(score(truths, labels) for labels in both)])
        row(f"{len(found)} {kind}", *(f"{mean:.3f}" for mean in np.mean(found, axis=0)))


def trust():
    """How well the largest membership tells rightly placed rows from wrongly placed ones."""
    header("Trust: AUC", "set", "all rows", "noise rows", "new rows")
    for name, X, (truth,) in quality.wide_sets():
        estimator = HDBSCAN(10, metric="cosine", prediction_data=True)
        model = estimator.fit(X)
        right = is_right(model.assign_noise(), model.labels_, truth)
        largest, is_noise = model.membership().max(axis=1).toarray(), model.labels_ < 0
        found = [roc_auc_score(right[rows], largest[rows]) for rows in (slice(None), is_noise)]
        is_new = np.arange(len(X)) % 5 == 0
        model, labels = estimator.fit(X[~is_new]), np.full(len(X), -1)
        labels[~is_new] = model.labels_
        placed = labels.copy()
        placed[is_new] = model.predict(X[is_new], noise=False)
        largest = model.membership(X[is_new]).max(axis=1).toarray()
        found.append(roc_auc_score(is_right(placed, labels, truth)[is_new], largest))
        row(name, *(f"{auc:.2f}" for auc in found))


def candidates(X, metric):
    """Clusterings from coarse to fine, of which many are poor."""
    model = OPTICS(metric=metric).fit(X)
    for size in sorted({5, 10, 30, max(5, len(X) // 50), max(5, len(X) // 10)}):
        for method in "eom", "leaf":
            yield model.extract_hdbscan(size, cluster_selection_method=method).labels
    for eps in np.quantile(model.core_distances_, [0.02, 0.2, 0.5, 0.8, 0.95, 1]):
        yield model.extract_dbscan(eps).labels
    for count in 2, 10, 50:
        yield KMeans(min(count, len(X) // 5), random_state=0).fit_predict(X)


def dbcv(X, labels, metric):
    """That of the hdbscan package. A clustering that it cannot score comes last."""
    from hdbscan import validity_index

    try:
        return np.nan_to_num(validity_index(X, labels, metric=metric), nan=-1)
    except ValueError:
        return -1


def validity(most_rows=2_000):
    """The mean score of the candidate that each index picks. DBCV is quadratic, so sets are cut."""
    header("Validity", "sets", "validity_score", "hdbscan.validity_index", "the best candidate")
    for kind, sets, metric in groups():
        found = []
        for _, X, truths in sets:
            rows = np.random.default_rng(0).permutation(len(X))[:most_rows]
            X, truths = X[rows].astype(float), [truth[rows] for truth in truths]
            tried = list(candidates(X, metric))
            scores = np.array([score(truths, labels) for labels in tried])
            picks = (
                np.argmax([index(X, labels, metric=metric) for labels in tried])
                for index in (validity_score, dbcv)
            )
            found.append([*scores[list(picks)], scores.max()])
        row(f"{len(sets)} {kind}", *(f"{mean:.2f}" for mean in np.mean(found, axis=0)))


def many_clusters(count, size):
    """Gaussians of ``size`` rows each, which just touch, on a square grid."""
    side = int(np.ceil(np.sqrt(count)))
    centres = np.mgrid[:side, :side].reshape(2, -1).T[:count]
    return np.random.default_rng(0).normal(centres.repeat(size, axis=0), 0.12)


def speed():
    """Each method's first call on a new fit, as a share of that fit. The best of three counts."""
    questions = {
        "assign_noise": lambda model, X: model.assign_noise(),
        "predict(noise=False)": lambda model, X: model.predict(X, noise=False),
        "membership": lambda model, X: model.membership(),
        "validity_score": lambda model, X: validity_score(X, model.labels_, metric=model.metric),
    }
    header("Time beside the fit of HDBSCAN(10)", "data", "fit, s", "noise", *questions)
    sets = {"10,000 clusters": (many_clusters(10_000, 100), "euclidean")}
    for name in "lidar_autzen", "letter", "banking77", "clinc150", "fashion_mnist":
        if (FOLDER / f"{name}.npz").exists():
            X = np.load(FOLDER / f"{name}.npz")["X"]
            sets[name] = (X, "cosine") if name in quality.WIDE else (X.astype(float), "euclidean")
    for name, (X, metric) in sets.items():
        # New rows are as many as the fitted ones, and moved by a share of the spread of all values.
        new = (X + np.random.default_rng(0).normal(0, 1e-3 * X.std(), X.shape)).astype(
            np.result_type(X, np.float32)
        )
        model, times = HDBSCAN(10, metric=metric, prediction_data=True), []
        for _ in range(3):
            times.append([timed(partial(model.fit, X))[1]])
            for question, ask in questions.items():
                fresh = model.with_clustering(model.clustering_)
                times[-1].append(timed(partial(ask, fresh, new if "predict" in question else X))[1])
        fit, *others = np.min(times, axis=0)
        noise = f"{np.mean(model.labels_ < 0):.0%}"
        row(name, f"{fit:.2f}", noise, *(f"{other / fit:.2f}" for other in others))


def first_membership(model):
    """A copy has yet to index its clustered rows."""
    return model.with_clustering(model.clustering_).membership()


def membership():
    """Beside hdbscan's soft clustering of its own fit, and memory at 10,000 clusters."""
    import hdbscan

    header("Membership", "rows", "clusters", "s", "peak MB", "hdbscan takes so many times as long")
    for count, size in (100, 100), (300, 100), (10_000, 50), (10_000, 100), (10_000, 200):
        X, beside = many_clusters(count, size), ""
        model = HDBSCAN(20, prediction_data=True).fit(X)
        ours = measure(partial(partial, first_membership, model))
        if count < 1000:
            theirs = hdbscan.HDBSCAN(20, prediction_data=True).fit(X)
            seconds = timed(partial(hdbscan.all_points_membership_vectors, theirs))[1]
            beside = f"{seconds / ours.seconds:.0f}"
        row(
            f"{len(X):,}",
            f"{model.clustering_.n_clusters:,}",
            f"{ours.seconds:.3f}",
            f"{ours.peak / 1e6:.0f}",
            beside,
        )


def plots():
    """From the call to the finished pixels, for a million rows in 500 clusters."""
    import matplotlib.pyplot as plt

    from optics_rs import plot

    plt.switch_backend("agg")
    X = many_clusters(500, 2_000)
    wide = X @ np.random.default_rng(0).normal(size=(2, 50)).astype(np.float32)
    model = OPTICS(min_samples=20, cluster_method="hdbscan", min_cluster_size=500).fit(X)
    header("Plots", "plot", "s")
    for name, draw in {
        "scatter": partial(plot.scatter, model, X),
        "scatter of 50 columns": partial(plot.scatter, model, wide),
        "spanning_tree": partial(plot.spanning_tree, model, X),
        "reachability": partial(plot.reachability, model),
        "dendrogram": partial(plot.dendrogram, model),
        "k_distance": partial(plot.k_distance, model),
        "explore": partial(plot.explore, model, X),
    }.items():
        row(name, f"{timed(lambda draw=draw: draw().figure.canvas.draw())[1]:.2f}")
        plt.close("all")


TABLES = {table.__name__: table for table in (placing, trust, validity, speed, membership, plots)}
main = partial(quality.main, tables=TABLES)

if __name__ == "__main__":
    main(quality.chosen(TABLES, __doc__))
