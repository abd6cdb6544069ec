"""The block job on a PyTorch device. Rust makes the codes, and takes in the hits.

The bounds of two blocks are one matrix product. Its operands are exact in bfloat16, so no precision
flag can change them, and the sums stay in float32. Only hits and floors leave the device.
"""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

#: Bounds are first reduced to the least of so many, and only such panels as pass are read again.
_PANEL = 64

#: The bounds of two blocks of this size take 4 GB.
_MOST_ROWS = 32768

#: On the CPU, a job of this size is short enough for Ctrl-C.
_CPU_ROWS = 2048


class Hits(NamedTuple):
    """Rust's `BlockHits`."""

    rows: NDArray[np.int32]
    others: NDArray[np.int32]
    bounds: NDArray[np.float32]
    floors: NDArray[np.float32]


class _Block(NamedTuple):
    codes: Tensor
    #: The steps, the bases and the margins.
    terms: Tensor
    group_ends: list[int]


def checked_device(where: Any) -> torch.device:
    try:
        device = torch.device(where)
        torch.zeros(1, device=device).cpu()
    except (AssertionError, ImportError, RuntimeError) as error:
        raise ValueError(f"PyTorch cannot use the device {where!r}: {error}") from error
    return device


def free_bytes(device: torch.device) -> float:
    """The memory that PyTorch may still use there, that in its own cache included."""
    if device.type == "cpu":
        return math.inf
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    memory = torch.accelerator.memory
    cached = memory.memory_reserved(device) - memory.memory_allocated(device)
    return memory.get_memory_info(device)[0] + cached


class Device:
    """Rust's `Accelerator`. Blocks that the device has no room for are sent again for each job."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._blocks = device, dict[int, _Block]()
        # Half of the memory is for codes. A job takes up to 16 bytes for each of its pairs.
        self._room = free_bytes(device) / 2
        most = _CPU_ROWS if device.type == "cpu" else _MOST_ROWS
        self.block_rows = int(min(most, math.sqrt(self._room / 16)))

    def load(
        self,
        number: int,
        codes: NDArray[np.int8],
        steps: NDArray[np.float32],
        bases: NDArray[np.float32],
        margins: NDArray[np.float32],
        group_ends: list[int],
    ) -> None:
        if (old := self._blocks.pop(number, None)) and old.codes.device.type != "cpu":
            self._room += old.codes.nbytes
        place = self._device if codes.nbytes <= self._room else torch.device("cpu")
        self._room -= codes.nbytes if place.type != "cpu" else 0
        arrays = codes.reshape(len(steps), -1), np.stack([steps, bases, margins])
        tensors = [torch.from_numpy(array).to(place) for array in arrays]
        self._blocks[number] = _Block(tensors[0], tensors[1], group_ends)

    def compare(
        self, numbers: list[int], limits: list[NDArray[np.float32]], most_hits: int
    ) -> list[Hits] | None:
        first, second = (self._blocks[number] for number in numbers)
        with torch.inference_mode(), torch.autocast(self._device.type, enabled=False):
            left, right = self._operand(first, is_left=True), self._operand(second, is_left=False)
            if self._device.type == "cuda":
                bounds = torch.mm(left, right.T, out_dtype=torch.float32)
            else:
                bounds = left.float() @ right.float().T
            sides = [(bounds, limits[0], second), (bounds.T, limits[1], first)]
            found = []
            for own, own_limits, other in sides[: len(set(numbers))]:
                if (hits := _hits(own, own_limits, other.group_ends, most_hits)) is None:
                    return None
                found.append(hits)
            return found

    def _operand(self, block: _Block, *, is_left: bool) -> Tensor:
        """The coded rows, and five columns that add the bases and take off the margins."""
        codes, (steps, bases, margins) = block.codes.to(self._device), block.terms.to(self._device)
        rows, columns = codes.shape
        shape = _multiple(rows, _PANEL), _multiple(columns + 5, 16)
        operand = torch.zeros(shape, dtype=torch.bfloat16, device=self._device)
        operand[:rows, :columns] = codes * (steps if is_left else -2 * steps)[:, None]
        own, others = (columns, columns + 2) if is_left else (columns + 2, columns)
        operand[:rows, own] = bases
        operand[:rows, own + 1] = bases - operand[:rows, own]
        # The rows that fill the last panel are farther away than any other.
        operand[rows:, own] = 1e38
        operand[:, others : others + 2] = 1
        operand[:rows, columns + 4] = margins if is_left else -margins
        return operand


def _hits(
    bounds: Tensor, limits: NDArray[np.float32], group_ends: list[int], most: int
) -> Hits | None:
    """What the rows of ``bounds`` find among its columns, unless that is more than ``most``."""
    own = torch.from_numpy(limits).to(bounds.device)[:, None]
    panels = bounds.view(len(bounds), -1, _PANEL)
    # Both sides are reduced in the order in which the bounds are stored.
    is_stored_so = bounds.stride(1) == 1
    least = panels.amin(2) if is_stored_so else panels.permute(1, 2, 0).amin(1).T
    least = least[: len(limits)]
    rows, passed = (least <= own).nonzero(as_tuple=True)
    if len(rows) > most:
        return None
    values, lanes = panels[rows, passed], torch.arange(_PANEL, device=bounds.device)
    is_hit = (values <= own[rows]) & (lanes < group_ends[-1] - _PANEL * passed[:, None])
    if int(is_hit.sum()) > most:
        return None
    at, lanes = is_hit.nonzero(as_tuple=True)
    groups = pairwise([0, *group_ends])
    floors = [least[:, start // _PANEL : math.ceil(end / _PANEL)].amin(1) for start, end in groups]
    found = (
        rows[at].int(),
        (_PANEL * passed[at] + lanes).int(),
        values[at, lanes],
        torch.cat(floors),
    )
    return Hits(*(tensor.cpu().numpy() for tensor in found))


def _multiple(count: int, of: int) -> int:
    return math.ceil(count / of) * of
