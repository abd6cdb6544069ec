"""The estimator keeps scikit-learn's conventions, and its parameters are those of its OPTICS."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.cluster
from numpy.testing import assert_array_equal
from oracle import cdist
from samples import blobs
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from twin import assert_same_fit

import optics_rs
from optics_rs import OPTICS

B, TRUTH = blobs(), np.repeat([0, 1, 2], 40)


FAILS_WITH_FEATURES = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")],
    "weights give the core distances of repeated rows, but xi counts rows and depends on order",
)
FAILS_IF_PRECOMPUTED = {
    "check_clustering": "it passes features where distances are due",
    "check_estimators_nan_inf": "an infinite distance is accepted, and means no edge",
}


@pytest.mark.filterwarnings("ignore:The precomputed matrix has a non-zero diagonal")
@parametrize_with_checks(
    [
        OPTICS(),
        OPTICS(metric="precomputed"),
        optics_rs.DeLiClu(),
        optics_rs.FastOPTICS(min_samples=5),
    ],
    expected_failed_checks=lambda model: (
        FAILS_IF_PRECOMPUTED if model.metric == "precomputed" else FAILS_WITH_FEATURES
    ),
    xfail_strict=True,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "name", ["OPTICS", "compute_optics_graph", "cluster_optics_xi", "cluster_optics_dbscan"]
)
def test_signatures(name):
    def parameters(module):
        listed = inspect.signature(getattr(module, name)).parameters.values()
        ours = {"verbose", "copy_X", "recall"}
        return [(each.name, each.kind, each.default) for each in listed if each.name not in ours]

    assert parameters(optics_rs) == parameters(sklearn.cluster)


VALUES = [
    *[-1, 0, 1, 2, 7, -0.5, 0.0, 0.5, 1.0, 2.0, 2.5, np.inf, np.nan, True, False, None],
    *[np.int32(2), np.float64(0.5), np.True_, "brute", "dbscan", "l1", "XI", {}, [2]],
]


def outcome(estimator, name, value):
    """The labels, or whether the error is a ValueError and whether it is a TypeError."""
    method = {"cluster_method": "dbscan"} if name == "eps" else {"max_eps": 99}
    try:
        return estimator(**{"min_samples": 2, **method, name: value}).fit(B[::20]).labels_.tolist()
    except Exception as error:
        return isinstance(error, ValueError), isinstance(error, TypeError)


@pytest.mark.filterwarnings("ignore:All reachability values")
@pytest.mark.parametrize("name", sorted(set(sklearn.cluster.OPTICS().get_params()) - {"memory"}))
def test_the_same_values_are_accepted_and_refused(name):
    differences = {
        repr(value)
        for value in VALUES
        if outcome(OPTICS, name, value) != outcome(sklearn.cluster.OPTICS, name, value)
    }
    mended = {"p": {"inf"}, "xi": {"1", "1.0", "True"}, "eps": {"inf", "None"}}
    # Both refuse these, but scikit-learn leaves it to joblib, whose error is no TypeError.
    mended["n_jobs"] = {"0", "False"}
    assert differences == mended.get(name, set())


@pytest.mark.parametrize(
    "parameters",
    [{"min_samples": 1}, {"metric": "near"}, {"memory": 3}, {"verbose": "yes"}, {"n_jobs": 0}],
    ids=str,
)
def test_a_bad_parameter_is_named_with_its_value(parameters):
    [(name, value)] = parameters.items()
    with pytest.raises(ValueError, match=f"'{name}' parameter of OPTICS must be .* Got {value!r}"):
        OPTICS(**parameters).fit(B)


def test_the_public_attributes_are_the_same():
    def fitted(model):
        return {name for name in vars(model.fit(B[::10])) if name[0] != "_" and name[-1] == "_"}

    for method in ("xi", "dbscan"):
        ours, theirs = (kind(cluster_method=method) for kind in (OPTICS, sklearn.cluster.OPTICS))
        assert fitted(ours) == fitted(theirs) | {"recall_"}


def test_pipelines():
    weights = np.arange(len(B)) % 3
    labels = make_pipeline(StandardScaler(), OPTICS()).fit_predict(B, optics__sample_weight=weights)
    scaled = StandardScaler().fit_transform(B)
    assert_array_equal(labels, OPTICS().fit(scaled, sample_weight=weights).labels_)
    on_graph = OPTICS(metric="precomputed", cluster_method="dbscan", eps=2)
    assert_array_equal(
        make_pipeline(KNeighborsTransformer(n_neighbors=39), on_graph).fit_predict(B), TRUTH
    )


def test_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(OPTICS().set_fit_request(sample_weight=True))
        for _ in range(2):
            pipeline.fit(B, sample_weight=np.full(len(B), 2))
    assert_same_fit(pipeline[-1], OPTICS().fit(B, sample_weight=2))


@pytest.mark.parametrize(("metric", "X"), [("minkowski", B), ("precomputed", cdist(B, B))])
def test_grid_search(metric, X):
    half = np.arange(0, len(B), 2)
    search = GridSearchCV(
        OPTICS(metric=metric, cluster_method="dbscan"),
        {"eps": [0.1, 2, 20]},
        scoring=lambda model, X, y: adjusted_rand_score(y, model.labels_),
        cv=[(half, half)],
    )
    assert search.fit(X, TRUTH).best_params_ == {"eps": 2}
    assert_array_equal(search.best_estimator_.labels_, TRUTH)


def test_clone_and_pickle():
    model = OPTICS(min_samples=7, metric="seuclidean", metric_params={"V": [1, 2]}).fit(B)
    assert model.metric_params == {"V": [1, 2]}
    assert not hasattr(clone(model), "labels_")
    assert_same_fit(clone(model).fit(B), model)
    assert_same_fit(pickle.loads(pickle.dumps(model)), model)


def test_a_model_stored_in_another_format_is_refused():
    state = OPTICS().fit(B).__getstate__() | {"_format_version": 999}
    with pytest.raises(ValueError, match="format 999"):
        OPTICS().__setstate__(state)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_give_their_column_names(frame):
    model = OPTICS().fit(frame({"x": B[:, 0], "y": B[:, 1], "flag": np.ones(len(B), bool)}))
    assert model.feature_names_in_.tolist() == ["x", "y", "flag"]
    assert_same_fit(model, OPTICS().fit(B))
