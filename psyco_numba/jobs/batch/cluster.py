"""Running the tasks of a batch on a Dask cluster that shares this machine's file system."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from pathlib import Path

from distributed import Client, KilledWorker, as_completed
from distributed.comm import resolve_address

from psyco_numba.errors import PsycoError, UsageError
from psyco_numba.jobs.cores import Cores
from psyco_numba.jobs.options import FileOptions
from psyco_numba.jobs.records import Report, Task, path_of
from psyco_numba.jobs.tasks import attempt
from psyco_numba.runtime.atomic import remove_abandoned
from psyco_numba.runtime.driver import worker_count

_CONNECT_SECONDS = 10


def run_on_cluster(
    tasks: list[Task], options: FileOptions, address: str, update: Callable[[int, float], None]
) -> Generator[Report]:
    """Each file is one Dask task. If its worker dies, the scheduler gives it to another."""
    absolute = [_absolute(task) for task in tasks]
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
        for index, report in _reports(client, absolute, options):
            update(index, 1)
            yield replace(
                report, source=path_of(tasks[index].source), destination=path_of(tasks[index].destination)
            )
    for folder in {task.destination.parent for task in tasks if isinstance(task.destination, Path)}:
        remove_abandoned(folder)


def _reports(client: Client, tasks: list[Task], options: FileOptions) -> Iterator[tuple[int, Report]]:
    """The scheduler gives up on every task that was with a worker each time that it died, the innocent too.

    So those are run again one at a time, and only a file that kills a worker by itself fails.
    """
    rounds = deque([range(len(tasks))])
    while rounds:
        indices = rounds.popleft()
        shared = client.submit(lambda: options, pure=False)  # a model of the user's travels once
        pending = {client.submit(_run, tasks[index], shared, pure=False): index for index in indices}
        for future in as_completed(pending, loop=client.loop):
            index = pending.pop(future)
            try:
                report = future.result()
            except Exception as error:  # anything that a worker or the scheduler can raise
                killed = isinstance(error, KilledWorker)
                if killed and len(indices) > 1:
                    rounds.append(range(index, index + 1))
                    continue
                reason = "each worker that took it died, perhaps for want of memory" if killed else error
                report = Report(None, None, "failed", f"the cluster failed on it: {reason}")
            finally:
                future.release()  # or the scheduler would run it again if its worker died
            yield index, report


def _absolute(task: Task) -> Task:
    if not (isinstance(task.source, Path) and isinstance(task.destination, Path)):
        raise UsageError("a cluster needs files, not standard input or output")
    return task._replace(source=task.source.absolute(), destination=task.destination.absolute())


def _run(task: Task, options: FileOptions) -> Report:
    # Dask runs a task on each of a worker's threads.
    return attempt(task, options, None, Cores(worker_count(options.threads or 1)))
