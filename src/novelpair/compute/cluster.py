"""Ray: joins the cluster that RAY_ADDRESS names, or starts one on this machine."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any, Self
from unittest.mock import patch

from novelpair.errors import NovelpairError, first_line, import_extra

_RETRIES = 5


@contextmanager
def private_ray() -> Iterator[ModuleType]:
    """Ray, set up so that nodes started in this block use loopback only and report nothing."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On every system, 0 means loopback.
    ray = import_extra("ray", "ray")
    with ExitStack() as patches:
        try:
            # Ray reads that variable on import, which may have happened already.
            patches.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            # Even with the dashboard and statistics off, Ray starts a process that asks cloud metadata services where
            # it is running. Tasks do not need that process, and no option leaves it out.
            patches.enter_context(patch("ray._private.node.Node.start_api_server"))
        except (AttributeError, ImportError) as error:
            raise NovelpairError(
                f"Ray {ray.__version__} cannot be kept to this machine. Install ray 2.61, or start a cluster yourself "
                "and set RAY_ADDRESS."
            ) from error
        yield ray


def _connect() -> ModuleType:
    if address := os.environ.get("RAY_ADDRESS"):
        ray = import_extra("ray", "ray")
        try:
            if not ray.is_initialized():
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except ConnectionError as error:
            raise NovelpairError(
                f"Cannot join the Ray cluster at RAY_ADDRESS={address} ({first_line(error)}). Start it, or unset that."
            ) from error
        return ray
    with private_ray() as ray:
        if not ray.is_initialized():
            ray.init("local", include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
    return ray


class RayPool:
    """Runs `function(shared, task)` on one core, or one GPU, for each task."""

    def __init__(self, function: Callable[[Any, Any], Any], shared: Any, gpu: bool | None) -> None:
        self._ray = _connect()
        resources = self._ray.cluster_resources()
        if gpu is None:
            gpu = bool(resources.get("GPU"))
        self.slots = int(resources.get("GPU" if gpu else "CPU", 0))
        if not self.slots:
            raise NovelpairError(f"The Ray cluster has no {'GPU' if gpu else 'CPU'}. Add a node, or change --device.")
        self._remote = self._ray.remote(num_cpus=1, num_gpus=int(gpu), max_retries=_RETRIES, max_calls=0)(function)
        self._shared = self._ray.put(shared)
        self._running: set[Any] = set()

    def submit(self, task: Any) -> Callable[[], Any]:
        reference = self._remote.remote(self._shared, task)
        self._running.add(reference)

        def result() -> Any:
            try:
                return self._ray.get(reference)
            except self._ray.exceptions.RayTaskError as error:
                raise error.cause from error
            except self._ray.exceptions.RayError as error:
                raise NovelpairError(f"Ray lost a task ({type(error).__name__}). Run again to resume.") from error
            finally:
                self._running.discard(reference)

        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for reference in self._running:
            self._ray.cancel(reference)
