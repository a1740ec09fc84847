"""Upscaling many files, on this machine's cores or on a cluster."""

import os
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from psyco_numba.errors import require_extra
from psyco_numba.jobs.batch import naming
from psyco_numba.jobs.cores import Cores
from psyco_numba.jobs.options import FileOptions
from psyco_numba.jobs.records import PathLike, Progress, Report, Task
from psyco_numba.jobs.sources import as_place
from psyco_numba.jobs.tasks import attempt
from psyco_numba.runtime.atomic import remove_abandoned
from psyco_numba.runtime.driver import worker_count


def upscale_files(
    inputs: Iterable[PathLike | BinaryIO] | PathLike,
    output: PathLike | BinaryIO | None = None,
    scale: float | None = None,
    *,
    recursive: bool = False,
    scheduler: str | None = None,
    progress: Progress | None = None,
    on_report: Callable[[Report], None] | None = None,
    **settings: Any,
) -> list[Report]:
    """Upscale files and folders as `psyco upscale` does, and return a report on each file.

    A file that fails does not stop the others. `output` is a folder, or a file if there is one input.
    `recursive` mirrors subfolders, and `scheduler` is the address of a Dask cluster that shares this file
    system. `on_report` gets each report as soon as it is ready. The rest is as for `upscale_file`, except
    that `progress` covers the whole batch, and is called from several threads.
    """
    options = FileOptions(scale=scale, **settings)
    places = [as_place(each) for each in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    tasks, settled = naming.list_tasks(
        places,
        None if output is None else as_place(output),
        options,
        folder=naming.ends_as_folder(output),
        recursive=recursive,
    )
    meter = _Meter(tasks, progress)
    if scheduler:
        require_extra("distributed", "dask", "a scheduler")
        from psyco_numba.jobs.batch.cluster import run_on_cluster

        running = run_on_cluster(tasks, options, scheduler, meter.update)
    else:
        running = _run_here(tasks, options, meter.update, watched=progress is not None)
    for folder in {task.destination.parent for task in tasks if isinstance(task.destination, Path)}:
        remove_abandoned(folder)
    reports = []
    try:
        for group in (settled, running):
            for report in group:
                reports.append(report)
                if on_report:
                    on_report(report)
    finally:
        running.close()
    return reports


class _Meter:
    """The share of a batch that is done, with each task weighted by the size of its file."""

    def __init__(self, tasks: list[Task], progress: Progress | None) -> None:
        self._weights = [1] * len(tasks)
        for index, task in enumerate(tasks):
            with suppress(OSError, AttributeError):
                self._weights[index] += task.source.stat().st_size  # type: ignore[union-attr]
        self._shares, self._total, self._done = [0.0] * len(tasks), sum(self._weights), 0.0
        self._progress, self._lock = progress, threading.Lock()

    def update(self, index: int, share: float) -> None:
        with self._lock:
            self._done += (share - self._shares[index]) * self._weights[index]
            self._shares[index] = share
            if self._progress:
                self._progress(min(self._done / self._total, 1))


class _Stopped(BaseException):
    """Ends a task whose batch has been interrupted."""


def _run_here(
    tasks: list[Task], options: FileOptions, update: Callable[[int, float], None], *, watched: bool
) -> Generator[Report]:
    cores, stopping = Cores(worker_count(options.threads), len(tasks)), threading.Event()

    def advance(index: int, share: float) -> None:
        if stopping.is_set():
            raise _Stopped
        update(index, share)

    def run(index: int) -> Report:
        # Progress has a small price, since a large image is then computed in tiles.
        progress = partial(advance, index) if watched or len(tasks) > 1 else None
        report = attempt(tasks[index], options, progress, cores)
        cores.finish_task()
        update(index, 1)
        return report

    if len(tasks) == 1:  # in this thread, where Ctrl-C reaches it at once
        yield run(0)
        return
    pool = ThreadPoolExecutor(cores.count)
    try:
        for future in as_completed([pool.submit(run, index) for index in range(len(tasks))]):
            yield future.result()
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)
