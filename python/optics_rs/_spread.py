"""Rows on a Dask cluster. Dask places, moves, spills and remakes their blocks."""

import hashlib
import math
import queue
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import STORED_TYPES

#: Rows of up to this many columns are searched by a tree, on one machine.
NARROW = 16

#: The job of two such blocks takes some seconds, which hides the scheduler and their transfer.
_BLOCK_BYTES, _BLOCK_ROWS = 2**28, 2**17

#: A worker's memory holds this many blocks for each thread. Dask fills 60 % of it before it spills,
#: and does not count the five or so that a task, a transfer and a spill have in hand at one time.
_BLOCKS_IN_MEMORY = 30

#: How often work is submitted again after rows that were sent from here are lost.
_TRIES = 5

#: A ``distributed.Future``.
type Future = Any


class Block:
    """Some rows on a worker. What is derived from them stays there, and is made again elsewhere."""

    def __init__(self, rows: NDArray[Any]) -> None:
        self.rows, self.derived = rows, dict[str, Any]()
        #: The index of the last block that met this one. Dask drops a copy of a block as soon as no
        #: task needs it, and the next round of the spanning tree often fetches it again.
        self.visitor = dict[str, Any]()

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, (self.rows,)

    def __sizeof__(self) -> int:
        # Each of the two indexes takes a byte for each value.
        return self.rows.nbytes + 2 * self.rows.size


class Remade:
    """A future that is made again if Dask has given it up.

    Dask remakes what it has computed. Only rows that were sent from here are beyond it.
    """

    def __init__(self, make: Callable[[], Future]) -> None:
        self._make, self._future = make, None

    def __call__(self) -> Future:
        if self._future is None or self._future.status == "cancelled":
            self._future = self._make()
        return self._future


