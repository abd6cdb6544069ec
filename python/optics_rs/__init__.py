"""Exact OPTICS in near-linear time, as a drop-in for scikit-learn's."""

from importlib import import_module
from types import ModuleType

from ._auto import AutoOPTICS
from ._clustering import Clustering
from ._deliclu import DeLiClu
from ._executors import run_on
from ._fast_optics import FastOPTICS
from ._functions import cluster_optics_dbscan, cluster_optics_xi, compute_optics_graph
from ._hdbscan import HDBSCAN
from ._native import __version__
from ._nodes import Node
from ._optics import OPTICS
from ._subspace import DiSH, HiCO, HiSC
from ._sweep import sweep
from ._validity import validity_score

__all__ = [
    "HDBSCAN",
    "OPTICS",
    "AutoOPTICS",
    "Clustering",
    "DeLiClu",
    "DiSH",
    "FastOPTICS",
    "HiCO",
    "HiSC",
    "Node",
    "__version__",
    "cluster_optics_dbscan",
    "cluster_optics_xi",
    "compute_optics_graph",
    "run_on",
    "sweep",
    "validity_score",
]


def __getattr__(name: str) -> ModuleType:
    # The plots need matplotlib, which is optional and slow to import.
    if name == "plot":
        return import_module(".plot", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
