"""What the benchmarks share: interleaved timing, peak memory, the corpus, and tables."""

import math
import platform
import random
import re
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import ctensor as ct


def _seconds_per_call(call, repeats):
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def race(calls, *, rounds=5, batch_seconds=0.005, settle=None):
    """Time a dict of callables in turns, and return each one's best seconds per call.

    A turn is a batch of calls that lasts about `batch_seconds`. Taking turns exposes every entrant
    to the same noise, and the best batch is the one that noise touched least. The order changes
    each round, since whoever follows a long pause starts on slow cores. A short call is made once
    untimed first, so that no entrant inherits the cache from the one before. `settle(name)` runs
    after each turn, to let an entrant's threads go to sleep before the next one starts.
    """
    best, repeats = dict.fromkeys(calls, math.inf), dict.fromkeys(calls, 1)
    shuffler = random.Random(0)
    for _ in range(rounds + 1):
        for name, call in shuffler.sample(list(calls.items()), len(calls)):
            if best[name] < batch_seconds:
                call()
            best[name] = min(best[name], _seconds_per_call(call, repeats[name]))
            repeats[name] = max(1, int(batch_seconds / best[name]))
            if settle:
                settle(name)
    return best


def _status_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def peak_extra_bytes(call):
    """How far resident memory rises above its present level during `call()`. Linux only."""
    import ctypes

    ctypes.CDLL(None).malloc_trim(0)  # or pages that earlier calls freed would hide the rise
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_bytes("VmRSS")
    call()
    return max(0, _status_bytes("VmHWM") - before)


def corpus(folder, only=None):
    """Yield (name, scipy CSR array) for the .npz files in `folder` whose names match `only`.

    The pruned networks that were published as bare patterns get seeded random weights.
    """
    paths = sorted(Path(folder).glob("*.npz"), key=lambda path: path.stem.lower())
    if not paths:
        raise SystemExit(f"no .npz matrices in {folder}")
    for path in paths:
        if only is None or re.search(only, path.stem):
            matrix = sp.csr_array(sp.load_npz(path))
            if path.stem.startswith("dlmc_"):
                matrix.data = np.random.default_rng(0).standard_normal(matrix.nnz)
            yield path.stem, matrix


def with_precision(matrix, dtype):
    """`matrix` in the float type `dtype`, or in its complex counterpart if it is complex."""
    return matrix.astype(np.result_type(dtype, np.complex64) if matrix.dtype.kind == "c" else dtype)


def geometric_mean(values):
    values = list(values)
    return math.exp(sum(map(math.log, values)) / len(values))


def machine():
    """One line on the CPU and on how ctensor uses it."""
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    config = ct.show_config(mode="dicts")
    return f"{named[1] if named else platform.machine()}, {config['cpus']} CPUs, {config['isa']}"


def print_table(header, rows):
    """Print a Markdown table, with floats to three significant digits."""

    def text(cell):
        if not isinstance(cell, float):
            return str(cell)
        return f"{cell:,.0f}" if cell >= 100 else f"{cell:#.3g}".rstrip(".")

    cells = [header, *([text(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |")
    print(flush=True)
