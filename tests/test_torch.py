"""A fit with a PyTorch device is the local one. It runs on a GPU if there is one."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from samples import HARD_CASES, embeddings, hard_embeddings
from twin import assert_same_fit

from optics_rs import HDBSCAN, OPTICS, AutoOPTICS, DeLiClu, _torch, run_on

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
HARD = hard_embeddings(3000, 136)


@pytest.fixture
def answers(monkeypatch):
    """What the device has said to each job."""
    said, compare = [], _torch.Device.compare

    def recorded(*arguments):
        said.append(compare(*arguments))
        return said[-1]

    monkeypatch.setattr(_torch.Device, "compare", recorded)
    return said


def assert_same_on_device(model, X, **weights):
    with run_on(DEVICE):
        there = type(model)(**model.get_params()).fit(X, **weights)
    assert_same_fit(there, model.fit(X, **weights))


@pytest.mark.parametrize(("name", "metric"), HARD_CASES)
def test_the_result_is_the_local_one(name, metric, answers):
    assert_same_on_device(OPTICS(metric=metric), HARD[name])
    assert answers


@pytest.mark.parametrize(
    "model", [DeLiClu(min_samples=40), HDBSCAN(), AutoOPTICS(), OPTICS(max_eps=1.6)], ids=repr
)
def test_every_estimator_takes_its_hits_from_the_device(model, answers):
    weights = np.random.default_rng(0).choice([0, 0.5, 1, 3], 3000)
    assert_same_on_device(model, HARD["plain"], sample_weight=weights)
    assert sum(len(hits.rows) for found in filter(None, answers) for hits in found) > 0


def test_blocks_with_too_many_hits_are_compared_here(answers):
    assert_same_on_device(OPTICS(), HARD["far groups"])
    assert None in answers


def test_no_precision_flag_matters():
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    torch.set_default_dtype(torch.bfloat16)
    try:
        with torch.autocast(DEVICE, torch.bfloat16):
            assert_same_on_device(OPTICS(n_jobs=1), HARD["plain"])
    finally:
        torch.set_float32_matmul_precision(before)
        torch.set_default_dtype(torch.float32)


def test_rows_beyond_the_memory_of_the_device_come_in_slabs(monkeypatch, answers):
    monkeypatch.setattr(_torch, "free_bytes", lambda _: 300_000)
    assert_same_on_device(OPTICS(), HARD["plain"])
    assert any(answers)


def test_an_error_on_the_device_ends_the_fit(monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError("full")

    monkeypatch.setattr(_torch.Device, "compare", fail)
    with run_on(torch.device(DEVICE)), pytest.raises(torch.OutOfMemoryError, match="full"):
        OPTICS().fit(HARD["plain"])


def test_progress_is_shown(capsys):
    with run_on(DEVICE):
        OPTICS(verbose=True).fit(HARD["plain"])
    assert "neighbours" in capsys.readouterr().err


def test_narrow_rows_and_later_fits_stay_here(answers):
    assert_same_on_device(OPTICS(), embeddings(3000, 3)[0])
    OPTICS().fit(HARD["plain"])
    assert not answers


@pytest.mark.parametrize(
    ("where", "error"), [("gpu", ValueError), ("cuda:99", ValueError), (3, TypeError)]
)
def test_an_unusable_place_is_refused(where, error):
    with pytest.raises(error, match=repr(where)), run_on(where):
        pass


@pytest.mark.parametrize(
    ("module", "where", "extra"), [("torch", "cuda", "torch"), ("distributed", 3, "dask")]
)
def test_a_missing_package_names_its_extra(module, where, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"optics_rs\[{extra}\]"), run_on(where):
        pass


def test_a_plain_fit_imports_neither_package():
    code = (
        "import sys, numpy, optics_rs; optics_rs.OPTICS().fit(numpy.eye(40));"
        "assert not {'torch', 'dask', 'distributed'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
