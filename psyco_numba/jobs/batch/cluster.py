"""Running the tasks of a batch on a Dask cluster that shares this machine's file system."""

from collections.abc import Callable, Generator
from dataclasses import replace
from pathlib import Path

from distributed import Client, as_completed
from distributed.comm import resolve_address

from psyco_numba.errors import PsycoError
from psyco_numba.jobs.options import Options
from psyco_numba.jobs.outputs import remove_abandoned
from psyco_numba.jobs.pace import Cores, Pace
from psyco_numba.jobs.records import Report, Task, UsageError, path_of
from psyco_numba.jobs.tasks import attempt
from psyco_numba.runtime.driver import worker_count

_CONNECT_SECONDS = 10


def run_on_cluster(
    tasks: list[Task], options: Options, address: str, update: Callable[[int, float], None]
) -> Generator[Report, None, None]:
    """Each file is one Dask task. If its worker dies, the scheduler gives it to another."""
    absolute = [
        Task(*(place.absolute() for place in task if isinstance(place, Path))) for task in _files(tasks)
    ]
    options = replace(
        options,
        references=tuple(path.absolute() for path in options.references),
        confidence=options.confidence and options.confidence.absolute(),
    )
    try:
        resolve_address(address)  # a Client that fails on this takes 20 seconds to close
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PsycoError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        shared = client.submit(lambda: options, pure=False)  # a model of the user's travels once
        futures = client.map(_run, absolute, [shared] * len(tasks), pure=False)
        indices = {future.key: index for index, future in enumerate(futures)}
        for future in as_completed(futures, loop=client.loop):
            index = indices[future.key]
            try:
                report = future.result()
            except Exception as error:  # anything that a worker or the scheduler can raise
                report = Report(None, None, "failed", f"the cluster failed on it: {error}")
            update(index, 1)
            yield replace(
                report, source=path_of(tasks[index].source), destination=path_of(tasks[index].destination)
            )
    for folder in {task.destination.parent for task in tasks if isinstance(task.destination, Path)}:
        remove_abandoned(folder)


def _files(tasks: list[Task]) -> list[Task]:
    if not all(isinstance(place, Path) for task in tasks for place in task):
        raise UsageError("a cluster needs files, not standard input or output")
    return tasks


def _run(task: Task, options: Options) -> Report:
    # Dask runs a task on each of a worker's threads.
    return attempt(task, options, Pace(Cores(worker_count(options.threads or 1), 1)))
