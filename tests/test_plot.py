"""The plots, judged by their pixels where that is what matters."""

import gc
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn
from matplotlib.backend_bases import MouseButton, MouseEvent
from matplotlib.colors import to_rgba
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, generate, word_counts
from scipy.cluster.hierarchy import cophenet
from scipy.spatial.distance import squareform
from sklearn.cluster import KMeans
from sklearn.exceptions import NotFittedError

import optics_rs
from optics_rs import OPTICS, Clustering, plot
from optics_rs.plot._canvas import PALETTE
from optics_rs.plot._profiles import _UNDEFINED

B = blobs()
MODEL = OPTICS(cluster_method="dbscan", eps=2).fit(B)
NOISE, *CLUSTERS = PALETTE
PLOTS = {
    "reachability": lambda model, X: plot.reachability(model),
    "scatter": plot.scatter,
    "spanning_tree": plot.spanning_tree,
    "dendrogram": lambda model, X: plot.dendrogram(model),
    "k_distance": lambda model, X: plot.k_distance(model),
    "explore": plot.explore,
}


def render(ax):
    """A function that says whether a colour is within a pixel of a point in data coordinates."""
    ax.figure.canvas.draw()
    image = np.asarray(ax.figure.canvas.buffer_rgba())[::-1] / 255

    def shows(colour, x, y):
        column, row = ax.transData.transform((x, y)).astype(int)
        near = image[row - 1 : row + 2, column - 1 : column + 2]
        return (np.abs(near - to_rgba(colour)).max(axis=2) < 0.02).any()

    return shows


def with_plot(heights):
    """A model that has this reachability plot, and only noise."""
    model = OPTICS()
    model.ordering_, model.reachability_ = np.arange(len(heights)), heights
    model.labels_ = np.full(len(heights), -1)
    return model


@pytest.mark.parametrize("scale", ["linear", "log"])
def test_bars_have_the_height_and_the_colour_of_their_rows(scale):
    ax = plot.reachability(MODEL)
    ax.set(ylim=(0.05 if scale == "log" else -1, 9), yscale=scale)
    shows, heights = render(ax), MODEL.reachability_[MODEL.ordering_]
    for position, height in enumerate(heights[1:], start=1):
        colour = CLUSTERS[MODEL.labels_[MODEL.ordering_[position]]]
        margin = 0.1 if scale == "linear" else 0.1 * height
        assert shows(colour, position, height - margin)
        assert not shows(colour, position, height + margin)


def test_undefined_values_are_marked():
    ax = plot.reachability(OPTICS(max_eps=2).fit(B))
    shows = render(ax)
    assert ax.lines[0].get_xdata().tolist() == [0, 40, 80]
    marked = [x for x in range(120) if shows(_UNDEFINED, x, 0.97 * ax.get_ylim()[1])]
    assert marked == [0, 40, 80]


@pytest.mark.parametrize("limits", [None, (123_456, 654_321), (5e5 + 900, 5e5 - 900), (-9, 90)])
@pytest.mark.parametrize("width", [3, 9.37])
def test_no_peak_of_a_million_is_lost_at_any_zoom(limits, width):
    rng, peaks = np.random.default_rng(0), np.r_[0, 7, 500_000, 999_999, 1:999_999:31_337]
    heights = rng.random(1_000_000)
    heights[peaks] = rng.uniform(3, 9, len(peaks))
    ax = plot.reachability(with_plot(heights))
    ax.figure.set_figwidth(width)
    left, right = sorted(ax.set_xlim(limits))
    shows = render(ax)
    in_view = peaks[(left < peaks) & (peaks < right)]
    assert len(in_view) > 0
    assert all(shows(NOISE, peak, heights[peak] - 0.1) for peak in in_view)
    assert sum(len(path) for path in ax.collections[0].get_paths()) < 10 * ax.bbox.width


def test_clusters_show_through_noise_in_the_same_bar():
    labels = np.arange(100_000) % 2 - 1
    ax = plot.reachability(with_plot(1.0 - labels), Clustering(labels, [1]))
    shows = render(ax)
    assert shows(CLUSTERS[0], 50_000, 0.9)
    assert shows(NOISE, 50_000, 1.9)