class SpreadRows:
    """A matrix in blocks of whole rows. Indexing fetches rows, and pickling fetches them all."""

    def __init__(
        self, client: Any, blocks: list[Remade], lengths: list[int], columns: int, dtype: Any
    ) -> None:
        self.client, self.blocks, self.lengths, self.dtype = client, blocks, lengths, dtype
        self.starts = np.cumsum([0, *lengths])
        self.shape = int(self.starts[-1]), columns
        #: What Rust has opened on these rows. It lives as long as they do.
        self.shards: list[Any] = []
        self._regrouped = dict[bytes, Remade]()

    @classmethod
    def of_array(cls, client: Any, X: NDArray[Any]) -> SpreadRows:
        def send(rows: NDArray[Any]) -> Future:
            return client.scatter(Block(np.asarray(rows)), hash=False)

        size = _block_rows(client, X.shape, X.dtype)
        parts = [X[start : start + size] for start in range(0, len(X), size)]
        blocks = [Remade(partial(send, part)) for part in parts]
        return cls(client, blocks, [len(part) for part in parts], X.shape[1], X.dtype)

    @classmethod
    def of_dask_array(cls, client: Any, X: Any, convert: Callable[[Any], Any]) -> SpreadRows:
        """``convert`` checks a block, and gives it one of the types that Rust reads."""
        from dask.delayed import delayed

        dtype = X.dtype if X.dtype in STORED_TYPES else np.dtype(np.float64)
        parts = X.rechunk((_block_rows(client, X.shape, dtype), -1), method="tasks")
        make = delayed(_converted, pure=False)
        futures = client.compute([make(part, convert) for part in parts.to_delayed().ravel()])
        blocks = [Remade(partial(_same, future)) for future in futures]
        return cls(client, blocks, list(parts.chunks[0]), X.shape[1], dtype)

    def gather(self, calls: list[tuple[Any, ...]]) -> list[Any]:
        """The results of some calls, each a function and its arguments."""
        requests, results = Calls(self), dict[int, Any]()
        try:
            for tag, call in enumerate(calls):
                requests.start(tag, call)
            while len(results) < len(calls):
                results.update(filter(None, [requests.collect()]))
        finally:
            requests.cancel()
        return [results[tag] for tag in range(len(calls))]

    def map[Result](self, function: Callable[[NDArray[Any]], Result]) -> list[Result]:
        """The results for the rows of each block."""
        return self.gather([(_applied, block, function) for block in self.blocks])

    def _by_block(self, rows: NDArray[Any]) -> list[tuple[Remade, NDArray[Any]]]:
        """The blocks of some rows, which are in ascending order, with their numbers there."""
        spans = pairwise(np.searchsorted(rows, self.starts))
        parts = zip(self.blocks, self.starts, spans, strict=False)
        return [(block, rows[a:b] - first) for block, first, (a, b) in parts if a < b]

    def block_of(self, rows: NDArray[Any]) -> Remade:
        """A block of these rows, which are in ascending order. It is new only if it must be."""
        parts = self._by_block(rows)
        if len(parts) == 1 and len(rows) == self.lengths[self.blocks.index(parts[0][0])]:
            return parts[0][0]
        # These closures must not keep this object, which would then outlive its model.
        submit = partial(_submit, self.client)
        made = Remade(lambda: submit(_joined, *(submit(_taken, *part) for part in parts)))
        return self._regrouped.setdefault(hashlib.sha256(rows.tobytes()).digest(), made)

    def where(self, is_kept: NDArray[np.bool_]) -> SpreadRows:
        """Some of the rows, still on the cluster."""
        parts = [np.flatnonzero(is_kept[a:b]) + a for a, b in pairwise(self.starts)]
        parts = [rows for rows in parts if len(rows)]
        blocks, lengths = [self.block_of(rows) for rows in parts], [len(rows) for rows in parts]
        return SpreadRows(self.client, blocks, lengths, self.shape[1], self.dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        is_numbers = isinstance(rows, np.ndarray) and rows.dtype.kind in "iu"
        wanted = rows.astype(np.intp) if is_numbers else np.arange(len(self))[rows]
        distinct, places = np.unique(wanted, return_inverse=True)
        parts = self.gather([(_taken, *part) for part in self._by_block(distinct)])
        found: NDArray[Any] = np.concatenate([np.empty((0, self.shape[1]), self.dtype), *parts])
        return found if np.array_equal(distinct, wanted) else found[places]

    def min(self, axis: int) -> Any:
        return np.min(self.map(partial(np.min, axis=axis)), axis=0)

    def max(self, axis: int) -> Any:
        return np.max(self.map(partial(np.max, axis=axis)), axis=0)

    def __reduce__(self) -> tuple[Any, ...]:
        whole = np.empty(self.shape, self.dtype)
        for start, end in pairwise(self.starts):
            whole[start:end] = self[start:end]
        return np.asarray, (whole,)


class Calls:
    """Calls that are under way on the cluster."""

    def __init__(self, rows: SpreadRows) -> None:
        self._rows = rows
        self._running = dict[int, tuple[Future, tuple[Any, ...], int]]()
        self._done = queue.SimpleQueue[int]()

    def start(self, tag: int, call: tuple[Any, ...], tries: int = 1) -> None:
        future, done = _submit(self._rows.client, *call), self._done
        self._running[tag] = future, call, tries
        future.add_done_callback(lambda _: done.put(tag))

    def collect(self) -> tuple[int, Any] | None:
        """Waits a moment for any result, and returns it with its tag."""
        try:
            tag = self._done.get(timeout=0.05)
        except queue.Empty:
            return None
        future, call, tries = self._running[tag]
        try:
            result = future.result()
        except CancelledError:
            if tries == _TRIES:
                raise
            self.start(tag, call, tries + 1)
            return None
        del self._running[tag]
        future.release()
        return tag, result

    def cancel(self) -> None:
        futures, self._running = [future for future, *_ in self._running.values()], {}
        if futures and self._rows.client.status == "running":
            self._rows.client.cancel(futures)


def _submit(client: Any, function: Callable[..., Any], *arguments: Any) -> Future:
    """Arguments that are `Remade` arrive as their values."""
    _check_running(client)
    given = [value() if isinstance(value, Remade) else value for value in arguments]
    key = f"optics_rs.{function.__name__.lstrip('_')}-{uuid.uuid4().hex}"
    return client.submit(function, *given, key=key)


def _check_running(client: Any) -> None:
    if client.status != "running":
        raise RuntimeError(
            "The rows are on a Dask cluster whose client is closed. Pickle a model while its "
            "client lives, to use it without one."
        )


def slots(client: Any) -> int:
    """How many tasks run at once."""
    _check_running(client)
    return max(1, int(sum(client.nthreads().values())))


def _block_rows(client: Any, shape: tuple[int, ...], dtype: Any) -> int:
    """The fewest equal blocks that fit the workers' memory, and whose pairs keep them all busy."""
    _check_running(client)
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    limits = [at["memory_limit"] / at["nthreads"] for at in workers if at["memory_limit"]]
    most_bytes = min([_BLOCK_BYTES, *(limit / _BLOCKS_IN_MEMORY for limit in limits)])
    most = min(_BLOCK_ROWS, most_bytes / (shape[1] * dtype.itemsize))
    count = math.ceil(max(shape[0] / most, math.sqrt(2 * slots(client))))
    return math.ceil(shape[0] / count)


def _same(future: Future) -> Future:
    return future


def _converted(rows: Any, convert: Callable[[Any], Any]) -> Block:
    return Block(convert(rows))


def _applied(block: Block, function: Callable[[NDArray[Any]], Any]) -> Any:
    return function(block.rows)


def _taken(block: Block, rows: NDArray[Any]) -> Any:
    return block.rows[rows]


def _joined(*parts: NDArray[Any]) -> Block:
    return Block(np.concatenate(parts))
