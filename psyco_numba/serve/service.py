"""What all the requests to one server share, and its calls to the library."""

import asyncio
import math
import os
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from starlette.requests import ClientDisconnect, Request

from psyco_numba.errors import InputError
from psyco_numba.io.formats.table import by_name
from psyco_numba.jobs import tasks
from psyco_numba.jobs.batch.naming import tagged_name
from psyco_numba.jobs.cores import Cores
from psyco_numba.jobs.options import FileOptions
from psyco_numba.jobs.records import Progress, Report, Task
from psyco_numba.models import Model, catalogue, load_model
from psyco_numba.models.catalogue import NEAREST
from psyco_numba.runtime.driver import worker_count
from psyco_numba.serve.answers import as_refusal
from psyco_numba.serve.limits import Limits
from psyco_numba.serve.previews import Previews
from psyco_numba.serve.query import Frames, Settings, given
from psyco_numba.serve.readiness import Warming
from psyco_numba.serve.store import Store, Stored, with_names
from psyco_numba.serve.workers import Tick, Workers

Job = Callable[[Path, Progress, Cores], Report]
"""Writes a result to a path."""

_LARGE_JOB = 512 * 2**20
_SEARCH_COST = 64  # methods that search the whole image take this much less of it


class _Share(Cores):
    """One job's cores. Unlike a batch, a server cannot know what comes next, so no job holds any back from
    later ones. Only the jobs that need much memory take turns."""

    def __init__(self, workers: Workers, large: threading.Lock, progress: Progress) -> None:
        super().__init__(workers.count)
        self._workers, self._large, self._progress = workers, large, progress

    @contextmanager
    def claim(self, memory: float) -> Iterator[int]:
        if memory < _LARGE_JOB:
            yield max(self.count // max(self._workers.pending, 1), 1)
            return
        while not self._large.acquire(timeout=0.25):
            self._progress(0)
        try:
            yield self.count
        finally:
            self._large.release()


class Service:
    def __init__(
        self,
        models: Iterable[str | os.PathLike[str] | Model],
        limits: Limits,
        threads: int | None,
        warm: bool,
    ) -> None:
        self.limits, self.store, self.previews = limits, Store(limits), Previews(limits.max_pixels)
        self.jobs = Workers(worker_count(threads), limits.max_waiting)
        # The page's views and uploads have threads of their own, so that they never wait for a long job.
        self.views, self.uploads = (Workers(count, Limits.max_waiting) for count in (3, 1))
        self.models: dict[str, str | Model] = {name: name for name in catalogue.NAMES}
        own = [load_model(model) for model in models]
        for model in own:
            if self.models.setdefault(model.name, model) is not model:
                raise InputError(f"two models are named {model.name}: rename the file")
        self.warming = Warming(own, threads, warm)
        self._large = threading.Lock()

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        self.warming.start()
        sweeping = asyncio.create_task(self._sweep())
        try:
            yield
        finally:
            sweeping.cancel()
            self.store.close()
            await asyncio.to_thread(self.warming.stop)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(min(self.limits.expiry / 2, 60))
            self.store.expire()
            self.previews.keep_only(self.store)

    async def options(self, query: BaseModel) -> FileOptions:
        """The checked options of a request, but for those of its references."""
        values = given(query, Settings) | {"refocus": False}
        if "model" in values:
            if values["model"] not in self.models:
                raise InputError(
                    f"there is no model {values['model']!r}: choose from {', '.join(self.models)}"
                )
            values["model"] = self.models[values["model"]]
        return await asyncio.to_thread(self._options, values)  # it may load a model

    def _options(self, values: dict[str, Any]) -> FileOptions:
        model, most = values.get("model"), self.limits.max_pixels
        if model not in (None, NEAREST) and load_model(model).halo is None:
            most = max(most // _SEARCH_COST, 1)
        return FileOptions(
            **values,
            max_pixels=most,
            max_result_pixels=self.limits.max_result_pixels,
            threads=self.jobs.count,
        )

    def upscale(
        self,
        file: Stored,
        references: Sequence[Stored],
        options: FileOptions,
        query: Any,
        in_batch: bool = False,
    ) -> Job:
        """In a batch, a picture that is already large enough passes through."""

        def work(output: Path, progress: Progress, cores: Cores) -> Report:
            guided = replace(
                options, references=tuple(each.path for each in references), refocus=query.refocus
            )
            return tasks.run(Task(file.path, output, in_batch), guided, progress, cores)

        return work

    def merge(self, frames: Sequence[Stored], options: FileOptions, query: Any) -> Job:
        def work(output: Path, progress: Progress, cores: Cores) -> Report:
            from psyco_numba.jobs.merging import merge_files  # loads OpenCV

            keywords = {field.name: getattr(options, field.name) for field in fields(options)}
            keywords |= given(query, Frames) | {"base": query.base and query.base - 1}
            with cores.claim(math.inf):
                return merge_files([frame.path for frame in frames], output, progress=progress, **keywords)

        return work

    async def make(
        self,
        request: Request,
        work: Job,
        inputs: Sequence[Stored],
        output: Stored,
        tag: str,
        tick: Tick | None = None,
    ) -> dict[str, Any]:
        """Queue `work`, which writes `output` from `inputs`. Returns its report in the client's terms."""

        async def watch(share: float | None) -> None:
            self.store.measure(output)
            if tick:
                await tick(share)

        with refusing(inputs):
            report = await self.jobs.run(
                request,
                lambda progress: work(output.path, progress, _Share(self.jobs, self._large, progress)),
                watch,
            )
        self.store.measure(output)
        assert report.format and report.size
        height, width = report.size
        format, named = by_name(report.format), next(each for each in inputs if each.path == report.source)
        output.name, output.pixels = tagged_name(Path(named.name), tag, format), height * width
        return {
            "name": output.name,
            "format": str(format),
            "bytes": output.size,
            "width": width,
            "height": height,
            "findings": report.findings,
            "notes": [with_names(note, inputs) for note in (*report.notes, report.advice) if note],
            "coverage": [
                {"name": with_names(name, inputs), "share": share, "reason": with_names(reason, inputs)}
                for name, share, reason in report.coverage
            ],
            "base": getattr(report, "base", None),
        }


@contextmanager
def refusing(files: Sequence[Stored]) -> Iterator[None]:
    """Turn whatever the work on `files` raises into a `Refusal` that calls them by their clients' names."""
    try:
        yield
    except ClientDisconnect:
        raise
    except Exception as error:
        raise as_refusal(error, files) from None