def hierarchy_lines(ax):
    ax.figure.canvas.draw()
    segments = ax.child_axes[0].collections[0].get_segments()
    return sorted((round(a + 0.5), round(b - 0.5), round(size)) for (a, size), (b, _) in segments)


def test_the_hierarchy_is_drawn_under_the_plot():
    model = OPTICS().fit(B)
    expected = sorted((a, b, b - a + 1) for a, b in model.cluster_hierarchy_.tolist())
    own, extracted = plot.reachability(model), plot.reachability(model, model.extract_xi())
    assert hierarchy_lines(own) == hierarchy_lines(extracted) == expected
    assert_array_equal(own.figure.canvas.buffer_rgba(), extracted.figure.canvas.buffer_rgba())


@pytest.mark.parametrize("method", ["hdbscan", "local_maxima"])
def test_a_models_own_hierarchy_is_that_of_its_method(method):
    model = OPTICS(cluster_method=method, min_cluster_size=20).fit(B)
    extracted = plot.reachability(model, getattr(model, f"extract_{method}")(20))
    assert hierarchy_lines(plot.reachability(model)) == hierarchy_lines(extracted)
    assert (0, 119, 120) in hierarchy_lines(extracted)


def test_nodes_that_are_no_stretches_reach_from_their_first_row_to_their_last():
    tree = Clustering([0, -1, 1, 0, 1, -1], [1, 1, 2], edges=[(0, 2), (1, 2)])
    lines = hierarchy_lines(plot.reachability(with_plot(np.ones(6)), tree))
    assert lines == [(0, 3, 2), (0, 4, 4), (2, 4, 2)]


@pytest.mark.parametrize("name", ["HiSC", "DiSH", "HiCO"])
def test_subspace_models_show_their_levels(name):
    X = np.random.default_rng(0).random((150, 3))
    X[:50, 1:], X[50:100, 0] = 0.2, 0.8
    model = getattr(optics_rs, name)().fit(X)
    ax = plot.reachability(model)
    shows, rows = render(ax), model.ordering_
    assert ax.get_ylabel() == "level"
    for position in range(1, 150):
        level, colour = model.level_[rows[position]], PALETTE[model.labels_[rows[position]] + 1]
        assert shows(colour, position, level - 0.1)
        assert not shows(colour, position, level + 0.1)


def test_the_spanning_tree_joins_each_point_to_its_predecessor():
    model = OPTICS(max_eps=2, cluster_method="dbscan").fit(B)
    ax = plot.spanning_tree(model, B)
    shows, rows = render(ax), np.flatnonzero(model.predecessor_ >= 0)
    expected = np.stack([B[rows], B[model.predecessor_[rows]]], axis=1)
    assert_array_equal(ax.collections[0].get_segments(), expected)
    assert all(shows(CLUSTERS[label], *at) for label, at in zip(model.labels_, B, strict=True))


def test_no_edge_runs_the_long_way_round_the_earth():
    degrees = np.array([[0, 178], [1, 179], [2, -179], [3, -178]])
    model = OPTICS(min_samples=2, metric="haversine").fit(np.radians(degrees))
    ax = plot.spanning_tree(model, degrees)
    ax.figure.canvas.draw()
    longitudes = np.array(ax.collections[0].get_segments())[..., 0]
    assert longitudes.tolist() == [[179, 178], [-178, -179]]


def test_zooming_into_a_large_tree_brings_out_its_short_edges():
    X = generate("continuous", 30_000, 2)
    model = OPTICS().fit(X)
    ax, row = plot.spanning_tree(model, X), model.reachability_.argmin()
    edge = X[[row, model.predecessor_[row]]]

    def is_drawn():
        ax.figure.canvas.draw()
        return (np.array(ax.collections[0].get_segments()) == edge).all(axis=(1, 2)).any()

    assert not is_drawn()
    ax.set_aspect("auto")
    ax.set(xlim=X[row, 0] + [-0.1, 0.1], ylim=X[row, 1] + [-0.1, 0.1])
    assert is_drawn()


