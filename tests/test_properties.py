"""Any call with odd data or extreme parameters gives a sound answer or a plain refusal.

``OPTICS_RS_EFFORT=50`` tries fifty times as many.
"""

import inspect
import math
import os
import re
import warnings
from contextlib import contextmanager
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
from family import ESTIMATORS, ROUTES, answers, assert_same, flats, questions
from family import arrays as parts_of
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from matplotlib.figure import Figure
from test_inputs import FORMS

import optics_rs
from optics_rs import HDBSCAN, OPTICS, Clustering, HiCO, _metrics, plot


def examples(count):
    return settings(
        max_examples=math.ceil(count * float(os.environ.get("OPTICS_RS_EFFORT", 1))),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


HUGE, TINY = np.finfo(float).max, 5e-324
EXTREMES = [0, 1, 2, 3, -1, 0.0, -0.0, 0.5, 1.0, 2.5, TINY, 1e-300, 1 - 1e-16, 1e300, HUGE]
EXTREMES += [math.inf, -math.inf, math.nan, 2**31, 2**32 + 2, 2**63, 2**64, 10**400, -(10**400)]
EXTREMES += [np.int8(127), np.uint8(3), np.uint64(2**64 - 1), np.float16(0.5), np.float32(1)]
EXTREMES += [Fraction(1, 2), Fraction(10**400), True, np.True_, None, "2", (), 1j, np.ones(2)]

#: Values that are not extreme, and take another way through the code.
CHOICES = {
    "metric": sorted({*_metrics._PARAMETERS}),
    "metric_params": [{"p": 0.5}, {"p": 1e300}, {"w": [TINY, HUGE]}, {"V": [0, 1]}, {1: 2}],
    "cluster_method": ["dbscan", "hdbscan", "local_maxima"],
    "cluster_selection_method": ["leaf"],
    "strategy": ["exhaustive"],
    "method": ["optics_of", "lof", "glosh"],
    "ranges": [[], [(0, 0)], [(3, 1)], [(0, 2**64)], [(-1, 2)], [(0, 3), (2, 5)], [(0, 2)] * 2],
    "nodes": [[], [0], [0, 0], [-1], [10**400], [0.0], "ab"],
}


#: Other words by which a refusal may name a parameter or an argument.
ALSO_NAMED = {
    "random_state": ["[Ss]eed"],
    "metric_params": ["'p'", r"\bV\b", "scale"],
    "p": ["scale"],
    "min_cluster_size": ["min_samples"],
    "labels": ["owners"],
    **{name: ["there are 2 nodes"] for name in ("split_levels", "stabilities", "centroids")},
    "levels": ["owners"],
    "ordering": ["no rows", "number of samples"],
    "metric": ["haversine", "square"],
    "X": ["number of samples", "array", "float", "Complex", "features"],
    "sample_weight": ["sample weight"],
    "nodes": ["iterable"],
    "ranges": ["a range needs"],
    "estimator": ["sweep needs"],
}


def values_of(name):
    return st.one_of(map(st.sampled_from, filter(None, [CHOICES.get(name), EXTREMES])))


@st.composite
def tables(draw, elements=(0.0, 1.0, -1.0, 0.1, 3.0, TINY, 1e-160, 1e160, HUGE, -HUGE)):
    """Rows full of ties, at any scale, now and then with values that are not finite."""
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    shape = draw(st.sampled_from([30, 30, 30, 8, 2, 1])), draw(st.sampled_from([2, 2, 1, 3, 30]))
    palette = st.lists(st.sampled_from([*elements, math.nan, math.inf]), min_size=1, max_size=3)
    X = rng.normal(size=shape).round(1) * draw(st.sampled_from([1, 1, 1, 0, *elements[5:8]]))
    share = draw(st.sampled_from([0, 0, 0.03, 0.5, 1]))
    X = np.where(rng.random(shape) < share, rng.choice(draw(palette), shape), X)
    return draw(st.sampled_from([np.array, np.array, np.abs, scipy.sparse.csr_array]))(X)


@contextmanager
def refused_only_for(*causes):
    """A refusal is a ValueError or a TypeError that names one of the causes, which are patterns.

    So a call with nothing odd about it must succeed. NumPy's arithmetic must not warn on the way.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", category=RuntimeWarning, module="optics_rs")
        try:
            yield
        except (TypeError, ValueError) as error:
            if not any(re.search(cause, str(error)) for cause in causes):
                raise


def oddities(X, metric="euclidean"):
    """The causes for which these rows may be refused."""
    is_sparse = scipy.sparse.issparse(X)
    X = X.toarray() if is_sparse else X
    sizes = abs(X[np.isfinite(X) & (X != 0)])
    is_extreme = not ((sizes > 1e-100) & (sizes < 1e100)).all()
    found = {
        "NaN": np.isnan(X).any(),
        "infinit": np.isinf(X).any(),
        "scale": is_extreme,
        "sample": np.isfinite(X).all(axis=1).sum() < 15,
        "[Ss]parse": is_sparse,
        "square|diagonal|symmetric|Negative|features|fewer than": metric == "precomputed",
        "latitude": metric == "haversine",
        "constant|singular": metric in ("seuclidean", "mahalanobis", "correlation"),
        "undefined": is_extreme and metric == "braycurtis",
        "fewer than min_samples": metric == "nan_euclidean" and np.isnan(X).any(),
    }
    return [cause for cause, applies in found.items() if applies]


#: What a question may lack in any model: so many rows, so wide a radius, or any cluster.
LACKS = {
    "ranges": ["a range needs"],
    "dbscan": ["max_eps"],
    "n_clusters": ["impossible"],
    "optics_of": ["at least 2"],
    "lof": ["at least 2"],
}


def assert_sound(result, rows):
    labels = result.labels if isinstance(result, Clustering) else result.labels_
    assert labels.shape == (rows,)
    if hasattr(result, "ordering_"):
        assert sorted(result.ordering_) == list(range(rows))
        assert (result.reachability_ >= 0).all()
        assert -1 <= result.predecessor_.min() <= result.predecessor_.max() < rows
    if isinstance(result, Clustering):
        assert labels.max() < result.n_clusters
        assert not np.isnan(result.levels).any()
        assert all(node.size == len(node.members) for node in result.nodes)
        assert result.probabilities is None or (abs(result.probabilities - 0.5) <= 0.5).all()


def ask_all(model, X, causes):
    assert_sound(model, X.shape[0])
    for name, ask in questions(model).items():
        with refused_only_for(*causes, *LACKS.get(name, [])):
            answer = ask(model, X) if name != "directions" else model.local_directions(0)
            if isinstance(answer, Clustering):
                assert_sound(answer, X.shape[0])
            else:
                for key, values in parts_of(answer).items():
                    is_sound = model.labels_ >= -1 if values.shape[:1] == X.shape[:1] else True
                    assert not ((values != values).T & is_sound).any(), name + key


@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_extreme_value_of_each_parameter(name):
    X = flats(24, 2)
    for parameter in sorted(ESTIMATORS[name]().get_params().keys() - {"memory", "verbose"}):
        for value in EXTREMES:
            with refused_only_for(parameter, *ALSO_NAMED.get(parameter, [])):
                assert_sound(ESTIMATORS[name](**{parameter: value}).fit(X), len(X))


@pytest.mark.parametrize("name", ESTIMATORS)
@examples(50)
@given(X=tables(), data=st.data())
def test_odd_rows_with_odd_parameters(name, X, data):
    model = ESTIMATORS[name]()
    names = sorted(model.get_params().keys() - {"memory", "verbose"})
    changed = data.draw(st.sets(st.sampled_from(names), max_size=2))
    for parameter in changed:
        model.set_params(**{parameter: data.draw(values_of(parameter))})
    causes = [word for name in changed for word in [name, *ALSO_NAMED.get(name, [])]]
    causes += oddities(X, str(getattr(model, "metric", "")))
    with refused_only_for(*causes):
        ask_all(model.fit(X), X, causes)


@examples(120)
@given(
    estimator=st.sampled_from([OPTICS, HDBSCAN]),
    X=tables(),
    new=tables(),
    metric=st.sampled_from(CHOICES["metric"]),
    weights=st.none() | arrays(float, 30, elements=st.sampled_from([0, 1, TINY, 1e300, -1])),
)
def test_odd_rows_and_weights_under_every_metric(estimator, X, new, metric, weights):
    causes = oddities(X, metric)
    if estimator is HDBSCAN:
        with refused_only_for(*causes):
            model = HDBSCAN(metric=metric, store_centers="medoid", prediction_data=True)
            ask_all(model.fit(X), X, causes)
        return
    causes += [] if weights is None else ["sample.weight"]
    with refused_only_for(*causes):
        for model in optics_rs.sweep(OPTICS(metric=metric), X, [2, 7], sample_weight=weights):
            ask_all(model, X, causes)
            with refused_only_for(
                *oddities(new, metric), *["features"] * (new.shape[1] != X.shape[1])
            ):
                assert model.predict(new).shape == (new.shape[0],)


ROWS = flats(40)
MODEL = OPTICS().fit(ROWS)
TREE = MODEL.extract_xi()
ORDER = {"reachability": MODEL.reachability_, "ordering": MODEL.ordering_}
SEARCH = {"max_eps": 9, "metric": "minkowski", "p": 2, "metric_params": None, "algorithm": "auto"}

#: Each function and method, with the arguments that it needs.
CALLS = [
    (MODEL.extract_xi, {}),
    (MODEL.extract_dbscan, {"eps": 1}),
    (MODEL.extract_hdbscan, {}),
    (MODEL.extract_local_maxima, {}),
    (MODEL.extract_n_clusters, {"n_clusters": 1}),
    (MODEL.extract_ranges, {"ranges": []}),
    (MODEL.predict, {"X": ROWS}),
    (MODEL.outlier_scores, {}),
    (OPTICS().fit, {"X": ROWS}),
    (HDBSCAN().fit(ROWS).dbscan_clustering, {"cut_distance": 1}),
    (TREE.labels_for, {"nodes": []}),
    (TREE.labels_at_depth, {"depth": 0}),
    (TREE.outline, {}),
    (Clustering, {"labels": [0, 1], "levels": [1, 2]}),
    (optics_rs.sweep, {"estimator": OPTICS(), "X": ROWS, "min_samples": [2]}),
    (optics_rs.cluster_optics_dbscan, ORDER | {"core_distances": MODEL.core_distances_, "eps": 1}),
    (optics_rs.cluster_optics_xi, ORDER | {"predecessor": MODEL.predecessor_, "min_samples": 2}),
    (
        optics_rs.compute_optics_graph,
        SEARCH | {"X": ROWS, "min_samples": 2, "leaf_size": 1, "n_jobs": None},
    ),
]


@pytest.mark.parametrize(("call", "needed"), CALLS, ids=[call.__name__ for call, _ in CALLS])
def test_each_extreme_value_of_each_argument(call, needed):
    call(**needed)
    for name in inspect.signature(call).parameters:
        for value in [*CHOICES.get(name, []), *EXTREMES, *([value] * 2 for value in EXTREMES)]:
            with refused_only_for(name, *ALSO_NAMED.get(name, [])):
                str(call(**needed | {name: value}))


@examples(100)
@given(data=st.data(), rows=st.integers(0, 12))
def test_any_arrays_as_a_plot(data, rows):
    """They reach the free functions as arguments, and the methods as changed attributes."""
    levels = arrays(float, rows, elements=st.sampled_from([0, -0.0, TINY, 1, 2, HUGE, math.inf]))
    links = arrays(np.intp, rows, elements=st.integers(-1, max(rows - 1, -1)))
    model = OPTICS(min_samples=2).fit(flats(max(rows, 2)))
    model.ordering_ = np.array(data.draw(st.permutations(range(rows))), np.intp)
    model.reachability_, model.core_distances_ = data.draw(levels), data.draw(levels)
    model.predecessor_ = data.draw(links)
    if data.draw(st.booleans()):
        # Arbitrary links nearly always form a cycle, which is refused. These lead backwards.
        earlier = model.predecessor_ % np.arange(1, rows + 1) - 1
        model.predecessor_[model.ordering_] = np.append(model.ordering_, -1)[earlier]
    order = {"reachability": model.reachability_, "ordering": model.ordering_}
    xi, eps = data.draw(st.sampled_from([0, 0.05, 1])), data.draw(st.sampled_from([0, 1, math.inf]))
    calls = [
        lambda: optics_rs.cluster_optics_xi(
            **order, predecessor=model.predecessor_, min_samples=2, xi=xi
        ),
        lambda: optics_rs.cluster_optics_dbscan(
            **order, core_distances=model.core_distances_, eps=eps
        ),
        *(lambda ask=ask: str(ask(model, flats(3))) for ask in questions(model).values()),
    ]
    for call in calls:
        with refused_only_for(
            "predecessor",
            "impossible",
            "a range needs",
            "must come after",
            *["no rows|values|number of samples|core distances"] * (rows < 2),
        ):
            call()


def test_a_row_of_hico_must_be_one_of_its_rows():
    model = HiCO().fit(ROWS)
    assert_same(model.local_directions(-1), model.local_directions(len(ROWS) - 1))
    for row in [len(ROWS), 0.5, 10**400, None, "2"]:
        with pytest.raises((IndexError, TypeError)):
            model.local_directions(row)


@examples(6)
@given(X=tables())
def test_odd_rows_can_be_drawn(X):
    with refused_only_for(*oddities(X)):
        model = OPTICS(min_samples=2).fit(X)
        for draw in plot.reachability, plot.dendrogram, plot.k_distance:
            draw(model, ax=Figure().subplots())
        plot.spanning_tree(model, X, ax=Figure().subplots())


LAYOUTS = ["fortran", "strided", "reversed", "read-only", "unaligned", ">f8", "nullable pandas"]


@pytest.mark.parametrize("route", sorted(ROUTES.keys() - {"sparse", "bits"}))
def test_any_layout_gives_the_same_answers_and_is_never_written_to(route):
    estimator, data = ROUTES[route]
    X = (data(60) * 16).round()
    expected = answers(estimator().fit(X.copy()), X.copy())
    for layout in ["list", *LAYOUTS]:
        given = FORMS[layout](X.copy())
        assert_same(answers(estimator().fit(given), given), expected)
        assert_same(np.array(given, float), X)


@pytest.mark.parametrize("route", ROUTES)
def test_a_model_shares_no_memory_with_its_rows_or_its_answers(route):
    estimator, data = ROUTES[route]
    X = data(60)
    model, expected = estimator().fit(X), answers(estimator().fit(data(60)), data(60))
    (X.data if route == "sparse" else X)[:] = 0
    for name, values in answers(model, data(60)).items():
        if values.ndim and not name.startswith((".fit", ".clustering")):
            values[:] = 0
    assert_same(answers(model, data(60)), expected)
