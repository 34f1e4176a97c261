"""Running the same task function on local cores or on a Dask cluster."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from affstore.errors import OptionError

Task = TypeVar("Task")
Result = TypeVar("Result")


def cores(jobs: int | None = None) -> int:
    """How many local cores to use: all that this process may, or `jobs` if that is fewer."""
    if jobs is not None and jobs < 1:
        raise OptionError(f"--jobs must be 1 or more, not {jobs}.")
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(jobs or allowed, allowed)


def run_tasks(
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Iterator[Result]:
    """Yield `function(task)` in order, keeping only a few tasks ahead of the consumer."""
    if scheduler is None and cores(jobs) == 1:
        yield from map(function, tasks)
        return
    with _cluster(scheduler) if scheduler else _local(cores(jobs)) as (executor, width):
        pending: deque[Future[Result]] = deque()
        try:
            for task in tasks:
                pending.append(executor.submit(function, task))
                if len(pending) > 2 * width:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


@contextmanager
def _local(width: int) -> Iterator[tuple[Executor, int]]:
    with ThreadPoolExecutor(width) as executor:
        yield executor, width


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, int]]:
    try:
        from distributed import Client
    except ImportError:
        raise OptionError("--scheduler needs Dask. Install affstore with its `cluster` extra.") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OptionError(f"No Dask scheduler answers at {address!r}: {error}") from None
    with client:
        yield client.get_executor(pure=False), max(1, sum(client.nthreads().values()))