@pytest.mark.parametrize(
    ("X", "metric", "names"),
    [
        (B[:, :1], "euclidean", ("column 0", "position in the ordering")),
        (pd.DataFrame(B / 20, columns=["lat", "lon"]), "haversine", ("lon", "lat")),
        (pl.DataFrame(B, schema=["$a^$", r"$\b$"]), "euclidean", ("$a^$", r"$\b$")),
        *[
            (
                form(word_counts(50, 30)),
                "cosine",
                ("principal component 1", "principal component 2"),
            )
            for form in (np.array, scipy.sparse.csr_array)
        ],
    ],
)
def test_any_rows_get_two_named_coordinates_and_names_stay_text(X, metric, names):
    ax = plot.spanning_tree(OPTICS(metric=metric).fit(X), X)
    ax.figure.canvas.draw()
    assert (ax.get_xlabel(), ax.get_ylabel()) == names


def test_a_small_dendrogram_is_the_whole_linkage():
    model = OPTICS(min_samples=3).fit(generate("continuous", 25, 2))
    ax = plot.dendrogram(model)
    rows = [int(label.get_text()) for label in ax.get_xticklabels()]
    assert sorted(rows) == list(range(25))
    tops = [branch[1, 1] for branch in ax.collections[0].get_segments()]
    assert_allclose(sorted(tops)[::2], model.to_linkage()[:, 2])
    # No branches cross if neighbouring leaves join at all the heights of the linkage.
    joins = squareform(cophenet(model.to_linkage()))[rows[:-1], rows[1:]]
    assert_allclose(sorted(joins), model.to_linkage()[:, 2])


@pytest.mark.parametrize("max_eps", [np.inf, 3])
def test_a_large_dendrogram_shows_the_clusters_and_not_the_outliers(max_eps):
    outliers = np.column_stack([np.zeros(20), 100 * np.arange(1, 21)])
    model = OPTICS(cluster_method="dbscan", eps=2, max_eps=max_eps).fit(np.vstack([B, outliers]))
    ax = plot.dendrogram(model, max_leaves=3)
    assert all(40 <= int(label.get_text()) <= 60 for label in ax.get_xticklabels())
    colours = {tuple(colour) for colour in ax.collections[0].get_colors()}
    assert colours >= {tuple(colour) for colour in CLUSTERS[:3]}


def test_k_distance_counts_the_rows_that_are_not_core():
    model = OPTICS(max_eps=0.3).fit(B)
    x, y = plot.k_distance(model).lines[0].get_data()
    assert_array_equal(y, np.sort(model.core_distances_[model.core_distances_ <= 0.3])[::-1])
    assert x[0] == np.isinf(model.core_distances_).sum() > 0


@pytest.mark.filterwarnings("ignore:All reachability values")
@pytest.mark.parametrize("name", PLOTS)
@pytest.mark.parametrize(
    ("X", "max_eps"),
    [(B, 0), (np.ones((9, 3)), np.inf), (np.eye(2, 3), np.inf), (B * 1e-30, np.inf)],
    ids=["nothing reached", "one point", "two rows", "tiny"],
)
def test_degenerate_fits_can_be_drawn(name, X, max_eps):
    PLOTS[name](OPTICS(min_samples=2, max_eps=max_eps).fit(X), X).figure.canvas.draw()


def test_plots_draw_on_given_axes_and_survive_pickling_and_vector_formats(tmp_path):
    figure, (a, b, c, d) = plt.subplots(4)
    assert plot.reachability(MODEL, ax=a) is a
    assert plot.spanning_tree(MODEL, B, ax=b) is b
    assert plot.dendrogram(MODEL, ax=c) is c
    assert plot.k_distance(MODEL, ax=d) is d
    assert plt.get_fignums() == [figure.number]
    pickle.loads(pickle.dumps(figure)).savefig(tmp_path / "plots.svg", bbox_inches="tight")
    assert "#ff7f0e" in (tmp_path / "plots.svg").read_text()


@pytest.mark.parametrize("name", PLOTS)
def test_the_model_must_be_fitted_and_of_the_family(name):
    with pytest.raises(NotFittedError):
        PLOTS[name](OPTICS(), B)
    with pytest.raises(TypeError, match=f"{name} needs .* KMeans"):
        PLOTS[name](KMeans(2).fit(B), B)
    assert not plt.get_fignums()


def test_arguments_must_belong_to_the_model():
    with pytest.raises(ValueError, match="X has 9 rows, but the model has 120"):
        plot.spanning_tree(MODEL, B[:9])
    with pytest.raises(ValueError, match="clustering has 9 rows"):
        plot.reachability(MODEL, OPTICS().fit(B[:9]).extract_xi())
    with pytest.raises(TypeError, match="must be a Clustering"):
        plot.reachability(MODEL, MODEL.labels_)
    assert not plt.get_fignums()


