"""Where fits run: on this machine, on a Dask cluster, or with a PyTorch device."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple


class Executor(NamedTuple):
    #: A ``dask.distributed.Client``.
    client: Any = None
    #: Makes the `Device` of one call.
    device: Callable[[], Any] | None = None


_LOCAL = Executor()
_CURRENT = ContextVar("optics_rs.run_on", default=_LOCAL)


def current() -> Executor:
    return _CURRENT.get()


@contextmanager
def run_on(where: Any) -> Iterator[None]:
    """Run the fits of a ``with`` block on a Dask cluster or a PyTorch device.

    The result is the local one, bit for bit. Only the search of dense rows of more than 16 columns
    moves; narrow or sparse rows, and distances that Python computes, are fitted here as ever. It
    applies to the calling thread.

    Parameters
    ----------
    where : dask.distributed.Client, str or torch.device
        A client needs the extra ``dask``. ``X`` may then be a ``dask.array``, which stays on the
        cluster, and so a model of it needs the client until it is pickled. A device such as
        ``"cuda"`` needs the extra ``torch``, and takes the products of an exact fit.

    Examples
    --------
    >>> import numpy as np
    >>> from optics_rs import OPTICS
    >>> X = np.random.default_rng(0).normal(size=(2000, 200))
    >>> with run_on("cpu"):
    ...     model = OPTICS().fit(X)
    >>> np.array_equal(model.ordering_, OPTICS().fit(X).ordering_)
    True
    """
    token = _CURRENT.set(_executor(where))
    try:
        yield
    finally:
        _CURRENT.reset(token)


def _executor(where: Any) -> Executor:
    if isinstance(where, str) or _is_instance(where, "torch", "device"):
        _require("torch", "torch")
        from ._torch import Device, checked_device

        device = checked_device(where)
        return Executor(device=lambda: Device(device))
    if not isinstance(where, _require("distributed", "dask").Client):
        raise TypeError(
            "run_on takes a dask.distributed.Client, or a PyTorch device such as 'cuda'. "
            f"Got {where!r}."
        )
    if where.asynchronous:
        raise ValueError("run_on needs a client that is not asynchronous.")
    return Executor(client=where)


def _require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"run_on needs the package {module} for this. Install optics_rs with the extra "
            f"{extra!r}: optics_rs[{extra}]."
        ) from error


def is_dask_array(X: Any) -> bool:
    return _is_instance(X, "dask.array", "Array")


def _is_instance(value: Any, module: str, name: str) -> bool:
    """Nothing is an instance of a class whose module has not been imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
