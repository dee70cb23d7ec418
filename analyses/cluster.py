"""The one way to run many jobs: in this process, or on a Dask cluster."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from analyses.process import keep_freed_memory

CONNECT_SECONDS = 10
_ONE_AT_A_TIME = threading.Lock()  # Jobs set torch's global state, so a worker's threads take turns.


@contextmanager
def job_map(scheduler: str | None = None) -> Iterator[Callable]:
    """Yield a `map(function, items)` that gives results in order. Workers must see this machine's files."""
    if scheduler is None:
        yield map
        return
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise ImportError(
            '--scheduler needs an extra. In the askew folder: pip install ".[cluster]"'
        ) from error
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        yield partial(_remote_map, client)


def _remote_map(client: Any, function: Callable, items: Iterable[Any]) -> Iterator[Any]:
    # The function may hold a network, so it is sent once. Unlike scattered data, this outlives a worker.
    shared = client.submit(partial(_same, function), pure=False)
    futures = [client.submit(partial(_call, item), shared, pure=False) for item in items]
    return (future.result() for future in futures)


def _same(function: Callable) -> Callable:
    return function


def _call(item: Any, function: Callable) -> Any:
    keep_freed_memory()
    with _ONE_AT_A_TIME:
        return function(item)