def test_matplotlib_is_optional():
    script = "import sys; sys.modules['matplotlib'] = None; import optics_rs; optics_rs.plot"
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert error.endswith("pip install 'optics_rs[plot]'\n")


def drag(ax, *path, button=MouseButton.LEFT):
    """Press at the first point, move through the others, and release."""
    names = [
        "button_press_event",
        *["motion_notify_event"] * (len(path) - 1),
        "button_release_event",
    ]
    for name, point in zip(names, [*path, path[-1]], strict=True):
        event = MouseEvent(name, ax.figure.canvas, *ax.transData.transform(point), button)
        ax.figure.canvas.callbacks.process(name, event)


def test_dragging_the_threshold_recolours_the_points():
    explorer = plot.explore(MODEL, B)
    points = explorer.figure.axes[0]
    assert render(points)(CLUSTERS[2], *B[-1])
    drag(explorer.ax, (20, 2), (40, 1), (60, 0.3))
    assert explorer.eps == pytest.approx(0.3, abs=0.03)
    assert explorer.ranges == []
    labels = explorer.clustering.labels
    assert_array_equal(labels, MODEL.extract_dbscan(explorer.eps).labels)
    assert render(points)(NOISE, *B[MODEL.core_distances_.argmax()])
    assert_array_equal(MODEL.labels_, np.repeat([0, 1, 2], 40))


def test_the_threshold_stays_between_zero_and_max_eps():
    explorer = plot.explore(OPTICS(cluster_method="dbscan", eps=0.4, max_eps=0.4).fit(B))
    drag(explorer.ax, (20, 0.4), (20, 0.2), (20, 0.7))
    assert explorer.eps == 0.4
    drag(explorer.ax, (20, 0.4), (20, -0.2))
    assert explorer.eps == 0


def test_ranges_are_picked_replaced_and_dropped():
    explorer = plot.explore(MODEL, B)
    ax = explorer.ax
    drag(ax, (79, 5), (60, 5), (40, 5))
    drag(ax, (-1, 5), (20, 5))
    assert explorer.ranges == [(0, 20), (40, 79)]
    drag(ax, (70, 5), (200, 5))
    assert explorer.ranges == [(0, 20), (70, 119)]
    assert_array_equal(explorer.clustering.labels, MODEL.extract_ranges(explorer.ranges).labels)
    assert render(explorer.figure.axes[0])(CLUSTERS[1], *B[-1])
    drag(ax, (30, 5))
    drag(ax, (10, 5), button=MouseButton.RIGHT)
    assert explorer.ranges == [(70, 119)]
    drag(ax, (20, 2), (20, 3))
    assert (explorer.ranges, explorer.clustering.n_clusters) == ([], 3)


def test_the_toolbars_tools_keep_the_mouse():
    explorer = plot.explore(MODEL)
    drag(explorer.ax, (10, 5), (30, 5))
    explorer.figure.canvas.widgetlock(object())
    drag(explorer.ax, (20, 2), (50, 4))
    drag(explorer.ax, (20, 5), button=MouseButton.RIGHT)
    assert (explorer.eps, explorer.ranges) == (2, [(10, 30)])


def test_the_figure_works_without_a_reference_to_the_explorer():
    ax = plot.explore(MODEL).ax
    gc.collect()
    drag(ax, (10, 5), (69, 5))
    assert ax.get_title() == "picked: 1 cluster, 50% noise"


def test_the_demo(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["demo.py", str(tmp_path / "figure.png")])
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "demo.py"), run_name="__main__")
    assert "273,280 pixels" in capsys.readouterr().out
    image = plt.imread(tmp_path / "figure.png")
    assert all(np.isclose(image, colour, atol=0.01).all(axis=2).any() for colour in CLUSTERS[:5])


