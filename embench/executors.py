"""Runs tasks in this process, in worker processes or on a Dask cluster, with the same results."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from functools import cached_property
from typing import Any, Self

from embench.errors import UserError
from embench.files import cache_root

Task = Callable[[], Any]
Outcomes = Iterator[tuple[int, Any]]  # a task's position, and its result or its exception

_MOST_DEFAULT_WORKERS = 8  # each holds TensorFlow and a fold's features
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
)


class Workers:
    """Does everything in this process."""

    # Large models keep one process and all cores busy, so they are spread only when the user asks.
    spreads_models = False

    def run(self, tasks: Sequence[Task]) -> Outcomes:
        """Each task's outcome as it ends. A failure does not stop the others."""
        for position, task in enumerate(tasks):
            try:
                outcome = task()
            except Exception as error:
                outcome = error
            yield position, outcome

    def run_models(self, tasks: Sequence[Task]) -> Iterator[int]:
        """The position of each extraction or fine-tuning as it ends. A failure is raised."""
        for position, outcome in (self if self.spreads_models else Workers()).run(tasks):
            if isinstance(outcome, Exception):
                raise outcome
            yield position

    def close(self) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def start_workers(count: int | None = None, scheduler: str | None = None) -> Workers:
    if scheduler and count:
        raise UserError("Give --workers for this machine or --scheduler for a cluster, not both.")
    if scheduler:
        return Cluster(scheduler)
    variable = os.environ.get("EMBENCH_WORKERS", "")
    count = count or (int(variable) if variable.isdecimal() else None)
    return Workers() if count == 1 else Processes(count)


class Processes(Workers):
    """A pool of one for each worker, so that each has its own GPU and a crash costs one task."""

    def __init__(self, count: int | None) -> None:
        self.spreads_models = bool(count)
        self._count = count
        self._pools: dict[int, Any] = {}

    @cached_property
    def _environments(self) -> list[dict[str, str]]:
        import loky

        cores = loky.cpu_count()
        count = self._count or min(cores, _MOST_DEFAULT_WORKERS)
        threads = dict.fromkeys(_THREAD_VARIABLES, str(max(1, cores // count)))
        gpus = visible_gpus()
        return [
            threads | ({"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} if gpus else {})
            for slot in range(count)
        ]

    def _submit(self, slot: int, task: Task) -> Future[Any]:
        import loky

        if slot not in self._pools:
            self._pools[slot] = loky.ProcessPoolExecutor(
                1, env=self._environments[slot], initializer=_serve, initargs=(os.getpid(),)
            )
        future: Future[Any] = self._pools[slot].submit(task)
        return future

    def run(self, tasks: Sequence[Task]) -> Outcomes:
        if not tasks:
            return
        waiting = list(enumerate(tasks))[::-1]
        idle = list(range(len(self._environments)))[::-1]
        running: dict[Future[Any], tuple[int, int]] = {}
        try:
            while waiting or running:
                while waiting and idle:
                    (position, task), slot = waiting.pop(), idle.pop()
                    running[self._submit(slot, task)] = position, slot
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    position, slot = running.pop(future)
                    idle.append(slot)
                    outcome = future.exception() or future.result()
                    if isinstance(outcome, BrokenExecutor):
                        self._stop(slot)
                        outcome = UserError(
                            "A worker process died, most likely for lack of memory. "
                            "Run the command again with fewer --workers."
                        )
                    yield position, outcome
        finally:
            for _, slot in running.values():
                self._stop(slot)

    def _stop(self, slot: int) -> None:
        if pool := self._pools.pop(slot, None):
            pool.shutdown(kill_workers=True)

    def close(self) -> None:
        for slot in list(self._pools):
            self._stop(slot)


def visible_gpus() -> list[str]:
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [gpu for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if gpu]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True).stdout
    return [word for word in listed.split() if word.startswith("GPU-")]


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and never outlive it, even when it is killed."""
    import loky.process_executor

    # loky would take loading a model or TensorFlow for a leak, and restart the worker.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = float("inf")
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class Cluster(Workers):
    """Dask runs a lost worker's tasks again, and they are safe to run twice."""

    spreads_models = True

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise UserError("--scheduler needs Dask. Install embench's extra `dask`.") from None
        try:
            self._client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UserError(f"No Dask scheduler answers at {address}: {error}") from None

    def run(self, tasks: Sequence[Task]) -> Outcomes:
        from distributed import as_completed

        cache = str(cache_root())
        positions = {
            self._client.submit(_on_cluster, cache, task, pure=False): position
            for position, task in enumerate(tasks)
        }
        try:
            for future in as_completed(positions, loop=self._client.loop):
                yield positions.pop(future), future.exception() or future.result()
        finally:
            self._client.cancel(list(positions))

    def close(self) -> None:
        self._client.close()


_one_task_a_process = threading.Lock()  # loaded models are not safe to share between threads


def _on_cluster(cache: str, task: Task) -> Any:
    if not os.path.isdir(cache):  # noqa: PTH112
        raise UserError(f"A Dask worker cannot see {cache}. Set EMBENCH_CACHE to a shared folder.")
    with _one_task_a_process:
        os.environ["EMBENCH_CACHE"] = cache
        return task()
