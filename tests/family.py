"""Every estimator and every question to a fitted model, for the tests that cover them all."""

from functools import partial

import numpy as np
import scipy.sparse
from numpy.testing import assert_array_equal
from oracle import cdist
from samples import generate

from optics_rs import HDBSCAN, OPTICS, AutoOPTICS, Clustering, DeLiClu, DiSH, FastOPTICS, HiCO, HiSC

ESTIMATORS = {
    "OPTICS": OPTICS,
    "DeLiClu": partial(DeLiClu, cluster_method="hdbscan"),
    "FastOPTICS": partial(FastOPTICS, n_projections=8, random_state=0),
    "HDBSCAN": partial(HDBSCAN, store_centers="both", prediction_data=True),
    "AutoOPTICS": AutoOPTICS,
    "HiSC": HiSC,
    "DiSH": partial(DiSH, eps=0.05, min_samples=10),
    "HiCO": HiCO,
}


def flats(rows, columns=3):
    """Clusters for every estimator: Gaussians, a plane and a line."""
    X = generate("continuous", rows, columns)
    X[::2, 0], X[::4, 1] = 0.5, 1.5
    return X


def _sparse(rows):
    """`flats`, with so many empty columns that it stays sparse."""
    X = scipy.sparse.csr_array(flats(rows))
    return scipy.sparse.csr_array((X.data, X.indices, X.indptr), (rows, 100))


#: An estimator and its data for a number of rows. Each takes another way through the engine.
ROUTES = {
    **{name: (estimator, flats) for name, estimator in ESTIMATORS.items()},
    "wide": (OPTICS, partial(generate, "continuous", columns=40)),
    "sparse": (OPTICS, _sparse),
    "bits": (partial(OPTICS, metric="jaccard"), lambda rows: flats(rows, 60) % 1 > 0.5),
    "scipy": (partial(OPTICS, metric="canberra", metric_params={"w": [1, 2, 3]}), flats),
    "precomputed": (partial(OPTICS, metric="precomputed"), lambda rows: cdist(*[flats(rows)] * 2)),
    "alpha": (partial(HDBSCAN, alpha=1.5, prediction_data=True), flats),
}


SCORES = ("lof", "glosh")


def _scores(method):
    return lambda model, X: model.outlier_scores(
        method, X if model.metric == "precomputed" and method != "glosh" else None
    )


#: The method that a model needs, and how it is asked, given the rows that it was fitted on.
QUESTIONS = {
    "xi": ("extract_xi", lambda model, X: model.extract_xi()),
    "dbscan": ("extract_dbscan", lambda model, X: model.extract_dbscan(0.6)),
    "hdbscan": ("extract_hdbscan", lambda model, X: model.extract_hdbscan()),
    "local_maxima": ("extract_local_maxima", lambda model, X: model.extract_local_maxima()),
    "n_clusters": ("extract_n_clusters", lambda model, X: model.extract_n_clusters(1)),
    "ranges": ("extract_ranges", lambda model, X: model.extract_ranges([(0, 9), (2, 5)])),
    "linkage": ("to_linkage", lambda model, X: model.to_linkage()),
    "predict": ("predict", lambda model, X: model.predict(X)),
    "likeliest": ("assign_noise", lambda model, X: model.predict(X, noise=False)),
    "assign_noise": ("assign_noise", lambda model, X: model.assign_noise()),
    "membership": ("membership", lambda model, X: model.membership(X).toarray()),
    "summary": ("exemplars", lambda model, X: model.summary()),
    "score": ("score", lambda model, X: model.score(X)),
    "novelty": ("outlier_scores", lambda model, X: [model.outlier_scores(at, X) for at in SCORES]),
    **{name: ("outlier_scores", _scores(name)) for name in ("optics_of", "lof", "glosh")},
    "dbscan_star": ("dbscan_clustering", lambda model, X: model.dbscan_clustering(0.6)),
    "clustering": ("clustering_", lambda model, X: model.clustering_),
    "directions": ("local_directions", lambda model, X: model.local_directions(4)),
}


def questions(model):
    return {name: ask for name, (method, ask) in QUESTIONS.items() if hasattr(type(model), method)}


def arrays(result, name=""):
    """What a user can see of a model, a clustering or an array, as arrays by name."""
    if isinstance(result, Clustering):
        parts = {key: getattr(result, key) for key in ("labels", "levels", "owners", "edges")}
        parts |= {"outline": result.outline(3)}
    elif hasattr(result, "fit"):
        public = (key for key in vars(result) if key[-1] == "_" != key[0] and key != "clustering_")
        parts = {key: getattr(result, key) for key in public}
    elif isinstance(result, dict | list | tuple):
        parts = result if isinstance(result, dict) else dict(enumerate(result))
    else:
        return {name: np.asarray(result)}
    return {k: v for key, part in parts.items() for k, v in arrays(part, f"{name}.{key}").items()}


def answers(model, X, names=QUESTIONS):
    """The attributes of a fitted model, and its answer to every question."""
    asked = {name: ask for name, ask in questions(model).items() if name in names}
    return arrays({"fit": model} | {name: ask(model, X) for name, ask in asked.items()})


def fit_and_answer(route, rows, **parameters):
    estimator, data = ROUTES[route]
    X = data(rows)
    return answers(estimator(**parameters).fit(X), X)


def assert_same(actual, expected):
    actual, expected = arrays(actual), arrays(expected)
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert_array_equal(actual[name], values, name, strict=True)