@pytest.mark.parametrize("draw", [plot.reachability, plot.k_distance, plot.dendrogram])
@pytest.mark.parametrize("kind", ["continuous", "duplicates"])
def test_heights_can_be_put_on_a_logarithmic_axis(draw, kind):
    model = OPTICS().fit(generate(kind, 200, 2))
    ax = draw(model)
    ax.set_yscale("log")
    ax.figure.draw_without_rendering()
    assert 0 < ax.get_ylim()[0] < np.median(model.core_distances_[model.core_distances_ > 0])


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_scikit_learns_output_setting_changes_no_plot(output):
    X = generate("continuous", 100, 3)
    expected = plot.spanning_tree(OPTICS().fit(X), X).dataLim.bounds
    with sklearn.config_context(transform_output=output):
        assert plot.spanning_tree(OPTICS().fit(X), X).dataLim.bounds == expected


@pytest.mark.parametrize("name", PLOTS)
@pytest.mark.parametrize("columns", [2, 5])
@pytest.mark.parametrize("kind", ["DeLiClu", "FastOPTICS", "HDBSCAN", "AutoOPTICS"])
def test_every_plot_takes_every_model(name, columns, kind):
    X = generate("continuous", 100, columns)
    if kind == "HDBSCAN":
        X[3, 0], X[5, 1] = np.nan, np.inf
    PLOTS[name](getattr(optics_rs, kind)().fit(X), X).figure.canvas.draw()


@pytest.mark.parametrize("columns", [2, 20])
def test_a_scatter_plot_shows_the_given_clustering_with_its_labels(columns):
    X = np.pad(B, [(0, 0), (0, columns - 2)])
    model = OPTICS().fit(X)
    ax = plot.scatter(model, X, model.extract_dbscan(2).keep([2, 0]))
    ax.figure.canvas.draw()
    assert ax.get_title() == "2 clusters, 33% noise"
    drawn = [np.median(line.get_xdata()) for line in ax.lines[:3]]
    assert_allclose(np.abs(drawn - drawn[2]), [10, 20, 0], atol=0.5)
    assert [text.get_text() for text in ax.texts] == ["0", "1"]
    assert_allclose([text.get_position()[0] for text in ax.texts], drawn[1:], atol=0.5)


def test_the_labels_of_500_clusters_do_not_touch_and_zooming_brings_out_others():
    X = np.random.default_rng(0).normal(np.mgrid[:25, :20].reshape(2, -1).T.repeat(9, 0), 0.03)
    ax = plot.scatter(OPTICS(cluster_method="dbscan", eps=0.4).fit(X), X)

    def labels():
        ax.figure.canvas.draw()
        boxes = [text.get_window_extent() for text in ax.texts if text.get_visible()]
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
        return {text.get_text() for text in ax.texts if text.get_visible()}

    whole = labels()
    ax.set(aspect="auto", xlim=(22.5, 25), ylim=(17.5, 20))
    assert len(whole) == 30
    assert len(labels() - whole) == 4


def test_equal_nodes_do_not_hide_each_other():
    labels = np.repeat([0, 13, 1], 40)
    tree = Clustering(labels, np.ones(15), edges=[(1, 14)], node_labels=[*range(14), -1])
    ax = plot.reachability(with_plot(np.ones(120)), tree)
    ax.figure.canvas.draw()
    lower = ax.child_axes[0]
    left, middle, right, parent = sorted(
        lower.transData.transform(line).tolist() for line in lower.collections[0].get_segments()
    )
    assert middle[0][0] - left[1][0] > 1
    assert abs(right[0][1] - parent[0][1]) > 5


def test_the_dendrogram_has_the_colours_of_the_given_clustering():
    ax = plot.dendrogram(MODEL, MODEL.clustering_.keep([1]), max_leaves=3)
    colours = {tuple(colour) for colour in ax.collections[0].get_colors()}
    assert colours & {tuple(colour) for colour in PALETTE} == {tuple(NOISE), tuple(CLUSTERS[0])}
    with pytest.raises(ValueError, match="another fit"):
        plot.dendrogram(MODEL, OPTICS().fit(B[::-1]).clustering_)


def test_a_map_of_an_array_names_its_axes():
    X = np.random.default_rng(0).random((30, 2))
    ax = plot.scatter(OPTICS(metric="haversine").fit(X), X)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("longitude", "latitude")


def test_a_clustering_in_the_wrong_place_is_named():
    model = OPTICS().fit(B)
    with pytest.raises(TypeError, match="takes the fitted model first"):
        plot.reachability(model.clustering_)
    with pytest.raises(TypeError, match="X must be the rows to draw"):
        plot.scatter(model, model.clustering_)
