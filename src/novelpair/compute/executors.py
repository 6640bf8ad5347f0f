"""One ordered, bounded map over tasks, run in this process or on a Ray cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from novelpair.errors import check_choice

EXECUTORS = ("local", "ray")
Note = TypeVar("Note")
Result = TypeVar("Result")


def run_tasks(
    function: Callable[[Any, Any], Result],
    shared: Any,
    tasks: Iterable[tuple[Note, Any]],
    executor: str = "local",
    threads: int = 1,
    gpu: bool | None = False,
) -> Iterator[tuple[Note, Result | None]]:
    """Yield (note, function(shared, task)) for each (note, task), in order, with only a few tasks in flight.

    Notes stay in this process. A task of None is not run. `function` must be free of side effects: Ray runs it again
    when a worker dies. `threads` applies to the local executor and `gpu` to Ray, where None means if it has any.
    """
    check_choice("executor", executor, EXECUTORS)
    if executor == "ray":
        from novelpair.compute.cluster import RayPool

        with RayPool(function, shared, gpu) as cluster:
            yield from _in_order(cluster.submit, tasks, 2 * cluster.slots)
    elif threads > 1:
        pool = ThreadPoolExecutor(threads)
        try:
            yield from _in_order(lambda task: pool.submit(function, shared, task).result, tasks, 2 * threads)
        finally:
            pool.shutdown(cancel_futures=True)
    else:
        for note, task in tasks:
            yield note, None if task is None else function(shared, task)


def _in_order(
    submit: Callable[[Any], Callable[[], Result]], tasks: Iterable[tuple[Note, Any]], window: int
) -> Iterator[tuple[Note, Result | None]]:
    waiting: deque[tuple[Note, Callable[[], Result | None]]] = deque()
    for note, task in tasks:
        waiting.append((note, (lambda: None) if task is None else submit(task)))
        if len(waiting) > window:
            note, result = waiting.popleft()
            yield note, result()
    for note, result in waiting:
        yield note, result()
