"""Running the library off the event loop: a bounded queue, and work that stops when its client leaves."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from starlette.requests import ClientDisconnect, Request

from psyco_numba.jobs.records import Progress
from psyco_numba.serve.limits import Refusal

Tick = Callable[[float | None], Awaitable[None]]

_TICK = 0.25  # seconds


class Stopped(BaseException):
    """Raised from a progress callback to end work that nobody waits for. No handler of errors catches it."""


class Workers:
    """`count` threads, and room for `waiting` more requests. Only the event loop's thread calls this."""

    def __init__(self, count: int, waiting: int) -> None:
        self.count, self._room, self.admitted, self.pending = count, count + waiting, 0, 0
        self._pool = ThreadPoolExecutor(count, "psyco")

    @contextmanager
    def place(self) -> Iterator[None]:
        """A place in the queue. Take it before reading a body, so that a refusal is quick."""
        if self.admitted >= self._room:
            raise Refusal(503, "the server is busy: try again shortly")
        self.admitted += 1
        try:
            yield
        finally:
            self.admitted -= 1

    async def run[Result](
        self,
        request: Request,
        work: Callable[[Progress], Result],
        tick: Tick | None = None,
    ) -> Result:
        """The result of `work(progress)`, for a request whose body has been read.

        `tick` often gets the share done, or None before the start. If it raises, or the client leaves, the
        work stops at its next report of progress. This returns only then, so its files can be deleted.
        """
        share: float | None = None
        stopping = False

        def progress(done: float) -> None:
            nonlocal share
            if stopping:
                raise Stopped
            share = done

        def start() -> Result:
            progress(0)
            return work(progress)

        submitted = self._pool.submit(start)
        finished: asyncio.Future[Any] = asyncio.wrap_future(submitted)
        left = asyncio.ensure_future(_departure(request))
        self.pending += 1
        try:
            while True:
                await asyncio.wait([finished, left], timeout=_TICK, return_when=asyncio.FIRST_COMPLETED)
                if finished.done():
                    return finished.result()
                if left.done():
                    raise ClientDisconnect
                if tick:
                    await tick(share)
        finally:
            stopping = True
            left.cancel()
            self.pending -= 1
            if not (finished.done() or submitted.cancel()):
                await asyncio.gather(finished, return_exceptions=True)


async def _departure(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
