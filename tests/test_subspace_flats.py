"""The equations of HiSC, DiSH and HiCO, `predict`, and the plot of the hierarchy."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from flats import planted, random_flats
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from samples import outside_file
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from store_models import FOLDER

from optics_rs import OPTICS, DiSH, HiCO, HiSC, plot

MODELS = [HiSC(), DiSH(), HiCO(), HiSC(n_neighbors=25), DiSH(eps=0.01), HiCO(alpha=0.9)]
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def sloping_plane(blur):
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 1000))
    return pd.DataFrame({"x": x, "y": y, "z": 0.62 * x + 0.01 + rng.normal(0, blur, 1000)})


@pytest.mark.parametrize("blur", [0, 0.002])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_the_summary_names_the_columns(blur, frame):
    table = frame(HiCO().fit(sloping_plane(blur)).summary())
    assert list(table["equations"]) == ["z = 0.62 x + 0.01"]
    assert [list(table[name]) for name in ("label", "dimensionality", "parent")] == [[0], [2], [-1]]
    assert table["size"][0] > 990
    assert table["thickness"][0] == pytest.approx(blur / np.hypot(1, 0.62), rel=0.1, abs=1e-12)


def test_the_text_of_an_equation_holds_far_from_the_origin():
    X = sloping_plane(0.002) * [1, 1, -1000] + [1e6, 0, 0]
    (equation,) = HiCO().fit(X).equations(0)
    right = str(equation).removeprefix("z = ").replace(" x", " * x")
    assert (X.eval(right) - X.z).std() == pytest.approx(2, rel=0.1)
    assert abs((X.eval(right) - X.z).mean()) < 1


def naive_flat(model, label, X):
    """The residuals of rows in the equations of a flat, and their free columns."""
    table = pd.DataFrame(X, columns=[f"x{column}" for column in range(X.shape[1])])
    return pd.DataFrame(
        {
            it.column: table[it.column]
            - table[list(it.slopes)] @ [*it.slopes.values()]
            - it.intercept
            for it in model.equations(label)
        }
    ), table.drop(columns=[it.column for it in model.equations(label)])


@every_model
@pytest.mark.parametrize("layout", ["crossing", "nested"])
def test_equations_and_predictions_equal_their_twins(model, layout):
    scene = random_flats(layout, 1600, 4, 4, 0.003, 0.1, is_turned=isinstance(model, HiCO))
    X, new = scene.X[:800], scene.X[800:]
    model, scores = clone(model).fit(X), [np.full(len(new), -1e300)]
    assert model.clustering_.n_clusters
    for node in model.clustering_.nodes:
        rows, equations = X[model.labels_ == node.label], model.equations(node.label)
        across, along = naive_flat(model, node.label, rows)
        assert along.shape[1] == node.dimensionality == 4 - len(equations)
        assert_allclose(across.mean(), 0, atol=1e-12)
        assert_allclose(across.std(ddof=0), [equation.thickness for equation in equations])
        if isinstance(model, HiCO):
            on_flat = node.centroid + node.directions
            assert_allclose(naive_flat(model, node.label, on_flat)[0], 0, atol=1e-12)

        thickness, length = across.std(ddof=0), along.std(ddof=0)
        reach = np.linalg.norm(across / thickness, axis=1).max()
        reach *= 1 + (node.dimensionality + 2) / len(rows)
        new_across, new_along = naive_flat(model, node.label, new)
        distance = np.linalg.norm(new_across / thickness, axis=1)
        squares = distance**2 + (((new_along - along.mean()) / length) ** 2).sum(axis=1)
        density = np.log(len(rows) / thickness.prod() / length.prod()) - squares / 2
        scores.append(np.where(distance <= reach, density, -np.inf))
    assert_array_equal(model.predict(new), np.argmax(scores, axis=0) - 1)
    if model.method_ == "search":
        assert adjusted_rand_score(scene.labels[800:], model.predict(new)) > 0.9


@every_model
@pytest.mark.parametrize("decimals", [2, 15])
def test_equal_rows_get_one_label_from_fit_and_predict(model, decimals):
    X = planted("crossing", 700, 3, thickness=0.003, noise=0.2)[0].round(decimals)
    X = np.vstack([X, X[::-3]])
    model = clone(model).fit(X)
    assert model.clustering_.n_clusters
    assert_array_equal(model.labels_[700:], model.labels_[:700][::-3])
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X[::-1]), model.labels_[::-1])


def test_a_new_row_must_have_the_value_of_a_constant_column():
    X = np.c_[planted("apart", 600, 3)[0], np.zeros(600)]
    model = DiSH().fit(X)
    assert model.predict([[0.3, 0.5, 0.3, 0], [0.3, 0.5, 0.3, 1e-9]]).tolist() == [2, -1]


def test_a_far_first_row_makes_no_flat_thicker():
    model = DiSH().fit(np.vstack([[1e100] * 3, planted("apart", 600, 3)[0]]))
    assert model.predict([[0.3, 0.5, 0.3], [0.3, 0.52, 0.3]]).tolist() == [2, -1]


def test_without_clusters_everything_is_noise():
    model = HiCO().fit(np.random.default_rng(0).random((100, 3)))
    assert model.predict([[0, 0, 0]]).tolist() == [-1]
    assert pd.DataFrame(model.summary()).shape == (0, 6)
    assert plot.hierarchy(model, ax=Figure().subplots()).get_title("left").startswith("0 clusters")


@pytest.mark.parametrize("label", [-1, 1, 0.0, None])
def test_equations_need_a_label(label):
    with pytest.raises(ValueError, match="label"):
        HiCO().fit(sloping_plane(0)).equations(label)


@pytest.mark.parametrize("name", ["HiSC", "DiSH", "HiCO"])
def test_a_model_of_format_1_asks_for_a_refit(name):
    model, X, _ = pickle.loads((FOLDER / "0.1.0.pickle").read_bytes())[name]
    for ask in [model.summary, lambda: model.predict(X), lambda: model.equations(0)]:
        with pytest.raises(ValueError, match="Refit"):
            ask()
    attributes = set(vars(model))
    assert_array_equal(model.fit(X).predict(X), model.labels_)
    assert attributes == set(vars(model))


def test_the_plot_joins_each_flat_to_those_around_it():
    X = pd.DataFrame(planted("crossing", 900, 3, noise=0.1)[0], columns=["a", r"$\b$", "$c^"])
    model = DiSH().fit(X)
    ax = plot.hierarchy(model, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    assert ax.collections[0].get_offsets().tolist() == [[2, 0], [2, 1], [1, 2]]
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[1, 2], [2, 0]], [[1, 2], [2, 1]]]
    size = np.count_nonzero(model.labels_ == 0)
    assert ax.get_yticklabels()[2].get_text() == rf"0: {size} rows;  $\b$ = 0.5, $c^ = 0.5"

    ax = plot.hierarchy(model, ax=Figure().subplots(), max_clusters=2)
    assert (len(ax.lines), len(ax.get_yticks())) == (0, 2)
    with pytest.raises(TypeError, match="HiSC, DiSH or HiCO"):
        plot.hierarchy(OPTICS().fit(X))


def test_the_example_finds_the_level_field_in_a_laser_scan(tmp_path, capsys):
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/planes.py"))
    table = example["main"](outside_file("data", "lidar_autzen.npz"), tmp_path / "planes.png")
    planes = table[table.dimensionality == 2]
    assert ((planes["size"] > 15_000) & (planes.thickness < 0.2)).any(), capsys.readouterr().out
