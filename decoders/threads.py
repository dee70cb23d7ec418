"""Sharing cores among small jobs, on which torch's own threads mostly wait for each other."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

MAX_WORKERS = 4  # More would only wait for Python's lock.


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def threaded_map(jobs: int = MAX_WORKERS) -> Iterator[Callable]:
    """A `map` that gives each core a job of its own. Jobs not yet started are dropped on leaving."""
    cores = torch.get_num_threads()
    workers = min(cores, MAX_WORKERS, jobs)
    with torch_threads(cores // workers):
        pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(cores // workers,))
        try:
            yield pool.map
        finally:
            pool.shutdown(cancel_futures=True)
