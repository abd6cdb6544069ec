"""Carries Rust's requests to the workers that hold the rows, and their answers back."""

import hashlib
import uuid
from collections.abc import Callable
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import widened
from ._messages import Resources, Source
from ._spread import Block, Calls, Remade, SpreadRows


class _Shard(NamedTuple):
    block: Remade
    #: Each is a future of bytes, so that it travels to a worker once.
    common: Any
    own: Any
    name: str


class Shards:
    """Rust's `Shards`. ``describe`` gives the source of any rows, under the fit's metric."""

    def __init__(self, rows: SpreadRows, describe: Callable[[Any], Source]) -> None:
        self.rows, self.describe = rows, describe

    def read(self, rows: NDArray[np.uint32]) -> Any:
        return self.describe(widened(self.rows[rows])).values

    def open(self, rows: NDArray[np.uint32], common: bytes, own: bytes) -> int:
        shard = _Shard(
            self.rows.block_of(rows.astype(np.intp)),
            self._sent(common),
            self._sent(own),
            uuid.uuid4().hex,
        )
        self.rows.shards.append(shard)
        return self.rows.shards.index(shard)

    def _sent(self, setup: bytes) -> Any:
        if not setup:
            return setup
        key = f"optics_rs.setup-{hashlib.sha256(setup).hexdigest()}"
        with _large_graphs():
            return self.rows.client.submit(bytes, setup, key=key)

    def queue(self) -> Requests:
        return Requests(self)


class Requests(Calls):
    """Rust's `Queue`."""

    def __init__(self, shards: Shards) -> None:
        super().__init__(shards.rows)
        self._describe = shards.describe

    def submit(self, tag: int, numbers: list[int], request: bytes) -> None:
        shards = [part for number in dict.fromkeys(numbers) for part in self._rows.shards[number]]
        with _large_graphs():
            self.start(tag, (_answer, self._describe, request, *shards))


def _large_graphs() -> Any:
    """A request holds a few numbers for each row of its shards, which is as it should be."""
    import dask.config

    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})


def _answer(describe: Callable[[Any], Source], request: bytes, *shards: Any) -> bytes:
    """Runs on a worker, with the parts of one `_Shard` or two."""
    from distributed import get_worker

    parts = list(batched(shards, len(_Shard._fields), strict=True))
    blocks, names = [block for block, *_ in parts], [name for *_, name in parts]

    def opened(block: Block, common: bytes, own: bytes, name: str) -> tuple[_native.Shard, Source]:
        if name not in block.derived:
            kept = next(filter(None, (other.visitor.get(name) for other in blocks)), None)
            index = kept or _native.Shard(common, own)
            block.derived.setdefault(name, (index, describe(block.rows)))
        found: tuple[_native.Shard, Source] = block.derived[name]
        return found

    first, second = opened(*parts[0]), opened(*parts[1]) if parts[1:] else None
    if second:
        blocks[0].visitor, blocks[1].visitor = {names[1]: second[0]}, {names[0]: first[0]}
    worker = get_worker()
    report = partial(_stop_if_cancelled, worker.state.tasks.get(worker.get_current_task()))
    return _native.answer(first, second, request, Resources(1, report))


def _stop_if_cancelled(task: Any, *_: Any) -> None:
    """Dask cannot stop a thread, so a task that nobody waits for stops itself."""
    if task is not None and task.state == "cancelled":
        raise InterruptedError("The fit was cancelled.")
