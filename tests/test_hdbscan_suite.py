"""scikit-learn's own HDBSCAN tests, taken from the installed package and run on our class."""

import pytest
from sklearn.cluster.tests import test_hdbscan as suite

from optics_rs import HDBSCAN

# Some tests pass numbers as truth values, or matrices with a non-zero diagonal.
pytestmark = pytest.mark.filterwarnings(
    "ignore:Data will be converted to boolean",
    "ignore:The precomputed matrix has a non-zero diagonal",
)

OF_PRIVATE_HELPERS = {"test_labelling_distinct", "test_labelling_thresholding"}
# They expect errors for graphs that are clustered here.
LEFT_OUT = OF_PRIVATE_HELPERS | {
    f"test_hdbscan_sparse_distances_{kind}" for kind in ("too_few_nonzero", "disconnected_graph")
}

globals().update(
    (name, test)
    for name, test in vars(suite).items()
    if name.startswith("test_") and name not in LEFT_OUT
)


@pytest.fixture(autouse=True)
def our_class(monkeypatch, request):
    if request.node.name == "test_hdbscan_algorithms[haversine-ball_tree]":
        reason = "its data has latitudes beyond the poles, which are refused"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=ValueError, strict=True))
    if (
        request.node.originalname == "test_hdbscan_precomputed_copy"
        and "False" in request.node.name
    ):
        reason = "it expects the input to be overwritten, which never happens here"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
    monkeypatch.setattr(suite, "HDBSCAN", HDBSCAN)
