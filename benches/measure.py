"""Times one job in a process of its own, so that no job warms or burdens another. Needs glibc."""

import ctypes
import multiprocessing
import re
import time
import warnings
from pathlib import Path
from typing import NamedTuple

#: A job is repeated until it has taken this long in all, and its best time counts.
PATIENCE = 1.0

#: A first run also pays for memory that the machine has never used, so a job shorter than this
#: runs at least twice.
LONG = 10.0

#: A job that takes longer than this is stopped, and this time stands as a lower bound.
TIMEOUT = 60.0


class Measurement(NamedTuple):
    seconds: float
    #: How far the first run raised the process's resident memory, in bytes.
    peak: int = 0
    #: What the job's ``check`` returned.
    summary: object = None
    #: The time of the first run, which pays for its memory as a user's one fit does.
    first: float | None = None


class Timed(NamedTuple):
    """The result of a job that times itself, as one in another program does."""

    seconds: float


def _memory(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _repeat(prepare, check, pipe):
    warnings.simplefilter("ignore")
    job = prepare()
    # Freed memory that the process still holds would hide what the job needs.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, peak, times = _memory("VmRSS"), None, []
    pipe.send("started")
    while sum(times) < PATIENCE or len(times) < (2 if sum(times) < LONG else 1):
        result = None
        start = time.perf_counter()
        result = job()
        seconds = time.perf_counter() - start
        times.append(result.seconds if isinstance(result, Timed) else seconds)
        peak = peak or max(1, _memory("VmHWM") - before)
        if isinstance(result, Timed):
            break
    pipe.send("timed")
    pipe.send(Measurement(min(times), peak, check(result), times[0]))


def measure(prepare, check=lambda result: None, timeout=TIMEOUT):
    """``prepare()`` returns the job, and is not timed. ``check`` sees the job's last result."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_repeat, args=(prepare, check, theirs))
    process.start()
    theirs.close()
    try:
        ours.recv()
        if not ours.poll(timeout):
            return Measurement(timeout)
        ours.recv()
        return ours.recv()
    finally:
        process.kill()
        process.join()
