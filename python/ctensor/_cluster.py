"""Running tasks in Dask's workers. This imports no dask.array, which takes seconds."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ctensor import _ctensor
from ctensor._extras import require

_TASKS_PER_THREAD = 3


def connect(address: str) -> Any:
    """Return a client of the scheduler at `address`."""
    # Given a malformed address, a client raises too, but then takes a minute to close.
    require("distributed.comm", "dask").get_address_host(address)
    return require("distributed", "dask").Client(address, set_as_default=False)


def in_worker(function: Callable[..., Any], *args: Any) -> Any:
    """Call `function`, on one thread if this is a worker process: Dask runs a task on each core."""
    try:
        worker = require("distributed", "dask").get_worker()
    except ValueError:
        worker = None
    own_process = worker is not None and not worker.address.startswith("inproc:")
    if own_process and "CTENSOR_NUM_THREADS" not in os.environ:
        _ctensor.set_num_threads(1)
    return function(*args)


def map_in_order(
    client: Any, function: Callable[[Any], Any], items: Iterable[Any]
) -> Iterator[Any]:
    """Yield `function(item)` in order, with only a few results at a time waiting on the cluster."""
    window = _TASKS_PER_THREAD * max(2, sum(client.nthreads().values()))
    pending: deque[Any] = deque()
    for number, item in enumerate(items):
        pending.append(client.submit(in_worker, function, item, pure=False, priority=-number))
        if len(pending) >= window:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
