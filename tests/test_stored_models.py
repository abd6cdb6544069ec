"""A pickle is arrays and builtins, stays readable, and is harmless when damaged."""

import contextlib
import copy
import io
import pickle
import re
import warnings

import joblib
import numpy as np
import pytest
from family import ROUTES, answers, arrays, assert_same, questions
from numpy.testing import assert_allclose, assert_array_equal
from store_models import FOLDER, cases

CASES = cases()
every_case = pytest.mark.parametrize("name", CASES)


def observe(stored, X, *names):
    return arrays(stored) if X is None else answers(stored, X, *names)


def restore(model, state):
    restored = object.__new__(type(model))
    restored.__setstate__(state)
    return restored


@pytest.mark.parametrize("release", sorted(FOLDER.iterdir()), ids=lambda path: path.stem)
def test_the_models_of_every_release_answer_as_they_did(release):
    for name, (stored, X, expected) in pickle.loads(release.read_bytes()).items():
        found = observe(stored, X, {key.split(".")[1] for key in expected})
        if (release.stem, name) == ("0.1.0", "FastOPTICS"):
            # Its predict took some of its own noise into clusters, which the changelog ends.
            expected[".predict"] = expected[".fit.labels_"]
        for key, values in expected.items():
            # This answer was stored before the clusters of AutoOPTICS were merged for it.
            if name.startswith("AutoOPTICS") and key.startswith(".n_clusters."):
                continue
            if key.endswith(".outline"):
                singular = re.sub(r"(?<![\d,])(1 (?:cluster|node|row))s", r"\1", str(values))
                assert str(found[key]) == singular, name + key
            elif values.dtype.kind == "f":
                assert_allclose(found[key], values, rtol=1e-12, err_msg=name + key)
            else:
                assert_array_equal(found[key], values, name + key)


@every_case
def test_the_state_changes_only_with_its_format_version(name):
    state = CASES[name][0].__getstate__()
    releases = [pickle.loads(path.read_bytes()) for path in FOLDER.iterdir()]
    assert any(release[name][0].__getstate__().keys() == state.keys() for release in releases)


@every_case
def test_a_pickle_names_no_class_but_its_own_and_numpys_arrays(name):
    stored, X, expected = CASES[name]
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(name)
            return super().find_class(module, name)

    restored = Recorder(io.BytesIO(pickle.dumps(stored, protocol=4))).load()
    assert named == {type(stored).__name__, "ndarray", "dtype", "_reconstruct"}
    assert_same(observe(restored, X), expected)


@every_case
def test_copies_and_read_only_memory_maps_answer_alike(name, tmp_path):
    stored, X, expected = CASES[name]
    joblib.dump(stored, tmp_path / "model")
    for twin in joblib.load(tmp_path / "model", mmap_mode="r"), copy.deepcopy(stored):
        assert_same(observe(twin, X), expected)


@pytest.mark.parametrize("route", ROUTES)
def test_an_unfitted_estimator_is_stored_too(route):
    estimator = ROUTES[route][0]()
    assert vars(pickle.loads(pickle.dumps(estimator))) == vars(estimator)


@every_case
@pytest.mark.parametrize("version", [None, 0, 3, "1", np.ones(2)], ids=str)
def test_another_format_is_refused(name, version):
    stored = CASES[name][0]
    with pytest.raises(ValueError, match="stored in format"):
        restore(stored, stored.__getstate__() | {"_format_version": version})


def damaged(value):
    """Variants of a state, or of a part of one, that each have one fault."""
    if isinstance(value, dict):
        for key in value:
            yield from (value | {key: part} for part in damaged(value[key]))
    elif isinstance(value, list | tuple):
        for i in range(len(value)):
            yield from ((*value[:i], part, *value[i + 1 :]) for part in damaged(value[i]))
    elif isinstance(value, np.ndarray):
        yield from (value[1:], value[:0], value[::-1], value[None], np.zeros_like(value))
        if value.dtype.kind in "if":
            yield from (-value - 2, value + 1000, value * np.nan)
    else:
        yield from (0, -1, 10**6, np.nan)
    yield None


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"DeLiClu", "FastOPTICS", "DiSH"}))
def test_a_damaged_state_never_panics(name):
    """A panic is no `Exception`, and a crash would end the run."""
    stored, X, _ = CASES[name]
    state, refused = stored.__getstate__(), 0
    parameters = {} if X is None else stored.get_params()
    fitted = {key: value for key, value in state.items() if key not in parameters}
    for faulty in damaged(fitted):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                model = restore(stored, faulty and parameters | faulty)
            except Exception:
                refused += 1
                continue
            for ask in [observe] if X is None else questions(model).values():
                with contextlib.suppress(Exception):
                    ask(model, X)
    assert refused


def test_sparse_rows_and_trees_are_checked_on_loading():
    model, tree = copy.deepcopy((CASES["sparse"][0], CASES["condensed tree"][0]))
    model._rows_.indices[0] = tree.owners[0] = 10**6
    for stored, cause in (model, "indices|index"), (tree, "owners"):
        with pytest.raises(ValueError, match=cause):
            pickle.loads(pickle.dumps(stored))
